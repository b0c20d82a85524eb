"""Finds the loads that 2D block hardware can serve, and what the host must check first.

Nothing here knows how such a load is spelt, so descriptors and block pointers can share it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xeforge.facts import Launch, item_bytes
from xeforge.source.affine import Block, Span, block_of
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.padding import is_discarded
from xeforge.source.symbolic import ONE, ZERO, Apply, Lane, Poly, Result, Symbol, apply, of
from xeforge.source.tile_order import TileOrder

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


def block_loads(flow: Dataflow, launches: Sequence[Launch], order: TileOrder | None) -> list[BlockLoad]:
    """The dot operands that one of the recorded launches could have loaded as blocks."""
    atoms = (atom for dot in flow.dots for each in dot.arguments for atom in each.all_atoms)
    operands = {atom.operation.node for atom in atoms if isinstance(atom, Result)}
    written = {write.pointer for write in flow.writes}
    found = []
    for load in flow.loads:
        block = block_of(load) if load.direct and load.call in operands else None
        if not block or len(block.spans) != 2 or load.fill or written & {load.pointer, None}:
            continue
        if _always_runs(flow, load):
            layouts = (_lay_out(flow, load, block, launch, order) for launch in launches)
            found += [next(filter(None, layouts), None)]
    return [load for load in found if load]


def _always_runs(flow: Dataflow, load: Access) -> bool:
    """Whether its argument is always read. One that only a branch reads may be None."""
    paths = {
        tuple(test for test in each.conditions if not test.arguments_of("either"))  # early returns aside
        for each in flow.loads
        if each.pointer == load.pointer
    }
    return () in paths or any(len(path) == 1 and (apply("Not", path[0]),) in paths for path in paths)


def _lay_out(
    flow: Dataflow, load: Access, block: Block, launch: Launch, order: TileOrder | None
) -> BlockLoad | None:
    if load.pointer not in launch.tensors:
        return None
    scalars, width = {**flow.constants, **launch.scalars}, item_bytes(launch.tensors[load.pointer].dtype)
    transposed = block.spans[1].stride.evaluate(scalars) != 1
    rows, columns = reversed(block.spans) if transposed else block.spans
    pitch = (rows.stride.evaluate(scalars) or 0) * width
    if columns.stride.evaluate(scalars) != 1 or pitch < _SHORTEST_PITCH or pitch % _ALIGNMENT:
        return None
    if (columns.size.evaluate(scalars) or 0) * width < _ALIGNMENT:
        return None
    if not (_never_negative(rows.start) and _never_negative(columns.start)):
        return None
    height, length = (_extent(flow, load, span, order) for span in (rows, columns))
    offset = (block.base - of(Symbol(load.pointer))).divide(rows.stride)[1] + columns.start
    jumps = tuple(dict.fromkeys(_jumps(flow, offset.divide(columns.size)[1], width)))
    if height is None or length is None or not all(jump.atoms for jump in jumps):
        return None
    surface = Surface(
        load.pointer, block.base, (height, length), rows.stride, columns.stride, (rows.size, columns.size)
    )
    return BlockLoad(load, surface, (rows.start, columns.start), transposed, jumps)


def _jumps(flow: Dataflow, offset: Poly, width: int) -> Iterator[Poly]:
    """For each term that may break the alignment, its factors that the host knows. Tiles are not such."""
    tiles = {atom for value in flow.values.values() for lane in value.lanes for atom in lane.size.atoms}
    for monomial, factor in offset.terms.items():
        if factor * width % _ALIGNMENT:
            known = (of(atom) for atom, _ in monomial if isinstance(atom, Symbol) and atom not in tiles)
            yield math.prod(known, start=ONE)


def _never_negative(index: Poly) -> bool:
    """A block is padded before its first row too, which no upper bound does. Parameters count as sizes."""
    return all(factor > 0 for factor in index.terms.values()) and all(
        _never_negative(atom.arguments[0]) and atom.function.startswith(("//", "%", "cdiv", "swizzled"))
        if isinstance(atom, Apply)
        else not isinstance(atom, Result | Lane)
        for atom in index.atoms
    )


def _extent(flow: Dataflow, load: Access, span: Span, order: TileOrder | None) -> Poly | None:
    """Where zeros may begin without changing an output."""
    if span.extent is not None:
        return span.extent if not span.wrapped or is_discarded(flow, load, span, span.extent) else None
    blocks = filter(None, map(block_of, flow.accesses))
    masked = {each.extent: None for block in blocks for each in block.spans if each.start == span.start}
    for extent in filter(None, masked):
        if _divides(load, span, extent, order) or is_discarded(flow, load, span, extent):
            return extent
    # With no mask at all, the surface ends where the last round or the last program stops reading.
    reaches = [(loop.counter, loop.rounds) for loop in load.loops]
    reaches += [
        (axis.index, axis.count)
        for axis in ((order.rows, order.columns) if order and order.stays_inside else ())
    ]
    reaches += [(ZERO, ONE)]
    return next(
        (count * span.size for index, count in reaches if count and span.start == index * span.size), None
    )


def _divides(load: Access, span: Span, extent: Poly, order: TileOrder | None) -> bool:
    """Whether the load runs only when its loop's blocks end at `extent`, as under an `if EVEN_K`."""
    counted = any(
        span.start == loop.counter * span.size and loop.rounds == apply("cdiv", extent, span.size)
        for loop in load.loops
    )
    even = apply("Equal", apply("%", extent, span.size), ZERO)
    passed = [grid.parameters for grid in order.grids] if order else [{}]
    return counted and all(
        even.substitute(values) in [each.substitute(values) for each in load.conditions] for values in passed
    )
