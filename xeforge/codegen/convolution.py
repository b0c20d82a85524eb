"""A convolution as an implicit product: patches of the packed image, times the packed filters."""

import re

from xeforge.codegen.cells import Cells
from xeforge.codegen.packing import WIDEST_TILE, Layout
from xeforge.codegen.patch_tiles import choose_tiles
from xeforge.codegen.tile import Tile
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import ONE, Size, atom, product
from xeforge.graph.terms import Axis
from xeforge.proposal import Context

ROW_GAP = 8  # between the rows of a product that one lane holds


class Convolution:
    def __init__(self, tile: Tile, segment: Planes, layout: Layout, context: Context) -> None:
        self.kernel, self.frame, self.layout, self.context = tile.kernel, segment.frame, layout, context
        self.cells = Cells(tile, segment.frame, layout)
        self.tiles = choose_tiles(segment, self.cells, context)
        self.stack = product(self.tiles.stacks.values())
        self._height = self.kernel.number(["BLOCK_M", "0"], ["", self.kernel.constant(self.stack)])
        self._columns = self.kernel.constant(layout.cell * layout.width)
        self._plane = self._matrix = ""

    def step(self, axis: Axis) -> Size:
        """How many of a pool's members one product takes along an axis."""
        cell = self.layout.cell if axis is self.frame.neighbours else ONE
        return cell * self.tiles.stacks.get(axis, ONE)

    def prepare(self, image: str, group: str, channel_tile: str) -> None:
        """What all of a program's tiles share."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        self._plane = kernel.number([image, group], ["", size(layout.conv.groups)])
        self._matrix = kernel.number([group, channel_tile], ["", size(layout.tiles)])
        if self.tiles.holds_filters:
            filters = self._filters(["0"] * len(layout.taps))
            # A tile that folds its channels grows with them.
            fits = f" if {self._columns} <= {WIDEST_TILE} else 0" * bool(self.frame.across)
            kernel.write(
                f"HELD: tl.constexpr = min({kernel.constant(layout.patch)}, HOLD){fits}", "held = ()"
            )
            with kernel.block("for held_k in tl.static_range(0, HELD, BLOCK_K)"):
                kernel.write(f"held += (tl.load({filters} + held_k + tl.arange(0, BLOCK_K)[None, :]),)")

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
        run = ROW_GAP if self.tiles.pairs else kernel.size(layout.width)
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
        matrix = kernel.let("filter_row", f"tl.cast({self._matrix_of(phases)} * {self._columns}, tl.int32)")
        pieces = kernel.let("pieces", f"({run} + BLOCK_K - 1) // BLOCK_K")
        with kernel.block(f"for k in range({' * '.join([*taps[:-1], pieces])})"):
            line, piece = kernel.digits("k", ["", pieces], ("line", "piece"))
            below = kernel.let("below", self._pixel([*kernel.digits(line, taps[:-1], self._stems), "0"]))
            self._multiply(
                f"lhs_tiles.load([{patch} + {below} // {size(advance)}, {piece} * BLOCK_K])",
                f"rhs_tiles.load([{matrix}, {line} * {run} + {piece} * BLOCK_K])",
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
        corner = kernel.number(starts, [size(length) for length in layout.lengths])
        if not self.cells.walks:
            corner += f" + tl.zeros([{self._height}], tl.int32)"
        plane = f"{atom(self._plane)} * {size(product(layout.image.shape[1:]))}"
        image = kernel.let("image_start", f"{kernel.pointer(layout.image)} + {plane}")
        kernel.write(f"lhs_ptrs = {image} + {kernel.let('corner', corner)}[:, None] * {size(layout.depth)}")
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
                self._multiply(f"tl.load(lhs_ptrs + {offset}, mask=ks < {depth}, other=0.0)", filters)

    def _matrix_of(self, phases: list[str]) -> str:
        sizes = [*map(self.kernel.size, (*self.layout.phases, self.layout.filters.shape[1]))]
        return self.kernel.let("matrix", self.kernel.number([*phases, self._matrix], sizes))

    def _filters(self, phases: list[str]) -> str:
        """Pointers to the start of each of the matrix's rows."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        rows = f"tl.arange(0, {self._columns})"
        if self.tiles.pairs:
            template = kernel.helpers.link("_filter_rows({}, {}, {})")
            rows = template.format(size(layout.cell), size(layout.width), ROW_GAP)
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
        if self.layout.conv.dilation[-1] == ONE:  # The last dimension's taps and channels are one run.
            *places, run = kernel.digits("ks", [*taps[:-1], f"{taps[-1]} * {depth}"], [*stems[:-1], "run"])
            places.append("0")
        else:
            *places, run = kernel.digits("ks", [*taps, depth], [*stems, "channel"])
        return kernel.let("offset", kernel.number([self._pixel(places), run], ["", depth]))
