"""Parts of a tensor, repeats of it, and several joined."""

from functools import reduce
from typing import Any

from xeforge.graph.builder import Builder, Lowering, Variable, example, only
from xeforge.graph.nodes import Node, Pad, Slice, expand, reshape, stored_as, typed, with_rank
from xeforge.graph.operators.views import listed
from xeforge.graph.sizes import ONE, ZERO, Size, atom

MOST_JOINED = 8  # a kernel computes every part for each element


def per_dimension(input: Node, index: Any) -> list[Any]:
    """A subscript's items, with full slices for its ellipsis and for the dimensions that it leaves out."""
    items = list(index) if isinstance(index, tuple) else [index]
    for item in items:
        only(item is None or item is ... or isinstance(item, slice) or type(example(item)) is int)
    at = items.index(...) if ... in items else len(items)
    named = sum(item is not None and item is not ... for item in items)
    items[at : at + 1] = [slice(None)] * (len(input.shape) - named)
    return items


def _is_dimension(number: Any) -> bool:
    """Whether it is one of a tensor's sizes, whose sign needs no guard."""
    return isinstance(number, Variable) and number.formula.isidentifier() and number.formula[0] == "t"


def span(b: Builder, whole: Size, item: Any) -> tuple[Size, Size]:
    """The start and length that a slice or an index selects. It must lie within `whole`, and not be empty."""

    def place(bound: Any) -> Size:
        only(type(example(bound)) is int)
        if example(bound) >= 0:
            found = b.size(bound)
        else:
            formula = f"{b.scope.code(whole)} + {atom(b.code(bound))}"
            found = b.scope.size("place", formula, whole.hint + example(bound))
            if isinstance(bound, Variable):
                b.scope.require(f"{atom(b.code(bound))} < 0")
        if isinstance(bound, Variable) or example(bound) < 0:
            only(found.hint >= 0)
            if not _is_dimension(bound):
                b.scope.require(f"0 <= {b.scope.code(found)}")
        return found

    if isinstance(item, slice):
        only(item.step is None)
        start = ZERO if item.start is None else place(item.start)
        stop = whole if item.stop is None else place(item.stop)
        only(start.hint < stop.hint)
        length = b.scope.derive("part", "{stop} - {start}", stop=stop, start=start)
    else:
        start, length = place(item), ONE
        stop = b.scope.derive("place", "{start} + 1", start=start)
    only(stop.hint <= whole.hint)
    start_code, stop_code, whole_code = map(b.scope.code, (start, stop, whole))
    b.scope.require(f"{start_code} < {stop_code}" + f" <= {whole_code}" * (stop_code != whole_code))
    return start, length


def _narrow(node: Node, dim: int, start: Size, length: Size) -> Node:
    shape = (*node.shape[:dim], length, *node.shape[dim + 1 :])
    return Slice(args=(node,), shape=shape, dim=dim, start=start, dtype=node.dtype)


def _every(b: Builder, node: Node, dim: int, item: slice) -> Node:
    """One of each run of elements, where the runs fill the dimension."""
    step, first = b.constant(item.step), b.constant(item.start or 0)
    only(item.stop is None and 0 <= first < step and node.shape[dim].hint % step == 0)
    if step == 1:
        return node
    runs = (*node.shape[:dim], b.scope.divide(node.shape[dim], Size(step), "runs"))
    apart = reshape(node, (*runs, Size(step), *node.shape[dim + 1 :]))
    return b.without(_narrow(apart, dim + 1, Size(first), ONE), [dim + 1])


def _select(b: Builder, input: Any, dim: Any, index: Any) -> Node:
    return _subscript(b, input, (*[slice(None)] * b.dims(input, dim)[0], index))


def _subscript(b: Builder, input: Any, index: Any) -> Node:
    node, dim, shape = input, 0, []
    for item in per_dimension(input, index):
        if item is None:
            shape.append(ONE)
            continue
        if isinstance(item, slice) and item.step is not None:
            node = _every(b, node, dim, item)
        elif item != slice(None):
            node = _narrow(node, dim, *span(b, input.shape[dim], item))
        shape += [node.shape[dim]] * isinstance(item, slice)
        dim += 1
    return reshape(node, shape)


def _pieces(b: Builder, input: Node, dim: int, lengths: list[Size]) -> tuple[Node, ...]:
    *starts, total = _starts(b, lengths)
    only(total.hint == input.shape[dim].hint and all(length.hint for length in lengths))
    if b.scope.resolve(total) != b.scope.resolve(input.shape[dim]):
        b.scope.require(f"{b.scope.code(input.shape[dim])} == {b.scope.code(total)}")
    return tuple(_narrow(input, dim, start, length) for start, length in zip(starts, lengths, strict=True))


def _starts(b: Builder, lengths: list[Size]) -> list[Size]:
    """Where each length starts, and then their sum."""
    if len(set(lengths)) == 1:
        return [ZERO, *(Size(n + 1) * lengths[0] for n in range(len(lengths)))]
    starts = [ZERO]
    for length in lengths:
        starts.append(b.scope.derive("place", "{start} + {length}", start=starts[-1], length=length))
    return starts


def _positive(b: Builder, number: Any) -> Size:
    """Another call may give none at all, or -1 for "as it is"."""
    if isinstance(number, Variable) and not _is_dimension(number):
        b.scope.require(f"{atom(b.code(number))} > 0")
    return b.size(number)


def _split(b: Builder, input: Any, split_size_or_sections: Any, dim: Any = 0) -> tuple[Node, ...]:
    (dim,) = b.dims(input, dim)
    if isinstance(split_size_or_sections, tuple):
        return _pieces(b, input, dim, [_positive(b, each) for each in split_size_or_sections])
    length = b.size(split_size_or_sections)
    return _pieces(b, input, dim, [length] * -(-input.shape[dim].hint // length.hint))


def chunk(b: Builder, input: Any, chunks: Any, dim: Any = 0) -> tuple[Node, ...]:
    (dim,), count = b.dims(input, dim), b.constant(chunks)
    only(input.shape[dim].hint % count == 0)
    return _pieces(b, input, dim, [b.scope.divide(input.shape[dim], Size(count), "part")] * count)


def _unbind(b: Builder, input: Any, dim: Any = 0) -> tuple[Node, ...]:
    (dim,) = b.dims(input, dim)
    return tuple(b.without(piece, [dim]) for piece in _pieces(b, input, dim, [ONE] * input.shape[dim].hint))


def _cat(b: Builder, tensors: Any, dim: Any = 0) -> Node:
    (dim,) = b.dims(tensors[0], dim)
    only(len(tensors) <= MOST_JOINED)
    only(all(len(each.shape) == len(tensors[0].shape) and each.size.hint for each in tensors))
    *starts, total = _starts(b, [each.shape[dim] for each in tensors])
    padded = []
    for each, start in zip(tensors, starts, strict=True):
        shape = (*each.shape[:dim], total, *each.shape[dim + 1 :])
        padded.append(Pad(args=(each,), shape=shape, dim=dim, before=start))
    return reduce(lambda left, right: b.map("add", left, right), padded[1:], b.map("copy", padded[0]))


def _stack(b: Builder, tensors: Any, dim: Any = 0) -> Node:
    at = b.constant(dim) % (len(tensors[0].shape) + 1)
    return _cat(b, [reshape(each, (*each.shape[:at], ONE, *each.shape[at:])) for each in tensors], at)


def _pad(b: Builder, input: Any, pad: Any, mode: Any = "constant", value: Any = None) -> Node:
    only(mode == "constant" and not b.constant(value))
    node = input
    for at in range(0, len(pad), 2):
        dim, before, after = len(input.shape) - 1 - at // 2, b.size(pad[at]), b.size(pad[at + 1])
        if (before, after) != (ZERO, ZERO):
            for amount in (each for each in pad[at : at + 2] if isinstance(each, Variable)):
                b.scope.require(f"0 <= {atom(b.code(amount))}")
            length = b.scope.derive("padded", "{n} + {a} + {b}", n=node.shape[dim], a=before, b=after)
            shape = (*node.shape[:dim], length, *node.shape[dim + 1 :])
            node = Pad(args=(node,), shape=shape, dim=dim, before=before)
    return b.map("copy", node)


def _expand_as(b: Builder, input: Any, other: Any) -> Node:
    node = with_rank(input, len(other.shape))
    for own, size in zip(b.shape(node), b.shape(other), strict=True):
        if own != ONE:
            b.scope.equate(own, size if own.hint == size.hint else ONE)
    return expand(node, b.shape(other))


def _expand(b: Builder, input: Any, *sizes: Any) -> Node:
    node = with_rank(input, len(listed(sizes)))
    shape = []
    for own, size in zip(node.shape, listed(sizes), strict=True):
        is_kept = example(size) == -1 and b.constant(size)
        shape.append(own if is_kept else b.broadcast([b.scope.resolve(own), _positive(b, size)]))
    return expand(node, tuple(shape))


def _repeat_interleave(b: Builder, input: Any, repeats: Any, dim: Any) -> Node:
    only(dim is not None and not isinstance(repeats, Node))
    (dim,), times = b.dims(input, dim), _positive(b, repeats)
    before, own, after = input.shape[:dim], input.shape[dim], input.shape[dim + 1 :]
    apart = stored_as(reshape(input, (*before, own, ONE, *after)), input.dtype)
    return reshape(
        typed(expand(apart, (*before, own, times, *after)), input.dtype), (*before, own * times, *after)
    )


VIEWS: dict[str, Lowering] = {
    "__getitem__": _subscript,
    "select": _select,
    "split": _split,
    "chunk": chunk,
    "unbind": _unbind,
}
REPEATS: dict[str, Lowering] = {
    "expand": _expand,
    "expand_as": _expand_as,
    "repeat_interleave": _repeat_interleave,
}
OPERATORS = VIEWS | REPEATS | dict.fromkeys(("cat", "concat"), _cat) | {"stack": _stack, "pad": _pad}
