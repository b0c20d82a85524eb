"""One problem's cases: those of the battery that its original handles."""

import contextlib
import functools
import itertools
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import get_args

from xeforge.gate import cases
from xeforge.gate.findings import Probe
from xeforge.gate.original import draw_for, program_count, vet, within_programs
from xeforge.gate.questions import Vetting
from xeforge.gate.rehearsing import behaves_as
from xeforge.problem import Call, is_small, resize
from xeforge.runtime.lab import Lab
from xeforge.runtime.messages import Case, Distribution, Draw, Values
from xeforge.runtime.worker import WorkerError

# On the interpreter: cases that vary values need few programs, and those that vary shapes need many.
_FEW_PROGRAMS = 30
_MANY_PROGRAMS = 400
_TALL_PROGRAMS = 3500
_REDRAWS = 8


class Battery:
    def __init__(self, probe: Probe, lab: Lab) -> None:
        self._probe, self._lab, self._original = probe, lab, probe.oracle.original
        self._vetted: dict[str, Vetting] = {}

    @functools.cached_property
    def sequences(self) -> list[tuple[Case, ...]]:
        """Drawn once, so that the judge can reuse its oracle for each finalist."""
        probe, main, light = self._probe, self._probe.timed[0].call, self._light
        shapes = list(self.draws([next(resize(main, "tiny"))]))
        if not self._lab.target.present:  # there, the benchmark size itself is tall and long
            shapes += [*self._tall(main), *self.draws(cases.long(main))]
        proposed = [
            *cases.value_cases(light),
            *cases.strided(light[-1]),
            cases.later_calls(light[-1]),
            *((Case(draw),) for draw in (*shapes, *probe.declared)),
            *((Case(cases.fresh(draw, 1, "wide")),) for draw in probe.declared if not is_small(draw.call)),
        ]
        return [handled for sequence in proposed for handled in self._handled_start(sequence)]

    @functools.cached_property
    def for_caches(self) -> list[tuple[Case, ...]]:
        """More cases, for a candidate that keeps something from one call to the next."""
        return self._handled_start(cases.one_weight_at_a_time(self._light[-1]))

    def draws(self, calls: Iterable[Call], most: int = _MANY_PROGRAMS) -> Iterator[Draw]:
        """Draws near those calls, where the original handles one in reasonable time."""
        for draw in self._built(calls):
            for version in within_programs(self._lab, self._original, draw, most):
                if self._programs(version) <= 2 * most and self.handles((Case(version),)):
                    yield version
                    break

    def vet(self, sequence: tuple[Case, ...]) -> Vetting:
        key = repr(sequence)
        if key not in self._vetted:
            self._vetted[key] = vet(self._lab, self._probe.oracle, *sequence)
        return self._vetted[key]

    def handles(self, sequence: tuple[Case, ...]) -> bool:
        return self.vet(sequence).fault is None

    @functools.cached_property
    def _light(self) -> tuple[Draw, ...]:
        return tuple(
            next(
                version
                for version in within_programs(self._lab, self._original, draw, _FEW_PROGRAMS)
                if version is draw or self.handles((Case(version),))
            )
            for draw in self._probe.screens
        )

    def _tall(self, main: Call) -> list[Draw]:
        """Its rows are the point of it, so it loses some only as a last resort."""
        calls = list(cases.tall(main))
        for draw in self._built(calls):
            if self._programs(draw) <= _TALL_PROGRAMS and self.handles((Case(draw),)):
                return [draw]
        return list(self.draws(calls[:1]))

    def _built(self, calls: Iterable[Call]) -> Iterator[Draw]:
        plain = self._probe.screens[0]
        for call in calls:
            with contextlib.suppress(WorkerError):
                draw = draw_for(self._lab, self._original, call, builds_inputs=plain.builder is not None)
                yield cases.fresh(draw, secrets.randbits(1), plain.values)

    def _programs(self, draw: Draw) -> int:
        return program_count(self._lab, self._original, draw)

    def _handled_start(self, sequence: tuple[Case, ...]) -> list[tuple[Case, ...]]:
        """As much of the sequence as the original handles, if any."""
        starts = (sequence[:length] for length in range(len(sequence), 0, -1))
        return list(itertools.islice(filter(self.handles, starts), 1))


class RecordedBattery(Battery):
    """The driver's own calls, and the light ones again with other values and without gradients."""

    @functools.cached_property
    def sequences(self) -> list[tuple[Case, ...]]:
        screens = self._probe.screens
        found: list[tuple[Case, ...]] = [(Case(draw),) for draw in self._probe.declared]
        for place, screen in enumerate(screens):
            recorded = self.vet((Case(screen),))
            found += [each for each in self._derived(screen, place) if behaves_as(self.vet(each), recorded)]
            # Zeros would also hide a candidate's own missing fill or mask.
            poisoned = replace(screen, allowances=screen.allowances - {"zeroed memory", "zeroed strays"})
            if poisoned != screen and not screen.sample and self.handles((Case(poisoned),)):
                found.append((Case(poisoned),))
        return found

    @functools.cached_property
    def for_caches(self) -> list[tuple[Case, ...]]:
        return []  # weights are arguments here, and the later call changes them all

    def _derived(self, screen: Draw, place: int) -> Iterator[tuple[Case, ...]]:
        """A file of many entries gets fewer distributions on each, and other ones on the next."""
        others: list[Values] = list(get_args(Distribution)[1:])
        count = 0 if screen.sample else max(_REDRAWS // len(self._probe.screens), 1)
        for number in range(min(count, len(others))):
            yield (Case(cases.fresh(screen, place + number, others[(place * count + number) % len(others)])),)
        first, second = (cases.fresh(screen, place + number, "similar") for number in (0, 1))
        yield (Case(replace(second, values="normal")),)
        if screen.seed % 2:  # a ragged version of a screen before it
            return
        yield Case(first), Case(second, reuse="same weights")
        if (recorded := screen.call.recorded) and recorded.gradients != "none":
            call = replace(screen.call, recorded=replace(recorded, gradients="none"))
            yield (Case(replace(first, call=call)),)
