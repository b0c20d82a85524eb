"""Layers that scale by a statistic."""

from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Node, reshape
from xeforge.graph.operators.folds import vector_norm

FLOAT32_EPSILON = 2.0**-23  # an RMS norm's default, for 16-bit inputs too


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
    eps = FLOAT32_EPSILON if eps is None else eps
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


def _normalize(b: Builder, input: Any, p: Any = 2.0, dim: Any = 1, eps: Any = 1e-12) -> Node:
    return b.map("div", input, b.map("maximum", vector_norm(b, input, p, dim, True), eps))


OPERATORS: dict[str, Lowering] = {
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "batch_norm": _batch_norm,
    "normalize": _normalize,
}
