"""Code that a file keeps for other releases of Triton, where a name that is gone today does no harm."""

import re

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import SourceFile

_RELEASE = re.compile(r"\d+\.\d+(\.\d+)?")


def is_for_older_releases(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether a test of the release, or a `try` that expects a failed import, stands above it."""
    return any(
        (isinstance(above, cst.If | cst.IfExp) and _asks_for_the_release(file, above.test))
        or (isinstance(above, cst.Try) and _has_a_fallback(above))
        for above in file.ancestors(node)
    )


def _asks_for_the_release(file: SourceFile, test: cst.BaseExpression) -> bool:
    values = [file.value_of(name) for name, _ in syntax.variables(test)]
    for part in (part for each in (test, *values) for part in syntax.walk(each)):
        match part:
            case cst.Name(value="__version__") | cst.Call(func=cst.Name("hasattr")):
                return True
            case cst.SimpleString(raw_value=text) if _RELEASE.fullmatch(text):
                return True
    return False


def _has_a_fallback(attempt: cst.Try) -> bool:
    """A `try` round a whole test is none: only one that does no more than import or name things."""
    small = [syntax.simple(line) or line for line in attempt.body.body]
    return bool(attempt.handlers) and all(
        isinstance(each, cst.Import | cst.ImportFrom)
        or (isinstance(each, cst.Assign) and not isinstance(each.value, cst.Call))
        for each in small
    )
