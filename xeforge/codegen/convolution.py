"""A convolution as an implicit product: patches of the packed image, times the packed filters.

All of a tile's rows use the same filters, so in a transposed convolution they are all of one phase.
"""

from dataclasses import dataclass, replace

from xeforge.codegen.packing import DEEPEST_TILE, Layout
from xeforge.codegen.tile import Tile
from xeforge.facts import Config
from xeforge.graph.frames import Frame
from xeforge.graph.sizes import ONE, Size, atom, product
from xeforge.graph.terms import Axis, Index, Slide, extent, flatten
from xeforge.proposal import Context

MATRIX_ROWS = 64  # the fewest that the largest matrix instructions take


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
    def __init__(self, tile: Tile, frame: Frame, layout: Layout, context: Context) -> None:
        assert frame.pixel
        self.tile, self.kernel, self.frame, self.layout, self.context = (
            tile,
            tile.kernel,
            frame,
            layout,
            context,
        )
        self.at = frame.pixel.at[2:]
        self.walks = [walk for dim in range(len(self.at)) if (walk := self._walk(dim))]
        self.cells = product(walk.count for walk in self.walks)
        self.phases = product(walk.split for walk in self.walks)
        self.cell = product(walk.cell for walk in self.walks)
        self.lanes = "BLOCK_M" if self.cell == ONE else f"BLOCK_M * {self.kernel.size(self.cell)}"
        self._firsts: list[str] = []  # along each walk, where every row's cell starts
        self._offsets: list[str] = []  # and where the image's first cell of this phase does
        self._image = self._filters = ""
        self._configure()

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
        return _Walk(axis, cell, split, count, shift)

    def _shift(self, dim: int) -> int:
        """Cells that start with the filter need a tap fewer, and odd rows have no alignment to lose."""
        conv = self.layout.conv
        stride = conv.stride[dim].hint
        helps = conv.transposed and conv.args[1].shape[2 + dim].hint % stride == 0 and conv.shape[-1].hint % 2
        return conv.padding[dim].hint % stride if helps and self.layout.cell == Size(stride) else 0

    def _configure(self) -> None:
        layout, context = self.layout, self.context
        depth = (product(layout.taps) * layout.depth).hint
        sizes = {"m": self.cells.hint, "n": (layout.cell * layout.width).hint, "k": depth}
        priors = context.knowledge.priors(
            context.device, context.triton_version, "conv", sizes, layout.conv.dtype
        )
        if self.frame.looped:  # A running result needs as many registers again as the accumulator.
            priors = tuple(
                replace(
                    prior, options={key: value for key, value in prior.options.items() if key != "maxnreg"}
                )
                for prior in priors
            )
        self.kernel.space = tuple(
            replace(
                prior,
                tiles={"BLOCK_M": prior.tiles["m"], "BLOCK_K": min(int(prior.tiles["k"] or 0), DEEPEST_TILE)},
            )
            for prior in priors
        )
        self.kernel.elsewhere = Config({"BLOCK_M": 64, "BLOCK_K": 32}, 4, 2)

    def enter(self, image: str, group: str, channel_tile: str, tile: str) -> None:
        """Define `row` and `row_mask` for a tile, and note where its patches lie."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        splits = [size(walk.split) for walk in self.walks]
        tile, *phases = kernel.digits(tile, ["", *splits], ("tile_m", *["phase"] * len(splits)))
        slots = kernel.widened(f"({tile} * BLOCK_M + tl.arange(0, BLOCK_M))")
        slots = kernel.let("slots", f"tl.minimum({slots}, {size(self.cells)} - 1)")
        counted = kernel.digits(slots, [size(walk.count) for walk in self.walks])
        self._firsts, self._offsets = [], []
        for walk, at, phase in zip(self.walks, counted, phases, strict=True):
            sizes = ["", size(walk.split), size(walk.cell)]
            self._firsts.append(kernel.let("first", kernel.number([at, phase, "0"], sizes) + walk.back))
            self._offsets.append(kernel.number(["0", phase, "0"], sizes) + walk.back)
        planes = kernel.number([image, group], ["", size(layout.conv.groups)])
        plane = size(product(layout.image.shape[1:]))
        self._image = kernel.let("image_start", f"{kernel.pointer(layout.image)} + {atom(planes)} * {plane}")
        self._filters = kernel.number([group, channel_tile], ["", size(layout.tiles)])

        self._write_rows(tile, phases)

    def _write_rows(self, tile: str, phases: list[str]) -> None:
        kernel, size = self.kernel, self.kernel.size
        lane = kernel.widened(f"({tile} * {self.lanes} + tl.arange(0, {self.lanes}))")
        lane = kernel.let("lane", f"{lane}[None, :]")
        lengths = [size(walk.axis.size) for walk in self.walks]

        def dense() -> None:
            kernel.write(f"row, row_mask = {lane}, {lane} < {size(extent(self.frame.rows))}")

        def with_gaps() -> None:
            places, tests = kernel.digits(lane, [size(walk.count * walk.cell) for walk in self.walks]), []
            for dim, (walk, phase) in enumerate(zip(self.walks, phases, strict=True)):
                if walk.split != ONE:
                    staggered = kernel.helpers.link("_staggered({}, {}, {}, {})")
                    places[dim] = staggered.format(places[dim], phase, size(walk.split), size(walk.cell))
                places[dim] = kernel.let("at", places[dim] + walk.back)
                tests += [f"({places[dim]} < {lengths[dim]})"] + [f"({places[dim]} >= 0)"] * bool(walk.shift)
            kernel.write(f"row = {kernel.number(places, lengths)}", f"row_mask = {' & '.join(tests)}")

        is_dense = [f"{size(self.phases)} == 1"] * (self.phases != ONE)
        is_dense += [f"{lengths[-1]} % {size(self.cell)} == 0"] if self.cell != ONE else []
        if not is_dense:
            dense()
        elif self.phases.hint > 1 or any(walk.shift for walk in self.walks):
            with_gaps()
        else:
            with kernel.block(f"if {' and '.join(is_dense)}"):
                dense()
            with kernel.block("else"):
                with_gaps()

    def write(self) -> str:
        """The main loop. It gives the convolution's values as channels by positions."""
        kernel, size, layout = self.kernel, self.kernel.size, self.layout
        positions, offsets = self._positions(self._firsts), self._positions(self._offsets)
        found = [self._patch(dim, *pair) for dim, pair in enumerate(zip(positions, offsets, strict=True))]
        starts, phases, taps = map(list, zip(*found, strict=True))
        corner = kernel.number(starts, [size(length) for length in layout.lengths])
        if not self.walks:
            corner += " + tl.zeros([BLOCK_M], tl.int32)"
        columns = size(layout.cell * layout.width)
        matrix = kernel.number(
            [*phases, self._filters], [*map(size, layout.phases), size(layout.filters.shape[1])]
        )
        columns_at = [kernel.let("matrix", matrix), kernel.widened(f"tl.arange(0, {columns})")]
        filters = kernel.let("filters", kernel.number(columns_at, ["", columns]))
        # Folds are cheap along the product's columns, so positions go there unless channels are folded.
        flip = not self.frame.across and (layout.cell * layout.width).hint >= MATRIX_ROWS
        kernel.write(
            f"lhs_ptrs = {self._image} + {kernel.let('corner', corner)}[:, None] * {size(layout.depth)}",
            f"rhs_ptrs = {kernel.pointer(layout.filters)} + {atom(filters)}[:, None] * {size(layout.pitch)}",
            f"acc = tl.zeros([{f'{columns}, BLOCK_M' if flip else f'BLOCK_M, {columns}'}], tl.float32)",
        )
        depth = kernel.let("depth", " * ".join([*taps, size(layout.depth)]))
        with kernel.block(f"for k in range(0, {depth}, BLOCK_K)"):
            kernel.write("ks = k + tl.arange(0, BLOCK_K)[None, :]")
            kernel.write(
                f"lhs = tl.load(lhs_ptrs + {self._within_patch(taps)}, mask=ks < {depth}, other=0.0)"
            )
            kernel.write("rhs = tl.load(rhs_ptrs + ks)")
            self._dot("rhs, lhs.T" if flip else "lhs, rhs.T")
        by_channel = kernel.helpers.link("_by_channel({}, {})")
        return kernel.let("conv", by_channel.format("acc.T" if flip else "acc", size(layout.cell)))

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

    def _dot(self, operands: str) -> None:
        kernel, dtype = self.kernel, self.layout.conv.dtype
        if dtype == "bfloat16":
            kernel.constants["INTERPRETED"] = 'os.environ.get("TRITON_INTERPRET") == "1"'
            with kernel.block("if INTERPRETED"):
                kernel.write("lhs, rhs = lhs.to(tl.float32), rhs.to(tl.float32)  # It has no bfloat16.")
        precision = "ieee" if self.context.precision == "keep" else "tf32"
        option = f', input_precision="{precision}"' * (dtype == "float32")
        kernel.write(f"acc = tl.dot({operands}, acc{option})")


def _stepping(index: Index) -> tuple[Axis | None, Size]:
    """The axis that moves a position from one window to the next, and how far."""
    match flatten(index):
        case (Slide(window=window, outer=outer),):
            axis, step = _stepping(outer)
            return axis, step * window.step
        case (Axis() as axis,):
            return axis, ONE
    return None, ONE
