"""Gives each program several short rows, by making its row number a column of numbers.

Broadcasting then turns every value that depends on the row into a matrix, so the rest of the text can stay.
"""

import functools
import math

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites import blocks
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dataflow import Access, Loop
from xeforge.source.edits import Edits
from xeforge.source.launch_edits import add_constexpr, add_parameter, grid_calls, insert_above, write_grid
from xeforge.source.launch_values import Grid, grids_of
from xeforge.source.masks import masked
from xeforge.source.purity import is_pure
from xeforge.source.symbolic import ProgramId, sources
from xeforge.source.tiles import sweeps_of

_STACKED_BLOCK = 1024
_LONGEST_ROW = 256
_PROGRAMS_A_CORE = 4  # that must be left
_ROW_REDUCTIONS = ("sum", "max", "min", "argmax", "argmin")
# These take an argument for each axis, or a scalar where a row's value would now stand.
_SHAPE_BOUND = ("multiple_of", "max_contiguous", "max_constancy", "rand", "randn", "randint")


def stack_rows(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, functools.partial(_stack, context=context))
    reason = f"Give each program of {kernels} several short rows, since one leaves most of its lanes idle."
    return Proposal(result, reason, ("several-rows-a-program",)) if kernels else None


def _stack(study: Study, context: Context) -> Edits | None:
    file, flow, launch = study.file, study.flow, study.launch
    if launch is None or not blocks.is_telling(launch) or not (program := _row_number(study)):
        return None
    scalars = flow.scalars(launch)
    lanes = blocks.largest_block(flow, scalars)
    row = blocks.elements(lanes, scalars)
    fills_device = math.prod(launch.grid) * row >= _STACKED_BLOCK * _PROGRAMS_A_CORE * context.device.cores
    if row > _LONGEST_ROW or not fills_device or not _broadcasts(study):
        return None
    grids = grids_of(file, flow)
    sizes = [blocks.block_on_host(study, grid.site, lanes) for grid in grids]
    if not grids or not all(sizes) or not all(map(_can_be_written_at_its_launch, grids)):
        return None

    edits = Edits(file)
    rows, count, height = map(study.fresh_name, ("program_rows", "row_count", "ROWS"))
    tl = edits.spell("triton.language")
    inside = study.fresh_name("has_row")
    numbers = f"{syntax.code(program)} * {height} + {tl}.arange(0, {height})[:, None]"
    statement = file.statement_of(program)
    name, value = syntax.assignment(statement) or ("", None)
    if value is program:
        edits.replace(program, numbers)
        edits.insert_after(statement, f"{inside} = {name} < {count}")
    else:
        insert_above(edits, statement, f"{rows} = {numbers}\n{inside} = {rows} < {count}")
        edits.replace(program, rows)
    for access in filter(_is_by_row, flow.accesses):
        edits.update(access.call, functools.partial(masked, condition=inside, stores=access.writes))
    for call in file.tl_calls(study.kernel.node, *_ROW_REDUCTIONS):
        edits.update(call, _along_rows)

    heights = {
        grid.site: _launch_stacked(edits, grid, _height(size or ""))
        for grid, size in zip(grids, sizes, strict=True)
    }
    add_parameter(
        edits, study.kernel, count, {grid.site: syntax.code(grid.elements[0]) for grid in grids}, "0"
    )
    add_constexpr(edits, study.kernel, height, heights, "1")
    return edits


def _height(row: str) -> str:
    return str(max(_STACKED_BLOCK // int(row), 1)) if row.isdigit() else f"max({_STACKED_BLOCK} // {row}, 1)"


def _row_number(study: Study) -> cst.Call | None:
    """The kernel's one question about axis 0 of its grid, if its programs take rows and not tiles."""
    file = study.file
    calls = [call for call, axis in (grid_calls(file, study.kernel) or {}).items() if axis == 0]
    numbers_tiles = any(sweep.grid_axes for each in study.flow.accesses for sweep in sweeps_of(each))
    if len(calls) != 1 or file.tl(calls[0]) != "program_id" or numbers_tiles:
        return None
    return calls[0] if file.parent(file.statement_of(calls[0])) is study.kernel.node.body else None


def _broadcasts(study: Study) -> bool:
    """Whether it is code on vectors, which does the same for a matrix of rows."""
    file, flow = study.file, study.flow
    if not flow.complete:
        return False
    bodies = [each.node.body for each in (study.kernel, *file.helpers_of(study.kernel))]
    reductions = {
        call
        for call in file.tl_calls(study.kernel.node, *_ROW_REDUCTIONS)
        if all(each.keyword.value == "axis" for each in call.args if each.keyword)
        and not call.args[0].keyword
    }
    known: set[cst.CSTNode] = {*reductions, *(access.call for access in flow.accesses if access.direct)}
    known |= {loop.node for loop in flow.loops if _is_alike_for_all_rows(study, loop)}
    tests = [
        node.test for body in bodies for node in syntax.walk(body) if isinstance(node, cst.If | cst.IfExp)
    ]
    return (
        all(loop.node in known for loop in flow.loops)
        and not syntax.find(study.kernel.node, cst.Return)
        and not any(syntax.find(body, cst.Subscript) or file.tl_calls(body, *_SHAPE_BOUND) for body in bodies)
        and all(len(value.lanes) <= 1 for value in flow.values.values())
        and all(operation.node in known for operation in flow.operations)
        and all(test in flow.values and flow.values[test].uniform for test in tests)
        and all(_is_by_row(access) or _is_common(access) for access in flow.accesses)
        and not any(_needs_a_scalar(study, node) for body in bodies for node in syntax.walk(body))
    )


def _needs_a_scalar(study: Study, node: cst.CSTNode) -> bool:
    """On blocks, Python's own logic is deprecated in Triton's compiler and wrong on its interpreter."""
    match node:
        case cst.BooleanOperation():
            operands = [node.left, node.right]
        case cst.UnaryOperation(operator=cst.Not()):
            operands = [node.expression]
        case cst.Call(func=cst.Name("min" | "max")):
            operands = [each.value for each in node.args]
        case _:
            return False
    values = map(study.flow.values.get, operands)  # none is kept for a helper
    return any(each is None or (not each.lanes and ProgramId(0) in sources(each)) for each in values)


def _is_alike_for_all_rows(study: Study, loop: Loop) -> bool:
    """Only an unrolled loop lets a variable change its shape, as a sum that starts as a vector would."""
    if not isinstance(loop.node, cst.For) or loop.node not in study.flow.scopes:
        return False
    bounds = (study.flow.values[each.value] for each in cst.ensure_type(loop.node.iter, cst.Call).args)
    steps = (each.updated - each.current for each in loop.carried.values())
    keeps_shapes = study.file.tl(loop.node.iter) == "static_range" or all(step.uniform for step in steps)
    return keeps_shapes and ProgramId(0) not in sources(*bounds)


def _is_by_row(access: Access) -> bool:
    return access.kind in ("load", "store") and ProgramId(0) in sources(access.address)


def _is_common(access: Access) -> bool:
    """A load that gives every row the same."""
    return access.kind == "load" and ProgramId(0) not in sources(access.value)


def _along_rows(call: cst.Call) -> cst.Call:
    options = (
        syntax.keyword(name, syntax.expression(value))
        for name, value in (("axis", "-1"), ("keep_dims", "True"))
    )
    return syntax.with_arguments(call, [call.args[0], *options])


def _can_be_written_at_its_launch(grid: Grid) -> bool:
    host, launch = grid.host, grid.site.statement
    if grid.holder is not grid.node or not (grid.site.stands_alone and is_pure(host.file, grid.node)):
        return False
    written = launch if grid.holder is grid.site.grid else host.file.statement_of(grid.holder)
    return all(
        host.value(name, written) == host.value(name, launch) for name, _ in syntax.variables(grid.node)
    )


def _launch_stacked(edits: Edits, grid: Grid, height: str) -> str:
    """Gives the name of the variable that holds the height."""
    site = grid.site
    taken = syntax.names(site.function or edits.file.module)
    name = syntax.fresh_name("rows_per_program", taken)
    insert_above(edits, site.statement, f"{name} = {height}")
    first, *others = map(syntax.code, grid.elements)
    write_grid(edits, site, [f"{edits.spell('triton.cdiv')}({first}, {name})", *others])
    return name
