"""How PyTorch's operators lower to nodes.

Each function has the parameters of the operator that it is named for, after the builder. A call that does
not fit them, or that raises UnsupportedError, stays in PyTorch.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, UnsupportedError, example
from xeforge.graph.nodes import Node, linear, permute, reduce, reshape, transpose
from xeforge.graph.sizes import ONE, atom, product

Lowering = Callable[..., Node]


def _only(condition: object) -> None:
    if not condition:
        raise UnsupportedError


# Pointwise


def _unary(op: str, b: Builder, input: Any) -> Node:
    return b.map(op, input)


def _binary(op: str, b: Builder, input: Any, other: Any, *, alpha: Any = 1) -> Node:
    return b.map(op, input, other if alpha == 1 else b.map("mul", other, alpha))


def _reflected(op: str, b: Builder, input: Any, other: Any) -> Node:
    return b.map(op, other, input)


def _copy(b: Builder, input: Any, *args: Any, **kwargs: Any) -> Node:
    _only("memory_format" not in kwargs and "cpu" not in args)
    return b.map("copy", input)


def _dropout(b: Builder, input: Any, p: Any = 0.5, training: Any = True) -> Node:
    _only(training is False)
    return b.map("copy", input)


def _tensor(b: Builder, data: Any, *, dtype: Any = None, device: Any = None) -> Node:
    _only(not isinstance(data, Node))
    return b.map("copy", data)


def _clamp(b: Builder, input: Any, min: Any = None, max: Any = None) -> Node:
    node = input if min is None else b.map("maximum", input, min)
    return b.scalar(node) if max is None else b.map("minimum", node, max)


def _pow(b: Builder, input: Any, exponent: Any) -> Node:
    ops = {1: "copy", 2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
    _only(not isinstance(exponent, Node) and example(exponent) in ops)
    return b.map(ops[b.constant(exponent)], input)


def _softplus(b: Builder, input: Any, beta: Any = 1, threshold: Any = 20) -> Node:
    _only(b.constant(threshold) >= 20)  # From there on, float32 cannot tell the two branches apart.
    if beta == 1:
        return b.map("softplus", input)
    return b.map("div", b.map("softplus", b.map("mul", input, beta)), beta)


def _gelu(b: Builder, input: Any, approximate: str = "none") -> Node:
    return b.map("gelu" if approximate == "none" else "gelu_tanh", input)


def _hardsigmoid(b: Builder, input: Any) -> Node:
    return b.map("div", _clamp(b, b.map("add", input, 3), 0, 6), 6)


# Reductions and norms


def _reduce(
    op: str, b: Builder, input: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None
) -> Node:
    dims = b.dims(input, dim)
    node = b.mean(input, dims) if op == "mean" else reduce(op, input, dims)
    return node if keepdim else b.without(node, dims)


def _extreme(op: str, b: Builder, input: Any, dim: Any = None, keepdim: Any = False) -> Node:
    return b.map(f"{op}imum", input, dim) if isinstance(dim, Node) else _reduce(op, b, input, dim, keepdim)


def _var(
    b: Builder,
    input: Any,
    dim: Any = None,
    unbiased: Any = True,
    keepdim: Any = False,
    *,
    correction: Any = None,
) -> Node:
    _only(not isinstance(dim, bool))
    dims = b.dims(input, dim)
    squares = reduce("sum", b.map("square", b.map("sub", input, b.mean(input, dims))), dims)
    freedom = b.map(
        "sub", b.count([input.shape[d] for d in dims]), unbiased if correction is None else correction
    )
    node = b.map("div", squares, b.map("relu", freedom))
    return node if keepdim else b.without(node, dims)


def _norm(
    b: Builder, input: Any, p: Any = "fro", dim: Any = None, keepdim: Any = False, dtype: Any = None
) -> Node:
    order = b.constant(p)
    _only(order in ("fro", 1, 2))
    total = _reduce("sum", b, b.map("abs" if order == 1 else "square", input), dim, keepdim)
    return total if order == 1 else b.map("sqrt", total)


def _softmax(log: bool, b: Builder, input: Any, dim: Any, _stacklevel: Any = 3, dtype: Any = None) -> Node:
    _only(dim is not None)
    dims = b.dims(input, dim)
    shifted = b.map("sub", input, reduce("peak", input, dims))
    powers = b.map("exp", shifted)
    total = reduce("sum", powers, dims)
    return (
        b.map("sub", shifted, b.map("log", total))
        if log
        else b.map("mul", powers, b.map("reciprocal", total))
    )


def _standardise(b: Builder, node: Node, first: int, eps: Any, centre: bool = True) -> Node:
    dims = range(first, len(node.shape))
    centred = b.map("sub", node, b.mean(node, dims)) if centre else node
    return b.map("mul", centred, b.map("rsqrt", b.map("add", b.mean(b.map("square", centred), dims), eps)))


def _per_channel(b: Builder, node: Node, weight: Any, bias: Any) -> Node:
    for op, vector in (("mul", weight), ("add", bias)):
        node = node if vector is None else b.map(op, node, b.per_channel(vector, node))
    return node


def _layer_norm(
    b: Builder, input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Node:
    node = _standardise(b, input, len(input.shape) - len(normalized_shape), eps)
    node = node if weight is None else b.map("mul", node, weight)
    return node if bias is None else b.map("add", node, bias)


def _rms_norm(b: Builder, input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Node:
    node = _standardise(b, input, len(input.shape) - len(normalized_shape), eps, centre=False)
    return node if weight is None else b.map("mul", node, weight)


def _group_norm(
    b: Builder, input: Any, num_groups: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Node:
    batch, channels, *rest = input.shape
    groups = b.size(num_groups)
    grouped = reshape(input, (batch, groups, b.scope.divide(channels, groups, "group_size"), *rest))
    return _per_channel(b, reshape(_standardise(b, grouped, 2, eps), input.shape), weight, bias)


def _instance_norm(
    b: Builder,
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: Any = True,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Node:
    if not use_input_stats:
        return _batch_norm(b, input, running_mean, running_var, weight, bias, eps=eps)
    _only(running_mean is None)
    return _per_channel(b, _standardise(b, input, 2, eps), weight, bias)


def _batch_norm(
    b: Builder,
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Node:
    _only(training is False)
    scale = b.map("rsqrt", b.map("add", running_var, eps))
    scale = scale if weight is None else b.map("mul", scale, weight)
    return _per_channel(b, b.map("sub", input, b.per_channel(running_mean, input)), scale, bias)


# Pools


def _windows(b: Builder, node: Node, rank: int, spec: tuple[Any, ...], fill: float) -> tuple[Node, range]:
    size, stride, *rest = spec
    listed = [item if isinstance(item, tuple) else (item,) for item in (size, stride or size, *rest)]
    first = len(node.shape)
    for n in range(rank):
        node = b.window(node, first - rank + n, [item[n % len(item)] for item in listed], fill)
    return node, range(first, first + rank)


def _max_pool(
    rank: int,
    b: Builder,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> Node:
    _only(not ceil_mode and not return_indices)
    node, dims = _windows(b, input, rank, (kernel_size, stride, padding, dilation), -math.inf)
    return b.without(reduce("max", node, dims), dims)


def _avg_pool(
    rank: int,
    b: Builder,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    count_include_pad: Any = True,
    divisor_override: Any = None,
) -> Node:
    _only(not ceil_mode and count_include_pad and divisor_override is None)
    node, dims = _windows(b, input, rank, (kernel_size, stride, padding, 1), 0.0)
    return b.without(b.mean(node, dims), dims)


def _global_pool(rank: int, b: Builder, input: Any, output_size: Any) -> Node:
    sizes = output_size if isinstance(output_size, tuple) else (output_size,)
    _only(all(b.constant(size) == 1 for size in sizes))
    return b.mean(input, range(len(input.shape) - rank, len(input.shape)))


# Products


def _linear(b: Builder, input: Any, weight: Any, bias: Any = None) -> Node:
    _only(len(input.shape) >= 2 and len(weight.shape) == 2 and (bias is None or len(bias.shape) == 1))
    b.scope.equate(input.shape[-1], weight.shape[1])
    if bias is not None:
        _only(bias.size.hint == weight.shape[0].hint)
        b.scope.equate(weight.shape[0], bias.size)
    return linear(input, weight, bias)


def _matmul(b: Builder, input: Any, other: Any) -> Node:
    if len(other.shape) == 1:
        return _reduce("sum", b, b.map("mul", input, other), -1)
    _only(len(other.shape) == 2)
    return _linear(b, input, transpose(other))


# Views


def _listed(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values[0] if len(values) == 1 and isinstance(values[0], tuple) else values


def _reshape(b: Builder, input: Any, *shape: Any) -> Node:
    sizes = [None if example(size) == -1 and b.constant(size) else b.size(size) for size in _listed(shape)]
    known = product(size for size in sizes if size)
    if None not in sizes:
        b.scope.equate(input.size, known)
    return reshape(input, [size or b.scope.divide(input.size, known, "rest") for size in sizes])


def _flatten(b: Builder, input: Any, start_dim: Any = 0, end_dim: Any = -1) -> Node:
    start, end = b.dims(input, (start_dim, end_dim))
    return reshape(
        input, (*input.shape[:start], product(input.shape[start : end + 1]), *input.shape[end + 1 :])
    )


def _unsqueeze(b: Builder, input: Any, dim: Any) -> Node:
    at = b.constant(dim) % (len(input.shape) + 1)
    return reshape(input, (*input.shape[:at], ONE, *input.shape[at:]))


def _squeeze(b: Builder, input: Any, dim: Any = None) -> Node:
    shape, dims = b.shape(input), b.dims(input, dim)
    for size in (shape[d] for d in dims):
        if size.hint == 1:
            b.scope.equate(size, ONE)
        elif size.symbols:
            b.scope.require(f"{atom(b.scope.code(size))} != 1")
    return b.without(input, [d for d in dims if shape[d].hint == 1])


def _transpose(b: Builder, input: Any, dim0: Any, dim1: Any) -> Node:
    first, second = b.dims(input, (dim0, dim1))
    return permute(input, [{first: second, second: first}.get(d, d) for d in range(len(input.shape))])


def _reverse(b: Builder, input: Any) -> Node:
    return permute(input, range(len(input.shape))[::-1])


_UNARY = (
    *("abs", "neg", "exp", "log", "sqrt", "rsqrt", "square", "reciprocal", "sin", "cos", "erf"),
    *("relu", "sigmoid", "tanh", "silu", "mish"),
)
_BINARY = ("add", "sub", "mul", "div", "maximum", "minimum")
COMPARISONS = ("lt", "le", "gt", "ge")
SYNONYMS = {
    **{f"__{op}__": op for op in ("add", "sub", "mul", "neg", "pow", "matmul", *COMPARISONS)},
    **{
        "__radd__": "add",
        "__rmul__": "mul",
        "__truediv__": "div",
        "__div__": "div",
        "__rtruediv__": "__rdiv__",
    },
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div", "clip": "clamp"},
    **{"mm": "matmul", "mv": "matmul", "view": "reshape", "T": "t"},
    **dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), "dropout"),
    **dict.fromkeys(("contiguous", "detach", "to", "float", "half", "bfloat16", "type_as"), "clone"),
}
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
    "elu": lambda b, input, alpha=1.0: b.map("elu", input, alpha),
    "selu": lambda b, input: b.map("mul", b.map("elu", input, 1.6732632423543772), 1.0507009873554805),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda b, input: b.map("mul", input, _hardsigmoid(b, input)),
    "where": lambda b, condition, input, other: b.map("where", condition, input, other),
    "pow": _pow,
    "softplus": _softplus,
    "gelu": _gelu,
    **{op: partial(_reduce, op) for op in ("sum", "mean", "logsumexp")},
    **{op: partial(_extreme, op) for op in ("max", "min")},
    **{f"a{op}": partial(_reduce, op) for op in ("max", "min")},
    "var": _var,
    "norm": _norm,
    "softmax": partial(_softmax, False),
    "log_softmax": partial(_softmax, True),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "batch_norm": _batch_norm,
    **{f"max_pool{rank}d": partial(_max_pool, rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": partial(_global_pool, rank) for rank in (1, 2, 3)},
    "linear": _linear,
    "matmul": _matmul,
    "reshape": _reshape,
    "flatten": _flatten,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "transpose": _transpose,
    "permute": lambda b, input, *dims: permute(input, b.dims(input, _listed(dims))),
    "t": _reverse,
}
