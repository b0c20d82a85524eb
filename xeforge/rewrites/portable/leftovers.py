"""Removes the imports and variables that the mends left without a use."""

from collections.abc import Collection

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.purity import is_pure

# They change nothing, but fail where the vendor or the release is another.
_QUESTIONS = (
    "get_cuda_stream",
    "_cuda_getCurrentRawStream",
    "get_current_stream",
    "current_stream",
    "current_device",
)


def clear_leftovers(before: SourceFile, after: SourceFile) -> Edits:
    """What the author had left unused stays, and so do globals, which other files may import."""
    edits = Edits(after)
    was_read = {_place(before, read) for name in before.names for read in before.reads(name)}
    is_read = {_place(after, read) for name in after.names for read in after.reads(name)}
    lost = was_read - is_read
    for function, name in lost:
        for write in after.writes(name) if function else ():
            statement = after.statement_of(write)
            found = syntax.assignment(statement)
            own = found and found[0] == name and _place(after, write) == (function, name)
            if found and own and not after.reads(name, after.scope_of(write)) and _only_asks(after, found[1]):
                edits.remove(statement)
    unused = {name for _, name in lost if not after.reads(name)}
    drop_unused(
        edits, {name for name in unused if after.imports.get(name, "").startswith(("torch.", "triton."))}
    )
    return edits


def _place(file: SourceFile, name: cst.Name) -> tuple[str, str]:
    function = file.enclosing(name, cst.FunctionDef)
    return function.name.value if function else "", name.value


def _only_asks(file: SourceFile, value: cst.BaseExpression) -> bool:
    call = value.value if isinstance(value, cst.Attribute) else value
    if not isinstance(call, cst.Call):
        return is_pure(file, value)
    called = file.qualified(call) or getattr(call.func, "attr", cst.Name("_")).value
    asks = called.rpartition(".")[2] in _QUESTIONS or vendors.is_fixed_device(file, value)
    return asks and all(is_pure(file, each) for each in call.args)


def drop_unused(edits: Edits, names: Collection[str]) -> None:
    """Remove the imports of these names. A choice among such imports goes as a whole."""
    file = edits.file
    for node in dict.fromkeys(file.statement_of(write) for name in names for write in file.writes(name)):
        small = syntax.simple(node)
        if not isinstance(small, cst.Import | cst.ImportFrom) or isinstance(small.names, cst.ImportStar):
            continue
        bound = [name.value for name, _ in syntax.variables(small)]
        if kept := [alias for alias, name in zip(small.names, bound, strict=True) if name not in names]:
            kept[-1] = kept[-1].with_changes(comma=small.names[-1].comma)
            edits.replace(small, small.with_changes(names=kept))
        else:
            choices = [each for each in file.ancestors(node) if _only_imports(each, names)]
            edits.remove(choices[-1] if choices else node)  # type: ignore[arg-type]


def _only_imports(node: cst.CSTNode, names: Collection[str]) -> bool:
    if not isinstance(node, cst.If | cst.Try):
        return False
    small = (each for each in syntax.walk(node) if isinstance(each, cst.BaseSmallStatement))
    plain = all(isinstance(each, cst.Import | cst.ImportFrom | cst.Pass) for each in small)
    return plain and syntax.names_written(node) <= set(names)
