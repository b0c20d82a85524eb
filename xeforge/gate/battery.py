"""One problem's cases: those of the battery that its original handles."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from xeforge.gate import cases
from xeforge.gate.original import draw_for, program_count, vet, within_programs
from xeforge.gate.probe import Probe
from xeforge.gate.questions import Vetting
from xeforge.problem import Call, is_small, resize
from xeforge.runtime.lab import Lab
from xeforge.runtime.messages import Case, Draw
from xeforge.runtime.worker import WorkerError

# On the interpreter: cases that vary values need few programs, and those that vary shapes need many.
_FEW_PROGRAMS = 30
_MANY_PROGRAMS = 700


class Battery:
    def __init__(self, probe: Probe, lab: Lab) -> None:
        self._probe, self._lab, self._original = probe, lab, probe.oracle.original
        self._vetted: dict[str, Vetting] = {}

    @functools.cached_property
    def sequences(self) -> list[tuple[Case, ...]]:
        """Drawn once, so that the judge can reuse its oracle for each finalist."""
        probe, main = self._probe, self._probe.timed[0].call
        light = tuple(map(self._lighter, probe.screens))
        shapes = [next(resize(main, "tiny")), *([] if self._lab.target.present else cases.stretched(main))]
        proposed = [
            *cases.value_cases(light),
            (Case(replace(cases.fresh(light[-1]), strided=True)),),
            *cases.later_calls(light[-1]),
            *((Case(cases.fresh(draw, place)),) for place, draw in enumerate(self.draws(shapes))),
            *((Case(draw),) for draw in probe.declared),
            *((Case(cases.fresh(draw, 1, "wide")),) for draw in probe.declared if not is_small(draw.call)),
        ]
        return list(filter(self.handles, proposed))

    def draws(self, calls: Iterable[Call]) -> Iterator[Draw]:
        """Draws for those calls that the original can be built for, and run for in reasonable time."""
        lab, plain = self._lab, self._probe.screens[0]
        for call in calls:
            with contextlib.suppress(WorkerError):
                draw = draw_for(lab, self._original, call, builds_inputs=plain.builder is not None)
                draw = within_programs(
                    lab, self._original, replace(draw, values=plain.values), _MANY_PROGRAMS
                )
                if program_count(lab, self._original, draw) <= 2 * _MANY_PROGRAMS:
                    yield draw

    def vet(self, sequence: tuple[Case, ...]) -> Vetting:
        key = repr(sequence)
        if key not in self._vetted:
            self._vetted[key] = vet(self._lab, self._probe.oracle, *sequence)
        return self._vetted[key]

    def handles(self, sequence: tuple[Case, ...]) -> bool:
        return self.vet(sequence).fault is None

    def _lighter(self, draw: Draw) -> Draw:
        lighter = within_programs(self._lab, self._original, draw, _FEW_PROGRAMS)
        return lighter if self.handles((Case(lighter),)) else draw
