"""The configs that are worth trying for a convolution. The first is the one that rivals are judged by.

On NVIDIA's 16-bit matrix units, a config may also say:
    HOLD      how much of K a program loads its filters for once, before its tiles
    PER_CORE  how many programs to a core share all the tiles, in one flat loop; 0 gives each tile its own
    FLAT      whether the loop is flat, in a kernel whose programs gather partial results and so have one
"""

from collections.abc import Sequence
from dataclasses import replace

from xeforge.codegen.cells import Cells
from xeforge.codegen.layout import DEEPEST_TILE, WIDEST_TILE, is_tuned
from xeforge.facts import Config, distinct
from xeforge.graph.frames import LONGEST_LINE
from xeforge.graph.nodes import Partial
from xeforge.graph.segments import Planes
from xeforge.graph.terms import extent
from xeforge.proposal import Context

MATRIX_ROWS = 64  # the fewest that the largest matrix instructions take
PROGRAMS_PER_CORE = 4
DEEP_PATCH = 320  # beyond it, a tile takes long enough that two programs keep a core busy
DEEPEST_HELD = 448  # of filters that fit in shared memory beside the patches
SHALLOW_PATCH = 128  # two tall tiles of such patches leave room for other programs
HELD_STEP = 32
WHOLE_ROUNDS = 12  # programs to a core, whether it runs 2, 3, 4 or 6 at a time
ELSEWHERE = {"HOLD": HELD_STEP, "PER_CORE": PROGRAMS_PER_CORE, "FLAT": 1}  # so the interpreter checks each


def configure(segment: Planes, walked: Cells, stack: int, context: Context) -> None:
    """`stack` is how many rows of the product a cell has."""
    kernel, layout = walked.kernel, walked.layout
    conv, columns, tuned = layout.conv, _columns(walked), is_tuned(layout.conv, context)
    is_wide = tuned and columns > WIDEST_TILE  # One program fills a core, and only the tallest tile pays.
    in_all = (extent(walked.frame.batch) * conv.groups * layout.tiles * walked.count * walked.phases).hint
    share = in_all // ((1 if is_wide else PROGRAMS_PER_CORE) * context.device.cores)
    tallest = max(min(walked.count.hint, share) * stack, MATRIX_ROWS)
    sizes = {"m": tallest, "n": columns, "k": layout.patch.hint}
    priors = context.knowledge.priors(context.device, context.triton_version, "conv", sizes, conv.dtype)
    space = [_fitted(prior, walked, stack) for prior in priors[-1 if is_wide else 0 :]]
    kernel.elsewhere = Config({"BLOCK_M": 64, "BLOCK_K": 32}, 4, 2)
    if tuned:
        holding = _holding(segment, walked, stack, tallest)
        space = [*holding, space[0]] if holding else _with_flat_loops(space, segment, walked, stack)
        # An option that no config takes leaves no trace in the kernel.
        taken = [name for name in ELSEWHERE if any(name in c.tiles for c in space)]
        space = [_with(c, **{name: int(c.tiles.get(name) or 0) for name in taken}) for c in space]
        kernel.elsewhere = _with(kernel.elsewhere, **{name: ELSEWHERE[name] for name in taken})
    kernel.space = tuple(distinct(space))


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


def _holding(segment: Planes, walked: Cells, stack: int, tallest: int) -> list[Config]:
    """Configs that hold the filters, where they have been seen to win."""
    layout, columns, depth = walked.layout, _columns(walked), walked.layout.patch.hint
    stores_little = bool(walked.frame.looped) or isinstance(segment.root, Partial)
    if layout.conv.transposed:  # Phases have filters of their own.
        return []
    if columns <= MATRIX_ROWS and depth <= DEEPEST_HELD and not layout.advance:
        stages = [1] + [2] * (depth <= SHALLOW_PATCH)  # Only loads with one stage meet in the first cache.
    elif columns <= WIDEST_TILE and depth <= SHALLOW_PATCH and stores_little:
        stages = [2]
    else:
        return []
    tall = MATRIX_ROWS * (1 + (tallest > MATRIX_ROWS))
    shapes = [(tall, stages[0]), (tall, stages[1]) if stages[1:] else (MATRIX_ROWS, stages[0])]
    tiles = {"BLOCK_K": HELD_STEP, "HOLD": -(-depth // HELD_STEP) * HELD_STEP}
    tiles |= {} if segment.partials else {"PER_CORE": WHOLE_ROUNDS}
    return [Config({"BLOCK_M": rows // stack, **tiles}, 4, count) for rows, count in shapes]


def _with_flat_loops(plain: Sequence[Config], segment: Planes, walked: Cells, stack: int) -> list[Config]:
    """In a flat loop over tiles and K, the next tile loads during this one's epilogue."""
    layout, columns = walked.layout, _columns(walked)

    def looping(config: Config, rounds: int = 1) -> Config:
        rows = int(config.tiles["BLOCK_M"] or 0) * stack
        if rows > WIDEST_TILE and (walked.frame.across or layout.is_block):
            return config  # Other sizes may widen its tile, which would then need all the shared memory.
        at_once = 2 if rows * columns <= WIDEST_TILE**2 else 1
        more = {"FLAT": 1} if segment.partials else {"PER_CORE": rounds * at_once}
        return replace(_with(config, **more), num_stages=3 if config.tiles["BLOCK_K"] == DEEPEST_TILE else 4)

    is_shallow = layout.patch.hint <= DEEP_PATCH and columns == WIDEST_TILE
    if columns < WIDEST_TILE or (segment.partials and (is_shallow or walked.phases.hint > 1)):
        return list(plain[:3])
    if is_shallow:  # The loop would spill under the cap on registers. Without it, three programs may fit.
        return [*plain[:3], looping(replace(plain[0], options={}), rounds=3)]
    # Programs whose phases take unequal times drift apart, and no longer share the image in the cache.
    sizes = zip(layout.conv.args[1].shape[2:-1], layout.phases, strict=False)
    if columns == WIDEST_TILE and any(size.hint % phases.hint for size, phases in sizes):
        return list(plain)
    return [plain[0], *map(looping, plain)]


def _with(config: Config, **tiles: int) -> Config:
    return replace(config, tiles={**config.tiles, **tiles})


def _columns(walked: Cells) -> int:
    return (walked.layout.cell * walked.layout.width).hint
