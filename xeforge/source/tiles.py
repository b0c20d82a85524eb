"""Which constexpr parameters only say how a kernel cuts up its work, so that any value gives its result."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xeforge.source.affine import unwrap
from xeforge.source.dataflow import Access, Dataflow, Loop
from xeforge.source.expressions import REDUCTIONS
from xeforge.source.symbolic import (
    ONE,
    ZERO,
    Apply,
    Atom,
    Counter,
    Lane,
    Operation,
    Poly,
    ProgramId,
    Result,
    Symbol,
    apply,
    conjuncts,
    of,
    sources,
)

_INDEX = of(Symbol("<index>"))


@dataclass(frozen=True)
class Sweep:
    """An index `number * size + tl.arange(0, size)` that a mask or a remainder keeps below `extent`."""

    lane: Lane
    number: Poly  # of the tile
    extent: Poly

    @property
    def grid_axes(self) -> set[int]:
        rows, columns = (self.number.arguments_of(f"swizzled_{axis}") for axis in ("row", "column"))
        number = rows[0] if rows else columns[1] if columns else self.number
        for remainder in filter(None, (of(atom).arguments_of("%") for atom in number.atoms)):
            if (axis := remainder[1].arguments_of("num_programs")) and axis[0].constant is not None:
                return {axis[0].constant}  # the programs were numbered anew, and that axis counts the tiles
        return {atom.axis for atom in number.all_atoms if isinstance(atom, ProgramId)}

    @property
    def index(self) -> Poly:
        return self.number * self.lane.size + of(self.lane)

    @property
    def looped(self) -> bool:
        return any(isinstance(atom, Counter) for atom in self.number.all_atoms)


def sweeps_of(access: Access) -> list[Sweep]:
    """The bounded indices of one access."""
    found = [sweep for condition in conjuncts(access.mask) if (sweep := masked_by(condition))]
    masked = {sweep.index for sweep in found}
    wraps = () if access.writes else filter(None, map(unwrap, access.address.all_atoms))
    return found + [sweep for wrap in wraps if (sweep := _sweep(*wrap)) and sweep.index not in masked]


def unbounded_tiles(access: Access) -> set[str]:
    """The names that size the lanes which nothing keeps inside the tensor."""
    bounded = {sweep.lane for sweep in sweeps_of(access) if sweep.number}
    # A load at a remainder, such as `i // area % channels`, stays inside whatever the lane.
    address = access.address if access.writes else access.address.mapped(_without_remainder)
    return {name for lane in set(address.lanes) - bounded for name in _names(lane.size)}


def masked_by(condition: Poly) -> Sweep | None:
    room = condition.arguments_of("positive")
    return _sweep(-room[0], ZERO) if room else None


def _sweep(index: Poly, bound: Poly) -> Sweep | None:
    lanes = [atom for atom in index.atoms if isinstance(atom, Lane)]
    if len(lanes) != 1 or (start := index - of(lanes[0])).lanes:
        return None
    number = start.divide(lanes[0].size)[0]
    if number.keeping(lambda term: term.uniform).constant is not None:
        number = number.keeping(lambda term: term.atoms)  # a constant belongs to the extent
    return Sweep(lanes[0], number, bound - start + number * lanes[0].size)


def name_of(size: Poly) -> str | None:
    return size.atom.name if isinstance(size.atom, Symbol) else None


def free_tiles(flow: Dataflow, covering: Loop | None = None) -> dict[str, list[Sweep]]:
    """Each free tile, with the indices that it cuts. The launch's grid still has to follow it.

    `covering` is a loop that is known to run every round that counts, whatever the tiles.
    """
    found: dict[str, list[Sweep]] = {}
    for sweep in dict.fromkeys(sweep for access in flow.accesses for sweep in sweeps_of(access)):
        if (name := name_of(sweep.lane.size)) in {*flow.kernel.constexprs, *flow.constants}:
            found.setdefault(name, []).append(sweep)
    if not flow.complete:
        return {}
    meaningful = _Meaning(flow, found, covering).tiles
    return {name: sweeps for name, sweeps in found.items() if name not in meaningful}


def group_size(flow: Dataflow, tiles: Mapping[str, list[Sweep]]) -> str | None:
    """The constexpr that does nothing but order the tiles into groups."""
    inside = {atom for sweeps in tiles.values() for sweep in sweeps for atom in sweep.number.all_atoms}
    ordering = ("minimum", "swizzled_row")
    limits = (
        each
        for atom in inside
        if isinstance(atom, Apply) and atom.function in ordering
        for each in atom.arguments
    )
    names = {
        name for limit in limits if (name := name_of(limit)) in {*flow.kernel.constexprs, *flow.constants}
    }
    names -= _Meaning(flow, tiles).tiles
    return names.pop() if len(names) == 1 else None


class _Meaning:
    """Finds the constexprs whose value shows in what the kernel reads or writes."""

    def __init__(
        self, flow: Dataflow, sweeps: Mapping[str, list[Sweep]], covering: Loop | None = None
    ) -> None:
        self.flow, self.sweeps, self.covering = flow, sweeps, covering
        self.tiles: set[str] = set()
        self._seen: set[Atom | Operation] = set()
        self._numbering = {
            name: {atom for sweep in each for atom in sweep.number.all_atoms} for name, each in sweeps.items()
        }
        for access in flow.accesses:
            self.tiles |= unbounded_tiles(access)
            for value in filter(None, (access.address, access.mask, access.value)):
                self._visit(value)
            for condition in access.conditions:
                if not self._spares_an_empty_tile(condition):
                    self._note_sizes(condition)
            if access.kind == "store":
                self._check_reductions(access)
        self._check_loops()

    def _spares_an_empty_tile(self, condition: Poly) -> bool:
        """Whether it follows `if number * size >= extent: return`, which spares only masked writes."""
        return any(
            condition
            == apply("either", apply("positive", sweep.number * sweep.lane.size - sweep.extent + tie))
            and all(_is_masked_by(write, sweep) for write in self.flow.writes)
            for sweeps in self.sweeps.values()
            for sweep in sweeps
            for tie in (ZERO, ONE)
        )

    def _check_loops(self) -> None:
        for loop in (each for each in self.flow.loops if each is not self.covering):
            counted = {name for name, atoms in self._numbering.items() if loop.counter.atom in atoms}
            for name in counted:
                for sweep in self.sweeps[name]:
                    if sweep.number == loop.counter and loop.rounds != apply(
                        "cdiv", sweep.extent, sweep.lane.size
                    ):
                        self.tiles.add(name)
            if loop.rounds is None:
                self.tiles |= counted
            else:
                self.tiles |= _names(loop.rounds) - counted

    def _check_reductions(self, store: Access) -> None:
        """A result that comes from reducing one tile and is stored back over it depends on the tile."""
        operations = (atom.operation for atom in sources(store.value) if isinstance(atom, Result))
        for reduction in (each for each in operations if each.name in REDUCTIONS):
            places = set(sources(*reduction.arguments))
            gone = set(reduction.arguments[0].lanes) - set(reduction.lanes)
            for sweep in sweeps_of(store):
                moving = {atom for atom in sweep.number.all_atoms if isinstance(atom, ProgramId | Counter)}
                if sweep.lane.size in {lane.size for lane in gone} and moving & places:
                    self._note_sizes(sweep.lane.size)

    def _note_sizes(self, value: Poly) -> None:
        self.tiles |= _names(value)

    def _visit(self, value: Poly) -> None:
        for atom in self._in_indices(value).atoms - self._seen:
            self._seen.add(atom)
            match atom:
                case Symbol(name=name):
                    self.tiles.add(name)
                case Lane(size=size):
                    self._note_sizes(size)
                case Apply(function="full"):
                    self._visit(atom.arguments[0])
                case Apply() if not self._is_spare_digit(atom):
                    self._visit_all(atom.arguments)
                case Result(operation=operation) if operation not in self._seen:
                    self._seen.add(operation)
                    self._visit_operation(operation)
                case ProgramId() | Counter():
                    self.tiles |= {name for name, atoms in self._numbering.items() if atom in atoms}

    def _visit_all(self, values: Iterable[Poly]) -> None:
        for value in values:
            self._visit(value)

    def _visit_operation(self, operation: Operation) -> None:
        if operation.name == "carried":
            spans = {loop.span for loop in self.flow.loops}
            self._visit_all(each for each in operation.arguments if each not in spans)
            return
        self._visit_all(operation.arguments)
        tells_places = operation.name.startswith("arg")
        if tells_places or not operation.name.startswith(("load", "atomic", "dot", *REDUCTIONS)):
            for lane in apply("tuple", *operation.arguments).lanes:
                self._note_sizes(lane.size)

    def _is_spare_digit(self, atom: Apply) -> bool:
        """`pid // n` beside a tile number `pid % n`: it counts rows or batches, whatever the tile."""
        numbering = set().union(*self._numbering.values())
        other = {"//": "%", "%": "//"}.get(atom.function)
        return other is not None and atom not in numbering and Apply(other, atom.arguments) in numbering

    def _in_indices(self, value: Poly) -> Poly:
        """The value with each `number * size + lane` made one symbol, where that hides the size."""
        lanes = [atom for atom in value.atoms if isinstance(atom, Lane) and name_of(atom.size) in self.sweeps]
        for size in {lane.size for lane in lanes}:
            own = [lane for lane in lanes if lane.size == size]
            numbers = {sweep.number for sweep in self.sweeps[str(name_of(size))]}
            for choice in itertools.product(numbers, repeat=len(own)):
                trial = value
                for lane, number in zip(own, choice, strict=True):
                    stride, rest = trial.divide(of(lane))
                    trial = rest + stride * (_INDEX - number * size)
                if size.atom not in trial.atoms:
                    value = trial
                    break
        return value


def _is_masked_by(write: Access, sweep: Sweep) -> bool:
    wanted = sweep.number, sweep.lane.size, sweep.extent
    return any((each.number, each.lane.size, each.extent) == wanted for each in sweeps_of(write))


def _without_remainder(atom: Atom) -> Poly | None:
    arguments = of(atom).arguments_of("%")
    return _INDEX if arguments and arguments[1].uniform else None


def _names(value: Poly) -> set[str]:
    sizes = (lane.size for lane in value.lanes)
    return {atom.name for each in (value, *sizes) for atom in each.all_atoms if isinstance(atom, Symbol)}
