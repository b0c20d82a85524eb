"""Reductions, norms and pools."""

import math
from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Node, reduce, reshape, spatial_names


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
    only(not isinstance(dim, bool))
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
    only(order in ("fro", 1, 2))
    total = _reduce("sum", b, b.map("abs" if order == 1 else "square", input), dim, keepdim)
    return total if order == 1 else b.map("sqrt", total)


def _softmax(log: bool, b: Builder, input: Any, dim: Any, _stacklevel: Any = 3, dtype: Any = None) -> Node:
    only(dim is not None)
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
    only(running_mean is None)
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
    only(training is False)
    scale = b.map("rsqrt", b.map("add", running_var, eps))
    scale = scale if weight is None else b.map("mul", scale, weight)
    return _per_channel(b, b.map("sub", input, b.per_channel(running_mean, input)), scale, bias)


def _windows(b: Builder, node: Node, rank: int, spec: tuple[Any, ...], fill: float) -> tuple[Node, range]:
    size, stride, *rest = spec
    listed = [item if isinstance(item, tuple) else (item,) for item in (size, stride or size, *rest)]
    first = len(node.shape)
    for n in range(rank):
        node = b.window(
            node,
            first - rank + n,
            [item[n % len(item)] for item in listed],
            fill,
            f"pooled_{spatial_names(rank)[n]}",
        )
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
    only(not ceil_mode and not return_indices)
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
    only(not ceil_mode and count_include_pad and divisor_override is None)
    node, dims = _windows(b, input, rank, (kernel_size, stride, padding, 1), 0.0)
    return b.without(b.mean(node, dims), dims)


def _global_pool(rank: int, b: Builder, input: Any, output_size: Any) -> Node:
    sizes = output_size if isinstance(output_size, tuple) else (output_size,)
    only(all(b.constant(size) == 1 for size in sizes))
    return b.mean(input, range(len(input.shape) - rank, len(input.shape)))


OPERATORS: dict[str, Lowering] = {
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
}
