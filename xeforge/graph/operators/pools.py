"""Maxima and averages over windows, in 1 to 3 dimensions."""

import math
from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Node, reduce, spatial_names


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
    only(not ceil_mode and divisor_override is None and (count_include_pad or _are_all(b, padding, 0)))
    node, dims = _windows(b, input, rank, (kernel_size, stride, padding, 1), 0.0)
    return b.without(b.mean(node, dims), dims)


def _global_average(rank: int, b: Builder, input: Any, output_size: Any) -> Node:
    only(_are_all(b, output_size, 1))
    return b.mean(input, range(len(input.shape) - rank, len(input.shape)))


def _global_maximum(rank: int, b: Builder, input: Any, output_size: Any, return_indices: Any = False) -> Node:
    only(not return_indices and _are_all(b, output_size, 1))
    return reduce("max", input, range(-rank, 0))


def _are_all(b: Builder, sizes: Any, value: int) -> bool:
    return all(b.constant(size) == value for size in (sizes if isinstance(sizes, tuple) else (sizes,)))


OPERATORS: dict[str, Lowering] = {
    **{f"max_pool{rank}d": partial(_max_pool, rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": partial(_global_average, rank) for rank in (1, 2, 3)},
    **{f"adaptive_max_pool{rank}d": partial(_global_maximum, rank) for rank in (1, 2, 3)},
}
