"""Orders the tiles of a matrix product in groups of rows, so that programs in flight share operands."""

import functools
from collections.abc import Mapping
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.blocks import runs_at_once
from xeforge.rewrites.each_kernel import Groundwork, Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.inline_calls import inline_program_ids
from xeforge.source.launch_edits import add_constexpr, grid_calls, merged_sizes, renumbered, replace_grid
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import Poly, ProgramId, of
from xeforge.source.tile_order import TileOrder, tile_order

PATTERN = "grouped-tile-order"

_FIRST_SIZE = "8"  # the tuner chooses the final one
_PROGRAMS_A_CORE = 2


def group_tiles(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, functools.partial(_group, cores=context.device.cores))
    reason = (
        f"Walk the tiles of {kernels} in groups of rows, so that neighbouring programs share cached operands."
    )
    certain = context.knowledge.favours(PATTERN, context.device)
    return Proposal(result, reason, (PATTERN,), certain) if kernels else None


def _group(study: Study, cores: int) -> Edits | Groundwork | None:
    file, flow, edits = study.file, study.flow, Edits(study.file)
    order, calls = tile_order(file, flow), grid_calls(file, study.kernel)
    if not order or not order.is_plain or (len(order.axes) == 2 and 0 not in order.axes):
        return None  # only the first axis of a grid is sure to hold the product of two
    if runs_at_once(study, order, _PROGRAMS_A_CORE * cores):
        return None  # then their order cannot matter
    if calls is None:
        return Groundwork(inline_program_ids(file, study.kernel))
    if not (indices := _index_nodes(study, order)):
        return None
    counters = [
        call for call, axis in calls.items() if file.tl(call) == "num_programs" and axis in order.axes
    ]
    counters = counters if len(order.axes) == 2 else []
    first: Any = next(each for each in study.kernel.body if {*indices, *counters} & set(syntax.walk(each)))

    tl, lines = edits.spell("triton.language"), []
    speller = Speller(flow.scopes[first], tl)
    wanted = {
        "pid": of(ProgramId(min(order.axes))),
        "tiles_m": order.rows.count,
        "tiles_n": order.columns.count,
    }
    names = []
    for name, value in wanted.items():
        if (text := speller.spell(value)) is None:
            return None
        names.append(text if text.isidentifier() else study.fresh_name(name))
        lines += [] if text.isidentifier() else [f"{names[-1]} = {text}"]
    tile, rows, columns = names
    group = study.fresh_name("GROUP_M")
    row, column = _rename_indices(edits, study, order, indices)
    lines.append(f"# {group} rows of tiles are walked together, so that their operands stay in the cache.")
    place = f"{tile} // {columns}, {tile} % {columns}"
    lines.append(f"{row}, {column} = {tl}.swizzle2d({place}, {rows}, {columns}, {group})")
    edits.insert_before(first, "\n".join(lines))

    for call in counters:
        edits.replace(call, rows if calls[call] == order.axes[0] else columns)
    for node, moved in renumbered(calls, order.axes).items():
        edits.replace(node, moved)
    for grid in order.grids if len(order.axes) == 2 else ():
        replace_grid(edits, grid, merged_sizes(grid, order.axes))
    add_constexpr(edits, study.kernel, group, {grid.site: _FIRST_SIZE for grid in order.grids}, _FIRST_SIZE)
    return edits


def _index_nodes(study: Study, order: TileOrder) -> dict[cst.CSTNode, Poly]:
    """The expressions that give a tile's row or column."""
    file, values = study.file, study.flow.values
    indices = (order.rows.index, order.columns.index)
    if len(order.axes) == 2:
        return {
            call: values[call]
            for call in file.tl_calls(study.kernel.node, "program_id")
            if values[call] in indices
        }
    tile = of(ProgramId(order.axes[0]))
    found: dict[cst.CSTNode, Poly] = {
        node: value
        for node, value in values.items()
        if isinstance(node, cst.BinaryOperation) and value in indices
    }
    found = {node: value for node, value in found.items() if found.keys().isdisjoint(file.ancestors(node))}
    for node in (node for node, value in values.items() if value == tile):
        assigned = syntax.assignment(file.statement_of(node))
        is_alias = assigned and values[assigned[1]] == tile
        if not is_alias and found.keys().isdisjoint(file.ancestors(node)):
            return {}  # something else is numbered by program, and would no longer match its tile
    return found


def _rename_indices(
    edits: Edits, study: Study, order: TileOrder, nodes: Mapping[cst.CSTNode, Poly]
) -> tuple[str, str]:
    """Make each expression read the new row or column. A variable that just held one now is that one."""
    file, names = study.file, dict[Poly, str]()
    absorbed: set[cst.CSTNode] = set()
    for statement in study.kernel.body:
        pairs = _assigned(statement)
        if pairs and all(
            value in nodes
            and nodes[value] not in names
            and not nodes[value].wide
            and len(file.writes(name, study.kernel.node)) == 1
            for name, value in pairs
        ):
            names |= {nodes[value]: name for name, value in pairs}
            absorbed |= {value for _, value in pairs}
            edits.remove(statement)
    row = names.setdefault(order.rows.index, study.fresh_name("pid_m"))
    column = names.setdefault(order.columns.index, study.fresh_name("pid_n"))
    for node in nodes.keys() - absorbed:
        cast = f".to({edits.spell('triton.language.int64')})" if nodes[node].wide else ""
        edits.replace(node, names[nodes[node]] + cast)
    return row, column


def _assigned(statement: cst.CSTNode) -> list[tuple[str, cst.BaseExpression]]:
    match syntax.simple(statement):
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple() as names)], value=cst.Tuple() as values):
            pairs = zip(names.elements, values.elements, strict=False)
            return [(syntax.code(name.value), value.value) for name, value in pairs]
    return [pair] if (pair := syntax.assignment(statement)) else []
