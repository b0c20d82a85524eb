"""A convolution as an implicit product: patches of the packed image, times the packed filters.

All of a tile's rows use the same filters, so in a transposed convolution they are all of one phase.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from xeforge.codegen.packing import WIDEST_TILE, Layout
from xeforge.codegen.patch_tiles import PatchTiles, choose_tiles
from xeforge.codegen.tile import Tile
from xeforge.graph.frames import LONGEST_LINE
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import ONE, Size, atom, product
from xeforge.graph.terms import Axis, Index, Slide, extent, flatten
from xeforge.proposal import Context

ROW_GAP = 8  # between the rows of a product that one lane holds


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


class Convolution:
    def __init__(self, tile: Tile, segment: Planes, layout: Layout, context: Context) -> None:
        frame = segment.frame
        assert frame.pixel
        self.tile, self.kernel, self.frame = tile, tile.kernel, frame
        self.layout, self.context = layout, context
        self.at = frame.pixel.at[2:]
        self.walks = [walk for dim in range(len(self.at)) if (walk := self._walk(dim))]
        self.cells = product(walk.count for walk in self.walks)
        self.phases = product(walk.split for walk in self.walks)
        self.cell = product(walk.cell for walk in self.walks)
        self.lanes = "BLOCK_M" if self.cell == ONE else f"BLOCK_M * {self.kernel.size(self.cell)}"
        self._firsts: list[str] = []  # along each walk, where every row's cell starts
        self._offsets: list[str] = []  # and where the image's first cell of this phase does
        self._image = self._plane = self._first_cell = self._matrix = ""
        self.tiles: PatchTiles = choose_tiles(self.kernel, segment, layout, self.cells, self.phases, context)
        self.stack = product(self.tiles.stacks.values())
        self._height = self.kernel.number(["BLOCK_M", "0"], ["", self.kernel.size(self.stack)])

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
        return conv.padding[dim].hint % stride if helps and self.layout.cell == Size(stride) else 0

    @property
    def line(self) -> Size:
        """The lanes that one phase has along the last dimension."""
        return self.walks[-1].count * self.walks[-1].cell

    def step(self, axis: Axis) -> Size:
        """How many of a pool's members one product takes along an axis."""
        cell = self.layout.cell if axis is self.frame.neighbours else ONE
        return cell * self.tiles.stacks.get(axis, ONE)

    def prepare(self, image: str, group: str, channel_tile: str) -> None:
        """What all of a program's tiles share."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        planes = kernel.number([image, group], ["", size(layout.conv.groups)])
        plane = size(product(layout.image.shape[1:]))
        self._image = kernel.let("image_start", f"{kernel.pointer(layout.image)} + {atom(planes)} * {plane}")
        self._plane = planes
        self._matrix = kernel.number([group, channel_tile], ["", size(layout.tiles)])
        if self.tiles.holds_filters:
            filters = self._filters(["0"] * len(self.at))
            # A tile that folds its channels grows with them.
            fits = f" if {size(layout.cell * layout.width)} <= {WIDEST_TILE} else 0" * bool(self.frame.across)
            kernel.write(f"HELD: tl.constexpr = min({size(layout.patch)}, HOLD){fits}", "held = ()")
            with kernel.block("for held_k in tl.static_range(0, HELD, BLOCK_K)"):
                kernel.write(f"held += (tl.load({filters} + held_k + tl.arange(0, BLOCK_K)[None, :]),)")

    def enter(self, tile: str) -> None:
        """Define `row` and `inside` for a tile, and note where its patches lie."""
        kernel, size = self.kernel, self.kernel.size
        splits = [size(walk.split) for walk in self.walks]
        tile, *phases = kernel.digits(tile, ["", *splits], ("tile_m", *["phase"] * len(splits)))
        slots = f"tl.arange(0, {self._height})" + " % BLOCK_M" * (self.stack != ONE)
        slots = kernel.widened(f"({tile} * BLOCK_M + {slots})")
        slots = kernel.let("slots", f"tl.minimum({slots}, {size(self.cells)} - 1)")
        counted = kernel.digits(slots, [size(walk.count) for walk in self.walks])
        self._firsts, self._offsets = [], []
        for walk, at, phase in zip(self.walks, counted, phases, strict=True):
            sizes = ["", size(walk.split), size(walk.cell)]
            self._firsts.append(kernel.let("first", kernel.number([at, phase, "0"], sizes) + walk.back))
            self._offsets.append(kernel.number(["0", phase, "0"], sizes) + walk.back)
        self._first_cell = f"{tile} * BLOCK_M"
        self._write_rows(tile, phases)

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

    def write(self) -> str:
        """The main loop. It gives the convolution's values as channels by positions."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        shape = [self._height, size(layout.cell * layout.width)][:: -1 if self.tiles.is_flipped else 1]
        kernel.write(f"acc = tl.zeros([{', '.join(shape)}], tl.float32)")
        for _ in self._described(layout.advance) if layout.advance else self._gathered():
            operands = "rhs, lhs.T" if self.tiles.is_flipped else "lhs, rhs.T"
            kernel.accumulate(operands, layout.conv.dtype, self.context.precision)
        by_channel = kernel.helpers.link("_by_channel({}, {}, {})")
        acc = "acc.T" if self.tiles.is_flipped else "acc"
        run = ROW_GAP if self._pairs else size(layout.width)
        return kernel.let("conv", by_channel.format(acc, size(layout.cell), run))

    def _described(self, advance: Size) -> Iterator[None]:
        """Each step takes a piece of one run of the patches. Beyond the run, a descriptor gives zeros."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        found = [self._patch(dim, at, at) for dim, at in enumerate(self._positions(self._offsets))]
        starts, phases, taps = map(list, zip(*found, strict=True))
        conv, last = layout.conv, layout.taps[-1]
        if conv.transposed:  # All cells are of one phase, which may have a tap fewer.
            sizes = {"k": conv.args[1].shape[-1], "s": conv.stride[-1], "p": conv.padding[-1]}
            formula = "({k} + 2 * {s} - 2 - ({p} + {s} - 1 - {e}) % {s}) // {s}"
            last = kernel.scope.derive("run_taps", formula, e=Size(self.walks[-1].shift), **sizes)
        lengths, run = [*map(size, layout.lengths)], size(last * layout.depth)
        kernel.conditions.append(f"{kernel.scope.code(layout.image.size)} <= 2**33")
        columns = size(layout.cell * layout.width)
        image, filters = kernel.pointer(layout.image), kernel.pointer(layout.filters)
        rows_of = kernel.helpers.link("_rows_of({}, {}, {}, {})")
        step, pitch = size(advance * layout.depth), size(layout.pitch)
        kernel.heuristics["lhs_tiles"] = rows_of.format(
            f'"{image}"', *map(_from_meta, ("BLOCK_M", step, run))
        )
        kernel.heuristics["rhs_tiles"] = rows_of.format(
            f'"{filters}"', *map(_from_meta, (columns, pitch, pitch))
        )
        corner = kernel.let("corner", kernel.number([self._plane, *starts], ["", *lengths]))
        first = kernel.let(
            "first_row", f"tl.cast({corner} // {size(advance)} + {self._first_cell}, tl.int32)"
        )
        matrix = kernel.let("first_filter", f"tl.cast({atom(self._matrix_of(phases))} * {columns}, tl.int32)")
        pieces = kernel.let("pieces", f"({run} + BLOCK_K - 1) // BLOCK_K")
        with kernel.block(f"for k in range({' * '.join([*taps[:-1], pieces])})"):
            line, piece = kernel.digits("k", ["", pieces], ("line", "piece"))
            places = kernel.digits(line, taps[:-1], [f"tap_{axis}" for axis in layout.conv.axes])
            gaps = zip(places, layout.conv.dilation, strict=False)
            spaced = [kernel.number([at, "0"], ["", size(gap)]) for at, gap in gaps]
            below = kernel.let("below", kernel.number([*spaced, "0"], lengths))
            kernel.write(
                f"lhs = lhs_tiles.load([{first} + {below} // {size(advance)}, {piece} * BLOCK_K])",
                f"rhs = rhs_tiles.load([{matrix}, {line} * {run} + {piece} * BLOCK_K])",
            )
            yield

    def _gathered(self) -> Iterator[None]:
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        positions, offsets = self._positions(self._firsts), self._positions(self._offsets)
        found = [
            self._patch(dim, *pair)
            for dim, pair in enumerate(zip(self._with_members(positions), offsets, strict=True))
        ]
        starts, phases, taps = map(list, zip(*found, strict=True))
        corner = kernel.number(starts, [size(length) for length in layout.lengths])
        if not self.walks:
            corner += f" + tl.zeros([{self._height}], tl.int32)"
        corner = kernel.let("corner", corner)
        kernel.write(f"lhs_ptrs = {self._image} + {corner}[:, None] * {size(layout.depth)}")
        depth = kernel.let("depth", " * ".join([*taps, size(layout.depth)]))
        loaded = f"tl.load({self._filters(phases)} + ks)"
        loops = [("k", f"range(0, {depth}, BLOCK_K)", loaded)]
        if self.tiles.holds_filters:
            loops = [
                ("held_k", "tl.static_range(0, HELD, BLOCK_K)", "held[held_k // BLOCK_K]"),
                ("k", f"range(HELD, {depth}, BLOCK_K)", loaded),
            ]
        for k, steps, filters in loops:
            with kernel.block(f"for {k} in {steps}"):
                kernel.write(f"ks = {k} + tl.arange(0, BLOCK_K)[None, :]")
                offset = self._within_patch(taps)
                kernel.write(f"lhs = tl.load(lhs_ptrs + {offset}, mask=ks < {depth}, other=0.0)")
                kernel.write(f"rhs = {filters}")
                yield

    @property
    def _pairs(self) -> bool:
        """Whether the product's channels are so ordered that a lane holds both members of a cell.

        Four cannot be: Triton 3.6 folds wrongly where a warp's lanes alternate between two dimensions.
        """
        layout = self.layout
        return (
            self.tiles.is_flipped
            and layout.cell.hint == 2
            and layout.conv.dtype != "float32"
            and not layout.advance
        )

    def _matrix_of(self, phases: list[str]) -> str:
        sizes = [*map(self.kernel.size, (*self.layout.phases, self.layout.filters.shape[1]))]
        return self.kernel.let("matrix", self.kernel.number([*phases, self._matrix], sizes))

    def _filters(self, phases: list[str]) -> str:
        """Pointers to the start of each of the matrix's rows."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        columns = size(layout.cell * layout.width)
        rows = f"tl.arange(0, {columns})"
        if self._pairs:
            template = kernel.helpers.link("_filter_rows({}, {}, {})")
            rows = template.format(size(layout.cell), size(layout.width), ROW_GAP)
        rows = kernel.number([self._matrix_of(phases), kernel.widened(rows)], ["", columns])
        rows = kernel.let("filters", rows)
        return kernel.let(
            "filter_ptrs", f"{kernel.pointer(layout.filters)} + {rows}[:, None] * {size(layout.pitch)}"
        )

    def _with_members(self, positions: list[str]) -> list[str]:
        """The product's rows are the tile's windows, over again for each member in the stack."""
        kernel, size, stacks = self.kernel, self.kernel.size, self.tiles.stacks
        if not stacks:
            return positions
        layer = kernel.let("layer", f"tl.arange(0, {self._height}) // BLOCK_M")
        members = dict(zip(stacks, kernel.digits(layer, [*map(size, stacks.values())]), strict=True))
        moved = []
        for dim, position in enumerate(positions):
            if (axis := self.frame.members(dim)) in members and axis:
                cell = size(self.layout.cells[dim])
                position = f"{position} + {kernel.number([members[axis], '0'], ['', cell])}"
            moved.append(position)
        return moved

    def _positions(self, places: list[str]) -> list[str]:
        """Along each of the convolution's dimensions, for these places along the walks."""
        for walk, place in zip(self.walks, places, strict=True):
            self.tile.bind([walk.axis], place)
        positions = [self.tile.offset(index) or "0" for index in self.at]
        self.tile.bind(self.frame.rows, "row", "row_mask")
        return positions

    def _patch(self, dim: int, position: str, offset: str) -> tuple[str, str, str]:
        """Along one dimension: where each row's patch starts, the tile's phase, and its number of taps."""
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

    def _within_patch(self, taps: list[str]) -> str:
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        lengths, gaps, depth = list(map(size, layout.lengths)), layout.conv.dilation, size(layout.depth)
        stems = [f"tap_{axis}" for axis in layout.conv.axes]
        if gaps[-1] == ONE:  # The last dimension's taps and their channels are one run of memory.
            *places, run = kernel.digits("ks", [*taps[:-1], f"{taps[-1]} * {depth}"], [*stems[:-1], "run"])
            places.append("0")
        else:
            *places, run = kernel.digits("ks", [*taps, depth], [*stems, "channel"])
        spaced = [kernel.number([at, "0"], ["", size(gap)]) for at, gap in zip(places, gaps, strict=True)]
        return kernel.let("offset", kernel.number([*spaced, run], [*lengths, depth]))


def _from_meta(code: str) -> str:
    return "lambda meta: " + re.sub(r"[A-Z]\w*", r'meta["\g<0>"]', code)


def _stepping(index: Index) -> tuple[Axis | None, Size]:
    """The axis that moves a position from one window to the next, and how far."""
    match flatten(index):
        case (Slide(window=window, outer=outer),):
            axis, step = _stepping(outer)
            return axis, step * window.step
        case (Axis() as axis,):
            return axis, ONE
    return None, ONE
