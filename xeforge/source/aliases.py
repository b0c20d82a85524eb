"""Takes out the `a = b` lines that rewriting host code leaves behind."""

from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits, until_settled
from xeforge.source.file import SourceFile


def propagate_copies(before: SourceFile, after: str) -> str:
    """Take out each `a = b` that the rewriting brought in, and let later statements read `b`."""
    old = {line.strip() for line in before.source.splitlines()}

    def step(file: SourceFile) -> Edits | None:
        for function in dict.fromkeys(site.function for site in file.sites if site.function):
            lines: list[Any] = list(function.body.body)
            for place, line in enumerate(lines):
                name, value = syntax.assignment(line) or ("", None)
                is_new_copy = isinstance(value, cst.Name) and f"{name} = {value.value}" not in old
                if is_new_copy and (edits := _propagate(file, line, lines[place + 1 :])):
                    return edits
        return None

    return until_settled(after, step)


def _propagate(file: SourceFile, copy: cst.BaseStatement, later: list[Any]) -> Edits | None:
    (target, _), (origin, _) = sorted(syntax.variables(copy), key=lambda use: not use[1])
    edits, stale = Edits(file), False
    edits.remove(copy)
    captured = [use for use, _ in file.uses_of(target) if file.own_scope(use) is not file.own_scope(target)]
    if captured and len(file.uses_of(target)) - len(file.reads(target.value, file.scope_of(target))) > 1:
        return None
    for line in later:
        written, reads = syntax.names_written(line), file.reads(target.value, line)
        is_assignment = isinstance(syntax.simple(line), cst.Assign)
        stale = stale or (origin.value in written and not is_assignment)
        if (reads and stale) or (target.value in written and not is_assignment):
            return None
        for read in reads:
            edits.replace(read, origin.value)
        if target.value in written:
            break
        stale = stale or origin.value in written
    return None if captured and stale else edits
