"""Kernels for Triton 1, which took their constants as `**meta`."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, SourceFile


def open_keywords(file: SourceFile) -> Iterator[Hazard]:
    for kernel in file.kernels.values():
        if meta := kernel.node.params.star_kwarg:
            name = meta.name.value
            items = {read: _item_read(file, read) for read in file.reads(name, kernel.node)}
            mend = functools.partial(_declare, kernel=kernel, items=items)
            cause = f"A kernel can no longer take `**{name}`; it needs a constexpr for each item."
            yield Hazard(
                "removed-triton-api", meta, cause, mend if _can_declare(file, kernel, items) else None
            )


def _item_read(file: SourceFile, read: cst.Name) -> str:
    match file.parent(read):
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=cst.SimpleString() as key))]):
            return key.raw_value
    return ""


def _can_declare(file: SourceFile, kernel: Kernel, items: dict[cst.Name, str]) -> bool:
    """Each item needs a name that is free, or that only copies it, as in `BLOCK = meta["BLOCK"]`."""
    copies = {file.statement_of(read) for read, name in items.items() if _is_copied(file, read, name)}
    names = [each for each, _ in syntax.variables(kernel.node) if each.value in items.values()]
    copied = {each.value for each in names if file.statement_of(each) in copies}
    writes = (write for name in copied for write in file.writes(name, kernel.node))
    return (
        all(name.isidentifier() for name in items.values())
        and all(each.value in copied for each in names)
        and all(file.statement_of(write) in copies for write in writes)
        and not kernel.defaults
    )


def _is_copied(file: SourceFile, read: cst.Name, name: str) -> bool:
    return syntax.assignment(file.statement_of(read)) == (name, file.parent(read))


def _declare(edits: Edits, kernel: Kernel, items: dict[cst.Name, str]) -> None:
    file, constexpr = edits.file, cst.Annotation(syntax.expression(edits.spell("triton.language.constexpr")))
    for read, name in items.items():
        if _is_copied(file, read, name):
            edits.remove(file.statement_of(read))
        else:
            edits.replace(file.parent(read) or read, name)
    added = [cst.Param(cst.Name(name), constexpr) for name in dict.fromkeys(items.values())]

    def change(old: cst.Parameters) -> cst.Parameters:
        parameters = syntax.respaced([*old.params, *filter(None, [old.star_kwarg])], [*old.params, *added])
        return old.with_changes(params=parameters, star_kwarg=None)

    edits.update(kernel.node.params, change)
