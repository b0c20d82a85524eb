"""Code that a file keeps for older releases, where a name that is gone today does no harm."""

import re

import libcst as cst

from xeforge.rewrites.portable.branches import conditions_on
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_RELEASE = re.compile(r"\d+\.\d+(\.\d+)?")
_AT_LEAST = (cst.GreaterThan, cst.GreaterThanEqual, cst.NotEqual)


def is_for_older_releases(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether a test of the release keeps the newest from it, or a `try` expects it to fail."""
    below = node
    for above in file.ancestors(node):
        if isinstance(above, cst.Try) and _has_a_fallback(above):
            return True
        for test, met in conditions_on(file, above, below):
            if _asks_for_the_release(file, test) and _on_the_newest(file, test) is not met:
                return True
        below = above
    return False


def _asks_for_the_release(file: SourceFile, test: cst.BaseExpression) -> bool:
    values = [file.value_of(name) for name, _ in syntax.variables(test)]
    for part in (part for each in (test, *values) for part in syntax.walk(each)):
        match part:
            case cst.Name(value="__version__"):
                return True
            case cst.Call(func=cst.Name("hasattr"), args=[owner, _]) if file.qualified(owner.value):
                return True
            case cst.SimpleString(raw_value=text) if _RELEASE.fullmatch(text):
                return True
    return False


def _on_the_newest(file: SourceFile, test: cst.BaseExpression) -> bool | None:
    """None for a test of another form, whose arms then both count as old."""
    match file.value_of(test):
        case cst.UnaryOperation(operator=cst.Not(), expression=inner) if isinstance(
            inner, cst.Name | cst.Call
        ):
            holds = _on_the_newest(file, inner) if file.value_of(inner) is not file.value_of(test) else None
            return None if holds is None else not holds
        case cst.Comparison(comparisons=[cst.ComparisonTarget(operator=operator, comparator=bound)]):
            written = any(isinstance(part, cst.SimpleString | cst.Integer) for part in syntax.walk(bound))
            return isinstance(operator, _AT_LEAST) if written else None
        case cst.Call(args=arguments):
            named = {file.qualified(each.value) for each in arguments}
            newer, older = named & {"operator.ge", "operator.gt"}, named & {"operator.le", "operator.lt"}
            return bool(newer) if newer or older else None
    return None


def _has_a_fallback(attempt: cst.Try) -> bool:
    """A `try` round a whole test is none: only one that does no more than import or name things."""
    small = [syntax.simple(line) or line for line in attempt.body.body]
    return bool(attempt.handlers) and all(
        isinstance(each, cst.Import | cst.ImportFrom)
        or (isinstance(each, cst.Assign) and not isinstance(each.value, cst.Call))
        for each in small
    )
