"""Proofs that one index is no less than another."""

from collections.abc import Collection, Iterator

from xeforge.source.symbolic import ONE, Apply, Atom, Counter, Poly, ProgramId, Symbol, apply, of

Conditions = frozenset[tuple[Poly, bool]]  # tests of scalars, each with its outcome


def condition(test: Poly, outcome: bool = True) -> tuple[Poly, bool]:
    negated = test.arguments_of("Not")
    return condition(negated[0], not outcome) if negated else (test, outcome)


def never_negative(value: Poly, sizes: Collection[Atom] | None = None) -> bool:
    """`sizes` are the parameters known to be positive. None trusts all of them to be sizes or strides."""
    for atom in value.atoms:
        if _is_choice(atom) and not (factor := value.divide(of(atom))[0]).atoms & {atom}:
            assert isinstance(atom, Apply)
            arms = atom.arguments[1:] if atom.function == "where" else atom.arguments[:2]
            proofs = (never_negative(value + factor * (arm - of(atom)), sizes) for arm in arms)
            favourable = {"maximum": factor, "minimum": -factor}.get(atom.function)
            return (any if favourable and never_negative(favourable, sizes) else all)(proofs)
    for atom in value.atoms:
        if (count := _exceeding(atom)) and count.atom:  # written as the atom, plus one, plus a rest
            value += value.divide(count)[0] * (of(atom) + ONE)
    for size in sizes or ():  # each is at least 1
        terms = value.divide(of(size))[0].summands()
        value = sum((term for term in terms if size not in term.atoms and _is_positive(term)), value)
    return _is_positive(value) and all(_is_count(each, sizes) for each in value.atoms)


def cases(value: Poly, function: str, given: Conditions = frozenset()) -> Iterator[tuple[Poly, Conditions]]:
    """What a value may come to, through branches and through `function`: "minimum" or "maximum"."""
    for atom in value.atoms:
        if (
            isinstance(atom, Apply)
            and atom.function in ("where", function)
            and value.divide(of(atom))[0] == ONE
        ):
            rest = value - of(atom)
            if atom.function == "where":
                for arm, outcome in zip(atom.arguments[1:], (True, False), strict=True):
                    yield from cases(rest + arm, function, given | {condition(atom.arguments[0], outcome)})
            else:
                for arm in atom.arguments[:2]:
                    yield from cases(rest + arm, function, given)
            return
    yield value, given


def _exceeding(atom: Atom) -> Poly | None:
    if isinstance(atom, ProgramId):
        return apply("num_programs", of(atom.axis))
    remainder = of(atom).arguments_of("%")
    return remainder[1] if remainder and remainder[1].arguments_of("num_programs") else None


def _is_positive(value: Poly) -> bool:
    return all(factor > 0 for factor in value.terms.values())


def _is_choice(atom: Atom) -> bool:
    return isinstance(atom, Apply) and atom.function in ("where", "minimum", "maximum")


def _is_count(atom: Atom, sizes: Collection[Atom] | None) -> bool:
    match atom:
        case Symbol():
            return sizes is None or atom in sizes
        case Apply(function, arguments) if function.startswith(("//", "%", "cdiv", "swizzled")):
            return never_negative(arguments[0], sizes)
        case Apply(function):
            return function == "num_programs"
    return isinstance(atom, ProgramId | Counter)
