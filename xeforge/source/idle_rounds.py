"""Proves that a round of a loop changes nothing when one of its masks is off in every lane.

The proof takes loaded values to be finite. It holds wherever the loop as written gives no NaN.
"""

import functools
from collections.abc import Callable, Mapping

from xeforge.source.edges import Edge, TileLoop, grouped
from xeforge.source.ordering import Conditions
from xeforge.source.symbolic import INFINITY, ONE, ZERO, Apply, Atom, Poly, Result, apply, of, sources

_NOTHING = -INFINITY  # the score of a masked lane


def idle_edges(tiles: TileLoop) -> dict[Conditions, list[Edge]]:
    """The edges past which rounds are idle. Variables that only count the rounds are the caller's matter."""
    found = [each for gate in tiles.gates for each in tiles.edges(gate.test, gate.wanted)]
    return grouped(
        [(edge, given) for edge, given in dict.fromkeys(found) if edge and _is_idle(tiles, edge, given)]
    )


def _is_idle(tiles: TileLoop, edge: Edge, given: Conditions) -> bool:
    def outcome(atom: Atom) -> Poly | None:
        if of(atom).arguments_of("positive"):
            for wanted in (True, False):
                if edge in tiles.edges_of(of(atom), wanted):
                    return of(int(not wanted))
        return next((of(int(holds)) for test, holds in given if test == of(atom)), None)

    states = [each for each in tiles.loop.carried.values() if isinstance(each.current.atom, Result)]
    states = [each for each in states if tiles.moves(each.current)]
    writes = [each for each in tiles.flow.writes if tiles.loop in each.loops]
    fold = Folding(outcome)
    if not states or any(fold(each.updated) != each.current for each in states):
        return False
    for write in writes:
        adds_nothing = write.kind == "atomic_add" and not fold(write.value)
        if not adds_nothing and (write.mask is None or fold(write.mask)):
            return False
    if not any(map(_tests_infinity, sources(*(each.updated for each in states)))):
        return True  # then a maximum that is still -inf gives NaN
    # A row's maximum is -inf only while all of its rounds were masked, so the first state must last too.
    initial = {each.current.atom.operation: fold(each.initial) for each in states}  # type: ignore[union-attr]
    if not all(value.uniform for value in initial.values()):
        return False
    first = Folding(lambda atom: initial.get(atom.operation) if isinstance(atom, Result) else outcome(atom))
    return all(first(each.updated) == fold(each.initial) for each in states)


def survives_masked_start(tiles: TileLoop) -> bool:
    """Whether a row may be masked throughout the first round. A maximum of -inf then needs a guard."""
    carried, fold = tiles.loop.carried.values(), Folding.given({})
    is_guarded = any(map(_tests_infinity, sources(*(each.updated for each in carried))))
    return is_guarded or all(fold(each.initial) != _NOTHING for each in carried)


def _tests_infinity(atom: Atom) -> bool:
    is_test = isinstance(atom, Apply) and atom.function in ("Equal", "NotEqual", "positive")
    return is_test and any(INFINITY.atom in each.atoms for each in atom.arguments)  # type: ignore[union-attr]


class Folding:
    """Works out what a value comes to once some of its atoms are known. Truth is 0 or 1."""

    def __init__(self, known: Callable[[Atom], Poly | None]) -> None:
        self._known = known
        self._atom = functools.cache(self._fold)

    @classmethod
    def given(cls, values: Mapping[Atom, Poly]) -> "Folding":
        return cls(values.get)

    def __call__(self, value: Poly) -> Poly:
        folded = value.mapped(self._atom)
        factor = folded.divide(INFINITY)[0]
        # A scale that is not positive would turn -inf into NaN.
        is_nothing = factor and factor.uniform and all(each < 0 for each in factor.terms.values())
        return _NOTHING if is_nothing else folded

    def _fold(self, atom: Atom) -> Poly:
        if (known := self._known(atom)) is not None:
            return known
        if isinstance(atom, Apply):
            arguments = [self(each) for each in atom.arguments]
            folded = _function(atom.function, arguments)
            return apply(atom.function, *arguments) if folded is None else folded
        if isinstance(atom, Result) and atom.operation.name in ("dot", "sum", "max", "load"):
            match atom.operation.name, [self(each) for each in atom.operation.arguments]:
                case "dot" | "sum", operands if not all(operands):
                    return ZERO
                case "max", [value] if value.uniform:
                    return value
                case "load", [_, mask, fill] if not mask and fill.constant is not None:
                    return fill
        return of(atom)


def _function(name: str, arguments: list[Poly]) -> Poly | None:
    match name, arguments:
        case "full", [value, *_]:
            return value
        case "where", [test, chosen, other] if test.constant is not None or chosen == other:
            return chosen if test else other
        case "&", [left, right] if not (left and right):
            return ZERO
        case "BitOr" | "Or", [left, right] if ONE in (left, right):
            return ONE
        case "Not" | "BitInvert", [value] if value in (ZERO, ONE):
            return ONE - value
        case "maximum", [left, right] if _NOTHING in (left, right):
            return right if left == _NOTHING else left
        case "exp" | "exp2", [value] if value in (_NOTHING, ZERO):
            return ZERO if value else ONE
        case "cast" | "Divide", [value, *_] if value in (_NOTHING, ZERO):
            return value
        case "Equal" | "NotEqual", [left, right] if _are_comparable(left, right):
            return of(int((left == right) == (name == "Equal")))
        case "positive", [room] if (number := room.constant) is not None:
            return of(int(number > 0))
        case "positive", [room] if number := room.divide(INFINITY)[0].constant:
            return of(int(number > 0))
    return None


def _are_comparable(left: Poly, right: Poly) -> bool:
    """What is not known to be -inf is a loop's state, taken to be finite."""
    is_state = any(
        isinstance(each.atom, Result) and each.atom.operation.name == "carried" for each in (left, right)
    )
    return (left - right).constant is not None or (
        _NOTHING in (left, right) and (is_state or not (left + right).atoms - INFINITY.atoms)
    )
