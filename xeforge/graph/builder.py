"""Shape inference for the lowering of operators: it makes nodes, and notes what they assume."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xeforge.graph.nodes import Map, Node, Scalar, Window, count, literal, reduce, reshape, typed
from xeforge.graph.sizes import ONE, ZERO, Scope, Shape, Size, atom, product
from xeforge.graph.traced import formula_of

PLACEHOLDER = re.compile(r"\b[apt]\d+(?:_\d+)*\b")
LARGEST_LITERAL = 2**53  # of whole numbers, since a literal is kept as a float


class UnsupportedError(Exception):
    """This use of the operator stays in PyTorch."""


def only(condition: object) -> None:
    if not condition:
        raise UnsupportedError


@dataclass(frozen=True)
class Variable:
    """A number that follows a setting or a size."""

    formula: str
    value: int | float


Quantity = int | float | Variable
Lowering = Callable[..., Node | tuple[Node, ...]]


def example(number: Quantity) -> Any:
    return number.value if isinstance(number, Variable) else number


@dataclass
class Builder:
    scope: Scope
    lookup: Callable[[str], Size | str]  # a formula's name: a size if it is an integer, else a variable

    def code(self, number: Quantity | str) -> str:
        """The host's expression for a number or a formula."""
        if isinstance(number, int | float):
            return formula_of(number)

        def spell(match: re.Match[str]) -> str:
            found = self.lookup(match[0])
            return found if isinstance(found, str) else atom(self.scope.code(found))

        formula = number if isinstance(number, str) else number.formula
        return ast.unparse(ast.parse(PLACEHOLDER.sub(spell, formula))).replace("'", '"')

    def constant(self, number: Any) -> Any:
        """The value, which the fast path then holds for alone."""
        if isinstance(number, Variable):
            self.scope.require(f"{self.code(number)} == {formula_of(number.value)}")
        return example(number)

    def require_whole(self, value: object) -> None:
        """For an argument of an operator that gives integers."""
        if isinstance(value, int | float):
            only(abs(value) <= LARGEST_LITERAL and float(value).is_integer())
        elif isinstance(value, Variable):
            only(isinstance(value.value, int))
            if any(name.startswith("a") for name in PLACEHOLDER.findall(value.formula)):
                self.scope.require(f"isinstance({self.code(value)}, int)")

    def scalar(self, number: Node | Quantity | None) -> Node:
        if isinstance(number, Node):
            return number
        if isinstance(number, Variable):
            return Scalar(hint=number.value, code=self.code(number))
        if not isinstance(number, int | float):
            raise UnsupportedError
        return literal(float(number))

    def count(self, sizes: Sequence[Size]) -> Node:
        return count(product(sizes), self.scope)

    def size(self, number: Quantity) -> Size:
        if not isinstance(example(number), int) or example(number) < 0:
            raise UnsupportedError
        if not isinstance(number, Variable):
            return Size(int(number))
        if size := self._as_product(ast.parse(number.formula, mode="eval").body):
            return size
        fixed = all(name.startswith("a") for name in PLACEHOLDER.findall(number.formula))
        return self.scope.size("size", self.code(number), int(number.value), fixed)

    def _as_product(self, formula: ast.expr) -> Size | None:
        match formula:
            case ast.Constant(value=int(value)) if value > 0:
                return Size(value)
            case ast.Name(id=name) if isinstance(size := self.lookup(name), Size):
                return self.scope.resolve(size)
            case ast.BinOp(op=ast.Mult() | ast.FloorDiv() as op):
                left, right = self._as_product(formula.left), self._as_product(formula.right)
                if left and right and isinstance(op, ast.Mult):
                    return left * right
                if left and right and left.hint % right.hint == 0:
                    return self.scope.divide(left, right, "part")
        return None

    def shape(self, node: Node) -> Shape:
        return tuple(map(self.scope.resolve, node.shape))

    def dims(self, node: Node, dims: Any) -> tuple[int, ...]:
        """From any of PyTorch's spellings; none at all means every dimension."""
        if not node.shape:
            raise UnsupportedError
        listed = dims if isinstance(dims, tuple) else () if dims is None else (dims,)
        return tuple(self.constant(dim) % len(node.shape) for dim in listed) or tuple(range(len(node.shape)))

    def map(self, op: str, *args: Node | Quantity | None) -> Node:
        nodes = tuple(map(self.scalar, args))
        rank = max(len(node.shape) for node in nodes)
        padded = ((ONE,) * (rank - len(node.shape)) + self.shape(node) for node in nodes)
        return Map(op=op, args=nodes, shape=tuple(map(self.broadcast, zip(*padded, strict=True))))

    def test(self, op: str, *args: Node | Quantity) -> Node:
        return typed(self.map(op, *args), "bool")

    def broadcast(self, sizes: Sequence[Size]) -> Size:
        widest = max(sizes, key=lambda size: (size.hint, size != ONE))
        for size in sizes:
            if size != ONE:
                self.scope.equate(size, widest if size.hint == widest.hint else ONE)
        return self.scope.resolve(widest)

    def mean(self, node: Node, dims: Sequence[int]) -> Node:
        return self.map("div", reduce("sum", node, dims), self.count([node.shape[dim] for dim in dims]))

    def without(self, node: Node, dims: Sequence[int]) -> Node:
        return reshape(node, [size for dim, size in enumerate(node.shape) if dim not in dims])

    def per_channel(self, vector: Node, like: Node) -> Node:
        """A vector shaped to broadcast along dimension 1."""
        channels = self.scope.equate(like.shape[1], vector.size)
        return reshape(vector, (channels, *(ONE,) * (len(like.shape) - 2)))

    def window(self, node: Node, dim: int, spec: Sequence[Quantity], fill: float, stem: str) -> Node:
        """`spec` is the window's size, step, padding and dilation."""
        size, step, padding, dilation = map(self.size, spec)
        length = self.scope.resolve(node.shape[dim])
        whole, window, stride, pad, gap = (
            atom(self.scope.code(s)) for s in (length, size, step, padding, dilation)
        )
        hint = (length.hint + 2 * padding.hint - dilation.hint * (size.hint - 1) - 1) // step.hint + 1
        if (step, padding, dilation) == (size, ZERO, ONE):
            formula = f"{whole} // {window}"
        else:
            reach = window if dilation == ONE else f"{gap} * ({window} - 1) - 1"
            formula = f"({whole}{f' + 2 * {pad}' * (padding != ZERO)} - {reach}) // {stride} + 1"
        windows = self.scope.size(stem, formula, hint)
        self.scope.require(f"{self.scope.code(windows)} > 0")
        shape = (*node.shape[:dim], windows, *node.shape[dim + 1 :], size)
        outside = None if padding == ZERO else fill
        return Window(
            args=(node,), shape=shape, dim=dim, step=step, padding=padding, dilation=dilation, fill=outside
        )
