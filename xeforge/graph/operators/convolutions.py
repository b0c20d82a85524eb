"""Convolutions of a batch, in 1 to 3 dimensions."""

from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, only
from xeforge.graph.nodes import Conv, Node, spatial_names
from xeforge.graph.sizes import ONE, ZERO, Shape, Size, atom


def _sizes(b: Builder, value: Any, rank: int) -> Shape:
    listed = value if isinstance(value, tuple) else (value,)
    return tuple(b.size(listed[dim % len(listed)]) for dim in range(rank))


def _arguments(b: Builder, rank: int, x: Any, weight: Any, bias: Any, channels: Size) -> tuple[Node, ...]:
    only(len(x.shape) == len(weight.shape) == rank + 2)
    if bias is None:
        return x, weight
    b.scope.equate(channels, bias.size)
    return x, weight, bias


def _on_each_side(b: Builder, taps: Size, dilation: Size) -> Size:
    """The padding that keeps a length, where both sides take the same."""
    only(taps.hint % 2)
    b.scope.require(f"{atom(b.scope.code(taps))} % 2 == 1")
    return b.scope.derive("padding", "{d} * ({k} // 2)", k=taps, d=dilation)


def _conv(
    rank: int,
    b: Builder,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Node:
    args, groups = _arguments(b, rank, input, weight, bias, weight.shape[0]), b.size(groups)
    is_same = padding == "same"
    stride, padding, dilation = (
        _sizes(b, value, rank) for value in (stride, 0 if isinstance(padding, str) else padding, dilation)
    )
    if is_same:
        padding = tuple(_on_each_side(b, k, d) for k, d in zip(weight.shape[2:], dilation, strict=True))
    b.scope.equate(input.shape[1], weight.shape[1] * groups)
    lengths = [
        b.scope.derive(
            f"conv_{axis}", "({n} + 2 * {p} - {d} * ({k} - 1) - 1) // {s} + 1", n=n, k=k, s=s, p=p, d=d
        )
        for axis, n, k, s, p, d in zip(
            spatial_names(rank), input.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True
        )
    ]
    for length in lengths:
        b.scope.require(f"{b.scope.code(length)} > 0")
    return Conv(
        args=args,
        shape=(input.shape[0], weight.shape[0], *lengths),
        dtype=input.dtype,
        label=f"conv{rank}d",
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
    )


def _conv_transpose(
    rank: int,
    b: Builder,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Node:
    groups = b.size(groups)
    args = _arguments(b, rank, input, weight, bias, weight.shape[1] * groups)
    stride, padding, extra, dilation = (
        _sizes(b, value, rank) for value in (stride, padding, output_padding, dilation)
    )
    only(all(size.hint == 1 for size in dilation))
    for size in dilation:
        b.scope.equate(size, ONE)
    b.scope.equate(input.shape[1], weight.shape[0])
    lengths = [
        b.scope.derive(f"conv_{axis}", "({n} - 1) * {s} - 2 * {p} + {k} + {e}", n=n, k=k, s=s, p=p, e=e)
        for axis, n, k, s, p, e in zip(
            spatial_names(rank), input.shape[2:], weight.shape[2:], stride, padding, extra, strict=True
        )
    ]
    for length, step, more in zip(lengths, stride, extra, strict=True):
        b.scope.require(f"{b.scope.code(length)} > 0")
        if more != ZERO:
            b.scope.require(f"{b.scope.code(more)} < {b.scope.code(step)}")
    return Conv(
        args=args,
        shape=(input.shape[0], weight.shape[1] * groups, *lengths),
        dtype=input.dtype,
        label=f"conv_transpose{rank}d",
        stride=stride,
        padding=padding,
        dilation=(ONE,) * rank,
        groups=groups,
        transposed=True,
    )


OPERATORS: dict[str, Lowering] = {
    **{f"conv{rank}d": partial(_conv, rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": partial(_conv_transpose, rank) for rank in (1, 2, 3)},
}
