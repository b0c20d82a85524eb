"""A convolution's mean over whole axes: each tap multiplies the sum of the inputs that it meets."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from xeforge.graph.nodes import (
    Conv,
    Node,
    Window,
    count,
    expand,
    linear,
    literal,
    permute,
    pointwise,
    reduce,
    reshape,
    stored_as,
    transpose,
)
from xeforge.graph.rules.merged_weights import by_group
from xeforge.graph.sizes import ONE, ZERO, Scope, Size, product

SMALL_PRODUCT = 2**25  # multiplications: up to here a float32 fold is as quick as the matrix units


def mean_over_axes(conv: Conv, axes: Sequence[int], scope: Scope) -> Node:
    """`axes` count the spatial dimensions from zero. The result leaves them out."""
    x, w = conv.args[:2]
    # Without padding, every tap of a transposed convolution meets every input.
    whole = [axis for axis in axes if conv.transposed and conv.padding[axis] == ZERO]
    cropped = [axis for axis in axes if axis not in whole]
    if whole:
        x = replace(reduce("sum", x, [2 + axis for axis in whole]), label="input_sum")
        w = reduce("sum", w, [2 + axis for axis in whole])
    elif conv.transposed:
        x = _by_interior_and_edges(conv, x, cropped.pop(0), scope)
    else:
        x = _tap_sums(conv, x, [cropped.pop(0)])
    if cropped:
        x = _tap_sums(conv, x, cropped)
    # Means, unlike sums, stay in the range of a 16-bit operand.
    x = pointwise("div", x, count(product(conv.shape[2 + axis] for axis in axes), scope))
    kept = [axis for axis in range(len(conv.stride)) if axis not in axes]
    return _with_taps_as_channels(conv, x, w, kept) if kept else _product(conv, x, w, scope)


def _tap_sums(conv: Conv, node: Node, axes: Sequence[int]) -> Node:
    """With each of the axes running through the taps instead of the inputs."""
    shape = _replaced(node, {2 + axis: conv.args[1].shape[2 + axis] for axis in axes})
    for axis in axes:
        node = _met(conv, node, axis)
    return reshape(replace(reduce("sum", node, range(-len(axes), 0)), label="tap_sums"), shape)


def _met(conv: Conv, node: Node, axis: int) -> Node:
    """The axis runs through the taps, and a new last one through the inputs that each meets, or zeros."""
    dim, rank = 2 + axis, len(node.shape)
    taps, outputs, inputs = conv.args[1].shape[dim], conv.shape[dim], node.shape[dim]
    padding = conv.padding[axis]
    windows = partial(Window, step=conv.stride[axis], padding=padding, dilation=conv.dilation[axis])
    if not conv.transposed:
        shape, fill = (*_replaced(node, {dim: outputs}), taps), None if padding == ZERO else 0.0
        return _swapped(windows(args=(node,), shape=shape, dim=dim, fill=fill), dim)
    lands: Node = windows(args=(_ones(outputs),), shape=(inputs, taps), dim=0, fill=0.0)
    lands = reshape(transpose(lands), (taps, *(ONE,) * (rank - dim - 1), inputs))
    return pointwise("where", lands, _swapped(reshape(node, (*node.shape, ONE)), dim), 0.0)


def _by_interior_and_edges(conv: Conv, node: Node, axis: int, scope: Scope) -> Node:
    """As `_tap_sums`, in one pass: padding crops only what comes of the first and last few inputs."""
    dim = 2 + axis
    edge = scope.derive("edge", "max(({p} + {s} - 1) // {s}, 1)", p=conv.padding[axis], s=conv.stride[axis])
    inner = scope.derive("interior", "max({n} - 2 * {e}, 0)", n=node.shape[dim], e=edge)
    last = scope.derive("last_edge", "max({n} - {e}, {e})", n=node.shape[dim], e=edge)

    inside: Node = Window(
        args=(_ones(inner),), shape=(node.shape[dim], ONE), dim=0, step=ONE, padding=edge, fill=0.0
    )
    inside = reshape(inside, (node.shape[dim], *(ONE,) * (len(node.shape) - dim - 1)))
    interior = replace(reduce("sum", pointwise("where", inside, node, 0.0), [dim]), label="interior_sum")
    met = _met(conv, node, axis)
    shape = met.shape[:-1]
    edges = Window(args=(met,), shape=(*shape, Size(2), edge), dim=len(shape), step=last, fill=0.0)
    return pointwise("add", interior, reshape(reduce("sum", edges, [-2, -1]), shape))


def _with_taps_as_channels(conv: Conv, x: Node, w: Node, kept: Sequence[int]) -> Node:
    taps = [2 + axis for axis in range(len(conv.stride)) if axis not in kept]
    rest = [2 + axis for axis in kept]

    def operand(node: Node, channel: int, label: str) -> Node:
        order = [*range(channel + 1), *taps, *range(channel + 1, 2), *rest]
        node = stored_as(permute(node, order), conv.dtype, label)
        after = channel + 1 + len(taps)
        return reshape(node, (*node.shape[:channel], product(node.shape[channel:after]), *node.shape[after:]))

    stride, padding, dilation, lengths = (
        tuple(sizes[axis] for axis in kept)
        for sizes in (conv.stride, conv.padding, conv.dilation, conv.shape[2:])
    )
    return replace(
        conv,
        args=(
            operand(x, 1, "tap_means"),
            operand(w, 0 if conv.transposed else 1, "tap_weight"),
            *conv.args[2:],
        ),
        shape=(*conv.shape[:2], *lengths),
        label=f"conv{'_transpose' * conv.transposed}{len(kept)}d",
        stride=stride,
        padding=padding,
        dilation=dilation,
    )


def _product(conv: Conv, x: Node, w: Node, scope: Scope) -> Node:
    batch, channels = conv.shape[:2]
    w = by_group(conv, w, scope)
    groups, depth = w.shape[0], product(w.shape[2:])
    if groups == ONE and batch.hint * w.size.hint > SMALL_PRODUCT:
        rows, columns = (stored_as(node, conv.dtype) for node in (x, w))
        return linear(reshape(rows, (batch, depth)), reshape(columns, (channels, depth)), *conv.args[2:])
    terms = pointwise("mul", reshape(x, (batch, groups, ONE, *w.shape[2:])), w)
    total = reshape(reduce("sum", terms, range(3, len(terms.shape))), (batch, channels))
    return pointwise("add", total, *conv.args[2:]) if conv.args[2:] else total


def _ones(length: Size) -> Node:
    """A window over these is one where it lies inside them, and zero elsewhere."""
    return expand(literal(1.0), (length,))


def _swapped(node: Node, dim: int) -> Node:
    last = len(node.shape) - 1
    return permute(node, [{dim: last, last: dim}.get(each, each) for each in range(last + 1)])


def _replaced(node: Node, sizes: dict[int, Size]) -> tuple[Size, ...]:
    return tuple(sizes.get(dim, size) for dim, size in enumerate(node.shape))
