"""A recorded call at work in the judge: what it costs, what it needs, and at which other sizes it runs."""

import functools
import math
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace

from xeforge.gate.original import vet
from xeforge.gate.questions import REHEARSE, Oracle, Vetting
from xeforge.gate.structure import Branch, branches
from xeforge.problem import Call, TensorSpec
from xeforge.runtime.lab import DRY_RUN, Lab
from xeforge.runtime.messages import Allowance, Case, Draw, DryRun, Rehearsal, Values
from xeforge.runtime.worker import WorkerError

LIGHT_WORK = 1500  # a case that screens every candidate; see `Effort`
WHOLE_WORK = 7500  # a case for finalists

_ELEMENTS_IN_WORK = 4096  # drawing, copying and comparing cost too
_REHEARSED_PROGRAMS = 3
_MOST_RESIZES = 14
_MOST_RAGGED = 5
_FALLBACKS: tuple[set[Allowance], ...] = (
    set(),
    {"own types"},
    {"zeroed memory"},
    {"own types", "zeroed memory"},
)


@dataclass(frozen=True)
class Rehearsed:
    call: Call
    seen: Rehearsal

    @property
    def elements(self) -> int:
        return sum(math.prod(shape) for shape in _shapes(self.call))

    @property
    def work(self) -> float:
        return self.seen.effort.work and self.seen.effort.work + self.elements / _ELEMENTS_IN_WORK

    @property
    def kernels(self) -> frozenset[str]:
        return frozenset(launch.kernel for launch in self.seen.trace.launches)

    @property
    def route(self) -> set[object]:
        return {self.call.entry, *((kernel,) for kernel in self.kernels)}

    @property
    def branches(self) -> set[object]:
        return {*self.route, *branches(self.seen.trace), (self.call.entry, self.call.dtype)}

    @property
    def strays(self) -> bool:
        return any(each.offence.endswith("out_of_bounds") for each in self.seen.sightings)


@dataclass(frozen=True)
class Settled:
    """A draw on which the original can serve as the oracle."""

    rehearsed: Rehearsed
    draw: Draw
    vetting: Vetting

    def draw_of(self, call: Call) -> Draw:
        """A whole run of a call that is like this one."""
        return replace(self.draw, call=call, sample=None)


class Rehearser:
    def __init__(self, lab: Lab, oracle: Oracle) -> None:
        self._lab, self._oracle = lab, oracle
        self.faults: list[str] = []
        self._rehearsed_once = functools.cache(self.rehearsed)

    def rehearsed(self, call: Call, is_recorded_size: bool = True) -> Rehearsed | None:
        """From a few programs of each launch."""
        sample = None if self._lab.target.present else _REHEARSED_PROGRAMS
        draw = Draw(call, (), 0, 0, "recorded", sample=sample, allowances=frozenset({"zeroed memory"}))
        try:
            return Rehearsed(call, self._lab.judge.call(REHEARSE, (self._oracle.original, draw)))
        except WorkerError as error:
            if is_recorded_size:
                line = f" (line {error.fault.line})" if error.fault.line else ""
                self.faults.append(f"`{call.entry}` raises {error}{line}")
            return None

    def build_fault(self, rehearsed: Rehearsed) -> str | None:
        """Why the compiler refuses a call that the interpreter ran."""
        request = DryRun(self._oracle.original, Draw(rehearsed.call, (), 0, 0, "recorded"), build=True)
        try:
            builds = self._lab.compiler.call(DRY_RUN, request, patience=3).builds
        except WorkerError:  # it may need its tensors' values
            return None
        working = {each.kernel for each in builds if not each.error}
        return next((each.error for each in builds if each.kernel not in working), None)

    def settled(self, rehearsed: Rehearsed, sample: int | None = None) -> Settled | None:
        """With the fewest allowances under which every result is defined, or else some result."""
        found, fault, strays = None, None, rehearsed.strays
        values: Values
        for values in ("recorded", "uniform"):
            for allowances in _FALLBACKS[2:] if sample else _FALLBACKS:
                draw = Draw(rehearsed.call, (), 0, 0, values, sample=sample, allowances=frozenset(allowances))
                vetting = vet(self._lab, self._oracle, Case(draw := _straying(draw, strays)))
                if not strays and any(each.endswith("out_of_bounds") for each in vetting.offences):
                    strays, draw = True, _straying(draw, True)
                    vetting = vet(self._lab, self._oracle, Case(draw))
                if not (vetting.fault or vetting.void):
                    return Settled(rehearsed, draw, vetting)
                found = found or (None if vetting.fault else Settled(rehearsed, draw, vetting))
                fault = vetting.fault or fault
                # On a GPU, it may be only the wider types that are too much for the compiler or the card.
                is_last_hope = "own types" in allowances or not self._lab.target.present
                if fault and fault.kind in ("timeout", "crash", "memory") and is_last_hope:
                    break
            if found or not vetting.is_undefined:
                break
        if not found and fault and not (rehearsed.call.recorded and rehearsed.call.recorded.sizes):
            self.faults.append(f"`{rehearsed.call.entry}`: {replace(fault, case=None).reason}")
        return found

    def patchy(self, large: Rehearsed, like: Settled) -> Draw | None:
        """A sample of the call's programs, compared where they write."""
        allowances = like.draw.allowances - {"zeroed memory"}
        draw = _straying(
            Draw(large.call, (), 0, 0, "recorded", sample=4, allowances=allowances), large.strays
        )
        return None if vet(self._lab, self._oracle, Case(draw)).fault else draw

    def shrunk(self, large: Rehearsed, keeping: Set[Branch] = frozenset()) -> Rehearsed:
        """As near to light as the original allows. Batches and heads go first, and tiles stay several."""
        best, trials = large, 0
        for sizes, floor in _cuts(large.call):
            current = {size: _sizes(best.call).get(size, size) for size in sizes}
            while best.work > LIGHT_WORK and trials < _MOST_RESIZES:
                factor = 2 ** math.ceil(math.log2(best.work / LIGHT_WORK))
                factor = min(factor, 2 ** int(math.log2(max(max(current.values()) // floor, 1))))
                if factor == 1:
                    break
                current = {size: math.ceil(now / factor) for size, now in current.items()}
                trials += 1
                smaller = self._resized(best, current)
                if smaller is None or smaller.work > 0.9 * best.work or keeping - smaller.branches:
                    break
                best = smaller
        return best

    def ragged(self, light: Settled) -> Settled | None:
        """Sizes that are no multiples of a tile, and larger than one. Tests often have neither."""
        # Vetting takes a build or a run in wider types, so at first only the end result is vetted.
        hoped = self._stretched(light.rehearsed, lambda rehearsed: True)
        if hoped is light.rehearsed:
            return None
        settled = functools.cache(functools.partial(self._settled_as, light))
        if not settled(hoped.call):
            hoped = self._stretched(light.rehearsed, lambda rehearsed: settled(rehearsed.call) is not None)
        found = None if hoped is light.rehearsed else settled(hoped.call)
        return found and Settled(hoped, *found)

    def _settled_as(self, like: Settled, call: Call) -> tuple[Draw, Vetting] | None:
        draw = replace(like.draw, call=call, seed=1)
        vetting = vet(self._lab, self._oracle, Case(draw))
        return (draw, vetting) if behaves_as(vetting, like.vetting) else None

    def _stretched(self, start: Rehearsed, suits: Callable[[Rehearsed], bool]) -> Rehearsed:
        best = start
        lengths = [size for shape in _shapes(start.call, as_recorded=True) for size in shape[::-1]]
        for place, size in enumerate([each for each in dict.fromkeys(lengths) if each > 1][:_MOST_RAGGED]):
            now = _sizes(best.call).get(size, size)
            for new in (now + 3 + 2 * place,) if now >= 128 else (131 + 2 * place, now + 3):
                other = self._resized(best, {size: new})
                if other is None:
                    break
                if other.work <= 1.5 * LIGHT_WORK and suits(other):
                    best = other
                    break
        return best

    def _resized(self, start: Rehearsed, sizes: dict[int, int]) -> Rehearsed | None:
        """An integer that equals a length may be that length, or may not."""
        recorded = start.call.recorded
        assert recorded
        for with_numbers in (recorded.with_numbers,) if recorded.sizes else (True, False):
            other = self._rehearsed_once(_with_sizes(start.call, sizes, with_numbers), is_recorded_size=False)
            if other and other.kernels == start.kernels and other.strays <= start.strays:
                return other if other.seen.effort.writers >= start.seen.effort.writers else None
        return None


def behaves_as(derived: Vetting, recorded: Vetting) -> bool:
    """Whether the original is as well behaved on a derived case as on the one that it comes from."""
    return (
        derived.fault is None
        and derived.offences <= recorded.offences
        and set(derived.indefinite) <= set(recorded.indefinite)
    )


def _straying(draw: Draw, strays: bool) -> Draw:
    return replace(draw, allowances=draw.allowances | {"stray accesses", "zeroed strays"}) if strays else draw


def _cuts(call: Call) -> Iterator[tuple[list[int], int]]:
    """Lengths to divide by one factor, and how short the longest of them may get."""
    shapes = _shapes(call)
    lengths = sorted({size for shape in shapes for size in shape}, reverse=True)
    rows = {shape[-1] for shape in shapes if len(shape) > 1}
    outer = [size for size in lengths if size not in rows]
    yield from (([size], 2) for size in outer if size <= 64)
    if len(long := [size for size in lengths if size > 256]) > 1:  # they may be multiples of each other
        yield from (([size], 128) for size in outer if size > 256)
        yield long, 256
    for floor in (128, 32, 4):
        yield from (([size], floor) for size in (*outer, *sorted(rows, reverse=True)))


def _sizes(call: Call) -> dict[int, int]:
    return dict(call.recorded.sizes if call.recorded else ())


def _shapes(call: Call, as_recorded: bool = False) -> list[tuple[int, ...]]:
    tensors = [arg for arg in call.args if isinstance(arg, TensorSpec)]
    return [
        tuple(int(name or 0) for name in each.axis_names) if as_recorded else each.shape for each in tensors
    ]


def _with_sizes(call: Call, more: dict[int, int], with_numbers: bool) -> Call:
    assert call.recorded
    sizes = _sizes(call) | more
    args = [
        replace(arg, shape=tuple(sizes.get(size, size) for size in shape))
        for arg, shape in zip(call.args, _shapes(call, as_recorded=True), strict=True)
        if isinstance(arg, TensorSpec)
    ]
    recorded = replace(call.recorded, sizes=tuple(sorted(sizes.items())), with_numbers=with_numbers)
    return replace(call, args=tuple(args), recorded=recorded, timed=False)
