"""The loops over the keys.

On NVIDIA GPUs a walk has one, with a branch for the tiles that need masking, since a second loop would have
to fill its pipeline of loads again. Intel's compiler spills registers around such a branch.
"""

from contextlib import nullcontext

from xeforge.codegen.attention.heads import all_of
from xeforge.codegen.attention.lists import Lists, find_lists
from xeforge.codegen.attention.step import LOWEST, Stepper
from xeforge.codegen.kernel import Kernel
from xeforge.graph.attention.logits import NO_FLOOR
from xeforge.graph.sizes import atom

NEGLIGIBLE = 64.0  # a logit this far below its row's peak has no weight in float32, however many there are
LN_2 = 0.6931471805599453
ALIGNMENT = 16  # of a band's first key, so that a bias still loads in vectors


def walk_band(stepper: Stepper, may_branch: bool) -> None:
    """With no bounds, a band has all keys."""
    kernel, segment, node = stepper.kernel, stepper.segment, stepper.segment.root
    is_dense = node.walk.kind == "dense"
    lowest = None if is_dense else _bound(kernel, "lowest", segment.band.lowest)
    highest = None if is_dense else _bound(kernel, "highest", segment.band.highest)
    # A finite fill gives masked keys a weight, so where none are skipped the logits are taken as written.
    as_written = segment.term if is_dense and node.floor is not NO_FLOOR else None
    rest = () if as_written else segment.tests if is_dense else segment.band.rest

    def keys_before(position: str) -> str:
        return "keys" if highest is None else f"tl.minimum({position}{highest}, keys)"

    # A tile needs no test of the band if it starts at `opening` or later, and ends by `closing`.
    opening, closing = f"first + BLOCK_M - 1{lowest}", keys_before("first + 1")
    within, from_begin = [f"(col < {kernel.let('row_end', keys_before('row + 1'))})"], ""
    if lowest is not None:
        kernel.write(f"begin = tl.maximum(first{lowest}, 0) // {ALIGNMENT} * {ALIGNMENT}")
        within, from_begin = [*within, f"(col >= row{lowest})"], " - begin"
    kernel.write(f"steps = tl.cdiv({keys_before('first + BLOCK_M')}{from_begin}, BLOCK_N)")

    def loop(steps: str, step: str, tests: list[str], condition: str = "") -> None:
        with kernel.block(f"for step in range({_share(stepper, steps)})"):
            kernel.write(f"start = {'begin + ' * bool(from_begin)}{step} * BLOCK_N")
            factor = stepper.score(as_written, is_whole=not tests)
            stepper.keep_only(all_of(stepper.tile, rest))
            with kernel.block(f"if {condition}") if condition else nullcontext():
                stepper.keep_only(tests)
            stepper.update(factor, is_whole=not tests)

    if not node.walk.has_full_tiles:
        loop("steps", "step", within)
    elif may_branch:
        at_start = f" or start < {opening}" * bool(from_begin)
        loop("steps", "step", within, f"start + BLOCK_N > {closing}{at_start}")
    elif from_begin:
        kernel.write(
            f"leading = tl.cdiv(tl.maximum({opening} - begin, 0), BLOCK_N)",
            f"inner = tl.maximum(tl.maximum({closing} - begin, 0) // BLOCK_N - leading, 0)",
        )
        loop("inner", "(leading + step)", [])
        loop("steps - inner", "tl.where(step < leading, step, inner + step)", within)
    else:
        kernel.write(f"inner = tl.maximum({closing}, 0) // BLOCK_N")
        loop("inner", "step", [])
        loop("steps - inner", "(inner + step)", within)


def walk_lists(stepper: Stepper, lists: Lists, may_branch: bool) -> None:
    kernel, segment, walk = stepper.kernel, stepper.segment, stepper.segment.root.walk
    mask_number = stepper.tile.offset(segment.mask_batch)
    find_lists(kernel, lists, f"({atom(mask_number)} * tiles + tile)" if mask_number else "tile")
    kernel.write("steps = tl.load(tile_list)")
    steps = _share(stepper, "steps")
    kernel.write(
        "bit = 1 << columns[None, :] % 32",
        "# Each entry is read a round ahead, so that the loads of keys never wait for one.",
        f"entry = tl.load(tile_list + 1{' + since' * (walk.splits > 1)})",
    )
    with kernel.block(f"for step in range({steps})"):
        kernel.write("start = (entry >> 1) * BLOCK_N")
        kernel.offer("is_partial", "(entry & 1) != 0")
        kernel.write("entry = tl.load(tile_list + 2 + step)", "words = tl.load(bitmaps + step * BLOCK_M)")
        kernel.offer("listed", "(words & bit) != 0")
        factor = stepper.score()
        with kernel.block("if is_partial") if may_branch and not stepper.is_by_row else nullcontext():
            if lists.bitmaps.dtype == "int64":  # Tested whole, it would take twice the registers.
                kernel.write("halves = tl.where(columns[None, :] < 32, words, words >> 32).to(tl.int32)")
                stepper.keep_only(["(halves & bit) != 0"])
            else:
                stepper.keep_only(["listed" if stepper.is_by_row else "(words & bit) != 0"])
        stepper.update(factor)


def redo_empty_rows(stepper: Stepper) -> None:
    kernel, node = stepper.kernel, stepper.segment.root
    peak = f"peak[:, None] * {LN_2}" if node.scale else "peak[:, None]"
    # Half the lowest number is still far below any logit, and the peak of an empty row lies under it.
    least = f"tl.maximum({kernel.scalar(node.floor)} + {NEGLIGIBLE}, 0.5 * {LOWEST})"
    kernel.write(
        "",
        "# The fill is finite, so masked keys count in a row with nothing better. Its tile starts again.",
        f"redo = tl.max((row_mask & ({peak} <= {least})).to(tl.int32)) != 0",
        f"peak, total = tl.where(redo, {LOWEST}, peak), tl.where(redo, 0.0, total)",
        *(f"acc{part.suffix} = tl.where(redo, 0.0, acc{part.suffix})" for part in stepper.value_parts),
    )
    with kernel.block("for start in tl.range(0, tl.where(redo, keys, 0), BLOCK_N, num_stages=1)"):
        factor = stepper.score(stepper.segment.term)
        stepper.keep_only(["col_mask"])
        stepper.update(factor)


def _share(stepper: Stepper, count: str) -> str:
    """The program's share of so many steps, as the arguments of a range."""
    if stepper.segment.root.walk.splits == 1:
        return count
    count = atom(count)
    stepper.kernel.write(f"since, until = {count} * share // shares, {count} * (share + 1) // shares")
    return "since, until"


def _bound(kernel: Kernel, stem: str, code: str | None) -> str | None:
    """As a term to append to a position."""
    if code is None:
        return None
    name = kernel.parameter(stem, code)
    if name.isidentifier():
        kernel.conditions.append(f"isinstance({code}, int) and abs({code}) < 2**30")
    return "" if name == "0" else f" - {name[1:]}" if name.startswith("-") else f" + {name}"
