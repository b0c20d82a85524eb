"""Edits that change a kernel and its launches in step: a new constexpr, another grid."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, Site, SourceFile
from xeforge.source.host import grid_function
from xeforge.source.launch_values import Grid

_ID_CALLS = ("program_id", "num_programs")


def add_constexpr(edits: Edits, kernel: Kernel, name: str, values: Mapping[Site, str], default: str) -> None:
    add_parameter(edits, kernel, name, values, default, edits.spell("triton.language.constexpr"))


def add_parameter(
    edits: Edits, kernel: Kernel, name: str, values: Mapping[Site, str], default: str, annotation: str = ""
) -> None:
    """The default is written only where Python demands one, after other parameters with defaults."""
    declared = f"{name}: {annotation}" if annotation else name
    if kernel.defaults:
        declared += f" = {default}" if annotation else f"={default}"
    [parameter] = syntax.find(syntax.statements(f"def f({declared}): pass")[0], cst.Param)
    edits.update(kernel.node, lambda node: syntax.with_parameters(node, [*node.params.params, parameter]))
    for site, value in values.items():
        set_keyword(edits, site, name, value)


def set_keyword(edits: Edits, site: Site, name: str, value: str) -> None:
    if name in site.arguments:
        edits.replace(site.arguments[name], value)
    else:
        edits.update(site.call, functools.partial(_with_keyword, name=name, value=value))


def _with_keyword(call: cst.Call, name: str, value: str) -> cst.Call:
    return syntax.with_arguments(call, [*call.args, syntax.keyword(name, syntax.expression(value))])


def drop_arguments(edits: Edits, site: Site, dropped: Collection[cst.Arg]) -> None:
    """Positional arguments after a dropped one become keywords."""
    parameters = {given: name for name, given in site.bound.items()}

    def change(call: cst.Call) -> cst.Call:
        kept, shifted = [], False
        for original, given in zip(site.call.args, call.args, strict=True):
            name = parameters.get(original)
            if original in dropped:
                shifted = shifted or original.keyword is None
            elif shifted and name and original.keyword is None:
                kept.append(syntax.keyword(name, given.value).with_changes(comma=given.comma))
            else:
                kept.append(given)
        return syntax.with_arguments(call, kept)

    edits.update(site.call, change)


def insert_above(edits: Edits, statement: cst.BaseStatement, text: str) -> None:
    """Like `Edits.insert_before`, but the statement keeps the comments that describe it."""
    new: list[Any] = syntax.statements(text)
    edits.insert_before(statement, new)

    def return_comments(block: Any) -> Any:
        body = list(block.body)
        first = next(place for place, each in enumerate(body) if each.body is new[0].body)
        above, own = body[first].leading_lines, body[first + len(new)]
        cut = next((place for place, line in enumerate(above) if line.comment), len(above))
        body[first] = body[first].with_changes(leading_lines=above[:cut])
        body[first + len(new)] = own.with_changes(leading_lines=[*above[cut:], *own.leading_lines])
        return block.with_changes(body=body)

    edits.update(next(edits.file.ancestors(statement)), return_comments)


def write_grid(edits: Edits, site: Site, sizes: Sequence[str]) -> None:
    """Put a grid between the launch's own brackets."""
    element = cst.SubscriptElement(cst.Index(_tuple(sizes)))
    edits.update(site.call.func, lambda launcher: launcher.with_changes(slice=[element]))


def _tuple(sizes: Sequence[str]) -> cst.BaseExpression:
    return syntax.expression(f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})")


def replace_grid(edits: Edits, grid: Grid, sizes: Sequence[str]) -> None:
    """Give one launch another grid. Other launches that shared its grid keep the old one."""
    file, site = edits.file, grid.site
    new = _tuple(sizes)
    if site.grid is grid.node:
        write_grid(edits, site, sizes)
    elif not grid.is_shared:
        edits.replace(grid.node, new)
    else:
        twins = [each for each in file.sites_of(site.kernel) if each.function is site.function]
        number = f"_{twins.index(site) + 1}" if len(twins) > 1 else ""
        name = syntax.fresh_name(f"{site.kernel.name.strip('_')}_grid{number}", file.names)
        function = f"lambda {found[0]}: " if (found := grid_function(grid.holder)) else ""
        edits.insert_after(file.statement_of(grid.holder), f"{name} = {function}{syntax.code(new)}")
        edits.replace(site.grid, name)


def merged_sizes(grid: Grid, axes: Sequence[int], wrap: str = "{}") -> list[str]:
    """The grid's sizes with those of `axes` multiplied into the first of them, and passed through `wrap`."""
    factors = [grid.elements[axis] for axis in axes]
    product = " * ".join(syntax.code(each if len(axes) == 1 else syntax.operand(each)) for each in factors)
    return [
        wrap.format(product) if axis == min(axes) else syntax.code(element)
        for axis, element in enumerate(grid.elements)
        if axis == min(axes) or axis not in axes
    ]


def grid_calls(file: SourceFile, kernel: Kernel) -> dict[cst.Call, int] | None:
    """Each `program_id` and `num_programs` call with its axis. None if one is out of an edit's reach."""
    calls = file.tl_calls(kernel.node.body, *_ID_CALLS)
    axes = {call: syntax.literal(syntax.argument(call, 0, "axis")) for call in calls}
    hidden = any(file.tl_calls(helper.node, *_ID_CALLS) for helper in file.helpers_of(kernel))
    return None if hidden or None in axes.values() else axes


def renumbered(calls: Mapping[cst.Call, int], merged: Sequence[int]) -> dict[cst.CSTNode, cst.BaseExpression]:
    """The calls on later axes, which move down when two axes are merged."""
    return {
        call: call.with_deep_changes(call.args[0], value=cst.Integer(str(axis - 1)))
        for call, axis in calls.items()
        if len(merged) == 2 and axis > max(merged)
    }
