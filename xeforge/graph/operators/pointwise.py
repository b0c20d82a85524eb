"""Arithmetic and copies.

Rounding stays in PyTorch: a kernel's division may fall just short of the whole number that PyTorch's gives.
"""

import math
from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, example, only
from xeforge.graph.nodes import Node

POWERS = {1: "copy", 2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
HIGHEST_POWER = 8


def unary(op: str, b: Builder, input: Any) -> Node:
    return b.map(op, input)


def _binary(op: str, b: Builder, input: Any, other: Any, *, alpha: Any = 1) -> Node:
    return b.map(op, input, other if alpha == 1 else b.map("mul", other, alpha))


def _reflected(op: str, b: Builder, input: Any, other: Any) -> Node:
    return b.map(op, other, input)


def _copy(b: Builder, input: Any, *args: Any, **kwargs: Any) -> Node:
    only("memory_format" not in kwargs and "cpu" not in args)
    return b.map("copy", input)


def _as_type(b: Builder, input: Any, dtype: Any) -> Node:
    only("Tensor" not in dtype)  # Such a type names a device too.
    return b.map("copy", input)


def _dropout(b: Builder, input: Any, p: Any = 0.5, training: Any = True) -> Node:
    only(training is False)
    return b.map("copy", input)


def _tensor(b: Builder, data: Any, *, dtype: Any = None, device: Any = None) -> Node:
    only(not isinstance(data, Node))
    return b.map("copy", data)


def clamp(b: Builder, input: Any, min: Any = None, max: Any = None) -> Node:
    node = input if min is None else b.map("maximum", input, min)
    return b.scalar(node) if max is None else b.map("minimum", node, max)


def _pow(b: Builder, input: Any, exponent: Any) -> Node:
    only(not isinstance(exponent, Node) and 0 < abs(example(exponent)) <= HIGHEST_POWER)
    power = b.constant(exponent)
    if power in POWERS:
        return b.map(POWERS[power], input)
    if power % 1:
        return b.map("exp2", b.map("mul", b.map("log2", input), power))
    if power < 0:
        return b.map("reciprocal", _pow(b, input, -power))
    even = b.map("square", _pow(b, input, power // 2))
    return b.map("mul", even, input) if power % 2 else even


def _sign(b: Builder, input: Any) -> Node:
    return b.map("sub", b.test("gt", input, 0), b.test("lt", input, 0))


def _lerp(b: Builder, input: Any, end: Any, weight: Any) -> Node:
    """From the nearer end, so that weights of 0 and 1 are exact."""
    gap = b.map("sub", end, input)
    from_start = b.map("add", input, b.map("mul", gap, weight))
    from_end = b.map("sub", end, b.map("mul", gap, b.map("sub", 1, weight)))
    return b.map("where", b.test("lt", b.map("abs", weight), 0.5), from_start, from_end)


def _add_scaled(op: str, b: Builder, input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Node:
    return _binary("add", b, input, b.map(op, tensor1, tensor2), alpha=value)


_UNARY = (
    *("abs", "neg", "sqrt", "rsqrt", "square", "reciprocal", "sin", "cos", "erf"),
    *("exp", "exp2", "expm1", "log", "log2", "log1p"),
)
_BINARY = ("add", "sub", "mul", "div", "maximum", "minimum")
OPERATORS: dict[str, Lowering] = {
    **{op: partial(unary, op) for op in _UNARY},
    **{op: partial(_binary, op) for op in _BINARY},
    "__rsub__": partial(_reflected, "sub"),
    "__rdiv__": partial(_reflected, "div"),
    "clone": _copy,
    "type": _as_type,
    "dropout": _dropout,
    "tensor": _tensor,
    "clamp": clamp,
    "clamp_min": lambda b, input, min: clamp(b, input, min),
    "clamp_max": lambda b, input, max: clamp(b, input, None, max),
    "where": lambda b, condition, input, other: b.map("where", condition, input, other),
    "where_method": lambda b, input, condition, other: b.map("where", condition, input, other),
    "pow": _pow,
    "sign": _sign,
    "log10": lambda b, input: b.map("mul", b.map("log2", input), math.log10(2)),
    "lerp": _lerp,
    "addcmul": partial(_add_scaled, "mul"),
    "addcdiv": partial(_add_scaled, "div"),
}
