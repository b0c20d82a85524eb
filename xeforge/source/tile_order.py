"""Which tile of a matrix product each program computes, and the proof that the grid covers just those."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from xeforge.source.affine import block_of
from xeforge.source.dataflow import Dataflow
from xeforge.source.file import SourceFile
from xeforge.source.launch_values import Grid, grids_of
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

    @property
    def is_plain(self) -> bool:
        """Whether programs take the tiles row by row or column by column."""
        indices, tile = (self.rows.index, self.columns.index), of(ProgramId(self.axes[0]))
        if len(self.axes) == 2:
            return indices == (tile, of(ProgramId(self.axes[1])))
        by_rows = (apply("//", tile, self.columns.count), apply("%", tile, self.columns.count))
        by_columns = (apply("%", tile, self.rows.count), apply("//", tile, self.rows.count))
        # Compared in the host's terms, since a kernel may be passed its count of tiles.
        return all(
            grid.on_host(*indices) in (grid.on_host(*by_rows), grid.on_host(*by_columns))
            for grid in self.grids
        )

    @property
    def stays_inside(self) -> bool:
        """Whether each index is proven to be less than its count."""
        swizzle = self.rows.index.arguments_of("swizzled_row") or ()
        is_swizzled = swizzle == self.columns.index.arguments_of("swizzled_column")
        return self.is_plain or (is_swizzled and swizzle[2:4] == (self.rows.count, self.columns.count))


def tile_order(file: SourceFile, flow: Dataflow) -> TileOrder | None:
    """None unless every use of the kernel is a launch with one program for each tile of a product."""
    grids = grids_of(file, flow) if flow.dots and len(flow.dots[-1].lanes) > 1 else ()
    orders = list(_orders(flow, grids)) if grids else []
    # With square tiles, rows and columns fit the grid either way round; only the indices tell them apart.
    return next((order for order in orders if order.stays_inside), orders[0] if orders else None)


def _orders(flow: Dataflow, grids: tuple[Grid, ...]) -> Iterator[TileOrder]:
    candidates = (list(_candidates(flow, lane.size)) for lane in flow.dots[-1].lanes[-2:])
    for rows, columns in itertools.product(*candidates):
        axes = sorted(_grid_axes(rows.index) | _grid_axes(columns.index))
        counts = {1: [rows.count * columns.count], 2: [rows.count, columns.count]}.get(len(axes))
        if rows.index == columns.index or counts is None:
            continue
        for order in itertools.permutations(axes):
            sizes = list(zip(order, counts, strict=True))
            if all(grid.has_size(axis, count) for grid in grids for axis, count in sizes):
                yield TileOrder(rows, columns, order, grids)


def _grid_axes(index: Poly) -> set[int]:
    return {atom.axis for atom in index.all_atoms if isinstance(atom, ProgramId)}


def _candidates(flow: Dataflow, size: Poly) -> Iterator[TileAxis]:
    """Tile indices that the kernel scales by this size, each with the counts that it might have."""
    blocks = filter(None, map(block_of, (*flow.writes, *flow.loads)))
    spans = [span for block in blocks for span in block.spans if span.size == size]
    pointers = {access.pointer for access in flow.accesses}
    starts = [span.start for span in spans]
    starts += [value - of(value.lanes[0]) for value in flow.values.values() if _one_lane(value, size)]
    for start in dict.fromkeys(starts):
        index, rest = start.divide(size)
        if rest or not _grid_axes(index) or not _only_from_program_ids(index):
            continue
        extents = [span.extent for span in spans if span.start == start and span.extent]
        extents += [of(Symbol(name)) for name in flow.kernel.parameters if name not in pointers]
        for extent in dict.fromkeys(each for each in extents if each.uniform and each not in (size, ONE)):
            yield from (TileAxis(index, size, apply(ratio, extent, size)) for ratio in ("cdiv", "//"))


def _one_lane(value: Poly, size: Poly) -> bool:
    return [lane.size for lane in value.lanes] == [size]


def _only_from_program_ids(index: Poly) -> bool:
    return all(isinstance(atom, Symbol | ProgramId | Apply) for atom in index.all_atoms)
