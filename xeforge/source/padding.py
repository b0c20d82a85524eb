"""Proves that the lanes of a loaded block past an array's end reach no output, whatever they hold."""

from collections.abc import Iterable

from xeforge.source.affine import Span, upper_bound
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.symbolic import Apply, Atom, Counter, Operation, Poly, Result, conjuncts

Axes = frozenset[int]  # along which a value's last lanes are spoilt

_EVERYWHERE = 0  # no axis has this number, so no mask clears it
_CLEAN: Axes = frozenset()


def is_discarded(flow: Dataflow, load: Access, span: Span, extent: Poly) -> bool:
    """Whether every write masks off all that derives from this load's indices at or past `extent`."""
    source = load.value.atom
    assert isinstance(source, Result)
    spread = _Spread(span, extent, source.operation)
    while spread.advance(flow.operations):
        pass
    # Branches and loops need no look: they test scalars, which only a reduction or a load could spoil.
    return (
        flow.complete
        and not any(_EVERYWHERE in axes for axes in spread.operations.values())
        and not any(spread.spoilt(each.address, each.mask) for each in flow.accesses)
        and not any(spread.spoilt(write.value) - spread.cleared(write.mask) for write in flow.writes)
    )


class _Spread:
    def __init__(self, span: Span, extent: Poly, source: Operation) -> None:
        self.span, self.limit = span, extent - span.start
        self.operations: dict[Operation, Axes] = {source: frozenset([span.lane.axis])}
        self._atoms: dict[Atom, Axes] = {}

    def advance(self, operations: Iterable[Operation]) -> bool:
        """Follow the spoilt lanes through each operation once. True if they got further."""
        before = dict(self.operations)
        for operation in operations:
            self._atoms = {}
            self.operations[operation] = self.operations.get(operation, _CLEAN) | self._through(operation)
        return self.operations != before

    def spoilt(self, *values: Poly | None) -> Axes:
        return _CLEAN.union(*(self._atom(atom) for value in values if value for atom in value.atoms))

    def cleared(self, mask: Poly | None) -> Axes:
        bounds = filter(None, map(upper_bound, conjuncts(mask)))
        return frozenset(
            lane.axis for lane, limit in bounds if lane.size == self.span.size and limit == self.limit
        )

    def _atom(self, atom: Atom) -> Axes:
        if atom not in self._atoms:
            self._atoms[atom] = self._find(atom)
        return self._atoms[atom]

    def _find(self, atom: Atom) -> Axes:
        match atom:
            case Apply("where", (condition, chosen, other)):
                return self.spoilt(condition, other) | (self.spoilt(chosen) - self.cleared(condition))
            case Apply():
                return self.spoilt(*atom.arguments)
            case Result(operation):
                return frozenset(
                    atom.moves.get(axis, _EVERYWHERE) for axis in self.operations.get(operation, ())
                )
        return _CLEAN

    def _through(self, operation: Operation) -> Axes:
        axes = self.spoilt(*operation.arguments)
        if operation.name == "dot":
            mixes = -1 in self.spoilt(operation.arguments[0]) or -2 in self.spoilt(operation.arguments[1])
        elif operation.name == "carried":
            mixes = Counter(operation.node) in self.limit.all_atoms  # each round has other lanes to spare
        elif operation.name == "store":
            return _CLEAN
        elif operation.name.startswith("atomic"):
            return axes - self.cleared(operation.arguments[1])
        else:
            mixes = operation.axis is None or operation.axis in axes
        return frozenset([_EVERYWHERE]) if axes and mixes else axes
