"""Changes which program does which tile. The grid stays, and programs start in the order of their ids."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study
from xeforge.rewrites.each_product import rewrite_products
from xeforge.source import syntax
from xeforge.source.edges import TileLoop, tile_loops
from xeforge.source.edits import Edits
from xeforge.source.launch_edits import grid_calls, insert_above
from xeforge.source.ordering import cases, never_negative
from xeforge.source.symbolic import Poly, ProgramId, of, sources

_LONGEST_FIRST = "# the longest loops first"


def order_programs(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_products(source, context, _order)
    reason = (
        f"Start the programs of {kernels} that read the same tiles together, and those with the longest loop "
        "first, so that they share the cache and no long one is left to run alone at the end."
    )
    return Proposal(result, reason) if kernels else None


def _order(study: Study) -> Edits | None:
    file, flow = study.file, study.flow
    calls, loops = grid_calls(file, study.kernel), list(tile_loops(file, flow))
    waits = any(write.kind in ("atomic_cas", "atomic_xchg") for write in flow.writes)
    waits |= bool(syntax.find(study.kernel.node, cst.While))  # such programs may rely on their order
    if not calls or waits or file.tl_calls(study.kernel.node, "num_programs"):
        return None
    # One dot that feeds another tells attention from a matrix product, whose tiles `group_tiles` orders.
    loops = [each for each in loops if len(file.tl_calls(each.node, "dot")) > 1]
    axis = _shared_axis(study, loops, set(calls.values())) if loops else None
    if axis is None:
        return None
    edits = Edits(file)
    tl, is_uneven = edits.spell("triton.language"), any(_grows(each, axis) for each in loops)
    ids = {each: f"{tl}.program_id({each})" for each in range(axis + 1)}
    counts = [f"{tl}.num_programs({each})" for each in ids]
    lines = []
    if axis:
        number = study.fresh_name("program")
        lines += ["# Programs that read the same tiles start together."]
        lines += [f"{number} = {ids[axis - 1]} + {counts[axis - 1]} * {ids[axis]}"]
        lines += [f"{number} = {ids[0]} + {counts[0]} * {number}"] * (axis == 2)
        others = f"{number} // {counts[axis]}"
        ids = {0: others} if axis == 1 else {0: f"{others} % {counts[0]}", 1: f"{others} // {counts[0]}"}
        ids[axis] = f"{number} % {counts[axis]}"
    if is_uneven:
        ids[axis] = f"{counts[axis]} - 1 - {ids[axis]}"
        first, *more = (call for call, own in calls.items() if own == axis)
        if more or not isinstance(file.parent(first), cst.Assign | cst.Element):
            lines.append(f"{(tile := study.fresh_name('tile'))} = {ids[axis]}  {_LONGEST_FIRST}")
            ids[axis] = tile
        else:
            edits.update(file.statement_of(first), _commented)
    if lines:
        start = next(each for each in study.kernel.body if set(syntax.walk(each)) & calls.keys())
        insert_above(edits, start, "\n".join(lines))
    for call, own in calls.items():
        if own in ids and (axis or is_uneven):
            new = syntax.expression(ids[own])
            is_whole = isinstance(file.parent(call), cst.Assign | cst.Element)
            edits.replace(call, new if is_whole else syntax.operand(new))
    return edits


def _shared_axis(study: Study, loops: list[TileLoop], axes: set[int]) -> int | None:
    """The one axis of the grid that picks a tile of the output, but not what the loops walk through."""
    walked = [load for load in study.flow.loads if any(each.loop in load.loops for each in loops)]
    places = [load.address - _start(load.address, loops) for load in walked if len(load.address.lanes) > 1]
    tiled = {
        axis
        for write in study.flow.writes
        for lane in write.address.lanes
        for axis in axes
        if write.address.divide(of(ProgramId(axis)) * lane.size * write.address.divide(of(lane))[0])[0]
    }
    shared = [axis for axis in tiled if sum(ProgramId(axis) not in set(sources(each)) for each in places) > 1]
    return shared[0] if len(shared) == 1 else None


def _start(address: Poly, loops: list[TileLoop]) -> Poly:
    """The part of an address that only says where a loop begins."""
    parts = (each.first * address.divide(each.loop.counter * each.step)[0] for each in loops)
    return sum(parts, of(0))


def _grows(tiles: TileLoop, axis: int) -> bool:
    """Whether later programs have more rounds, as under a causal mask. A window's loop only slides."""
    program = ProgramId(axis)
    slopes = [_unrounded(stop).divide(of(program))[0] for stop, _ in cases(tiles.stop, "minimum")]
    first = _unrounded(tiles.first.divide(tiles.step)[0] or tiles.first)
    is_anchored = any(program not in each.all_atoms for each, _ in cases(first, "where"))
    return is_anchored and any(slopes) and all(never_negative(each) for each in slopes)


def _unrounded(value: Poly) -> Poly:
    return (value.arguments_of("//") or value.arguments_of("cdiv") or (value,))[0]


def _commented(line: cst.BaseStatement) -> cst.BaseStatement:
    if not isinstance(line, cst.SimpleStatementLine) or line.trailing_whitespace.comment:
        return line
    comment = cst.TrailingWhitespace(cst.SimpleWhitespace("  "), cst.Comment(_LONGEST_FIRST))
    return line.with_changes(trailing_whitespace=comment)
