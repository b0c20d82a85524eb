"""How a convolution's product is laid on a tile, and the configs that are worth trying for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xeforge.codegen.kernel import Kernel
from xeforge.codegen.packing import DEEPEST_TILE, Layout
from xeforge.facts import Config, item_bytes
from xeforge.graph.frames import LONGEST_LINE, Frame
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import Scope, Size, product
from xeforge.graph.terms import Axis, extent
from xeforge.proposal import Context

MATRIX_ROWS = 64  # the fewest that the largest matrix instructions take
TALLEST_STACK = 4
SHALLOW_PATCH, SHALLOW_PHASE = 448, 128  # elements; filters that change with the phase cannot be held
MOST_STEPS = 8
PROGRAMS_PER_CORE = 12  # enough that the last of them leave few cores idle


@dataclass(frozen=True)
class PatchTiles:
    is_flipped: bool  # positions are the product's columns, along which folds are cheap
    stacks: Mapping[Axis, Size]  # how many of a pool's members along each axis are rows of one product
    holds_filters: bool  # K is unrolled, so that the next tile's patches load during this one's epilogue


def choose_tiles(
    kernel: Kernel, segment: Planes, layout: Layout, cells: Size, phases: Size, context: Context
) -> PatchTiles:
    """It sets the kernel's configs too. An image has so many cells in each of so many phases."""
    frame, conv = segment.frame, layout.conv
    columns, depth = (layout.cell * layout.width).hint, layout.patch.hint
    pooled = {term for fold in frame.looped for term in fold.terms}
    folds_every_position = frame.across and (not frame.looped or pooled.intersection(frame.across))
    is_flipped = columns >= MATRIX_ROWS and not folds_every_position
    stacks = _stacks(frame, layout, kernel.scope) if is_flipped else {}
    # Only shared memory has room for whole patches and filters.
    holds_filters = (
        context.device.vendor == "cuda"
        and item_bytes(conv.dtype) == 2
        and depth <= SHALLOW_PATCH
        and not conv.transposed
    )
    stack = product(stacks.values()).hint
    images = (extent(frame.batch) * conv.groups * layout.tiles).hint
    wanted = PROGRAMS_PER_CORE * context.device.cores
    rows = max(min(cells.hint, images * (cells * phases).hint // (wanted // 3)) * stack, MATRIX_ROWS)
    sizes = {"m": rows, "n": columns, "k": depth}
    space = []
    for prior in context.knowledge.priors(context.device, context.triton_version, "conv", sizes, conv.dtype):
        windows = max(int(prior.tiles["m"] or 0) // stack, LONGEST_LINE if frame.along else 1)
        tiles = {"BLOCK_M": windows, "BLOCK_K": min(int(prior.tiles["k"] or 0), DEEPEST_TILE)}
        if holds_filters:
            tiles["HOLD"] = 0
        if not segment.partials:
            tiles["STEPS"] = 1
        # A running result needs as many registers again as the accumulator.
        options = {k: v for k, v in prior.options.items() if k != "maxnreg" or not frame.looped or stack > 1}
        space.append(replace(prior, tiles=tiles, options=options))
    kernel.space = tuple(space)
    portable = {"BLOCK_M": 64, "BLOCK_K": 32, "HOLD": 32, "STEPS": 2}
    kernel.elsewhere = Config({name: portable[name] for name in space[0].tiles}, 4, 2)
    return PatchTiles(is_flipped, stacks, holds_filters)


def _stacks(frame: Frame, layout: Layout, scope: Scope) -> dict[Axis, Size]:
    """Pairs along each axis. All of a product's rows must be of one phase."""
    stacks: dict[Axis, Size] = {}
    for dim in reversed(range(len(layout.taps))):
        axis, cell, phases = frame.members(dim), layout.cells[dim], layout.phases[dim]
        if axis and phases.hint == 1 and product(stacks.values()).hint < TALLEST_STACK:
            pair = "2 - min({n} % (2 * {c}) + ({s} - 1), 1)"
            if (count := scope.derive("stacked", pair, n=axis.size, c=cell, s=phases)).hint > 1:
                stacks[axis] = count
    return stacks
