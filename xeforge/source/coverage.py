"""The proof that an access, over a whole launch, reaches each element of a dense tensor exactly once."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xeforge.source.dataflow import Access, Dataflow, Loop
from xeforge.source.file import Site
from xeforge.source.host import Host
from xeforge.source.symbolic import (
    ONE,
    ZERO,
    Apply,
    Atom,
    Counter,
    Poly,
    ProgramId,
    Symbol,
    apply,
    conjuncts,
    of,
)
from xeforge.source.tiles import Sweep, masked_by

Counts = dict[Poly, Poly]  # independent numbers, each of which runs from zero up to its count

_MOST_AXES = 5


@dataclass(frozen=True)
class Axis:
    """An index that takes each value below its extent. It is `atom + start`, in the kernel's terms."""

    atom: Atom
    start: Poly
    extent: Poly  # in the host's terms


@dataclass(frozen=True)
class Walk:
    """An access that, over a whole launch, takes each combination of its axes' indices exactly once."""

    axes: list[Axis]
    indices: list[Poly]  # of those axes; these and the rest are in the host's terms
    offset: Poly
    short_blocks: list[tuple[Poly, Poly]]  # it does so only if each of these sizes reaches its extent

    def steps(self) -> list[tuple[Poly, Poly]] | None:
        """The stride and extent of each axis, if the offset is no more than indices times strides."""
        strides = [self.offset.divide(of(axis.atom))[0] for axis in self.axes]
        parts = (index * stride for index, stride in zip(self.indices, strides, strict=True))
        is_affine = sum(parts, ZERO) == self.offset and all(stride.uniform for stride in strides)
        return (
            [(each, axis.extent) for each, axis in zip(strides, self.axes, strict=True)]
            if is_affine
            else None
        )


def covering_axes(host: Host, site: Site, flow: Dataflow, access: Access) -> list[Axis] | None:
    """The axes of the access, innermost first, if they fill the tensor that it is given."""
    walk = walk_of(host, site, flow, access)
    if walk is None or walk.short_blocks or len(walk.axes) > _MOST_AXES:
        return None
    elements = host.elements(host.tensor(host.arguments(site)[access.pointer or ""]))
    for order in itertools.permutations(zip(walk.axes, walk.indices, strict=True)):
        stride, dense = ONE, ZERO
        for axis, index in order:
            dense += index * stride
            stride *= axis.extent
        if (dense, stride) == (walk.offset, elements):
            return [axis for axis, _ in order]
    return None


def walk_of(host: Host, site: Site, flow: Dataflow, access: Access) -> Walk | None:
    terms, grid = host.on_host(site, flow.constants), host.grid(site)
    masks = [masked_by(condition) for condition in conjuncts(access.mask)]
    if grid is None or access.pointer is None or access.conditions or None in masks:
        return None
    sweeps = [sweep for sweep in masks if sweep]
    unmasked = set(access.address.lanes) - {sweep.lane for sweep in sweeps}
    sweeps += [Sweep(lane, ZERO, lane.size) for lane in unmasked]
    wanted = {sweep.number.substitute(terms): _tiles(sweep, terms) for sweep in sweeps if sweep.number}
    offset = access.offset.substitute(terms)
    counts = _counts(access, grid, terms, wanted, offset)
    if counts is None or len(wanted) != sum(bool(sweep.number) for sweep in sweeps):
        return None
    if any(counts.pop(number, None) != count for number, count in wanted.items()):
        return None
    axes = [
        Axis(sweep.lane, sweep.index - of(sweep.lane), sweep.extent.substitute(terms)) for sweep in sweeps
    ]
    axes += filter(None, [_shared_out(loop, counts, terms) for loop in access.loops])
    own = {of(atom).substitute(terms): atom for atom in access.offset.atoms}
    axes += [Axis(own[number], ZERO, counts.pop(number)) for number in list(counts) if number in own]
    if any(count != ONE for count in counts.values()):
        return None
    indices = [(of(axis.atom) + axis.start).substitute(terms).substitute(_programs(grid)) for axis in axes]
    whole = (each for each in sweeps if not each.number)
    blocks = [(each.lane.size.substitute(terms), each.extent.substitute(terms)) for each in whole]
    short = [(size, extent) for size, extent in blocks if not _holds_all(size, extent)]
    return Walk(axes, indices, offset.substitute(_programs(grid)), short)


def _shared_out(loop: Loop, counts: Counts, terms: Mapping[Symbol, Poly]) -> Axis | None:
    """The axis of `range(id * share, min(id * share + share, total))`. It takes its parts out of `counts`."""
    span, counter = loop.span or ZERO, loop.counter
    end = span.keeping(lambda term: term.arguments_of("minimum"))
    first = end - span
    for program in (of(atom) for atom in first.atoms if of(atom) in counts):
        share, rest = first.divide(program)
        totals = [each for each in end.arguments_of("minimum") or () if each != first + share]
        if rest or loop.step != ONE or len(totals) != 1 or not (share.uniform and totals[0].uniform):
            continue
        total, each, programs = totals[0].substitute(terms), share.substitute(terms), counts[program]
        is_enough = programs == apply("cdiv", total, each) or each == apply("cdiv", total, programs)
        if is_enough and counter in counts:
            del counts[program], counts[counter]
            return Axis(Counter(loop.node), first, total)
    return None


def _programs(grid: Sequence[Poly]) -> dict[Atom | None, Poly]:
    return {apply("num_programs", of(axis)).atom: size for axis, size in enumerate(grid)}


def _tiles(sweep: Sweep, terms: Mapping[Symbol, Poly]) -> Poly:
    return apply("cdiv", sweep.extent, sweep.lane.size).substitute(terms)


def _holds_all(size: Poly, extent: Poly) -> bool:
    spare = (size - extent).constant
    return size == apply("next_power_of_2", extent) or (spare is not None and spare >= 0)


def _counts(
    access: Access, grid: Sequence[Poly], terms: Mapping[Symbol, Poly], wanted: Counts, offset: Poly
) -> Counts | None:
    """Starts from the program ids and loop counters, and follows how the kernel takes them apart."""
    counts = {of(ProgramId(axis)): size for axis, size in enumerate(grid)}
    for loop in access.loops:
        if loop.rounds is None or loop.span is None or loop.step is None:
            return None
        counts[loop.counter] = loop.rounds.substitute(terms)
        for axis in range(len(grid)):  # a loop that strides over the grid numbers more than the grid does
            program, width = of(ProgramId(axis)), apply("num_programs", of(axis))
            step, rest = loop.step.divide(width)
            if not rest and program in counts and (total := loop.span + program * step).uniform:
                del counts[program], counts[loop.counter]
                rounds = total if step == ONE else apply("cdiv", total, step)
                counts[program + loop.counter * width] = rounds.substitute(terms)
    _regroup(counts, wanted)
    atoms = [atom for atom in offset.all_atoms if isinstance(atom, Apply)]
    for _ in range(3):
        for atom in atoms:
            _take_apart(counts, atom, _programs(grid))
    return counts


def _take_apart(counts: Counts, atom: Apply, programs: Mapping[Atom | None, Poly]) -> None:
    match atom.function, atom.arguments:
        case "//" | "%", (number, divisor) if number in counts:
            quotient, rest = counts[number].divide(divisor)
            if not rest:
                del counts[number]
                counts |= {apply("//", number, divisor): quotient, apply("%", number, divisor): divisor}
        case "swizzled_row", (row, column, rows, columns, _) if row != column:
            sizes = [each.substitute(programs) for each in (rows, columns)]
            if [counts.get(row), counts.get(column)] == sizes:
                del counts[row], counts[column]
                counts |= {of(atom): sizes[0], apply("swizzled_column", *atom.arguments): sizes[1]}


def _regroup(counts: Counts, wanted: Counts) -> None:
    """The customary order that walks down a group of rows before it moves to the next column."""
    for (row, rows), (column, columns) in itertools.permutations(wanted.items(), 2):
        heights = [
            atom for atom in column.all_atoms if isinstance(atom, Apply) and atom.function == "minimum"
        ]
        for number, height in itertools.product(list(counts), heights):
            for group, left in itertools.permutations(height.arguments[:2]):
                first, place = (
                    apply("//", number, group * columns) * group,
                    apply("%", number, group * columns),
                )
                if (
                    counts.get(number) == rows * columns
                    and left == rows - first
                    and row - first in (apply("%", place, of(height)), apply("%", number, of(height)))
                    and column == apply("//", place, of(height))
                ):
                    del counts[number]
                    counts |= {row: rows, column: columns}
