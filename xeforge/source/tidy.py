"""Clearing up after a rewrite: what it left unused goes, and lines that it made too long are broken."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits, until_settled
from xeforge.source.file import SourceFile
from xeforge.source.purity import only_binds

LINE_LENGTH = 110


def tidied(before: SourceFile, after: str, keep: Collection[str] = ()) -> str:
    """What the author had left unused, or had written long, stays. So do the module's names in `keep`."""
    unused = {(_scope_name(before, name), name.value) for name in _unread(before)}
    unused |= {("", name) for name in keep}
    used = before.names - {name for _, name in unused}

    def drop_unused(file: SourceFile) -> Edits:
        edits = Edits(file)
        dead = {name for name in _unread(file) if (_scope_name(file, name), name.value) not in unused}
        for statement in dict.fromkeys(file.statement_of(name) for name in dead):
            _unbind(edits, statement, dead)
        drop_unused_imports(edits, lambda origin: any(before.imports.get(name) == origin for name in used))
        return edits

    old_lines = set(before.source.splitlines())
    source = until_settled(after, drop_unused)
    if all(len(line) <= LINE_LENGTH or line in old_lines for line in source.splitlines()):
        return source
    return until_settled(source, lambda file: _break_lines(file, old_lines))


def drop_unused_imports(edits: Edits, chosen: Callable[[str], bool]) -> None:
    file = edits.file
    for node in file.nodes:
        if not isinstance(node, cst.Import | cst.ImportFrom) or isinstance(node.names, cst.ImportStar):
            continue
        bound = [name.value for name, _ in syntax.variables(node)]
        kept = [
            alias
            for alias, name in zip(node.names, bound, strict=True)
            if file.reads(name) or not chosen(file.imports.get(name, ""))
        ]
        if not kept and syntax.simple(statement := file.statement_of(node)):
            edits.remove(statement)
        elif kept and len(kept) < len(node.names):
            kept[-1] = kept[-1].with_changes(comma=node.names[-1].comma)
            edits.replace(node, node.with_changes(names=kept))


def _scope_name(file: SourceFile, name: cst.Name) -> str:
    scope = file.scope_of(name)
    return scope.name.value if isinstance(scope, cst.FunctionDef) else ""


def _unread(file: SourceFile) -> Iterator[cst.Name]:
    """The bindings that nothing can read. A method counts as read when any attribute has its name."""
    attributes = {node.attr.value for node in file.nodes if isinstance(node, cst.Attribute)}
    for name in (node for each in file.names - file.shared_names for node in file.writes(each)):
        in_class = isinstance(file.scope_of(name), cst.ClassDef)
        if not (in_class and name.value in attributes) and not _may_be_read(file, name):
            yield name


def _may_be_read(file: SourceFile, name: cst.Name) -> bool:
    reads = [use for use, written in file.uses_of(name) if not written]
    statement = file.statement_of(name)
    block = file.parent(statement)
    in_loop = any(isinstance(above, cst.For | cst.While) for above in file.ancestors(statement))
    captured = any(file.own_scope(read) is not file.own_scope(name) for read in reads)
    if not reads or captured or in_loop or block is not getattr(file.scope_of(name), "body", None):
        return bool(reads)
    assert isinstance(block, cst.IndentedBlock)
    for later in block.body[block.body.index(statement) + 1 :]:
        if name.value in syntax.names_read(later):
            return True
        if syntax.simple(later) and name.value in syntax.names_written(later):
            break
    return False


def _unbind(edits: Edits, statement: cst.BaseStatement, dead: set[cst.Name]) -> None:
    if not only_binds(edits.file, statement):
        return
    match syntax.simple(statement) or statement:
        case cst.FunctionDef(name=name) | cst.AnnAssign(target=name):
            if name in dead:
                edits.remove(statement)
        case cst.Assign(targets=targets) as assign:
            if dead.issuperset(name for each in targets for name in syntax.find(each, cst.Name)):
                edits.remove(statement)
            elif len(targets) > 1:
                edits.replace(
                    assign, assign.with_changes(targets=[each for each in targets if each.target not in dead])
                )
            elif isinstance(targets[0].target, cst.Tuple) and isinstance(assign.value, cst.Tuple):
                pairs = zip(targets[0].target.elements, assign.value.elements, strict=False)
                kept = [(left.value, right.value) for left, right in pairs if left.value not in dead]
                if not syntax.find(assign, cst.StarredElement) and len(kept) < len(assign.value.elements):
                    names, values = (", ".join(map(syntax.code, side)) for side in zip(*kept, strict=True))
                    edits.replace(statement, f"{names} = {values}")


def _break_lines(file: SourceFile, old_lines: set[str]) -> Edits:
    edits = Edits(file)
    lines = file.source.splitlines()
    for node in file.nodes:
        call = getattr(syntax.simple(node), "value", None)
        if isinstance(node, cst.FunctionDef) and node.params.params:
            items: Any = node.params.params
        elif (
            isinstance(call, cst.Call) and call.args and not isinstance(call.args[0].value, cst.GeneratorExp)
        ):
            items = call.args
        elif isinstance(call, cst.Lambda) and isinstance(call.body, cst.Tuple) and call.body.elements:
            items = call.body.elements
        else:
            continue
        own = [lines[number - 1] for number in {file.line(item) for item in items}]
        if all(len(line) <= LINE_LENGTH or line in old_lines for line in own) or "#" in "".join(own):
            continue
        depth = sum(isinstance(above, cst.IndentedBlock) for above in file.ancestors(node))
        if isinstance(node, cst.FunctionDef):
            if not (
                node.params.kwonly_params
                or node.params.star_kwarg
                or isinstance(node.params.star_arg, cst.Param)
            ):
                laid_out = node.params.with_changes(params=_laid_out(items, depth, "whitespace_after_param"))
                edits.update(node, _changing(params=laid_out, whitespace_before_params=_line_break(4)))
        elif isinstance(call, cst.Lambda):
            sizes = _one_a_line([cst.Element(each.value) for each in items])
            edits.replace(call.body, cst.Tuple(sizes, lpar=[cst.LeftParen(_line_break(4))]))
        elif call is not None:
            arguments = _laid_out(items, depth, "whitespace_after_arg")
            edits.update(call, _changing(args=arguments, whitespace_before_args=_line_break(4)))
    return edits


def _changing(**fields: Any) -> Callable[[Any], Any]:
    return lambda node: node.with_changes(**fields)


def _laid_out(items: list[Any], depth: int, after: str) -> list[Any]:
    """All on one line of their own if they fit, else one a line."""
    bare = [
        item.with_changes(comma=cst.MaybeSentinel.DEFAULT, **{after: cst.SimpleWhitespace("")})
        for item in items
    ]
    if 4 * (depth + 1) + len(", ".join(map(syntax.code, bare))) <= LINE_LENGTH:
        return [*bare[:-1], bare[-1].with_changes(**{after: _line_break(0)})]
    return _one_a_line(bare)


def _one_a_line(items: list[Any]) -> list[Any]:
    indents = [4] * (len(items) - 1) + [0]
    return [
        item.with_changes(comma=cst.Comma(whitespace_after=_line_break(indent)))
        for item, indent in zip(items, indents, strict=True)
    ]


def _line_break(indent: int) -> cst.ParenthesizedWhitespace:
    return cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(" " * indent))
