"""The values that host code gives, where its text alone decides them."""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping

import libcst as cst

from xeforge.facts import Scalar
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_MOST_CHOICES = 256
_OPERATORS: dict[type, Callable[[int, int], int | None]] = {
    cst.Add: operator.add,
    cst.Subtract: operator.sub,
    cst.Multiply: operator.mul,
    cst.FloorDivide: lambda left, right: left // right if right else None,
    cst.Power: lambda left, right: left**right if 0 <= right <= 64 else None,
    cst.LeftShift: lambda left, right: left << right if 0 <= right <= 64 else None,
}


def number(file: SourceFile, node: cst.BaseExpression, bound: Mapping[str, Scalar], depth: int = 0) -> Scalar:
    """An integer or a string; None if more than the text and the loop variables in `bound` decides."""

    def integers(*parts: cst.BaseExpression) -> list[int]:
        values = [number(file, part, bound, depth + 1) for part in parts]
        known = [each for each in values if isinstance(each, int) and abs(each) < 2**64]
        return known if len(known) == len(values) else []

    match node:
        case _ if depth > 8:
            return None
        case cst.Integer() | cst.SimpleString():
            return value if isinstance(value := syntax.literal(node), int | str) else None
        case cst.Name(value=name) if name in bound:
            return bound[name]
        case cst.Name() if definition := file.definition(node):
            return number(file, definition, bound, depth + 1)
        case cst.BinaryOperation() if type(node.operator) in _OPERATORS and (
            pair := integers(node.left, node.right)
        ):
            return _OPERATORS[type(node.operator)](*pair)
        case cst.Call(func=cst.Name("min" | "max" as which)) if given := integers(
            *(each.value for each in node.args)
        ):
            return min(given) if which == "min" else max(given)
        case cst.Call(args=[only]) if file.qualified(node) == "triton.next_power_of_2":
            return next((1 << (size - 1).bit_length() for size in integers(only.value) if size > 0), None)
    return None


def choices(file: SourceFile, node: cst.CSTNode) -> Iterator[dict[str, Scalar]]:
    """The values that a comprehension round a node gives its variables. Under a filter, none is sure."""
    comprehension = file.enclosing(node, cst.ListComp)
    loops = syntax.find(comprehension.for_in, cst.CompFor) if comprehension else []
    ranges = {
        loop.target.value: [number(file, each.value, {}) for each in items.elements]
        for loop in loops
        if isinstance(loop.target, cst.Name)
        and isinstance(items := file.value_of(loop.iter), cst.List | cst.Tuple)
    }
    if any(loop.ifs for loop in loops):
        ranges = {}
    for values in itertools.islice(itertools.product(*ranges.values()), _MOST_CHOICES):
        yield dict(zip(ranges, values, strict=True))
