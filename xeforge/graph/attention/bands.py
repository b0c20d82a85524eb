"""A mask as tests that must all hold, and those among them that bound a key's distance from its query."""

import contextlib
from dataclasses import dataclass
from typing import Any

from xeforge.graph.attention.values import UnknownError, applied
from xeforge.graph.nodes import Map, Scalar, literal_value
from xeforge.graph.sizes import ZERO, atom
from xeforge.graph.terms import Apply, Axis, Position, Slide, Term, flatten

OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


@dataclass(frozen=True)
class Test:
    term: Term
    wanted: bool


@dataclass(frozen=True)
class Line:
    """`row * i + column * j + constant + the sum of the variables, each times its sign`."""

    row: int = 0
    column: int = 0
    constant: int = 0
    variables: tuple[tuple[int, str], ...] = ()

    def plus(self, other: "Line", sign: int = 1) -> "Line":
        return Line(
            self.row + sign * other.row,
            self.column + sign * other.column,
            self.constant + sign * other.constant,
            (*self.variables, *((sign * own, code) for own, code in other.variables)),
        )

    @property
    def code(self) -> str:
        """The host's expression for the part that no position is in."""
        parts = [*self.variables, *[(self.constant, str(abs(self.constant)))] * (self.constant != 0)]
        text = "".join(f" {'-' if sign < 0 else '+'} {atom(code)}" for sign, code in parts)
        return (text[3:] if text.startswith(" +") else f"-{text[3:]}") if text else "0"


@dataclass(frozen=True)
class Band:
    """Bounds on a key's position less its query's, as the host's expressions, and the tests that are left."""

    lowest: str | None
    highest: str | None
    rest: tuple[Test, ...]


def tests_of(term: Term, wanted: bool = True) -> list[Test]:
    """Tests that all hold exactly where the term's truth is as wanted."""
    if (value := _constant(term)) is not None and bool(value) == wanted:
        return []
    match _op(term), term.args:
        case "copy", (inner,):
            return tests_of(inner, wanted)
        case "not", (inner,):
            return tests_of(inner, not wanted)
        case op, (left, right) if op == ("and" if wanted else "or"):
            return tests_of(left, wanted) + tests_of(right, wanted)
        case "eq" | "ne" as op, (inner, zero) if _constant(zero) == 0:
            return tests_of(inner, wanted == (op == "ne"))
        case "where", (test, inner, zero) if wanted and _constant(zero) == 0:
            return tests_of(test) + tests_of(inner)
    choice = _choice(term)
    if choice and choice[0] is not term and bool(choice[1]) != bool(choice[2]):
        return tests_of(choice[0], bool(choice[1]) == wanted)
    return [Test(term, wanted)]


def find_band(tests: list[Test], rows: tuple[Axis, ...], columns: tuple[Axis, ...]) -> Band:
    lowest: list[str] = []
    highest: list[str] = []
    rest = []
    for test in tests:
        limits = _limits(test, rows, columns)
        if not limits or any({line.row, line.column} != {1, -1} for line in limits):
            rest.append(test)
            continue
        highest += [Line().plus(line, -1).code for line in limits if line.column == 1]
        lowest += [line.code for line in limits if line.column == -1]
    return Band(_tightest("max", lowest), _tightest("min", highest), tuple(rest))


def _tightest(function: str, codes: list[str]) -> str | None:
    codes = list(dict.fromkeys(codes))
    return f"{function}({', '.join(codes)})" if codes[1:] else next(iter(codes), None)


def _limits(test: Test, rows: tuple[Axis, ...], columns: tuple[Axis, ...]) -> list[Line] | None:
    """Lines that are all at most zero exactly where the test holds."""
    if (op := _op(test.term)) not in OPPOSITE:
        return None
    op = op if test.wanted else OPPOSITE[op]
    small, large = test.term.args[:: 1 if op in ("lt", "le") else -1]
    is_distance = _op(small) == "abs"
    below, above = _line(small.args[0] if is_distance else small, rows, columns), _line(large, rows, columns)
    if not below or not above:
        return None
    slack = Line(constant=int(op in ("lt", "gt"))).plus(above, -1)
    return [slack.plus(below, sign) for sign in ((1, -1) if is_distance else (1,))]


def _line(term: Term, rows: tuple[Axis, ...], columns: tuple[Axis, ...]) -> Line | None:
    node = term.node
    if isinstance(node, Scalar) and node.code:
        return Line(variables=((1, node.code),)) if isinstance(node.hint, int) else None
    if isinstance(node, Scalar):
        return Line(constant=int(node.hint)) if float(node.hint).is_integer() else None
    if isinstance(term, Position):
        index = flatten(term.index)
        while len(index) == 1 and isinstance(index[0], Slide) and index[0].window.start == ZERO:
            index = flatten(index[0].inner)
        return Line(row=1) if index == rows else Line(column=1) if index == columns else None
    if node.dtype != "int64" or _op(term) not in ("copy", "neg", "add", "sub"):
        return None
    lines = [_line(arg, rows, columns) for arg in term.args]
    first, last = lines[0] if lines[1:] else Line(), lines[-1]
    return first and last and first.plus(last, -1 if _op(term) in ("neg", "sub") else 1)


def _op(term: Term) -> str:
    return term.node.op if isinstance(term, Apply) and isinstance(term.node, Map) else ""


def _constant(term: Term) -> float | None:
    value = _constant(term.args[0]) if _op(term) == "copy" else literal_value(term.node)
    return float(bool(value)) if value is not None and term.node.dtype == "bool" else value


def _choice(term: Term) -> tuple[Term, Any, Any] | None:
    """For a term of two literal values: a test, the value where it holds, and the value elsewhere."""
    constants = [_constant(arg) for arg in term.args]
    if isinstance(term.node, Map) and constants.count(None) == 1:
        at = constants.index(None)
        with contextlib.suppress(UnknownError):
            if inner := _choice(term.args[at]):
                both = [applied(term.node, *constants[:at], each, *constants[at + 1 :]) for each in inner[1:]]
                return inner[0], both[0], both[1]
    return (term, 1.0, 0.0) if term.node.dtype == "bool" else None
