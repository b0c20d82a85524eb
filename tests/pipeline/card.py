"""A simulated card for the measured path's logic: kernels run on the interpreter, and times are scripted.

Give it problems that are small even at their benchmark size.
"""

import time
from dataclasses import dataclass, replace

from xeforge.runtime.lab import DRY_RUN, PROFILE, RACE
from xeforge.runtime.messages import DryRun, RaceTimes


def with_card(run, lab, milliseconds):
    """The run as if its target were present. `milliseconds(source, trace)` is the time of one call.

    In `trace`, each launch's `config` is the one being timed. Keep times small: races sleep for them.
    Every lab of the new run uses the given lab's workers, so port one kernel at a time.
    """
    return replace(run, target=replace(run.target, present=True), site=_Site(lab, milliseconds))


@dataclass
class _Site:
    real: object
    milliseconds: object

    def card_count(self, target):
        return 1

    def default_jobs(self, target):
        return 1

    def lab(self, target, job, limits):
        return _Lab(self.real, target, _Runner(self.real, self.milliseconds))


@dataclass
class _Lab:
    real: object
    target: object
    runner: object

    def __getattr__(self, name):
        return getattr(self.real, name)

    def close(self):
        """The workers belong to the fixture."""

    interrupt = close


class _Runner:
    def __init__(self, lab, milliseconds):
        self._lab, self._milliseconds, self._traces = lab, milliseconds, {}

    def __getattr__(self, name):
        return getattr(self._lab.runner, name)

    def call(self, task, request, patience=1):
        if task is RACE:
            times = [self._fastest(each.program, request.draw) for each in request.contenders]
            time.sleep(sum(times) * request.rounds / 1000)  # the gate compares them with the wall clock
            return RaceTimes(tuple((each,) * request.rounds for each in times))
        if task is PROFILE:
            count = len(self._trace(request.program, request.draw).launches)
            times = [self._time(request.program, request.draw, number) for number in request.configs]
            return tuple((each / max(count, 1),) * count for each in times)
        return self._lab.runner.call(task, request, patience)

    def _fastest(self, program, draw):
        counts = [len(launch.configs) for launch in self._trace(program, draw).launches]
        return min(self._time(program, draw, number) for number in range(max([1, *counts])))

    def _time(self, program, draw, number):
        def under_config(event):
            configs = getattr(event, "configs", ())
            return replace(event, config=configs[min(number, len(configs) - 1)]) if configs else event

        trace = self._trace(program, draw)
        return self._milliseconds(
            program.module.source, replace(trace, events=tuple(map(under_config, trace.events)))
        )

    def _trace(self, program, draw):
        key = repr((program, draw.call))
        if key not in self._traces:
            self._traces[key] = self._lab.compiler.call(DRY_RUN, DryRun(program, draw, False))
        return self._traces[key]
