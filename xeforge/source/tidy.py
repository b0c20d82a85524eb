"""Clearing up after a rewrite: what it left unused goes, and lines that it made too long are broken."""

from collections.abc import Callable, Collection, Iterator

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits, until_settled
from xeforge.source.file import SourceFile
from xeforge.source.line_breaks import with_lines_broken
from xeforge.source.purity import only_binds


def tidied(before: SourceFile, after: str, keep: Collection[str] = ()) -> str:
    """What the author had left unused stays, and so do the module's names in `keep`."""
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

    return with_lines_broken(before.source, until_settled(after, drop_unused))


def drop_unused_imports(edits: Edits, chosen: Callable[[str], bool]) -> None:
    file = edits.file
    for node in file.find_any(cst.Import, cst.ImportFrom):
        if isinstance(node.names, cst.ImportStar):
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
    """The bindings that nothing can read. A method counts as read when any attribute has its name.

    So does any member of a class that other files import, and a field, which a constructor may take.
    """
    attributes = {node.attr.value for node in file.find(cst.Attribute)}
    is_library = not file.has_model
    for name in (node for each in file.names - file.shared_names for node in file.writes(each)):
        in_class = isinstance(file.scope_of(name), cst.ClassDef)
        is_offered = is_library or name.value in attributes or isinstance(file.parent(name), cst.AnnAssign)
        if not (in_class and is_offered) and not _may_be_read(file, name):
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
