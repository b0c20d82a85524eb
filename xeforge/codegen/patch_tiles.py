"""How a convolution's product is laid on a tile, and the configs that are worth trying for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xeforge.codegen.cells import Cells
from xeforge.codegen.packing import DEEPEST_TILE, WIDEST_TILE, Layout
from xeforge.facts import Config, distinct, item_bytes
from xeforge.graph.frames import LONGEST_LINE, Frame
from xeforge.graph.nodes import Partial
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import Scope, Size, product
from xeforge.graph.terms import Axis, extent
from xeforge.proposal import Context

MATRIX_ROWS = 64  # the fewest that the largest matrix instructions take
TALLEST_STACK = 4
DEEPEST_HELD = 448  # of filters that fit in shared memory beside the patches
SHALLOW_PATCH = 128  # two tall tiles of such patches leave room for other programs
HELD_STEP, HELD_ROWS = 32, 512  # of K; and of the product, that one program takes in all
PROGRAMS_PER_CORE = 4


@dataclass(frozen=True)
class PatchTiles:
    is_flipped: bool  # positions are the product's columns, along which folds are cheap
    pairs: bool  # its channels are so ordered that one lane holds both members of a cell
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
    # What follows suits NVIDIA's 16-bit matrix units. On Intel's it spills.
    is_tuned = context.device.vendor == "cuda" and item_bytes(conv.dtype) == 2
    stacks = _stacks(frame, layout, kernel.scope) if is_flipped and is_tuned else {}
    # With cells of four, a warp's lanes would alternate between dimensions, which Triton 3.6 folds wrongly.
    pairs = is_flipped and is_tuned and layout.cell.hint == 2 and not layout.advance
    stack = product(stacks.values()).hint

    in_all = (extent(frame.batch) * conv.groups * layout.tiles * cells * walked.phases).hint
    share = in_all // (PROGRAMS_PER_CORE * context.device.cores)
    sizes = {"m": max(min(cells.hint, share) * stack, MATRIX_ROWS), "n": columns, "k": depth}
    priors = context.knowledge.priors(context.device, context.triton_version, "conv", sizes, conv.dtype)
    space = [_fitted(prior, walked, stack) for prior in priors]
    kernel.space = tuple(distinct(space))
    kernel.elsewhere = Config({"BLOCK_M": 64, "BLOCK_K": 32}, 4, 2)

    may_hold = is_tuned and not (conv.transposed or layout.advance)  # Phases have filters of their own.
    holds = may_hold and _offer_holding(segment, walked, stack, sizes["m"], min(cells.hint, share // 3))
    return PatchTiles(is_flipped, pairs, stacks, holds)


def _fitted(prior: Config, walked: Cells, stack: int) -> Config:
    frame, rows, wanted = walked.frame, int(prior.tiles["m"] or 0), int(prior.tiles["k"] or 0)
    step, stages = min(wanted, DEEPEST_TILE), prior.num_stages
    if walked.layout.advance:  # A step stays within one run, and more stages make up for it.
        step = min(step, max(1 << (walked.run.hint - 1).bit_length(), 16))
        stages = stages and stages + 2 * (step < wanted)
    tiles = {"BLOCK_M": max(rows // stack, LONGEST_LINE if frame.along else 1), "BLOCK_K": step}
    # A running result needs as many registers again as the accumulator.
    is_capped = not frame.looped or stack > 1
    options = {key: value for key, value in prior.options.items() if key != "maxnreg" or is_capped}
    return Config({**tiles}, prior.num_warps, stages, options)


def _offer_holding(segment: Planes, walked: Cells, stack: int, tallest: int, share: int) -> bool:
    """Add a config that holds the filters, where one has been seen to win. `share` is a program's cells."""
    kernel, frame, layout = walked.kernel, walked.frame, walked.layout
    columns, depth = (layout.cell * layout.width).hint, layout.patch.hint
    is_narrow, is_shallow = columns <= MATRIX_ROWS, depth <= SHALLOW_PATCH
    stores_little = bool(frame.looped) or isinstance(segment.root, Partial)
    if is_narrow and depth <= DEEPEST_HELD:
        rows, stages = 2 * MATRIX_ROWS, 1  # Only loads that are not pipelined meet in the first cache.
    elif columns <= WIDEST_TILE and stores_little and depth <= DEEPEST_HELD // 2:
        rows, stages = MATRIX_ROWS * (1 + is_shallow), 2
    else:
        return False
    rows = rows if tallest > MATRIX_ROWS else MATRIX_ROWS

    def config(plain: Config, hold: int, steps: int) -> Config:
        # A kernel with partial results has its loop over tiles already.
        more = {"HOLD": hold} if segment.partials else {"HOLD": hold, "STEPS": steps}
        return replace(plain, tiles={**plain.tiles, **more})

    holding = Config({"BLOCK_M": rows // stack, "BLOCK_K": HELD_STEP}, 4, stages)
    steps = max(min(share * stack, HELD_ROWS) // rows, 1)
    others = (config(plain, 0, 1) for plain in kernel.space[:2])
    kernel.space = (config(holding, -(-depth // HELD_STEP) * HELD_STEP, steps), *others)
    kernel.elsewhere = config(kernel.elsewhere, HELD_STEP, 1)
    return True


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
