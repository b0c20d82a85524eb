"""From a symbolic scalar back to source text, in the variables that the kernel has at that point."""

from collections.abc import Iterator, Mapping

from xeforge.source.symbolic import ZERO, Apply, Atom, Poly, ProgramId, Symbol, of

_CALLS = ("cdiv", "minimum", "maximum", "num_programs")
_UNSPEAKABLE = 1000


class Speller:
    def __init__(self, scope: Mapping[str, Poly], tl: str = "tl") -> None:
        self.scope, self.tl = scope, tl
        # A variable's name stands in for its value, marked so that it differs from the parameter's.
        self._variables = {
            Symbol(f"={name}"): value
            for name, value in scope.items()
            if value.atoms and not value.lanes and value != of(Symbol(name))
        }
        self._shortest: dict[Poly, Poly] = {}

    def spell(self, value: Poly, wide: bool = False) -> str | None:
        """None if something that it needs has no name here. `wide` multiplies in 64 bits."""
        named = self._named(value)
        return None if self._cost(named) >= _UNSPEAKABLE else self._sum(named, wide)

    def spell_int32(self, value: Poly) -> str | None:
        text = self.spell(value)
        narrow = text is None or not self._is_wide(self._named(value))
        return text if narrow else f"{self.tl}.cast({text}, {self.tl}.int32)"

    def _named(self, value: Poly) -> Poly:
        """The same value, made as short as the variables allow."""
        if value not in self._shortest:
            best = min([value, *self._renamings(value)], key=self._cost)
            self._shortest[value] = value if best is value else self._named(best)
        return self._shortest[value]

    def _renamings(self, value: Poly) -> Iterator[Poly]:
        for name, meaning in self._variables.items():
            if not all(isinstance(atom, Symbol) for atom in meaning.atoms - value.atoms):
                continue  # it would bring in more than it names
            for part in meaning.summands():
                factors = value.divide(part)[0] if part.atoms else ZERO
                for factor in factors.summands():
                    yield value + factor * (of(name) - meaning)

    def _cost(self, value: Poly) -> int:
        return sum(1 + sum(self._atom_cost(atom) for atom, _ in monomial) for monomial in value.terms)

    def _atom_cost(self, atom: Atom) -> int:
        match atom:
            case Symbol(name) if atom in self._variables or self.scope.get(name) == of(atom):
                return 1
            case ProgramId():
                return 3
            case Apply(function, arguments) if function in (*_CALLS, "//", "%"):
                return 2 + sum(self._cost(self._named(each)) for each in arguments)
        return _UNSPEAKABLE

    def _is_wide(self, value: Poly) -> bool:
        return any(
            any(self._is_wide(self._named(each)) for each in atom.arguments)
            if isinstance(atom, Apply)
            else isinstance(atom, Symbol) and self.scope.get(atom.name.lstrip("="), ZERO).wide
            for atom in value.atoms
        )

    def _sum(self, value: Poly, wide: bool = False) -> str:
        terms = sorted(value.summands(), key=lambda term: (_is_negative(term), not term.atoms))
        text = "".join((" - " if _is_negative(term) else " + ") + self._product(term, wide) for term in terms)
        return "-" + text[3:] if text.startswith(" - ") else text[3:] or "0"

    def _product(self, term: Poly, wide: bool) -> str:
        [(monomial, number)] = term.terms.items()
        atoms = sorted((atom for atom, power in monomial for _ in range(power)), key=self._rank)
        factors = [self._atom(atom, alone=len(atoms) == abs(number) == 1) for atom in atoms]
        factors += [str(abs(number))] if abs(number) != 1 or not atoms else []
        if wide and len(factors) > 1 and not self._is_wide(of(atoms[0])):
            factors[0] = f"{self.tl}.cast({factors[0]}, {self.tl}.int64)"
        return " * ".join(factors)

    def _rank(self, atom: Atom) -> tuple[int, str]:
        """Variables come before parameters, and those in the order of the signature."""
        is_parameter = isinstance(atom, Symbol) and atom.name in self.scope
        return list(self.scope).index(self._atom(atom)) if is_parameter else -1, self._atom(atom)

    def _atom(self, atom: Atom, alone: bool = True) -> str:
        if isinstance(atom, Symbol):
            return atom.name.lstrip("=")
        if isinstance(atom, ProgramId):
            return f"{self.tl}.program_id({atom.axis})"
        assert isinstance(atom, Apply)
        arguments = [self._sum(self._named(each)) for each in atom.arguments]
        if atom.function in _CALLS:
            return f"{self.tl}.{atom.function}({', '.join(arguments)})"
        text = f" {atom.function} ".join(f"({each})" if " " in each else each for each in arguments)
        return text if alone else f"({text})"


def _is_negative(term: Poly) -> bool:
    return sum(term.terms.values()) < 0
