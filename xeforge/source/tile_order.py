"""Which tile of a matrix product each program computes, and the proof that the grid covers just those."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xeforge.facts import Trace
from xeforge.source.affine import block_of
from xeforge.source.dataflow import Dataflow
from xeforge.source.file import SourceFile
from xeforge.source.launch_values import Grid, grid_of
from xeforge.source.symbolic import ONE, Apply, Poly, ProgramId, Symbol, apply, of


@dataclass(frozen=True)
class TileAxis:
    index: Poly  # of this program's tile
    size: Poly
    count: Poly  # of tiles, in the kernel's own terms, so it follows the size when that is retuned


@dataclass(frozen=True)
class TileOrder:
    rows: TileAxis
    columns: TileAxis
    axes: tuple[int, ...]  # of the grid: one that numbers all tiles, or the rows' and then the columns'
    grids: tuple[Grid, ...]  # one a launch site


def tile_order(file: SourceFile, flow: Dataflow, traces: Sequence[Trace]) -> TileOrder | None:
    """None unless every use of the kernel is a launch with one program for each tile of a product."""
    sites = file.sites_of(flow.kernel)
    found = (grid_of(file, site, next(iter(file.launches_at(site, traces)), None)) for site in sites)
    grids = tuple(grid for grid in found if grid)
    if not (flow.dots and grids and len(grids) == len(sites) and file.only_launched(flow.kernel)):
        return None
    sizes = [lane.size for lane in flow.dots[-1].lanes[-2:]]
    if len(sizes) != 2:
        return None
    for rows, columns in itertools.product(*(list(_candidates(flow, size)) for size in sizes)):
        first, second = _grid_axes(rows.index), _grid_axes(columns.index)
        if rows.index == columns.index or len(first | second) > 2:
            continue
        if len(first | second) == 1:
            counts = {min(first): rows.count * columns.count}
        elif (rows.index, columns.index) == (of(ProgramId(min(first))), of(ProgramId(min(second)))):
            counts = {min(first): rows.count, min(second): columns.count}
        else:
            continue
        if all(_has_size(grid, axis, count) for grid in grids for axis, count in counts.items()):
            return TileOrder(rows, columns, tuple(counts), grids)
    return None


def _has_size(grid: Grid, axis: int, count: Poly) -> bool:
    return axis < len(grid.sizes) and grid.sizes[axis] == count.substitute(grid.parameters)


def _grid_axes(index: Poly) -> set[int]:
    return {atom.axis for atom in index.all_atoms if isinstance(atom, ProgramId)}


def _candidates(flow: Dataflow, size: Poly) -> Iterator[TileAxis]:
    """Tile indices that the kernel scales by this size, each with the counts that it might have."""
    blocks = filter(None, map(block_of, (*flow.writes, *flow.loads)))
    spans = [span for block in blocks for span in block.spans if span.size == size]
    starts = [span.start for span in spans]
    starts += [value - of(value.lanes[0]) for value in flow.values.values() if _one_lane(value, size)]
    for start in dict.fromkeys(starts):
        index, rest = start.divide(size)
        if rest or not _grid_axes(index) or not _only_from_program_ids(index):
            continue
        extents = [span.extent for span in spans if span.start == start and span.extent]
        extents += [of(Symbol(name)) for name in flow.kernel.parameters]
        for extent in dict.fromkeys(each for each in extents if each.uniform and each not in (size, ONE)):
            yield from (TileAxis(index, size, apply(ratio, extent, size)) for ratio in ("cdiv", "//"))


def _one_lane(value: Poly, size: Poly) -> bool:
    return [lane.size for lane in value.lanes] == [size]


def _only_from_program_ids(index: Poly) -> bool:
    return all(isinstance(atom, Symbol | ProgramId | Apply) for atom in index.all_atoms)
