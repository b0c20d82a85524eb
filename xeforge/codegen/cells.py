"""Which of a convolution's cells a tile has, and where their patches lie in the packed image.

All of a tile's cells use the same filters, so in a transposed convolution they are all of one phase.
"""

from dataclasses import dataclass

from xeforge.codegen.layout import Layout
from xeforge.codegen.tile import Tile
from xeforge.graph.frames import LONGEST_LINE, Frame
from xeforge.graph.sizes import ONE, Size, atom, product
from xeforge.graph.terms import Axis, Index, Slide, extent, flatten


@dataclass(frozen=True)
class _Walk:
    """How tiles cover one of the result's axes: each takes every `split`th cell, and there are `count`."""

    axis: Axis
    cell: Size
    split: Size
    count: Size
    shift: int  # how far before the axis the first cell starts

    @property
    def back(self) -> str:
        return f" - {self.shift}" if self.shift else ""


class Cells:
    def __init__(self, tile: Tile, frame: Frame, layout: Layout) -> None:
        assert frame.pixel
        self.tile, self.kernel, self.frame, self.layout = tile, tile.kernel, frame, layout
        self.at = frame.pixel.at[2:]
        walks = [self._walk(dim) for dim in range(len(self.at))]
        self.walks, self.moves = [walk for walk in walks if walk], [walk is not None for walk in walks]
        self.count = product(walk.count for walk in self.walks)  # in one phase of an image
        self.phases = product(walk.split for walk in self.walks)
        self.cell = product(walk.cell for walk in self.walks)
        self.lanes = "BLOCK_M" if self.cell == ONE else f"BLOCK_M * {self.kernel.size(self.cell)}"
        self.first = ""  # the present tile's
        self._phases: list[str] = []  # along each walk

    def _walk(self, dim: int) -> _Walk | None:
        axis, step = _stepping(self.at[dim])
        if axis is None or axis not in self.frame.rows:
            return None
        derive, split = self.kernel.scope.derive, self.layout.phases[dim]
        cell = self.layout.cells[dim] if axis is self.frame.neighbours else ONE
        if split != ONE and step * cell != ONE:
            split = derive("split", "max({s} * min({n} % {s}, 1), 1)", s=split, n=step * cell)
        shift = self._shift(dim) if cell != ONE else 0
        count = derive(
            f"{self.layout.conv.axes[dim]}_cells",
            "({n} + {e} - 1) // {m} + 1",
            n=axis.size,
            e=Size(shift),
            m=split * cell,
        )
        if self.layout.advance:  # Cells run on through the padding, so that all are equally far apart.
            split, last = (ONE, self.layout.advance) if dim == len(self.at) - 1 else (split, ONE)
            if dim:
                count = derive("padded_cells", "{n} // {a}", n=self.layout.lengths[dim], a=last)
        if self.frame.along and axis is self.frame.rows[-1]:
            count = derive("line_cells", "triton.next_power_of_2({n})", n=count)
            self.kernel.conditions.append(f"{self.kernel.scope.code(count)} <= {LONGEST_LINE}")
            self.kernel.conditions += [f"{self.kernel.scope.code(split)} == 1"] * (split != ONE)
        return _Walk(axis, cell, split, count, shift)

    def _shift(self, dim: int) -> int:
        """Cells that start with the filter need a tap fewer, and odd rows have no alignment to lose."""
        conv = self.layout.conv
        stride = conv.stride[dim].hint
        helps = conv.transposed and conv.args[1].shape[2 + dim].hint % stride == 0 and conv.shape[-1].hint % 2
        return conv.padding[dim].hint % stride if helps and self.layout.cells[dim] == Size(stride) else 0

    @property
    def line(self) -> Size:
        """The lanes that one phase has along the last dimension."""
        return self.walks[-1].count * self.walks[-1].cell

    def enter(self, tile: str, phase: str | None) -> None:
        """Define `row` and `inside` for a tile. Without a phase, the tiles of all phases take turns."""
        splits = [self.kernel.size(walk.split) for walk in self.walks]
        stems = ("tile_m", *["phase"] * len(splits))
        place, *self._phases = self.kernel.digits(phase or tile, ["", *splits], stems)
        tile = tile if phase else place
        self.first = f"{tile} * BLOCK_M"
        self._write_rows(tile, self._phases)

    def _write_rows(self, tile: str, phases: list[str]) -> None:
        kernel, size = self.kernel, self.kernel.size
        lane = kernel.let("lane", kernel.widened(f"({tile} * {self.lanes} + tl.arange(0, {self.lanes}))"))
        lengths = [size(walk.axis.size) for walk in self.walks]

        def dense() -> None:
            kernel.write(f"row, inside = {lane}, {lane} < {size(extent(self.frame.rows))}")

        def with_gaps() -> None:
            places, tests = kernel.digits(lane, [size(walk.count * walk.cell) for walk in self.walks]), []
            for dim, (walk, phase) in enumerate(zip(self.walks, phases, strict=True)):
                if walk.split != ONE:
                    staggered = kernel.helpers.link("_staggered({}, {}, {}, {})")
                    places[dim] = staggered.format(places[dim], phase, size(walk.split), size(walk.cell))
                places[dim] = kernel.let("at", places[dim] + walk.back)
                if dim == 0 or walk.split * walk.count * walk.cell != walk.axis.size:
                    tests.append(f"({places[dim]} < {lengths[dim]})")
                tests += [f"({places[dim]} >= 0)"] * bool(walk.shift)
            kernel.write(f"row = {kernel.number(places, lengths)}", f"inside = {' & '.join(tests)}")

        is_dense = [f"{size(self.phases)} == 1"] * (self.phases != ONE)
        if self.cell != ONE or self.frame.along:
            is_dense.append(f"{size(self.line)} == {lengths[-1]}")
        if self.layout.advance or self.phases.hint > 1 or any(walk.shift for walk in self.walks):
            with_gaps()
        elif not is_dense:
            dense()
        else:
            with kernel.block(f"if {' and '.join(is_dense)}"):
                dense()
            with kernel.block("else"):
                with_gaps()

    def positions(self, slots: str | None = None) -> list[str]:
        """Along each of the convolution's dimensions, where some cells of this phase start, or its first."""
        kernel, size = self.kernel, self.kernel.size
        counts = [size(walk.count) for walk in self.walks]
        places = kernel.digits(slots, counts) if slots else ["0"] * len(counts)
        for walk, at, phase in zip(self.walks, places, self._phases, strict=True):
            first = kernel.number([at, phase, "0"], ["", size(walk.split), size(walk.cell)]) + walk.back
            self.tile.bind([walk.axis], kernel.let("first", first))
        positions = [self.tile.offset(index) or "0" for index in self.at]
        self.tile.bind(self.frame.rows, "row", "row_mask")
        return positions

    def patches(self, positions: list[str]) -> list[list[str]]:
        """Their starts, their phase and their numbers of taps, each along every dimension."""
        pairs = enumerate(zip(positions, self.positions(), strict=True))
        return [*map(list, zip(*(self._patch(dim, *pair) for dim, pair in pairs), strict=True))]

    @property
    def run(self) -> Size:
        """The elements of a patch that lie side by side, where all phases have as many."""
        conv, taps = self.layout.conv, self.layout.taps[-1]
        if conv.transposed:
            sizes = {"k": conv.args[1].shape[-1], "s": conv.stride[-1], "p": conv.padding[-1]}
            formula = "({k} + 2 * {s} - 2 - ({p} + {s} - 1 - {e}) % {s}) // {s}"
            taps = self.kernel.scope.derive("run_taps", formula, e=Size(self.walks[-1].shift), **sizes)
        return taps * self.layout.depth

    def _patch(self, dim: int, position: str, offset: str) -> tuple[str, str, str]:
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        conv, stride, phase = layout.conv, atom(size(layout.conv.stride[dim])), "0"
        if not conv.transposed:
            taps = size(layout.taps[dim])
            start = kernel.number([position, "0"], ["", stride])
            span = f"({taps} - 1) * {size(conv.dilation[dim])} - 1"
        else:
            lead = size(
                kernel.scope.derive("lead", "{p} + ({c} - 1)", p=conv.padding[dim], c=layout.cells[dim])
            )
            start = f"{position} + {lead}"
            if layout.phases[dim] != ONE:
                phase = f"({offset} + {lead}) % {stride}"
                phase = kernel.let(
                    f"phase_{conv.axes[dim]}",
                    f"({phase} + {stride}) % {stride}" if self.frame.is_padded else phase,
                )
            span = taps = layout.taps_in(kernel, dim, phase)
            if layout.phases[dim] != ONE:
                start = f"({start}) // {stride} + ({size(layout.taps[dim])} - {taps})"
        # Rows beyond the result are computed too, and must read something.
        if self.frame.is_padded:
            start = f"tl.maximum({start}, 0)"
        if self.frame.is_padded or layout.phases[dim] != ONE:
            start = f"tl.minimum({start}, {size(layout.lengths[dim])} - {span})"
        return kernel.let(f"start_{conv.axes[dim]}", start), phase, taps


def _stepping(index: Index) -> tuple[Axis | None, Size]:
    """The axis that moves a position from one window to the next, and how far."""
    match flatten(index):
        case (Slide(window=window, outer=outer),):
            axis, step = _stepping(outer)
            return axis, step * window.step
        case (Axis() as axis,):
            return axis, ONE
    return None, ONE
