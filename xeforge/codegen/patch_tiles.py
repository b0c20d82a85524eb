"""How a convolution's product is laid on a tile, and the configs that are worth trying for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xeforge.codegen.cells import Cells
from xeforge.codegen.kernel import Kernel
from xeforge.codegen.packing import DEEPEST_TILE, WIDEST_TILE, Layout
from xeforge.facts import Config, item_bytes
from xeforge.graph.frames import LONGEST_LINE, Frame
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import Scope, Size, product
from xeforge.graph.terms import Axis, extent
from xeforge.proposal import Context

MATRIX_ROWS = 64  # the fewest that the largest matrix instructions take
TALLEST_STACK = 4
DEEPEST_HELD = 320  # such filters fit in shared memory beside two tiles of whole patches
HELD_STEP, MOST_STEPS = 32, 8
PROGRAMS_PER_CORE = 4


@dataclass(frozen=True)
class PatchTiles:
    is_flipped: bool  # positions are the product's columns, along which folds are cheap
    stacks: Mapping[Axis, Size]  # how many of a pool's members along each axis are rows of one product
    holds_filters: bool  # a program may load the first HOLD of K once, for all of its tiles


def choose_tiles(segment: Planes, walked: Cells, context: Context) -> PatchTiles:
    """It sets the kernel's configs too."""
    kernel, layout, cells = walked.kernel, walked.layout, walked.count
    frame, conv = segment.frame, layout.conv
    columns, depth = (layout.cell * layout.width).hint, layout.patch.hint
    pooled = {term for fold in frame.looped for term in fold.terms}
    folds_every_position = frame.across and (not frame.looped or pooled.intersection(frame.across))
    is_flipped = columns >= MATRIX_ROWS and not folds_every_position
    stacks = _stacks(frame, layout, kernel.scope) if is_flipped else {}
    stack = product(stacks.values()).hint

    in_all = (extent(frame.batch) * conv.groups * layout.tiles * cells * walked.phases).hint
    share = in_all // (PROGRAMS_PER_CORE * context.device.cores)
    sizes = {"m": max(min(cells.hint, share) * stack, MATRIX_ROWS), "n": columns, "k": depth}
    space = []
    for prior in context.knowledge.priors(context.device, context.triton_version, "conv", sizes, conv.dtype):
        windows = max(int(prior.tiles["m"] or 0) // stack, LONGEST_LINE if frame.along else 1)
        step = min(int(prior.tiles["k"] or 0), DEEPEST_TILE)
        if layout.advance:
            step = min(step, max(1 << ((layout.taps[-1] * layout.depth).hint - 1).bit_length(), 16))
        # A running result needs as many registers again as the accumulator.
        is_capped = not frame.looped or stack > 1
        options = {key: value for key, value in prior.options.items() if key != "maxnreg" or is_capped}
        space.append(replace(prior, tiles={"BLOCK_M": windows, "BLOCK_K": step}, options=options))
    kernel.space, kernel.elsewhere = tuple(space), Config({"BLOCK_M": 64, "BLOCK_K": 32}, 4, 2)

    # Intel's GPUs would keep them in registers. Those of a transposed convolution change with the phase.
    holds = (
        context.device.vendor == "cuda"
        and not (conv.transposed or layout.advance)
        and item_bytes(conv.dtype) == 2
    )
    if holds := holds and columns <= WIDEST_TILE and depth <= DEEPEST_HELD:
        _offer_holding(kernel, layout, stack, None if segment.partials else min(cells.hint, share // 3))
    return PatchTiles(is_flipped, stacks, holds)


def _offer_holding(kernel: Kernel, layout: Layout, stack: int, share: int | None) -> None:
    """A program takes about `share` cells; where that is None, it has its loop over tiles already."""

    def config(plain: Config, hold: int, steps: int) -> Config:
        return replace(
            plain, tiles={**plain.tiles, "HOLD": hold, **({} if share is None else {"STEPS": steps})}
        )

    windows, depth = MATRIX_ROWS // stack, -(-layout.patch.hint // HELD_STEP) * HELD_STEP
    steps = min(max((share or 0) // windows, 1), MOST_STEPS)
    holding = config(Config({"BLOCK_M": windows, "BLOCK_K": HELD_STEP}, 4, 2), depth, steps)
    kernel.space = (*(config(plain, 0, 1) for plain in kernel.space), holding)
    kernel.elsewhere = config(kernel.elsewhere, HELD_STEP, 1)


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
