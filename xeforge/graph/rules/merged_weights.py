"""Averages of a convolution's result that are convolutions themselves, with averaged weights."""

from dataclasses import replace

from xeforge.graph.nodes import Conv, Node, Window, count, permute, pointwise, reduce, reshape, stored_as
from xeforge.graph.rules.averages import mean_of
from xeforge.graph.rules.pools import Pool
from xeforge.graph.sizes import ONE, Scope, Size, atom, product


def by_group(conv: Conv, w: Node, scope: Scope) -> Node:
    """The weight as [groups, outputs of a group, inputs of a group, taps...]."""
    share = scope.derive("group_channels", "{c} // {g}", c=w.shape[0], g=conv.groups)
    grouped = reshape(w, (conv.groups, w.shape[0].over(conv.groups) or share, *w.shape[1:]))
    return permute(grouped, [0, 2, 1, *range(3, len(grouped.shape))]) if conv.transposed else grouped


def mean_over_channels(conv: Conv, scope: Scope) -> Conv:
    """For a convolution with one group."""
    x, w, *bias = conv.args
    dims = [int(conv.transposed) - len(w.shape), -1]
    means = (
        stored_as(mean_of(node, Pool({dim: conv.shape[1]}, {}), scope), conv.dtype)
        for node, dim in zip((w, *bias), dims, strict=False)
    )
    return replace(conv, args=(x, *means), shape=(conv.shape[0], ONE, *conv.shape[2:]))


def average_pool(conv: Conv, pool: Pool, scope: Scope) -> Conv | None:
    """One strided convolution. Each of its taps is the mean of those that join one input to one window."""
    x, w, *bias = conv.args
    windows = [pool.windows[dim] for dim in sorted(pool.windows)]
    if conv.transposed:
        if any(window.step.hint % step.hint for window, step in zip(windows, conv.stride, strict=True)):
            return None
        w = by_group(conv, w, scope)
        w = reshape(w, (conv.shape[1], *w.shape[2:]))
    else:
        for axis in range(len(windows)):
            w = _dilated(w, 2 + axis, conv.dilation[axis])
    merge = _after_transposed if conv.transposed else _after_plain
    sliding = []
    for axis, window in enumerate(windows):
        w, *sizes = merge(conv, w, axis, window, scope)
        sliding.append(sizes)
    rank = len(conv.shape)
    means = pointwise("div", reduce("sum", w, range(rank, len(w.shape))), count(pool.members, scope))
    stride, padding = zip(*sliding, strict=True)
    return Conv(
        args=(x, reshape(stored_as(means, conv.dtype, "merged_weight"), means.shape[:rank]), *bias),
        shape=pool.shape(conv.shape),
        dtype=conv.dtype,
        label=f"conv{len(windows)}d",
        stride=stride,
        padding=padding,
        dilation=(ONE,) * len(windows),
        groups=conv.groups,
    )


def _after_plain(conv: Conv, w: Node, axis: int, pool: Window, scope: Scope) -> tuple[Node, Size, Size]:
    """merged[u] sums w[u - j * stride] over the window's members j. Also the new stride and padding."""
    stride, members = conv.stride[axis], pool.shape[-1]
    reach = scope.derive("reach", "({m} - 1) * {s}", m=members, s=stride)
    sizes = {"k": conv.args[1].shape[2 + axis], "d": conv.dilation[axis], "r": reach}
    taps = _fixed(scope.derive("taps", "({k} - 1) * {d} + 1 + {r}", **sizes), scope)
    return _slid(w, axis, taps, members, ONE, reach, stride), stride * pool.step, conv.padding[axis]


def _after_transposed(conv: Conv, w: Node, axis: int, pool: Window, scope: Scope) -> tuple[Node, Size, Size]:
    """merged[u] sums w[j + padding + (new padding - u) * stride] over the window's members j.

    The new padding covers the inputs that a window reaches on either side. Taps of zeros make up the
    difference between the sides, so that there are exactly as many outputs as windows.
    """
    dim, stride, members = 2 + axis, conv.stride[axis], pool.shape[-1]
    if not pool.step.over(stride):
        scope.require(f"{scope.code(pool.step)} % {atom(scope.code(stride))} == 0")
    sizes = {"k": conv.args[1].shape[dim], "s": stride, "p": conv.padding[axis], "m": members}
    sizes |= {"n": conv.args[0].shape[dim], "o": conv.shape[dim]}
    lost = "({n} - 1 - ({o} - {m}) // {s})"  # how many fewer places a window has than there are inputs
    reach = "max(({k} - 1 - {p}) // {s}, ({m} - 1 + {p}) // {s} - " + lost + ", 0)"
    padding = _fixed(scope.derive("merged_padding", reach, **sizes), scope)
    taps = _fixed(scope.derive("taps", "2 * {new} + 1 + " + lost, new=padding, **sizes), scope)
    first = scope.derive("first_tap", "{p} + {new} * {s}", p=conv.padding[axis], new=padding, s=stride)
    back, start = (
        scope.size(stem, f"-{atom(scope.code(size))}", -size.hint, fixed=True)
        for stem, size in (("tap_step", stride), ("tap_offset", first))
    )
    step = scope.derive("merged_stride", "{q} // {s}", q=pool.step, s=stride)
    return _slid(w, axis, taps, members, back, start, ONE), step, padding


def _slid(w: Node, axis: int, taps: Size, members: Size, step: Size, padding: Size, gap: Size) -> Node:
    shape = (*w.shape[: 2 + axis], taps, *w.shape[3 + axis :], members)
    return Window(args=(w,), shape=shape, dim=2 + axis, step=step, padding=padding, dilation=gap, fill=0.0)


def _dilated(w: Node, dim: int, gap: Size) -> Node:
    """With zeros after each tap."""
    if gap == ONE:
        return w
    before, after = w.shape[: dim + 1], w.shape[dim + 1 :]
    single = reshape(w, (product(before), ONE, product(after)))
    spread = Window(args=(single,), shape=(*single.shape, gap), dim=1, step=ONE, fill=0.0)
    return reshape(permute(spread, (0, 1, 3, 2)), (*before[:-1], before[-1] * gap, *after))


def _fixed(size: Size, scope: Scope) -> Size:
    """Its formula reads tensors, but its value follows from the constructor alone."""
    if not size.symbol:
        return size
    return scope.size(size.symbol.code, scope.definitions[size.symbol.code], size.hint, fixed=True)
