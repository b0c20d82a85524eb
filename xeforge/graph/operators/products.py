"""Products with one matrix. Batches of matrices stay in PyTorch."""

import string
from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Node, linear, permute, reduce, reshape, transpose
from xeforge.graph.operators.views import listed
from xeforge.graph.sizes import ONE


def _linear(b: Builder, input: Any, weight: Any, bias: Any = None) -> Node:
    only(len(input.shape) >= 2 and len(weight.shape) == 2 and (bias is None or len(bias.shape) == 1))
    b.scope.equate(input.shape[-1], weight.shape[1])
    if bias is not None:
        only(bias.size.hint == weight.shape[0].hint)
        b.scope.equate(weight.shape[0], bias.size)
    return linear(input, weight, bias)


def _matmul(b: Builder, input: Any, other: Any) -> Node:
    if len(other.shape) == 1:
        return b.without(reduce("sum", b.map("mul", input, other), [-1]), [len(input.shape) - 1])
    only(len(other.shape) == 2)
    return _linear(b, input, transpose(other))


def _addmm(b: Builder, input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Node:
    only((beta, alpha) == (1, 1))
    if [size.hint for size in input.shape] == [mat2.shape[1].hint]:
        return _linear(b, mat1, transpose(mat2), input)
    return b.map("add", _matmul(b, mat1, mat2), input)


def _outer(b: Builder, input: Any, vec2: Any) -> Node:
    return b.map("mul", reshape(input, (input.size, ONE)), vec2)


def read_einsum(equation: Any, operands: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[str]]:
    """Two operands, and the letters of each and of the result. Digits stand for an ellipsis."""
    operands = listed(operands)
    only(isinstance(equation, str) and "->" in equation and len(operands) == 2)
    spelt = equation.replace(" ", "").replace("->", ",").split(",")
    spans = {len(x.shape) - len(s) + 3 for s, x in zip(spelt, operands, strict=False) if "..." in s}
    only(len(spans) <= 1)
    letters = [each.replace("...", string.digits[: max(spans, default=0)]) for each in spelt]
    only(all(len(set(each)) == len(each) for each in letters))
    return operands, letters


def _einsum(b: Builder, equation: Any, *operands: Any) -> Node:
    """The second operand is a matrix, with one letter summed over and one of its own."""
    (x, matrix), (left, right, result) = read_einsum(equation, operands)
    only(len(right) == 2)
    column, summed = sorted(right, key=left.__contains__)
    rows = [letter for letter in left if letter != summed]
    only(summed in left and sorted(result) == sorted([*rows, column]))
    only(x.shape[left.index(summed)].hint == matrix.shape[right.index(summed)].hint)
    product = _linear(
        b,
        permute(x, [left.index(letter) for letter in (*rows, summed)]),
        permute(matrix, [right.index(column), right.index(summed)]),
    )
    return permute(product, [[*rows, column].index(letter) for letter in result])


OPERATORS: dict[str, Lowering] = {
    "linear": _linear,
    "matmul": _matmul,
    "addmm": _addmm,
    "outer": _outer,
    "einsum": _einsum,
}
