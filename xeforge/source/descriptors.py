"""Finds the loads that 2D block hardware can serve, and what the host must check first.

Nothing here knows how such a load is spelt, so descriptors and block pointers can share it.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import libcst as cst

from xeforge.facts import Launch, item_bytes
from xeforge.source import syntax
from xeforge.source.affine import Block, Span, block_of
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.file import SourceFile
from xeforge.source.launch_values import Grid, grids_of
from xeforge.source.ordering import never_negative
from xeforge.source.padding import is_discarded
from xeforge.source.symbolic import ONE, ZERO, Apply, Atom, Poly, Result, Symbol, apply, conjuncts, of
from xeforge.source.tile_order import TileOrder, tile_order

_ALIGNMENT = 16  # bytes, of the base, the pitch and a block's first column
_SHORTEST_PITCH = 64  # bytes


@dataclass(frozen=True)
class Surface:
    """A matrix as it lies in memory, rows first, and the shape of the blocks that are read from it."""

    pointer: str
    base: Poly
    extents: tuple[Poly, Poly]  # beyond them a block is filled with zeros
    pitch: Poly
    column_stride: Poly  # the host checks that it is 1
    sizes: tuple[Poly, Poly]


@dataclass(frozen=True)
class BlockLoad:
    access: Access
    surface: Surface
    starts: tuple[Poly, Poly]
    transposed: bool  # the kernel wants the block with its dense axis first
    jumps: tuple[Poly, ...]  # strides other than the pitch, such as a batch's, that the host checks too


@dataclass(frozen=True)
class _Reach:
    """What is known of the launches, to tell how far a load without a mask reads."""

    order: TileOrder | None
    grids: tuple[Grid, ...]


def block_loads(file: SourceFile, flow: Dataflow, launches: Sequence[Launch]) -> list[BlockLoad]:
    """The dot operands that one of the recorded launches could have loaded as blocks."""
    atoms = (atom for dot in flow.dots for each in dot.arguments for atom in each.all_atoms)
    operands = {atom.operation.node for atom in atoms if isinstance(atom, Result)}
    written = {write.pointer for write in flow.writes}
    found, reach = [], _Reach(tile_order(file, flow), grids_of(file, flow))
    for load in flow.loads:
        block = _block(load) if load.direct and load.call in operands else None
        if not block or len(block.spans) != 2 or load.fill or written & {load.pointer, None}:
            continue
        if _always_runs(flow, load) or _always_offset(flow, load):
            layouts = (_lay_out(flow, load, block, launch, reach) for launch in launches)
            found += [next(filter(None, layouts), None)]
    return [load for load in found if load]


def _block(load: Access) -> Block | None:
    """Lower bounds of zero aside, since a descriptor pads before the first row too."""
    floors = _floors(load)
    ceilings = [each for each in conjuncts(load.mask) if each not in floors]
    mask = functools.reduce(functools.partial(apply, "&"), ceilings) if ceilings else None
    block = block_of(replace(load, address=load.address.mapped(_unwidened), mask=mask))
    return block if block and set(floors.values()) <= {span.index for span in block.spans} else None


def _floors(load: Access) -> dict[Poly, Poly]:
    """Each condition `index >= 0` of the mask, with its index."""
    rooms = ((each, each.arguments_of("positive")) for each in conjuncts(load.mask))
    return {each: room[0] - ONE for each, room in rooms if room and _is_index(room[0])}


def _is_index(value: Poly) -> bool:
    return len(value.lanes) == 1 and not (value - of(value.lanes[0])).lanes


def _unwidened(atom: Atom) -> Poly | None:
    """An index that starts at a loaded number is the same in 64 bits."""
    value, dtype, *_ = of(atom).arguments_of("cast") or (ZERO, ZERO)
    return value if dtype == of(Symbol("triton.language.int64")) and _is_index(value) else None


def _always_offset(flow: Dataflow, load: Access) -> bool:
    """Whether the kernel adds to its argument outside every branch, which None would not survive."""
    lines = (each for each in flow.kernel.body if syntax.simple(each) and not syntax.find(each, cst.IfExp))
    sums = (flow.values.get(each, ZERO) for line in lines for each in syntax.find(line, cst.BinaryOperation))
    return any(of(Symbol(load.pointer or "")) in each.summands() for each in sums)


def _always_runs(flow: Dataflow, load: Access) -> bool:
    """Whether its argument is always read. One that only a branch reads may be None."""
    paths = {
        tuple(test for test in each.conditions if not test.arguments_of("either"))  # early returns aside
        for each in flow.loads
        if each.pointer == load.pointer
    }
    return () in paths or any(len(path) == 1 and (apply("Not", path[0]),) in paths for path in paths)


def _lay_out(flow: Dataflow, load: Access, block: Block, launch: Launch, reach: _Reach) -> BlockLoad | None:
    if load.pointer not in launch.tensors:
        return None
    scalars, width = flow.scalars(launch), item_bytes(launch.tensors[load.pointer].dtype)
    transposed = block.spans[1].stride.evaluate(scalars) != 1
    rows, columns = reversed(block.spans) if transposed else block.spans
    pitch = (rows.stride.evaluate(scalars) or 0) * width
    if columns.stride.evaluate(scalars) != 1 or pitch < _SHORTEST_PITCH or pitch % _ALIGNMENT:
        return None
    if (columns.size.evaluate(scalars) or 0) * width < _ALIGNMENT:
        return None
    down, across = _bounded(flow, load, rows, reach), _bounded(flow, load, columns, reach)
    if not (down and down.extent and across and across.extent):
        return None
    if columns.extent is None and across.start.divide(rows.stride)[0]:
        return None  # a surface is no wider than its pitch
    base = (
        block.base + (rows.start - down.start) * rows.stride + (columns.start - across.start) * columns.stride
    )
    offset = (block.base - of(Symbol(load.pointer))).divide(rows.stride)[1] + columns.start
    jumps = tuple(dict.fromkeys(_jumps(flow, offset.divide(columns.size)[1], width)))
    if not all(jump.atoms for jump in jumps):
        return None
    extents, sizes = (down.extent, across.extent), (rows.size, columns.size)
    surface = Surface(load.pointer, base, extents, rows.stride, columns.stride, sizes)
    return BlockLoad(load, surface, (down.start, across.start), transposed, jumps)


def _jumps(flow: Dataflow, offset: Poly, width: int) -> Iterator[Poly]:
    """For each term that may break the alignment, its factors that the host knows. Tiles are not such."""
    tiles = {atom for value in flow.values.values() for lane in value.lanes for atom in lane.size.atoms}
    for monomial, factor in offset.terms.items():
        if factor * width % _ALIGNMENT:
            known = (of(atom) for atom, _ in monomial if isinstance(atom, Symbol) and atom not in tiles)
            yield math.prod(known, start=ONE)


def _bounded(flow: Dataflow, load: Access, span: Span, reach: _Reach) -> Span | None:
    """The span with an extent and a start that suit a descriptor. The base takes what the start loses."""
    extent = _extent(flow, load, span, reach)
    if extent is None and span.extent is None:
        return _as_far_as_read(flow, load, span)
    if extent is None or span.index in _floors(load).values() or _starts_inside(load, span.start):
        return replace(span, extent=extent)
    # A sequence that begins at a loaded place, and whose length the author has worked out.
    begin = span.start.keeping(
        lambda term: isinstance(term.atom, Result | Apply) and not never_negative(term)
    )
    is_sequence = _starts_inside(load, span.start - begin) and extent - begin in flow.values.values()
    return replace(span, start=span.start - begin, extent=extent - begin) if is_sequence else None


def _starts_inside(load: Access, start: Poly) -> bool:
    """Parameters count as sizes. A loop that counts down is lowest in its last round."""
    for loop in load.loops:
        pace = start.divide(loop.counter)[0]
        if loop.rounds and never_negative(-pace):
            start += pace * (loop.rounds - ONE - loop.counter)
    return never_negative(start)


def _extent(flow: Dataflow, load: Access, span: Span, reach: _Reach) -> Poly | None:
    """Where zeros may begin without changing an output."""
    if span.extent is not None:
        return span.extent if not span.wrapped or is_discarded(flow, load, span, span.extent) else None
    blocks = filter(None, map(block_of, flow.accesses))
    masked = {each.extent: None for block in blocks for each in block.spans if each.start == span.start}
    for extent in filter(None, masked):
        if _divides(load, span, extent, reach.grids) or is_discarded(flow, load, span, extent):
            return extent
    order = reach.order
    axes = (order.rows, order.columns) if order and order.stays_inside else ()
    return next((axis.count * span.size for axis in axes if span.start == axis.index * span.size), None)


def _as_far_as_read(flow: Dataflow, load: Access, span: Span) -> Span | None:
    """With no mask at all, the surface is this program's own block, or all that its loop's rounds read."""
    loops = [loop for loop in load.loops if loop.counter.atom in span.start.all_atoms]
    if not loops:
        return replace(span, start=ZERO, extent=span.size)
    loop = loops[-1]
    pace, rest = span.start.divide(loop.counter)
    if not loop.rounds or pace != span.size or loop.counter.atom in rest.all_atoms:
        return None
    # The loop's own variable serves, where the address counts from that loop's first value.
    scope = flow.scopes.get(loop.node.body.body[0], {})
    first = scope.get(syntax.code(getattr(loop.node, "target", loop.node)), ZERO) - loop.counter * pace
    if not (never_negative(first) and (first * span.stride).terms.items() <= load.address.terms.items()):
        first = ZERO
    return replace(span, start=first + loop.counter * pace, extent=first + loop.rounds * pace)


def _divides(load: Access, span: Span, extent: Poly, grids: Sequence[Grid]) -> bool:
    """Whether the load runs only when its loop's blocks end by `extent`, as under an `if EVEN_K`."""
    counted = any(
        span.start == loop.counter * span.size
        and (
            loop.rounds == apply("cdiv", extent, span.size)
            or (loop.span and loop.step == span.size and never_negative(extent - loop.span, ()))
        )
        for loop in load.loops
    )
    even = apply("Equal", apply("%", extent, span.size), ZERO)
    tests = [each for test in load.conditions for each in conjuncts(test)]
    return counted and all(
        even.substitute(values) in [each.substitute(values) for each in tests]
        for values in [grid.parameters for grid in grids] or [{}]
    )
