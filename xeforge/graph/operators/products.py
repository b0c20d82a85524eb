"""Products with one matrix. Batches of matrices stay in PyTorch."""

from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Node, linear, reduce, transpose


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


OPERATORS: dict[str, Lowering] = {"linear": _linear, "matmul": _matmul}
