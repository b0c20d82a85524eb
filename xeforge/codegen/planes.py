"""Kernels on tiles of one image: its channels by some of its positions, loaded or convolved on the spot."""

from dataclasses import replace

from xeforge.codegen.convolution import Convolution
from xeforge.codegen.helpers import JOIN
from xeforge.codegen.kernel import Kernel, number
from xeforge.codegen.layout import Layout, tile_width
from xeforge.codegen.plane_tile import PlaneTile
from xeforge.codegen.rows import ONE_WARP, in_one_warp
from xeforge.codegen.shares import Share
from xeforge.facts import Config, distinct
from xeforge.graph.frames import MOST_CHANNELS, Frame
from xeforge.graph.nodes import Conv, Partial
from xeforge.graph.segments import IDENTITY, Planes
from xeforge.graph.sizes import ONE, Size
from xeforge.graph.terms import (
    axes_of,
    extent,
)
from xeforge.proposal import Context

FEW_PLANES, MANY_PLANES = 4, 64  # in a loaded tile, as positions or channels run along memory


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
    tile = PlaneTile(kernel, coarse, frame, width, context.device.vendor == "cuda")
    cells, phases = extent(frame.rows), ONE
    if layout:
        tile.convolution = Convolution(tile, segment, layout, context)
        walked = tile.convolution.cells
        cells, phases, tile.lanes = walked.count, walked.phases, walked.lanes
    else:
        _configure_loads(kernel, frame, width, context)

    share = Share(kernel, segment, cells, phases, groups, tiles)
    group, channel_tile = share.start()
    lanes = f"{kernel.widened(f'tl.arange(0, {size(width)})')}[:, None]"
    kernel.write(
        f"col = {kernel.number([channel_tile, lanes], ['', size(width)])}",
        f"col_mask = col < {size(channels)}",
    )
    if groups != ONE:
        kernel.write(f"col += {group} * {size(channels)}")
    for fold in frame.across:
        tile.bind(axes_of(fold.over), "col", "col_mask")
    levels = [tile.bind(frame.kept, "col", "col_mask")] if frame.kept or not frame.across else []
    if tile.convolution:
        tile.convolution.prepare(group, channel_tile)

    with share.tiles(tile) as (image, present, phase):
        if tile.convolution:
            tile.convolution.enter(image, present, phase)
        else:
            kernel.write(f"row = {kernel.widened(f'({present} * BLOCK_M + tl.arange(0, BLOCK_M))')}")
            kernel.write(f"inside = row < {size(cells)}")
        kernel.write("row, row_mask = row[None, :], inside[None, :]")
        rows = tile.bind(frame.rows, "row", "row_mask")
        if share.running:
            _gather(tile, tile.value(frame.term), share.running)
        if not isinstance(segment.root, Partial):
            tile.store(segment, [*levels, rows])


def _gather(tile: PlaneTile, value: str, running: dict[str, str]) -> None:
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
