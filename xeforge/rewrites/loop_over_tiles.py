"""One program a core loops over a product's tiles, so that a tile's loads overlap the last one's store."""

from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.blocks import runs_at_once
from xeforge.rewrites.each_kernel import Groundwork, Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.accumulators import add_after_loop, head_starts
from xeforge.source.edits import Edits
from xeforge.source.inline_calls import inline_program_ids
from xeforge.source.launch_edits import grid_calls, merged_sizes, renumbered, replace_grid
from xeforge.source.launch_values import Grid
from xeforge.source.snippets import CORE_COUNT
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ProgramId, of
from xeforge.source.tile_order import TileOrder, tile_order

PATTERN = "persistent-tile-loop"

_LOCKS = ("atomic_cas", "atomic_xchg")  # a program that waits for a later tile would wait for ever


def loop_over_tiles(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, lambda study: _make_persistent(study, context))
    reason = (
        f"Launch one program a core for {kernels} and loop over the tiles, "
        "so that each tile's first loads overlap the previous tile's epilogue."
    )
    certain = context.knowledge.favours(PATTERN, context.device)
    return Proposal(result, reason, (PATTERN,), certain) if kernels else None


def _make_persistent(study: Study, context: Context) -> Edits | Groundwork | None:
    file, flow, kernel, edits = study.file, study.flow, study.kernel, Edits(study.file)
    order, calls = tile_order(file, flow), grid_calls(file, kernel)
    if order and runs_at_once(study, order, context.device.cores):
        return None
    if order and calls is None:
        return Groundwork(inline_program_ids(file, kernel))
    if not order or not calls or not flow.complete or (len(order.axes) == 2 and 0 not in order.axes):
        return None
    if syntax.find(kernel.node, cst.Return) or any(write.kind in _LOCKS for write in flow.writes):
        return None
    if starts := head_starts(flow):
        add_after_loop(edits, flow, *starts[0])
        return Groundwork(edits)
    devices = [_device(study, grid) for grid in order.grids]
    own = {call: axis for call, axis in calls.items() if axis in order.axes}
    once, each = _split(study, own)
    if None in devices or any(file.tl_calls(statement, "make_tensor_descriptor") for statement in each):
        return None

    tl = edits.spell("triton.language")
    known = {*kernel.parameters, *flow.constants} - syntax.names_written(*each) | syntax.names_written(*once)
    scope = {name: value for name, value in flow.scopes[kernel.body[-1]].items() if name in known}
    speller = Speller({**flow.scopes[kernel.body[0]], **scope}, tl)
    counts = []
    for wanted, count in (("tiles_m", order.rows.count), ("tiles_n", order.columns.count)):
        if (text := speller.spell(count)) is None:
            return None
        counts.append(text if text.isidentifier() else study.fresh_name(wanted))
        once += [] if text.isidentifier() else syntax.statements(f"{counts[-1]} = {text}")
    rows, columns = counts
    numbering = _numbering(study, order, each)
    tile = syntax.names_written(numbering).pop() if numbering else study.fresh_name("tile")
    above = [line for line in (numbering.leading_lines if numbering else ()) if line.comment]
    each = [statement for statement in each if statement is not numbering]
    changes = renumbered(calls, order.axes) | _tile_reads(study, order, own, tile, counts, tl)
    once, each = ([syntax.replaced(statement, changes) for statement in part] for part in (once, each))
    body = _keep_parameters(study, each)
    body[0] = body[0].with_changes(leading_lines=[line for line in body[0].leading_lines if line.comment])

    axis = min(order.axes)
    tiles = (
        f"{tl}.range({tl}.program_id({axis}), {rows} * {columns}, {tl}.num_programs({axis}), flatten=True)"
    )
    loop = cst.For(
        cst.Name(tile),
        syntax.expression(tiles),
        cst.IndentedBlock(body),
        leading_lines=[cst.EmptyLine(indent=False), *above],
    )
    edits.update(kernel.node.body, lambda block: block.with_changes(body=[*once, loop]))
    for grid, device in zip(order.grids, devices, strict=True):
        replace_grid(
            edits, grid, merged_sizes(grid, order.axes, f"min({edits.need(CORE_COUNT)}({device}), {{}})")
        )
    return edits


def _device(study: Study, grid: Grid) -> str | None:
    """How the host can name the launch's device where it writes the grid."""
    always = {access.pointer for access in study.flow.accesses if not access.conditions}
    described = {access.pointer for access in study.flow.accesses if not access.direct}
    for name, tensor in grid.site.arguments.items():
        if name in always | described and syntax.dotted(tensor) and grid.can_name(tensor):
            return f"{syntax.code(tensor)}.device"
    return None


def _split(study: Study, own: Mapping[cst.Call, int]) -> tuple[list[Any], list[Any]]:
    """The statements that can run once, before the loop; and those that run for each tile."""
    file, flow = study.file, study.flow
    effects = {operation.node for operation in flow.operations if operation.name != "static_assert"}
    once: list[Any] = []
    each: list[Any] = []
    for statement in study.kernel.body:
        nodes, written = set(syntax.walk(statement)), syntax.names_written(statement)
        is_scalar = not any(flow.values[node].lanes for node in nodes if node in flow.values)
        stays = (
            is_scalar
            and nodes.isdisjoint({*own, *effects})
            and not any(syntax.dotted(call.func) in file.kernels for call in syntax.find(statement, cst.Call))
            and syntax.names_read(statement).isdisjoint(syntax.names_written(*each))
            and written.isdisjoint(syntax.names_read(*each))
            and written.isdisjoint(syntax.names_written(*(set(study.kernel.body) - {statement, *once})))
        )
        (once if stays else each).append(statement)
    return once, each


def _numbering(study: Study, order: TileOrder, each: Sequence[Any]) -> cst.SimpleStatementLine | None:
    """A plain `pid = tl.program_id(0)`, whose variable the loop can take over."""
    file, kernel = study.file, study.kernel.node
    for statement in each if len(order.axes) == 1 else ():
        name, value = syntax.assignment(statement) or ("", statement)
        if file.tl(value) == "program_id" and study.flow.values[value] == of(ProgramId(order.axes[0])):
            has_methods = any(isinstance(file.parent(use), cst.Attribute) for use in file.reads(name, kernel))
            if not (has_methods or statement.trailing_whitespace.comment or file.writes(name, kernel)[1:]):
                return cst.ensure_type(statement, cst.SimpleStatementLine)
    return None


def _tile_reads(
    study: Study, order: TileOrder, own: Mapping[cst.Call, int], tile: str, counts: Sequence[str], tl: str
) -> dict[cst.CSTNode, cst.BaseExpression]:
    """What each `program_id` and `num_programs` of the tiles' axes stood for."""
    sizes = dict(zip(order.axes, counts, strict=False)) if len(order.axes) == 2 else {}
    changes: dict[cst.CSTNode, cst.BaseExpression] = {}
    for call, axis in own.items():
        if study.file.tl(call) == "num_programs":
            text = sizes.get(axis, " * ".join(counts))
        else:
            text = f"{tile} {'//' if axis else '%'} {sizes[0]}" if sizes else tile
        if isinstance(study.file.parent(call), cst.Attribute):  # the interpreter's counter has no methods
            text = f"{tl}.cast({text}, {tl}.int32)"
        changes[call] = study.file.in_place_of(call, syntax.expression(text))
    return changes


def _keep_parameters(study: Study, statements: list[Any]) -> list[Any]:
    """A parameter that the body moves along becomes a variable, so that each tile starts afresh."""
    for name in (each for each in study.kernel.parameters if each in syntax.names_written(*statements)):
        copy = study.fresh_name(f"{name}_tile")
        place = next(index for index, each in enumerate(statements) if name in syntax.names_written(each))
        first, rest = statements[place], statements[place + 1 :]
        match syntax.simple(first):
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as target)]):
                start = [syntax.replaced(first, {target: cst.Name(copy)})]
            case cst.AugAssign(operator=cst.AddAssign(), value=step) as bump:
                is_sum = isinstance(step, cst.BinaryOperation) and isinstance(
                    step.operator, cst.Add | cst.Multiply
                )
                moved = cst.BinaryOperation(
                    cst.Name(name), cst.Add(), step if is_sum else syntax.operand(step)
                )
                start = [
                    syntax.replaced(first, {bump: cst.Assign([cst.AssignTarget(cst.Name(copy))], moved)})
                ]
            case _:
                start, rest = syntax.statements(f"{copy} = {name}"), [first, *rest]
        statements = [*statements[:place], *start, *(syntax.substitute(each, {name: copy}) for each in rest)]
    return statements
