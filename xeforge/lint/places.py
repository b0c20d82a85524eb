"""Where a node starts. LibCST is slow to tell, so Python's parser places the statement, and it the rest."""

import ast
import functools
import re
import warnings
from typing import Any

import libcst as cst
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

from xeforge.source.file import SourceFile

LINE_END = re.compile(r"\r\n|\r|\n")


@functools.lru_cache(maxsize=1)
def parsed(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def start_of(file: SourceFile, node: cst.CSTNode) -> tuple[int, int]:
    """Its line and column, both from 1."""
    statement = file.statement_of(node)
    while isinstance(chain := file.parent(statement), cst.If):  # an `elif` cannot be written alone
        statement = chain
    text, starts = _starts(file, statement)
    line = _first_lines(file)[statement] + starts[node].line - starts[statement].line
    return line, starts[node].column + _margin(file.source, line) - _margin(text, starts[node].line) + 1


@functools.lru_cache(maxsize=16)
def _starts(file: SourceFile, statement: cst.BaseStatement) -> tuple[str, dict[cst.CSTNode, CodePosition]]:
    """The statement's text when it stands alone, and where in that its parts start."""
    shown: Any = statement
    is_last = not any(getattr(statement, part, None) for part in ("orelse", "handlers", "finalbody"))
    if is_last and isinstance(getattr(statement, "body", None), cst.IndentedBlock):
        shown = statement.with_changes(body=cst.IndentedBlock(()))  # its statements are placed on their own
    alone = file.module.with_changes(header=(), body=[shown], footer=())
    ranges = MetadataWrapper(alone, unsafe_skip_copy=True).resolve(PositionProvider)
    return alone.code, {statement if node is shown else node: each.start for node, each in ranges.items()}


def _margin(text: str, line: int) -> int:
    words = LINE_END.split(text, maxsplit=line)[line - 1]
    return len(words) - len(words.lstrip())


@functools.lru_cache(maxsize=2)
def _first_lines(file: SourceFile) -> dict[cst.CSTNode, int]:
    """Both parsers see the same statements, in the same order."""
    found: list[ast.AST] = [parsed(file.source)]
    for each in found:
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            found += getattr(each, part, ())
    lines = sorted(each.lineno for each in found if isinstance(each, ast.stmt))
    statements = file.find_any(cst.BaseSmallStatement, cst.BaseCompoundStatement)
    first = dict(zip(statements, lines, strict=True))
    return first | {each: first[each.body[0]] for each in file.find(cst.SimpleStatementLine)}
