"""Kernels on tiles of one image: its channels by some of its positions, loaded or convolved on the spot."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from xeforge.codegen.convolution import Convolution
from xeforge.codegen.helpers import FOLD, JOIN
from xeforge.codegen.kernel import Kernel, number
from xeforge.codegen.packing import Layout, tile_width
from xeforge.codegen.rows import ONE_WARP, in_one_warp
from xeforge.codegen.tile import Tile
from xeforge.facts import Config, distinct
from xeforge.graph.frames import MOST_CHANNELS, Frame
from xeforge.graph.nodes import Conv, Partial
from xeforge.graph.segments import IDENTITY, Planes
from xeforge.graph.sizes import ONE, Size, atom
from xeforge.graph.terms import (
    Apply,
    Axis,
    Constant,
    Fold,
    Index,
    Load,
    Pixel,
    Term,
    axes_of,
    extent,
    flatten,
)
from xeforge.proposal import Context

FEW_PLANES, MANY_PLANES = 4, 64  # in a loaded tile, as positions or channels run along memory


class _PlaneTile(Tile):
    def __init__(self, kernel: Kernel, coarse: bool, frame: Frame, width: Size) -> None:
        super().__init__(kernel, coarse)
        self.frame, self.width = frame, width
        self.convolution: Convolution | None = None
        self.lanes = "BLOCK_M"

    def reduced(self, op: str, value: str, axis: int) -> str:
        if op in ("max", "min"):
            template = "_peak({}, {}, {})" if op == "max" else "_trough({}, {}, {})"
            return self.kernel.helpers.link(template).format(value, axis, self.kernel.interpreted())
        return self.kernel.helpers.link(FOLD[op]).format(value, axis)

    def offset(self, index: Index) -> str:
        """The image's start is one 64-bit number, which leaves 32 bits for each lane."""
        index, batch = flatten(index), self.frame.batch
        within = index[len(batch) :]
        if not (batch and within and index[: len(batch)] == batch):
            return super().offset(index)
        start = self.kernel.number([super().offset(batch), "0"], ["", self.kernel.size(extent(within))])
        return f"{start} + {atom(super().offset(within) or '0')}"

    def _compute(self, term: Term) -> str:
        kernel = self.kernel
        if isinstance(term, Pixel):
            assert self.convolution
            if Pixel not in kernel.known:
                kernel.known[Pixel] = self.convolution.write()
            return kernel.known[Pixel]
        if not isinstance(term, Fold):
            return super()._compute(term)
        if term in self.frame.across:
            return kernel.let(f"channel_{term.op}", self.reduced(term.op, self.masked(term, "col_mask"), 0))
        if term in self.frame.along:
            return self._along(term)
        # Its uses differ only in the name of their channel axis, so one loop serves them all.
        if term.node not in kernel.known:
            kernel.known[term.node] = self._looped(term)
        return kernel.known[term.node]

    def _along(self, fold: Fold) -> str:
        assert self.convolution
        kernel, line = self.kernel, self.kernel.constant(self.convolution.cells.line)
        self.bind(axes_of(fold.over), f"row % {atom(kernel.size(extent(fold.over)))}", "row_mask")
        lines = kernel.helpers.link("_grouped({}, {})").format(self.masked(fold, "row_mask"), line)
        folded = kernel.let("lines", self.reduced(fold.op, lines, 2))
        return kernel.let(f"line_{fold.op}", kernel.helpers.link("_spread({}, {})").format(folded, line))

    def _looped(self, fold: Fold) -> str:
        kernel, frame = self.kernel, self.frame
        channels = {*frame.kept, *(axis for other in frame.across for axis in axes_of(other.over))}
        height = kernel.size(self.width) if not frame.across or channels & set(axes_of(fold.index)) else 1
        running = kernel.names.new("running")
        kernel.write(
            f"{running} = tl.full([{height}, {self.lanes}], {number(IDENTITY[fold.op])}, tl.float32)"
        )
        axes, convolution = axes_of(fold.over), self.convolution
        with ExitStack() as loops:
            # A product gets one loop, since only the innermost has its loads pipelined.
            for together in [axes] if convolution else [(axis,) for axis in axes]:
                loops.enter_context(self._loop(together))
            value = self.value(fold.args[0])
            if convolution and not convolution.tiles.stacks.keys().isdisjoint(axes):
                value = self._folded_within(fold, "_stacked({}, {})", value, convolution.stack, 1)
            if convolution and frame.neighbours in axes and convolution.layout.cell != ONE:
                value = self._folded_within(fold, "_grouped({}, {})", value, convolution.layout.cell, 2)
            kernel.write(f"{running} = {self.joined(fold, running, value)}")
        return running

    @contextmanager
    def _loop(self, axes: tuple[Axis, ...]) -> Iterator[None]:
        kernel, size = self.kernel, self.kernel.size
        steps = {axis: self.convolution.step(axis) if self.convolution else ONE for axis in axes}
        counts = [size(kernel.scope.derive("steps", "{n} // {s}", n=a.size, s=s)) for a, s in steps.items()]
        with kernel.block(f"for {(turn := kernel.names.new('turn'))} in range({' * '.join(counts)})"):
            for axis, at in zip(axes, kernel.digits(turn, counts), strict=True):
                self.bind([axis], kernel.let("step", kernel.number([at, "0"], ["", size(steps[axis])])))
            yield

    def _folded_within(self, fold: Fold, view: str, value: str, members: Size, axis: int) -> str:
        """Over members that lie side by side in the tile."""
        kernel = self.kernel
        grouped = kernel.helpers.link(view).format(value, kernel.constant(members))
        folded = kernel.let("members", self.reduced(fold.op, grouped, axis))
        return kernel.let("folded", f"tl.reshape({folded}, [{folded}.shape[0], {folded}.shape[{3 - axis}]])")

    def hoist(self) -> None:
        """Compute what depends on the image and the channel alone, so that no tile waits for its loads."""
        frame = self.frame
        fixed = {*frame.batch, *frame.kept, *(axis for fold in frame.across for axis in axes_of(fold.over))}
        steady: set[Term] = set()
        for term in frame.term.terms:
            is_simple = isinstance(term, Load | Constant | Apply) and fixed.issuperset(axes_of(term.index))
            if is_simple and steady.issuperset(term.args):
                steady.add(term)
            else:
                for arg in filter(steady.__contains__, term.args):
                    if "float" in arg.node.dtype and not isinstance(arg, Constant):
                        self.value(arg)


def write_planes(
    kernel: Kernel, coarse: bool, segment: Planes, layout: Layout | None, context: Context
) -> None:
    frame, scope, size = segment.frame, kernel.scope, kernel.size
    if frame.across:
        kernel.conditions.append(f"{scope.code(frame.channels)} <= {MOST_CHANNELS}")
    if layout:
        groups, channels, width, tiles = layout.conv.groups, layout.outputs, layout.width, layout.tiles
    else:
        interleaved = not frame.is_ordered or (isinstance(frame.image, Conv) and frame.image.channels_last)
        most = MOST_CHANNELS if frame.across else MANY_PLANES if interleaved else FEW_PLANES
        groups, channels, width = ONE, frame.channels, tile_width(frame.channels, most, scope)
        tiles = scope.derive("channel_tiles", "({n} - 1) // {w} + 1", n=channels, w=width)
    tiles = ONE if frame.across else tiles
    tile = _PlaneTile(kernel, coarse, frame, width)
    cells, phases = extent(frame.rows), ONE
    if layout:
        tile.convolution = Convolution(tile, segment, layout, context)
        walked = tile.convolution.cells
        cells, phases, tile.lanes = walked.count, walked.phases, walked.lanes
    else:
        _configure_loads(kernel, frame, width, context)

    count = kernel.let("tiles", f"tl.cdiv({size(cells)}, BLOCK_M)" + f" * {size(phases)}" * (phases != ONE))
    programs = scope.code(extent(frame.batch) * groups * tiles)
    if segment.partials:
        shares = segment.partials[0].shape[2]
        kernel.grid, spread = f"({programs} * {scope.code(shares)},)", size(shares)
    else:
        each, spread = 'meta["BLOCK_M"]', count
        if "STEPS" in kernel.elsewhere.tiles:
            each, spread = f'({each} * meta["STEPS"])', kernel.let("parts", f"tl.cdiv({count}, STEPS)")
        programs += f" * {scope.code(phases)}" * (phases != ONE)
        kernel.grid = f"lambda meta: ({programs} * -(-{scope.code(cells)} // {each}),)"
    kernel.write("index = tl.program_id(0)")
    image, share, group, channel_tile = kernel.digits(
        "index", ["", spread, size(groups), size(tiles)], ("image", "part", "group", "tile_n")
    )
    image = kernel.let("sample", f"{image}.to(tl.int64)")
    lanes = f"{kernel.widened(f'tl.arange(0, {size(width)})')}[:, None]"
    kernel.write(
        f"col = {kernel.number([channel_tile, lanes], ['', size(width)])}",
        f"col_mask = col < {size(channels)}",
    )
    if groups != ONE:
        kernel.write(f"col += {group} * {size(channels)}")
    tile.bind(frame.batch, image)
    for fold in frame.across:
        tile.bind(axes_of(fold.over), "col", "col_mask")
    levels = [tile.bind(frame.kept, "col", "col_mask")] if frame.kept or not frame.across else []

    if tile.convolution:
        tile.convolution.prepare(image, group, channel_tile)
        # Otherwise a lane holds many channels, and has no registers for their terms.
        if tile.convolution.tiles.is_flipped and context.device.vendor == "cuda":
            tile.hoist()

    with _tiles(tile, segment, image, share, count) as (present, running):
        if tile.convolution:
            tile.convolution.cells.enter(present)
        else:
            kernel.write(f"row = {kernel.widened(f'({present} * BLOCK_M + tl.arange(0, BLOCK_M))')}")
            kernel.write(f"inside = row < {size(cells)}")
        kernel.write("row, row_mask = row[None, :], inside[None, :]")
        rows = tile.bind(frame.rows, "row", "row_mask")
        if running:
            _gather(tile, tile.value(frame.term), running)
        if not isinstance(segment.root, Partial):
            tile.store(segment, [*levels, rows])


@contextmanager
def _tiles(
    tile: _PlaneTile, segment: Planes, image: str, share: str, count: str
) -> Iterator[tuple[str, dict[str, str]]]:
    """A program has one tile or a few; where it gathers partial results, every so many of its image's."""
    kernel, frame = tile.kernel, tile.frame
    if "STEPS" in kernel.elsewhere.tiles:
        with kernel.block(f"for {(step := kernel.names.new('step'))} in tl.range(STEPS, disable_licm=True)"):
            yield kernel.let("tile", f"{share} * STEPS + {step}"), {}
        return
    if not segment.partials:
        yield share, {}
        return
    _, channels, shares = map(kernel.size, segment.partials[0].shape)
    folded = bool(frame.across and not frame.kept)
    running = {partial.op: kernel.names.new(f"running_{partial.op}") for partial in segment.partials}
    for op, name in running.items():
        shape = "[]" if op == "count" else f"[{1 if folded else kernel.size(tile.width)}, 1]"
        kernel.write(f"{name} = tl.full({shape}, {number(IDENTITY.get(op, 0.0))}, tl.float32)")
    # Addresses that were hoisted out of this loop would crowd the accumulator out of the registers.
    with kernel.block(f"for tile in tl.range({share}, {count}, {shares}, disable_licm=True)"):
        yield "tile", running
    place = kernel.let("place", f"({image} * {channels} + col) * {shares} + {share}")
    for partial in segment.partials:
        mask = "col < 1" if folded else "col_mask"
        kernel.call("tl.store", f"{kernel.pointer(partial)} + {place}", running[partial.op], f"mask={mask}")


def _gather(tile: _PlaneTile, value: str, running: dict[str, str]) -> None:
    kernel = tile.kernel
    for op in [op for op in running if op in JOIN and not (op == "sum" and "scatter" in running)]:
        own = tile.reduced(op, f"tl.where(row_mask, {value}, {number(IDENTITY[op])})", 1)
        joined = kernel.helpers.link(JOIN[op]).format(running[op], kernel.let(f"tile_{op}", own))
        kernel.write(f"{running[op]} = {joined}")
    if "scatter" in running:
        moments = [running[op] for op in ("count", "sum", "scatter")]
        opening = f"{', '.join(moments)} = {kernel.helpers.link('_moments(')}".removesuffix("(")
        kernel.call(opening, *moments, value, "inside")


def _configure_loads(kernel: Kernel, frame: Frame, width: Size, context: Context) -> None:
    sizes = {"elements": frame.image.size.hint}
    priors = context.knowledge.priors(
        context.device, context.triton_version, "elementwise", sizes, frame.image.dtype
    )
    longest = 1 << (extent(frame.rows).hint - 1).bit_length()
    space = [
        replace(
            prior, tiles={"BLOCK_M": max(min(2 * int(prior.tiles["block"] or 0) // width.hint, longest), 32)}
        )
        for prior in priors[:2]
    ]
    if frame.across and width.hint <= MANY_PLANES:
        space = in_one_warp(max(ONE_WARP // width.hint, 64), "BLOCK_M", context) + space[:1]
    kernel.space = tuple(distinct(space))
    kernel.elsewhere = Config({"BLOCK_M": max(4096 // width.hint, 32)})
