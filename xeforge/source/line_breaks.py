"""Breaks the lines that a rewrite made too long, and leaves the lines around them as the author had them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits, until_settled
from xeforge.source.file import SourceFile

LINE_LENGTH = 110


def with_lines_broken(before: str, after: str) -> str:
    """No line is broken that is within the longest that the author wrote."""
    width = max([LINE_LENGTH, *map(len, before.splitlines())])
    if all(len(line) <= width for line in after.splitlines()):
        return after
    return until_settled(after, lambda file: _break_once(file, width))


def _break_once(file: SourceFile, width: int) -> Edits:
    edits, lines = Edits(file), file.source.splitlines()
    for node in filter(None, map(_bracketed, file.find_any(cst.FunctionDef, cst.SimpleStatementLine))):
        for number, group in itertools.groupby(_items(node), key=file.line):
            line = lines[number - 1]
            if len(line) > width and "#" not in line:
                _break(edits, node, _fitting(list(group), line, width))
                break
    return edits


def _bracketed(statement: cst.CSTNode) -> cst.CSTNode | None:
    """The signature, call or grid whose items may go on several lines."""
    if isinstance(statement, cst.FunctionDef):
        others = statement.params.kwonly_params, statement.params.star_kwarg
        return None if any(others) or isinstance(statement.params.star_arg, cst.Param) else statement
    value = getattr(syntax.simple(statement), "value", None)
    value = value.body if isinstance(value, cst.Lambda) else value
    if isinstance(value, cst.Tuple):
        return value if value.lpar else None
    if not isinstance(value, cst.Call):
        return None
    chain = [value]  # of methods, as in `tl.load(...).to(...)`
    while isinstance(inner := getattr(chain[-1].func, "value", None), cst.Call):
        chain.append(inner)
    return max(chain, key=lambda call: len(call.args))


def _items(node: Any) -> Sequence[Any]:
    if isinstance(node, cst.FunctionDef):
        return node.params.params
    return node.args if isinstance(node, cst.Call) else node.elements


def _fitting(items: list[Any], line: str, width: int) -> Any:
    """The last item of a line that ends within the width, or else the first. None if it has but one."""
    end, last = len(line), None
    for item, following in reversed(list(itertools.pairwise(items))):
        text = syntax.code(following.with_changes(comma=cst.MaybeSentinel.DEFAULT)).strip()
        end, last = line.rfind(text.partition("\n")[0], 0, end), item
        if end <= width + 1:
            break
    return last


def _break(edits: Edits, node: Any, after: Any) -> None:
    spaces = [_opening(node), *(getattr(each.comma, "whitespace_after", None) for each in _items(node)[:-1])]
    breaks = [each for each in spaces if isinstance(each, cst.ParenthesizedWhitespace)]
    if not breaks:
        edits.update(node, _hanging)
    elif after:
        space = breaks[-1].with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
        edits.update(after, _changing(comma=cst.Comma(whitespace_after=space)))


def _opening(node: Any) -> Any:
    if isinstance(node, cst.FunctionDef):
        return node.whitespace_before_params
    return node.whitespace_before_args if isinstance(node, cst.Call) else node.lpar[0].whitespace_after


def _hanging(node: Any) -> Any:
    """With its items on a line of their own."""
    inside, outside = (
        cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(" " * each))
        for each in (4, 0)
    )
    if isinstance(node, cst.Tuple):
        return node.with_changes(lpar=[cst.LeftParen(inside)], rpar=[cst.RightParen(outside)])
    *items, last = _items(node)
    last = last.with_changes(comma=cst.MaybeSentinel.DEFAULT)
    if isinstance(node, cst.Call):
        arguments = [*items, last.with_changes(whitespace_after_arg=outside)]
        return node.with_changes(args=arguments, whitespace_before_args=inside)
    parameters = node.params.with_changes(params=[*items, last.with_changes(whitespace_after_param=outside)])
    return node.with_changes(params=parameters, whitespace_before_params=inside)


def _changing(**fields: Any) -> Callable[[Any], Any]:
    return lambda node: node.with_changes(**fields)
