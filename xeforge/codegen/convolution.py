"""A convolution as an implicit product: patches of the packed image, times the packed filters."""

import re

from xeforge.codegen.cells import Cells
from xeforge.codegen.kernel import Dense
from xeforge.codegen.layout import WIDEST_TILE, Layout
from xeforge.codegen.patch_tiles import choose_tiles
from xeforge.codegen.tile import Tile
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import ONE, ZERO, Size, atom, product
from xeforge.graph.terms import Axis
from xeforge.proposal import Context


class Convolution:
    def __init__(self, tile: Tile, segment: Planes, layout: Layout, context: Context) -> None:
        self.kernel, self.frame, self.layout, self.context = tile.kernel, segment.frame, layout, context
        self.cells = Cells(tile, segment.frame, layout)
        self.tiles = choose_tiles(segment, self.cells, context)
        self.stack = product(self.tiles.stacks.values())
        self._height = self.kernel.number(["BLOCK_M", "0"], ["", self.kernel.constant(self.stack)])
        self._columns = self.kernel.constant(layout.cell * layout.width)
        self._group = self._plane = self._matrix = ""

    def step(self, axis: Axis) -> Size:
        """How many of a pool's members one product takes along an axis."""
        cell = product(n for dim, n in enumerate(self.layout.cells) if axis is self.frame.members(dim))
        return cell * self.tiles.stacks.get(axis, ONE)

    def enter(self, image: str, tile: str, phase: str | None) -> None:
        groups = self.kernel.size(self.layout.conv.groups)
        self._plane = self.kernel.number([image, self._group], ["", groups])
        self.cells.enter(tile, phase)

    def prepare(self, group: str, channel_tile: str) -> None:
        """What all of a program's tiles share."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        self._group = group
        self._matrix = kernel.number([group, channel_tile], ["", size(layout.tiles)])
        if layout.advance:
            kernel.write(
                f"PIECES: tl.constexpr = ({kernel.constant(self.cells.run)} + BLOCK_K - 1) // BLOCK_K"
            )
        if not self.tiles.holds_filters:
            return
        phases = ["0"] * len(layout.taps)
        if layout.advance:
            row, run = self._filter_row(phases), kernel.constant(self.cells.run)
            depth = f"{kernel.constant(product(layout.taps[:-1]))} * PIECES * BLOCK_K"
            line, piece = "held_k // BLOCK_K // PIECES", "held_k // BLOCK_K % PIECES"
            loaded = f"rhs_tiles.load([{row}, {line} * {run} + {piece} * BLOCK_K])"
        else:
            depth = kernel.constant(layout.patch)
            loaded = f"tl.load({self._filters(phases)} + held_k + tl.arange(0, BLOCK_K)[None, :])"
        # A tile that folds its channels grows with them.
        fits = f" if {self._columns} <= {WIDEST_TILE} else 0" * bool(self.frame.across)
        kernel.write(f"HELD: tl.constexpr = min({depth}, HOLD){fits}", "held = ()")
        with kernel.block("for held_k in tl.static_range(0, HELD, BLOCK_K)"):
            kernel.write(f"held += ({loaded},)")

    def write(self) -> str:
        """The main loop. It gives the convolution's values as channels by positions."""
        kernel, layout = self.kernel, self.layout
        shape = [self._height, self._columns][:: -1 if self.tiles.is_flipped else 1]
        kernel.write(f"acc = tl.zeros([{', '.join(shape)}], tl.float32)")
        if layout.advance:
            self._through_descriptors(layout.advance)
        else:
            self._through_pointers()
        by_channel = kernel.helpers.link("_by_channel({}, {}, {})")
        acc = "acc.T" if self.tiles.is_flipped else "acc"
        run = kernel.size(self.tiles.run or layout.width)
        return kernel.let("conv", by_channel.format(acc, kernel.size(layout.cell), run))

    def _multiply(self, patches: str, filters: str) -> None:
        self.kernel.write(f"lhs = {patches}", f"rhs = {filters}")
        operands = "rhs, lhs.T" if self.tiles.is_flipped else "lhs, rhs.T"
        self.kernel.accumulate(operands, self.layout.conv.dtype, self.context.precision)

    def _through_descriptors(self, advance: Size) -> None:
        """Each step takes a piece of one run of the patches. Beyond the run, a descriptor gives zeros."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        run, step, pitch = map(kernel.constant, (self.cells.run, advance * layout.depth, layout.pitch))
        self._describe("lhs_tiles", kernel.pointer(layout.image), "BLOCK_M", step, run)
        self._describe("rhs_tiles", kernel.pointer(layout.filters), self._columns, pitch, pitch)
        kernel.conditions.append(f"{kernel.scope.code(layout.image.size)} <= 2**33")  # Rows have 32 bits.

        starts, phases, taps = self.cells.patches(self.cells.positions())
        lengths = [*map(size, layout.lengths)]
        corner = kernel.let("corner", kernel.number([self._plane, *starts], ["", *lengths]))
        patch = kernel.let("patch", f"tl.cast({corner} // {size(advance)} + {self.cells.first}, tl.int32)")
        matrix, count = self._filter_row(phases), " * ".join([*taps[:-1], "PIECES"])
        loops = [("k", f"range({count})")]
        if self.tiles.holds_filters:
            loops = [
                ("held_k", "tl.static_range(HELD // BLOCK_K)"),
                ("k", f"range(HELD // BLOCK_K, {count})"),
            ]
        for k, steps in loops:
            with kernel.block(f"for {k} in {steps}"):
                line, piece = kernel.digits(k, ["", "PIECES"], ("line", "piece"))
                below = kernel.let("below", self._pixel([*kernel.digits(line, taps[:-1], self._stems), "0"]))
                loaded = f"rhs_tiles.load([{matrix}, {line} * {run} + {piece} * BLOCK_K])"
                self._multiply(
                    f"lhs_tiles.load([{patch} + {below} // {size(advance)}, {piece} * BLOCK_K])",
                    loaded if k == "k" else "held[held_k]",
                )

    def _filter_row(self, phases: list[str]) -> str:
        return self.kernel.let(
            "filter_row", f"tl.cast({self._matrix_of(phases)} * {self._columns}, tl.int32)"
        )

    def _describe(self, name: str, pointer: str, *sizes: str) -> None:
        """`sizes` are the height of a tile, and the step and length of the rows."""
        read = ", ".join(re.sub(r"[A-Z]\w*", r'meta["\g<0>"]', size) for size in sizes)
        rows_of = self.kernel.helpers.link('lambda meta: _rows_of(meta["{}"], meta["BLOCK_K"], {})')
        self.kernel.heuristics[name] = rows_of.format(pointer, read)

    def _through_pointers(self) -> None:
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        slots = f"tl.arange(0, {self._height})" + " % BLOCK_M" * (self.stack != ONE)
        slots = kernel.widened(f"({self.cells.first} + {slots})")
        slots = kernel.let("slots", f"tl.minimum({slots}, {size(self.cells.count)} - 1)")
        starts, phases, taps = self.cells.patches(self._with_members(self.cells.positions(slots)))
        if layout.is_packed:
            pointer, spacing = kernel.pointer(layout.image), f" * {size(layout.depth)}"
        else:
            pointer, spacing, starts = "lhs_ptr", "", self._before_padding(starts)
            kernel.pointers[pointer] = Dense(layout.image)
        corner = kernel.number(starts, [size(length) for length in layout.lengths])
        if not self.cells.walks:
            corner += f" + tl.zeros([{self._height}], tl.int32)"
        plane = f"{atom(self._plane)} * {size(product(layout.lengths) * layout.depth)}"
        image = kernel.let("image_start", f"{pointer} + {plane}")
        kernel.write(f"lhs_ptrs = {image} + {kernel.let('corner', corner)}[:, None]{spacing}")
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
                mask = f"ks < {depth}" if layout.is_packed else self._in_input(starts, taps, f"ks < {depth}")
                self._multiply(f"tl.load(lhs_ptrs + {offset}, mask={mask}, other=0.0)", filters)

    def _before_padding(self, starts: list[str]) -> list[str]:
        """Places in the input, each as long as the tile even if its rows do not move that way."""
        zeros = f" + tl.zeros([{self._height}], tl.int32)"
        return [
            self.kernel.let("start", at + f" - {self.kernel.size(pad)}" * (pad != ZERO) + zeros * (not moves))
            for at, pad, moves in zip(starts, self.layout.conv.padding, self.cells.moves, strict=True)
        ]

    def _in_input(self, starts: list[str], taps: list[str], mask: str) -> str:
        """The input has no padding, and the last cell's patch may pass the end of its line."""
        kernel, size, conv = self.kernel, self.kernel.size, self.layout.conv
        _, *places = kernel.digits("ks", ["", *taps], ["channel", *self._stems])
        lengths, name = [*map(size, self.layout.lengths)], kernel.names.new("is_real")
        reached = [
            kernel.let("reached", f"{start}[:, None] + {kernel.number([place, '0'], ['', size(gap)])}")
            for start, place, gap in zip(starts, places, conv.dilation, strict=True)
        ]
        kernel.write(f"{name} = ({mask}) & ({reached[-1]} < {lengths[-1]})")
        for at, length, padding in zip(reached, lengths, conv.padding, strict=True):
            if padding != ZERO:
                with kernel.block(f"if {size(padding)} > 0"):
                    kernel.write(f"{name} &= ({at} >= 0) & ({at} < {length})")
        return name

    def _matrix_of(self, phases: list[str]) -> str:
        sizes = [*map(self.kernel.size, (*self.layout.phases, self.layout.filters.shape[1]))]
        return self.kernel.let("matrix", self.kernel.number([*phases, self._matrix], sizes))

    def _filters(self, phases: list[str]) -> str:
        """Pointers to the start of each of the matrix's rows."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        rows = f"tl.arange(0, {self._columns})"
        if self.tiles.run:
            template = kernel.helpers.link("_filter_rows({}, {}, {})")
            rows = template.format(size(layout.cell), size(layout.width), size(self.tiles.run))
        rows = kernel.number([self._matrix_of(phases), kernel.widened(rows)], ["", self._columns])
        offsets = f"{kernel.let('filters', rows)}[:, None] * {size(layout.pitch)}"
        return kernel.let("filter_ptrs", f"{kernel.pointer(layout.filters)} + {offsets}")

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

    @property
    def _stems(self) -> list[str]:
        return [f"tap_{axis}" for axis in self.layout.conv.axes]

    def _pixel(self, taps: list[str]) -> str:
        """How far a tap lies from its patch's corner."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        gaps = zip(taps, layout.conv.dilation, strict=True)
        spaced = [kernel.number([at, "0"], ["", size(gap)]) for at, gap in gaps]
        return kernel.number(spaced, [*map(size, layout.lengths)])

    def _within_patch(self, taps: list[str]) -> str:
        kernel, depth, stems = self.kernel, self.kernel.size(self.layout.depth), self._stems
        if not self.layout.is_packed:
            channel, *places = kernel.digits("ks", ["", *taps], ["channel", *stems])
            plane = kernel.size(product(self.layout.lengths))
            return kernel.let("offset", kernel.number([channel, self._pixel(places)], ["", plane]))
        if self.layout.conv.dilation[-1] == ONE:  # The last dimension's taps and channels are one run.
            *places, run = kernel.digits("ks", [*taps[:-1], f"{taps[-1]} * {depth}"], [*stems[:-1], "run"])
            places.append("0")
        else:
            *places, run = kernel.digits("ks", [*taps, depth], [*stems, "channel"])
        return kernel.let("offset", kernel.number([self._pixel(places), run], ["", depth]))
