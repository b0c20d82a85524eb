"""Writes host code out in full, so that launches become neighbours and each tensor has its own line."""

from collections.abc import Iterator
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile, parsed
from xeforge.source.purity import is_pure, only_binds

_UNFOLLOWED = (cst.Yield, cst.Global, cst.Nonlocal, cst.Await)


def wrapper_calls(file: SourceFile) -> list[tuple[cst.Call, cst.FunctionDef]]:
    """In the order in which they run, and only in functions that launch more than once."""
    wrappers = {site.function for site in file.sites if site.function and not site.function.decorators}
    found = []
    for function in file.find(cst.FunctionDef):
        calls = [(call, each) for call in _calls(function.body) if (each := _called(file, call)) in wrappers]
        if len(calls) + sum(site.function is function for site in file.sites) > 1:
            found += [(call, wrapper) for call, wrapper in calls if wrapper and wrapper is not function]
    return found


def _calls(node: cst.CSTNode) -> Iterator[cst.Call]:
    for child in syntax.children(node):
        yield from _calls(child)
    if isinstance(node, cst.Call):
        yield node


def _called(file: SourceFile, call: cst.Call) -> cst.FunctionDef | None:
    owner: cst.CSTNode | None
    match call.func:
        case cst.Name(value=name):
            owner = file.module
        case cst.Attribute(value=cst.Name("self"), attr=cst.Name(value=name)):
            owner = file.enclosing(call, cst.ClassDef)
        case _:
            return None
    binders = [file.parent(write) for write in file.writes(name) if file.own_scope(write) is owner]
    overridden = owner is not file.module and len(file.writes(name)) > 1
    shadowed = isinstance(call.func, cst.Name) and file.scope_of(call.func) is not owner
    only = binders[0] if len(binders) == 1 and not overridden and not shadowed else None
    return only if isinstance(only, cst.FunctionDef) else None


def inline_wrapper(file: SourceFile, place: int) -> SourceFile | None:
    calls = wrapper_calls(file)
    if place >= len(calls):
        return None
    call, wrapper = calls[place]
    statement, caller = file.statement_of(call), file.enclosing(call, cst.FunctionDef)
    arguments, body = _bind(call, wrapper), _body(file, wrapper)
    if caller is None or arguments is None or body is None or not _runs_first(file, call):
        return None
    own = {name.value for name, _ in syntax.variables(wrapper.body) if file.scope_of(name) is wrapper}
    outer = {name.value for name, _ in syntax.variables(wrapper.body) if file.scope_of(name) is file.module}
    if outer & (syntax.names_written(caller) - {caller.name.value}):
        return None
    lines, result = body
    taken = syntax.names(caller) | outer
    values: dict[str, cst.BaseExpression | str] = {}
    target = (
        (syntax.assignment(statement) or ("", None))[0]
        if file.parent(call) is syntax.simple(statement)
        else ""
    )
    if target and isinstance(result, cst.Name) and result.value in own - arguments.keys():
        values = {result.value: target} if len(file.writes(target, caller)) == 1 else {}
    bindings: list[Any] = []
    for name in [*arguments, *sorted(own - arguments.keys() - values.keys())]:
        given = arguments.get(name)
        if given and name not in syntax.names_written(*lines) and _is_plain(given):
            values[name] = given
            continue
        values[name] = fresh = syntax.fresh_name(name, taken | own - {name})
        taken.add(fresh)
        bindings += syntax.statements(f"{fresh} = {syntax.code(given)}") if given else []
    new = [*bindings, *(syntax.substitute(line, values) for line in lines)]
    returned = syntax.substitute(result, values) if result else cst.Name("None")
    is_named = target and syntax.dotted(returned) == target
    is_dropped = (
        isinstance(file.parent(call), cst.Expr)
        and is_pure(file, returned)
        and not syntax.find(returned, cst.Call)
    )
    if not is_named and not is_dropped:
        rest = syntax.replaced(statement, {call: file.in_place_of(call, returned)})
        new.append(rest.with_changes(leading_lines=()))
    edits = Edits(file)
    edits.replace(statement, new)
    return parsed(edits.apply())


def _is_plain(node: cst.BaseExpression) -> bool:
    return syntax.dotted(node) is not None or isinstance(syntax.literal(node), int | float | str)


def _bind(call: cst.Call, wrapper: cst.FunctionDef) -> dict[str, cst.BaseExpression] | None:
    declared = wrapper.params
    if (
        any(each.star for each in call.args)
        or declared.star_kwarg
        or isinstance(declared.star_arg, cst.Param)
    ):
        return None
    parameters = [*declared.posonly_params, *declared.params, *declared.kwonly_params]
    given = [call.func.value] if isinstance(call.func, cst.Attribute) else []
    given += [each.value for each in call.args if not each.keyword]
    bound = dict(zip((each.name.value for each in parameters), given, strict=False))
    bound |= {each.keyword.value: each.value for each in call.args if each.keyword}
    for each in parameters:
        if each.default and not syntax.names_read(each.default):
            bound.setdefault(each.name.value, each.default)
    return bound if len(bound) == len(parameters) else None


def _body(file: SourceFile, wrapper: cst.FunctionDef) -> tuple[list[Any], cst.BaseExpression | None] | None:
    """Its statements and its result, if it leaves at its end alone."""
    lines: list[Any] = list(wrapper.body.body[wrapper.get_docstring() is not None :])
    last = syntax.simple(lines[-1])
    result = None
    if isinstance(last, cst.Return):
        result, lines = last.value, lines[:-1]
    for node in (node for line in lines for node in syntax.walk(line)):
        leaves = isinstance(node, cst.Return) and file.enclosing(node, cst.FunctionDef) is wrapper
        if leaves or isinstance(node, _UNFOLLOWED):
            return None
    return (lines, result) if isinstance(wrapper.body, cst.IndentedBlock) else None


def _runs_first(file: SourceFile, call: cst.Call) -> bool:
    """Whether it runs whenever its statement does, with nothing of consequence beside it."""
    below: cst.CSTNode = call
    for above in file.ancestors(call):
        if isinstance(above, cst.SimpleStatementLine):
            return len(above.body) == 1 and all(is_pure(file, each) for each in call.args)
        is_plain = isinstance(above, cst.Call | cst.Arg | cst.Attribute | cst.Assign | cst.Return | cst.Expr)
        if not is_plain or not all(
            is_pure(file, each) for each in syntax.children(above) if each is not below
        ):
            return False
        below = above
    return False


def separate_allocations(file: SourceFile) -> SourceFile:
    """`a, b = (torch.empty(n) for _ in range(2))`, or a tuple of allocations, becomes a line each."""
    edits = Edits(file)
    for line in file.find(cst.SimpleStatementLine):
        match syntax.simple(line):
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple(elements=targets))], value=value):
                values = _listed(value, len(targets))
            case _:
                continue
        lines = [
            f"{syntax.code(name.value)} = {syntax.code(each)}"
            for name, each in zip(targets, values, strict=False)
        ]
        allocates = any(
            "empty" in (file.qualified(each) or syntax.dotted(getattr(each, "func", each)) or "")
            for each in values
        )
        if (
            allocates
            and len(lines) == len(targets)
            and not syntax.names_written(line) & syntax.names_read(*values)
        ):
            new = syntax.statements("\n".join(lines))
            if all(syntax.assignment(each) and only_binds(file, each) for each in new):
                edits.replace(line, new)
    return parsed(edits.apply()) if edits else file


def _listed(node: cst.BaseExpression, count: int) -> list[cst.BaseExpression]:
    if isinstance(node, cst.Tuple):
        return [each.value for each in node.elements if isinstance(each, cst.Element)]
    if isinstance(node, cst.GeneratorExp | cst.ListComp) and not (
        node.for_in.ifs or node.for_in.inner_for_in
    ):
        return [node.elt] * count if syntax.canonical(node.for_in.iter) == f"range({count})" else []
    return []
