"""Arithmetic, activations and copies."""

from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, example, only
from xeforge.graph.nodes import Node


def _unary(op: str, b: Builder, input: Any) -> Node:
    return b.map(op, input)


def _binary(op: str, b: Builder, input: Any, other: Any, *, alpha: Any = 1) -> Node:
    return b.map(op, input, other if alpha == 1 else b.map("mul", other, alpha))


def _reflected(op: str, b: Builder, input: Any, other: Any) -> Node:
    return b.map(op, other, input)


def _copy(b: Builder, input: Any, *args: Any, **kwargs: Any) -> Node:
    only("memory_format" not in kwargs and "cpu" not in args)
    return b.map("copy", input)


def _dropout(b: Builder, input: Any, p: Any = 0.5, training: Any = True) -> Node:
    only(training is False)
    return b.map("copy", input)


def _tensor(b: Builder, data: Any, *, dtype: Any = None, device: Any = None) -> Node:
    only(not isinstance(data, Node))
    return b.map("copy", data)


def _clamp(b: Builder, input: Any, min: Any = None, max: Any = None) -> Node:
    node = input if min is None else b.map("maximum", input, min)
    return b.scalar(node) if max is None else b.map("minimum", node, max)


def _pow(b: Builder, input: Any, exponent: Any) -> Node:
    ops = {1: "copy", 2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
    only(not isinstance(exponent, Node) and example(exponent) in ops)
    return b.map(ops[b.constant(exponent)], input)


def _softplus(b: Builder, input: Any, beta: Any = 1, threshold: Any = 20) -> Node:
    only(b.constant(threshold) >= 20)  # From there on, float32 cannot tell the two branches apart.
    if beta == 1:
        return b.map("softplus", input)
    return b.map("div", b.map("softplus", b.map("mul", input, beta)), beta)


def _gelu(b: Builder, input: Any, approximate: str = "none") -> Node:
    return b.map("gelu" if approximate == "none" else "gelu_tanh", input)


def _prelu(b: Builder, input: Any, weight: Any) -> Node:
    only(len(input.shape) > 1)
    slopes = b.per_channel(weight, input) if weight.size.hint > 1 else weight
    return b.map("leaky_relu", input, slopes)


def _hardsigmoid(b: Builder, input: Any) -> Node:
    return b.map("div", _clamp(b, b.map("add", input, 3), 0, 6), 6)


_UNARY = (
    *("abs", "neg", "exp", "log", "sqrt", "rsqrt", "square", "reciprocal", "sin", "cos", "erf"),
    *("relu", "sigmoid", "tanh", "silu", "mish"),
)
_BINARY = ("add", "sub", "mul", "div", "maximum", "minimum")
COMPARISONS = ("lt", "le", "gt", "ge")
OPERATORS: dict[str, Lowering] = {
    **{op: partial(_unary, op) for op in _UNARY},
    **{op: partial(_binary, op) for op in _BINARY + COMPARISONS},
    "__rsub__": partial(_reflected, "sub"),
    "__rdiv__": partial(_reflected, "div"),
    "clone": _copy,
    "dropout": _dropout,
    "tensor": _tensor,
    "clamp": _clamp,
    "clamp_min": lambda b, input, min: _clamp(b, input, min),
    "clamp_max": lambda b, input, max: _clamp(b, input, None, max),
    "hardtanh": lambda b, input, min_val=-1.0, max_val=1.0: _clamp(b, input, min_val, max_val),
    "relu6": lambda b, input: _clamp(b, input, 0, 6),
    "leaky_relu": lambda b, input, negative_slope=0.01: b.map("leaky_relu", input, negative_slope),
    "prelu": _prelu,
    "elu": lambda b, input, alpha=1.0: b.map("elu", input, alpha),
    "selu": lambda b, input: b.map("mul", b.map("elu", input, 1.6732632423543772), 1.0507009873554805),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda b, input: b.map("mul", input, _hardsigmoid(b, input)),
    "where": lambda b, condition, input, other: b.map("where", condition, input, other),
    "pow": _pow,
    "softplus": _softplus,
    "gelu": _gelu,
}
