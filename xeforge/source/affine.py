"""An access seen as a block of a strided array: where it starts on each axis, and where the array ends."""

import functools
from dataclasses import dataclass

from xeforge.source.dataflow import Access
from xeforge.source.symbolic import ONE, ZERO, Atom, Lane, Poly, apply, conjuncts, of


@dataclass(frozen=True)
class Span:
    """One axis of a block: the indices `start + arange(size)`, which lie `stride` elements apart."""

    lane: Lane
    start: Poly
    stride: Poly
    extent: Poly | None  # indices from here on are masked or wrapped; None if nothing holds them back
    wrapped: bool = False  # they reach other elements, as with `% M`, instead of being masked

    @property
    def size(self) -> Poly:
        return self.lane.size

    @property
    def index(self) -> Poly:
        return self.start + of(self.lane)


@dataclass(frozen=True)
class Block:
    """It touches `base + sum(span.index * span.stride)`, and its spans' extents are its whole mask."""

    base: Poly  # a scalar address
    spans: tuple[Span, ...]  # outermost axis first


def block_of(access: Access) -> Block | None:
    """None if the address is not affine in its lanes, or the mask is more than upper bounds."""
    wraps = {atom: wrap for atom in access.address.atoms if (wrap := unwrap(atom))}
    address = access.address.substitute({atom: index for atom, (index, _) in wraps.items()})
    limits: dict[Lane, list[Poly]] = {lane: [] for lane in address.lanes}
    always = [apply("positive", extent - of(atom)) for atom, (_, extent) in wraps.items()]
    for condition in conjuncts(access.mask):
        if condition not in always:
            bound = upper_bound(condition)
            if bound is None or bound[0] not in limits:
                return None
            limits[bound[0]].append(bound[1])

    spans = []
    strides = {lane: address.divide(of(lane))[0] for lane in limits}
    # The axis with the plainest stride goes last, since its stride goes into the other axes' terms too.
    for lane, stride in sorted(strides.items(), key=lambda entry: -_degree(entry[1])):
        own = {each for each in wraps.values() if each[0].lanes == (lane,)}
        if not stride or stride.lanes or len(own) > 1:
            return None
        if (span := _span(address, lane, stride, limits[lane], next(iter(own), None))) is None:
            return None
        spans.append(span)
        address -= span.index * stride
    if address.lanes or len({lane.axis for lane in limits}) != len(limits):
        return None
    return Block(address, tuple(sorted(spans, key=lambda span: span.lane.axis)))


def upper_bound(condition: Poly) -> tuple[Lane, Poly] | None:
    """The lane and the limit of a condition that amounts to `lane < limit`."""
    slack = condition.arguments_of("positive")
    if slack is None or len(condition.lanes) != 1:
        return None
    limit = slack[0] + of(condition.lanes[0])
    return None if limit.lanes else (condition.lanes[0], limit)


def unwrap(atom: Atom) -> tuple[Poly, Poly] | None:
    """The index and extent of `i % n`, `minimum(i, n - 1)` or `where(i < n, i, 0)`: all are `i` below `n`."""
    value = of(atom)
    if found := value.arguments_of("%"):
        index, extent = found
    elif found := value.arguments_of("minimum"):
        index, last = sorted(found[:2], key=lambda each: -len(each.lanes))
        extent = last + ONE
    elif (found := value.arguments_of("where")) and (slack := found[0].arguments_of("positive")):
        index, extent = found[1], slack[0] + found[1]
    else:
        return None
    is_index = len(value.lanes) == 1 and index.lanes and not (index - of(value.lanes[0])).lanes
    return (index, extent) if is_index and not extent.lanes else None


def _span(
    address: Poly, lane: Lane, stride: Poly, limits: list[Poly], wrap: tuple[Poly, Poly] | None
) -> Span | None:
    if wrap:
        start, extent = wrap[0] - of(lane), wrap[1]
        agrees = all(limit + start == extent for limit in limits)
        return Span(lane, start, stride, extent, wrapped=not limits) if agrees else None
    if limits:
        start = (-limits[0]).keeping(lambda term: (term * stride).terms.items() <= address.terms.items())
        extents = dict.fromkeys(limit + start for limit in limits)
        return Span(lane, start, stride, functools.reduce(functools.partial(apply, "minimum"), extents))
    blocks = address.divide(stride * lane.size)[0].keeping(lambda term: not term.uniform and not term.lanes)
    return Span(lane, blocks * lane.size if blocks else ZERO, stride, None)


def _degree(stride: Poly) -> int:
    return len(stride.atoms) + (stride != ONE)
