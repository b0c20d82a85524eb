"""Times a plan's kernels under some of their configs, and never the same work twice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from xeforge import codegen
from xeforge.facts import Config, Launch
from xeforge.graph import Plan
from xeforge.pipeline.candidates import Draft
from xeforge.pipeline.fusion.shares import sample_by_reward
from xeforge.pipeline.trials import Trials
from xeforge.pipeline.tuning import config_times
from xeforge.runtime.messages import Program

_FIRST_SAMPLES = 4


@dataclass(eq=False)
class _Segment:
    """One piece of work, in whichever schemes and layers it appears."""

    space: tuple[Config, ...]
    times: list[float] = field(default_factory=list)  # of its first configs; infinite where unusable

    @property
    def best(self) -> Config:
        return self.space[self.times.index(min(self.times)) if self.times else 0]


class Sampler:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._segments: dict[str, _Segment] = {}

    def tuned(self, plan: Plan, thoroughly: bool) -> Plan:
        """The plan with each kernel's fastest known config."""
        segments = self._segments_of(plan)
        names = {segment: name for name, segment in segments.items()}

        def sample(counts: Mapping[_Segment, int]) -> None:
            batches = {each: each.space[len(each.times) :][:count] for each, count in counts.items()}
            if spaces := {names[each]: list(batch) for each, batch in batches.items() if batch}:
                program = self._program(codegen.with_configs(plan, spaces))
                times = config_times(self._trials, program, spaces, self._trials.gate.probe.timed[0])
                for name, batch in spaces.items():
                    found = times.get(name, {})
                    segments[name].times += [found.get(number, math.inf) for number in range(len(batch))]

        def best_ms(segment: _Segment) -> float:
            return min(segment.times) * list(segments.values()).count(segment)

        sample({each: _FIRST_SAMPLES for each in names if not each.times})
        if thoroughly:
            usable = [each for each in names if math.isfinite(best_ms(each))]
            sample_by_reward({each: len(each.space) - len(each.times) for each in usable}, best_ms, sample)
        return codegen.with_configs(plan, {name: [each.best] for name, each in segments.items()})

    def _segments_of(self, plan: Plan) -> dict[str, _Segment]:
        gate = self._trials.gate
        spaces = {each.kernel: each.space for each in codegen.tunables(plan, self._trials.context())}
        launches = gate.compile(self._program(plan), gate.probe.timed[0], build=False).launches
        return {
            launch.kernel: self._segments.setdefault(_fingerprint(launch, space), _Segment(space))
            for launch in launches
            if (space := spaces.get(launch.kernel))
        }

    def _program(self, plan: Plan) -> Program:
        return self._trials.gate.program(self._trials.source_of(Draft(plan)))


def _fingerprint(launch: Launch, space: tuple[Config, ...]) -> str:
    """A kernel is named for its operators, with a number where the name is taken."""
    tensors = [(facts.shape, facts.strides, facts.dtype) for facts in launch.tensors.values()]
    return repr((launch.kernel.rstrip("_0123456789"), tensors, space))
