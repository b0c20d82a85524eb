"""Activations, most of them made of a few pointwise steps."""

from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Node
from xeforge.graph.operators.comparisons import rounded
from xeforge.graph.operators.pointwise import clamp, unary
from xeforge.graph.operators.slices import chunk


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
    return b.map("div", clamp(b, b.map("add", input, 3), 0, 6), 6)


def _celu(b: Builder, input: Any, alpha: Any = 1.0) -> Node:
    below = b.map("mul", b.map("expm1", b.map("div", input, alpha)), alpha)
    return b.map("where", b.test("gt", input, 0), input, below)


def _threshold(b: Builder, input: Any, threshold: Any, value: Any) -> Node:
    return b.map("where", b.test("le", input, threshold), value, input)


def _hardshrink(b: Builder, input: Any, lambd: Any = 0.5) -> Node:
    is_small = b.test("le", b.map("abs", rounded(b, input, input.dtype)), rounded(b, lambd, input.dtype))
    return b.map("where", is_small, 0, input)


def _softshrink(b: Builder, input: Any, lambd: Any = 0.5) -> Node:
    return b.map("sub", input, clamp(b, input, b.map("neg", lambd), lambd))


def _glu(b: Builder, input: Any, dim: Any = -1) -> Node:
    values, gates = chunk(b, input, 2, dim)
    return b.map("mul", values, b.map("sigmoid", gates))


OPERATORS: dict[str, Lowering] = {
    **{op: partial(unary, op) for op in ("relu", "sigmoid", "tanh", "silu", "mish")},
    "hardtanh": lambda b, input, min_val=-1.0, max_val=1.0: clamp(b, input, min_val, max_val),
    "relu6": lambda b, input: clamp(b, input, 0, 6),
    "leaky_relu": lambda b, input, negative_slope=0.01: b.map("leaky_relu", input, negative_slope),
    "prelu": _prelu,
    "elu": lambda b, input, alpha=1.0: b.map("elu", input, alpha),
    "selu": lambda b, input: b.map("mul", b.map("elu", input, 1.6732632423543772), 1.0507009873554805),
    "celu": _celu,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda b, input: b.map("mul", input, _hardsigmoid(b, input)),
    "softplus": _softplus,
    "logsigmoid": lambda b, input: b.map("neg", b.map("softplus", b.map("neg", input))),
    "softsign": lambda b, input: b.map("div", input, b.map("add", b.map("abs", input), 1)),
    "threshold": _threshold,
    "hardshrink": _hardshrink,
    "softshrink": _softshrink,
    "gelu": _gelu,
    "glu": _glu,
}
