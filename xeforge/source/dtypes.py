"""The element types of values in a kernel, by their PyTorch names. None means that it cannot be told."""

from collections.abc import Mapping

import libcst as cst

from xeforge.facts import Launch, item_bytes
from xeforge.source import syntax
from xeforge.source.file import SourceFile

FLOATS = ("float16", "bfloat16", "float32", "float64")
HALVES = FLOATS[:2]

_KEEPING = ("trans", "permute", "reshape", "expand_dims", "broadcast_to", "abs", "zeros_like")
_PROMOTING = ("where", "fma", "maximum", "minimum", "clamp", "sum", "max", "min")
_SINGLE = ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sigmoid", "erf", "sin", "cos")


def cast_parts(file: SourceFile, node: cst.CSTNode) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    """The value and the type of a plain `value.to(type)` or `tl.cast(value, type)`."""
    match node:
        case cst.Call(func=cst.Attribute(value=value, attr=cst.Name("to" | "cast")), args=[dtype]):
            return value, dtype.value
        case cst.Call(args=[value, dtype]) if file.tl(node) == "cast":
            return value.value, dtype.value
    return None


class Types:
    """For one launch of a kernel. Without a launch, only what the text states is known."""

    def __init__(self, file: SourceFile, launch: Launch | None) -> None:
        self.file = file
        self.pointees: Mapping[str, str] = (
            {name: each.dtype for name, each in launch.tensors.items()} if launch else {}
        )

    def named(self, node: cst.BaseExpression | None) -> str | None:
        """The type that `tl.float16`, `pointer.dtype.element_ty` or `value.dtype` stands for."""
        match node and self.file.value_of(node):
            case cst.Attribute(value=cst.Attribute(value=pointer), attr=cst.Name("element_ty")):
                return self.pointee(pointer)
            case cst.Attribute(value=value, attr=cst.Name("dtype")):
                return self.of(value)
            case cst.Attribute() | cst.Name() as name:
                return self.file.tl(name)
            case cst.IfExp(test=test, body=chosen, orelse=other) if (holds := self._holds(test)) is not None:
                return self.named(chosen if holds else other)
        return None

    def _holds(self, test: cst.BaseExpression) -> bool | None:
        """Whether two types are equal, or a type has so many bits."""
        match test:
            case cst.BooleanOperation(left, cst.And(), right):
                return self._holds(left) and self._holds(right)
            case cst.Comparison(left, [cst.ComparisonTarget(cst.Equal(), right)]):
                if isinstance(left, cst.Attribute) and left.attr.value == "primitive_bitwidth":
                    dtype, bits = self._settled(left.value), syntax.literal(right)
                    return 8 * item_bytes(dtype) == bits if dtype and bits else None
                first, second = self._settled(left), self._settled(right)
                return first == second if first and second else None
        return None

    def _settled(self, node: cst.BaseExpression) -> str | None:
        """A pointer's name may stand for its type, which is then not known."""
        return None if (dtype := self.named(node)) in self.pointees else dtype

    def pointee(self, node: cst.BaseExpression) -> str | None:
        match node:
            case cst.Name(value=name):
                earlier = self._assigned(node)
                return self.pointees.get(name) or next(filter(None, map(self.pointee, earlier)), None)
            case cst.BinaryOperation(operator=cst.Add() | cst.Subtract()):
                return self.pointee(node.left) or self.pointee(node.right)
            case cst.Subscript():
                return self.pointee(node.value)
            case cst.Call() if self.file.tl(node) in ("make_tensor_descriptor", "make_block_ptr", "advance"):
                return self.pointee(syntax.argument(node, 0, "base") or node.func)
        return None

    def of(self, node: cst.BaseExpression) -> str | None:
        if parts := cast_parts(self.file, node):
            return self.named(parts[1])
        match node:
            case cst.Name():
                return self._of_variable(node)
            case cst.BinaryOperation(operator=cst.Add() | cst.Subtract() | cst.Multiply() | cst.Divide()):
                return self._promoted(
                    [node.left, node.right], keeps_half=not isinstance(node.operator, cst.Divide)
                )
            case cst.UnaryOperation(operator=cst.Minus(), expression=inner):
                return self.of(inner)
            case cst.Subscript(value=inner) | cst.Attribute(value=inner, attr=cst.Name("T")):
                return self.of(inner)
            case cst.Call():
                return self._of_call(node)
        return None

    def _of_call(self, call: cst.Call) -> str | None:
        given = [each.value for each in call.args if not each.keyword]
        match self.file.tl(call), call.func:
            case "load", _:
                return self.pointee(syntax.argument(call, 0, "pointer") or call.func)
            case "zeros" | "full" as name, _:
                return self.named(syntax.argument(call, 1 if name == "zeros" else 2, "dtype"))
            case "dot", _ if given and self.of(given[0]) not in ("int8", "float64"):
                asked = syntax.argument(call, None, "out_dtype")
                return self.named(asked) if asked else "float32"
            case name, _ if name in _KEEPING and given:
                return self.of(given[0])
            case name, _ if name in (*_PROMOTING, *_SINGLE):
                return self._promoted(given[name == "where" :], keeps_half=False)
            case None, cst.Attribute(value=descriptor, attr=cst.Name("load")):
                return self.pointee(descriptor)
        return None

    def _promoted(self, operands: list[cst.BaseExpression], keeps_half: bool) -> str | None:
        """An operand of unknown type is taken to be no wider than the launch's widest tensor."""
        found = {self.of(each) for each in operands if syntax.literal(each) is None}
        if "float32" in found and "float64" not in {*found, *self.pointees.values()}:
            return "float32"
        return found.pop() if len(found) == 1 and keeps_half else None

    def _of_variable(self, name: cst.Name) -> str | None:
        """By the assignments that may reach it. A loop cannot change a variable's type."""
        found: set[str | None] = set()
        for write in reversed(self._writes_before(name)):
            statement = self.file.statement_of(write)
            match syntax.simple(statement):
                case cst.AugAssign(value=value, operator=operator):
                    keeps_half = not isinstance(operator, cst.DivideAssign)
                    found.add(self._promoted([write, value], keeps_half))
                case _:
                    assigned = syntax.assignment(statement)
                    found.add(self.of(assigned[1]) if assigned else None)
            if self.file.parent(statement) in set(self.file.ancestors(name)):
                break
        return found.pop() if len(found) == 1 else None

    def _writes_before(self, name: cst.Name) -> list[cst.Name]:
        own, found = self.file.statement_of(name), []
        for use, written in self.file.uses_of(name):
            if use is name:
                break
            if written and self.file.statement_of(use) is not own:
                found.append(use)
        return found

    def _assigned(self, name: cst.Name) -> list[cst.BaseExpression]:
        assignments = (
            syntax.assignment(self.file.statement_of(write)) for write in self._writes_before(name)
        )
        return [each[1] for each in assignments if each]


def dot_dtype(file: SourceFile, dot: cst.CSTNode, launch: Launch) -> str | None:
    """The type of a dot's operands."""
    types = Types(file, launch)
    return next((found for each in getattr(dot, "args", ())[:2] if (found := types.of(each.value))), None)
