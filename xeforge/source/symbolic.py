"""Values inside a kernel, as polynomials over atoms. Equal polynomials are equal values."""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter as Multiset
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import libcst as cst


@dataclass(frozen=True)
class Symbol:
    """A parameter, or a constant that is no integer."""

    name: str


@dataclass(frozen=True)
class ProgramId:
    axis: int


@dataclass(frozen=True)
class Counter:
    """How many rounds of a loop are over."""

    loop: cst.CSTNode = field(repr=False)


@dataclass(frozen=True)
class Lane:
    """`tl.arange(0, size)` along one axis. Axes count from the right, as broadcasting does: -1, -2, ..."""

    size: Poly
    axis: int


@dataclass(frozen=True)
class Apply:
    """A pure function, lane by lane: `//`, `%`, `cdiv`, `&`, `where`, `exp`; `positive` is `0 < x`."""

    function: str
    arguments: tuple[Poly, ...]


@dataclass(eq=False)
class Operation:
    """Work that no formula describes: a load, a dot, a reduction, a variable that a loop carries."""

    name: str
    arguments: tuple[Poly, ...] = field(repr=False)
    lanes: tuple[Lane, ...]  # of its result
    node: cst.CSTNode = field(repr=False)
    axis: int | None = None  # the one that a reduction removes


@dataclass(frozen=True)
class Result:
    """An operation's result. `lanes` says where transposes and `[:, None]` have moved each of its lanes."""

    operation: Operation
    lanes: tuple[Lane, ...]

    @property
    def moves(self) -> dict[int, int]:
        """The axis that each of the operation's own is on now."""
        return {old.axis: new.axis for old, new in zip(self.operation.lanes, self.lanes, strict=True)}


Atom = Symbol | ProgramId | Counter | Lane | Apply | Result
Monomial = frozenset[tuple[Atom, int]]  # atoms and their powers

_MOST_TERMS = 200
_FOLDS: dict[str, Callable[..., int]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda size, step: -(-size // step),
    "minimum": min,
    "maximum": max,
}


class Poly:
    """Integer multiples of products of atoms. `wide` tells that it is computed in 64 bits."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = (), wide: bool = False) -> None:
        summed: dict[Monomial, int] = {}
        for monomial, factor in terms:
            summed[monomial] = summed.get(monomial, 0) + factor
        self.terms = {monomial: factor for monomial, factor in summed.items() if factor}
        self.wide = wide
        self._hash = hash(frozenset(self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self._hash == other._hash and self.terms == other.terms

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __repr__(self) -> str:
        return " + ".join(f"{factor}*{dict(monomial)}" for monomial, factor in self.terms.items()) or "0"

    def __add__(self, other: Poly) -> Poly:
        return Poly([*self.terms.items(), *other.terms.items()], self.wide or other.wide)

    def __neg__(self) -> Poly:
        return self * of(-1)

    def __sub__(self, other: Poly) -> Poly:
        return self + -other

    def __mul__(self, other: Poly) -> Poly:
        if min(len(self.terms), len(other.terms)) > 1 and len(self.terms) * len(other.terms) > _MOST_TERMS:
            return apply("*", self, other)
        products = (
            (frozenset((Multiset(dict(left)) + Multiset(dict(right))).items()), first * second)
            for left, first in self.terms.items()
            for right, second in other.terms.items()
        )
        return Poly(products, self.wide or other.wide)

    @property
    def constant(self) -> int | None:
        return None if self.atoms else sum(self.terms.values())

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is no more than one."""
        match list(self.terms.items()):
            case [(monomial, 1)] if len(monomial) == 1:
                [(atom, power)] = monomial
                return atom if power == 1 else None
        return None

    @functools.cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for monomial in self.terms for atom, _ in monomial)

    @functools.cached_property
    def all_atoms(self) -> frozenset[Atom]:
        """Its atoms and those inside pure functions, but not those behind an operation's result."""
        inner = (each.all_atoms for atom in self.atoms if isinstance(atom, Apply) for each in atom.arguments)
        return self.atoms.union(*inner)

    @functools.cached_property
    def lanes(self) -> tuple[Lane, ...]:
        """Its shape, outermost axis first. A scalar has none."""
        found = {atom for atom in self.all_atoms if isinstance(atom, Lane)}
        found.update(lane for atom in self.all_atoms if isinstance(atom, Result) for lane in atom.lanes)
        return tuple(sorted(found, key=lambda lane: lane.axis))

    @property
    def uniform(self) -> bool:
        """Whether it is one number for the whole launch."""
        return all(isinstance(atom, Symbol | Apply) for atom in self.all_atoms)

    def summands(self) -> list[Poly]:
        return [Poly([term]) for term in self.terms.items()]

    def keeping(self, wanted: Callable[[Poly], object]) -> Poly:
        return Poly(term for term in self.terms.items() if wanted(Poly([term])))

    def divide(self, divisor: Poly) -> tuple[Poly, Poly]:
        """The terms that a one-term divisor goes into, divided by it; and the other terms."""
        if len(divisor.terms) != 1:
            return ZERO, self
        [(by, scale)] = divisor.terms.items()
        quotient = Poly(
            (frozenset((Multiset(dict(monomial)) - Multiset(dict(by))).items()), factor // scale)
            for monomial, factor in self.terms.items()
            if factor % scale == 0 and Multiset(dict(by)) <= Multiset(dict(monomial))
        )
        return quotient, self - quotient * divisor

    def arguments_of(self, function: str) -> tuple[Poly, ...] | None:
        atom = self.atom
        return atom.arguments if isinstance(atom, Apply) and atom.function == function else None

    def mapped(self, change: Callable[[Atom], Poly | None]) -> Poly:
        """With each atom that `change` answers for exchanged, inside pure functions too."""

        @functools.cache
        def image(atom: Atom) -> Poly:
            if (changed := change(atom)) is not None:
                return changed
            return apply(atom.function, *map(whole, atom.arguments)) if isinstance(atom, Apply) else of(atom)

        def whole(value: Poly) -> Poly:
            products = (
                math.prod((image(atom) for atom, power in monomial for _ in range(power)), start=of(factor))
                for monomial, factor in value.terms.items()
            )
            return Poly((term for product in products for term in product.terms.items()), value.wide)

        return whole(self)

    def substitute(self, values: Mapping[Any, Poly]) -> Poly:
        return self.mapped(values.get)

    def moved(self, axes: Mapping[int, int]) -> Poly:
        """With its lanes on other axes."""

        def move(lane: Lane) -> Lane:
            return Lane(lane.size, axes.get(lane.axis, lane.axis))

        def change(atom: Atom) -> Poly | None:
            if isinstance(atom, Result):
                return of(Result(atom.operation, tuple(map(move, atom.lanes))))
            return of(move(atom)) if isinstance(atom, Lane) else None

        return self.mapped(change)

    def evaluate(self, scalars: Mapping[str, object]) -> int | None:
        """Its value, where integer arguments decide it."""
        known = {Symbol(name): of(value) for name, value in scalars.items() if isinstance(value, int)}
        return self.substitute(known).constant


def of(value: Atom | int) -> Poly:
    return Poly([(frozenset(), value) if isinstance(value, int) else (frozenset([(value, 1)]), 1)])


ZERO, ONE = of(0), of(1)
INFINITY = of(Symbol("<inf>"))


def apply(function: str, *arguments: Poly) -> Poly:
    """A pure function's value. Constants fold, and every spelling of a rounded-up quotient is `cdiv`."""
    numbers = [value for each in arguments if (value := each.constant) is not None and value >= 0]
    if function in _FOLDS and len(numbers) == len(arguments) == 2 and numbers[1]:
        return of(_FOLDS[function](*numbers))
    if function == "//" and len((size := arguments[0] - arguments[1] + ONE).terms) < len(arguments[0].terms):
        function, arguments = "cdiv", (size, arguments[1])
    return Poly(of(Apply(function, arguments)).terms.items(), any(each.wide for each in arguments))


def conjuncts(mask: Poly | None) -> list[Poly]:
    """The conditions that a mask joins with `&`."""
    if mask is None:
        return []
    parts = mask.arguments_of("&")
    return [mask] if parts is None else [each for part in parts for each in conjuncts(part)]


def sources(*values: Poly) -> Iterator[Atom]:
    """Every atom that the values depend on, through operations too."""
    seen: set[Atom] = set()
    pending = list(values)
    while pending:
        for atom in pending.pop().all_atoms - seen:
            seen.add(atom)
            yield atom
            if isinstance(atom, Result):
                pending += atom.operation.arguments
