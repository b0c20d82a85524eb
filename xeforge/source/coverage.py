"""The proof that an access, over a whole launch, reaches each element of a dense tensor exactly once."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.file import Site
from xeforge.source.host import Host
from xeforge.source.symbolic import ONE, ZERO, Apply, Atom, Poly, ProgramId, Symbol, apply, conjuncts, of
from xeforge.source.tiles import Sweep, masked_by

Counts = dict[Poly, Poly]  # independent numbers, each of which runs from zero up to its count


@dataclass(frozen=True)
class Axis:
    """An index that takes each value below its extent. It is `atom + start`, in the kernel's terms."""

    atom: Atom
    start: Poly
    extent: Poly  # in the host's terms


def covering_axes(host: Host, site: Site, flow: Dataflow, access: Access) -> list[Axis] | None:
    """The axes of the access, innermost first, if they fill the tensor that it is given."""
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
    if not all(sweep.number or _holds_all(sweep, terms) for sweep in sweeps):
        return None
    axes = [
        Axis(sweep.lane, sweep.index - of(sweep.lane), sweep.extent.substitute(terms)) for sweep in sweeps
    ]
    own = {of(atom).substitute(terms): atom for atom in access.offset.atoms}
    axes += [Axis(own[number], ZERO, counts.pop(number)) for number in list(counts) if number in own]
    tensor = host.tensor(terms[Symbol(access.pointer)])
    once = all(count == ONE for count in counts.values())
    return _in_memory_order(axes, offset, terms, host.elements(tensor)) if once else None


def _tiles(sweep: Sweep, terms: Mapping[Symbol, Poly]) -> Poly:
    return apply("cdiv", sweep.extent, sweep.lane.size).substitute(terms)


def _holds_all(sweep: Sweep, terms: Mapping[Symbol, Poly]) -> bool:
    size, extent = sweep.lane.size.substitute(terms), sweep.extent.substitute(terms)
    spare = (size - extent).constant
    return size == apply("next_power_of_2", extent) or (spare is not None and spare >= 0)


def _in_memory_order(
    axes: list[Axis], offset: Poly, terms: Mapping[Symbol, Poly], elements: Poly
) -> list[Axis] | None:
    for order in itertools.permutations(axes) if len(axes) <= 5 else ():
        stride, dense = ONE, ZERO
        for axis in order:
            dense += (of(axis.atom) + axis.start).substitute(terms) * stride
            stride *= axis.extent
        if (dense, stride) == (offset, elements):
            return list(order)
    return None


def _counts(
    access: Access, grid: Sequence[Poly], terms: Mapping[Symbol, Poly], wanted: Counts, offset: Poly
) -> Counts | None:
    """Starts from the program ids and loop counters, and follows how the kernel takes them apart."""
    counts = {of(ProgramId(axis)): size for axis, size in enumerate(grid)}
    programs = {apply("num_programs", of(axis)).atom: size for axis, size in enumerate(grid)}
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
            _take_apart(counts, atom, programs)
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
