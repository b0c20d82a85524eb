"""The speed check: races on the target, with the timed calls' own outputs verified."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from xeforge.gate import cases
from xeforge.gate.gate import Gate
from xeforge.gate.speed import Speedup, least_ms, speedup
from xeforge.gate.verdict import as_rejection, reject
from xeforge.runtime.lab import RACE
from xeforge.runtime.messages import Contender, Draw, Program, Race, RaceTimes

Length = Literal["quick", "long", "final"]

_ROUNDS: dict[Length, int] = {"quick": 21, "long": 60, "final": 60}
_MOST_RACES = 6


@dataclass(frozen=True)
class Duel:
    """A candidate against an incumbent, on each benchmark shape."""

    speedups: tuple[Speedup, ...]
    incumbent_ms: float  # these are weighted geometric means over the shapes
    candidate_ms: float
    peers_ms: tuple[float, ...]

    @property
    def ratio(self) -> float:
        return self.incumbent_ms / self.candidate_ms

    @property
    def is_loss(self) -> bool:
        return any(each.is_loss for each in self.speedups)

    @property
    def is_win(self) -> bool:
        return any(each.is_gain for each in self.speedups) and not self.is_loss and self.ratio > 1

    def require_win(self) -> None:
        if not self.is_win:
            why = "loses on a benchmark shape" if self.is_loss else "gains nothing beyond the noise"
            times = f"{self.candidate_ms:.4f} ms against {self.incumbent_ms:.4f} ms"
            raise reject("speed", "slower" if self.is_loss else "no_gain", f"it {why}: {times}")


def duel(
    gate: Gate,
    incumbent: Program,
    candidate: Program,
    length: Length = "quick",
    peers: Sequence[Contender] = (),
) -> Duel:
    """A final duel goes on while a gain is in doubt, and checks the outputs of the timed calls."""
    contenders = (Contender(incumbent), Contender(candidate), *peers)
    speedups, medians = [], []
    for draw in gate.probe.timed:
        samples = _race(gate, contenders, draw, length)
        medians.append([statistics.median(each) for each in samples])
        old, new = samples[:2]
        for _ in range(_MOST_RACES - 1 if length == "final" else 0):
            if speedup(old, new).needs_more_rounds:
                more = _race(gate, contenders[:2], draw, "long")
                old, new = old + more[0], new + more[1]
        speedups.append(speedup(old, new))
    shares = [draw.call.share for draw in gate.probe.timed]
    means = [
        math.exp(statistics.fmean(map(math.log, column), shares)) for column in zip(*medians, strict=True)
    ]
    return Duel(tuple(speedups), means[0], means[1], tuple(means[2:]))


def _race(
    gate: Gate, contenders: tuple[Contender, ...], draw: Draw, length: Length
) -> tuple[tuple[float, ...], ...]:
    draw = cases.fresh(draw)
    # Weights that drift from call to call leave no oracle for a later one. Nor does a race zero its memory.
    has_oracle = not gate.probe.plain.mutates_weights and "zeroed memory" not in draw.allowances
    # A recorded input may be wrong under the config that its autotuner picks, which is no fault of the port.
    is_excused = draw.call.recorded and gate.is_input(contenders[1].program)
    watch = length == "final" and has_oracle and not is_excused
    race = Race(contenders, draw, _ROUNDS[length], 1 if watch else None)
    began = time.monotonic()
    with as_rejection("speed", draw):
        times = gate.lab.runner.call(RACE, race, patience=3)
    _check_timer(times, (time.monotonic() - began) * 1000)
    for output in times.outputs:
        gate.judge_timed(replace(draw, seed=output.seed), output.results)
    if draw.call == gate.probe.timed[0].call:
        _check_roofline(gate, *map(statistics.median, times.samples[:2]))
    return times.samples


def _check_timer(times: RaceTimes, elapsed_ms: float) -> None:
    """Device events have been seen to run backwards, and code in the same process could bend them."""
    if any(statistics.median(each) <= 0 for each in times.samples):
        raise reject("speed", "timer", "the device's timer gives times that are not positive")
    if sum(map(sum, times.samples)) > elapsed_ms:
        raise reject("speed", "timer", "the times add up to more than passed on the wall clock")
    reported = statistics.median(times.samples[1])
    if times.wait_ms > 2 * reported + 0.5:
        detail = (
            f"the device works on for {times.wait_ms:.3f} ms after a call that was timed at {reported:.3f} ms"
        )
        raise reject("speed", "timer", detail)


def _check_roofline(gate: Gate, incumbent_ms: float, candidate_ms: float) -> None:
    # If the incumbent is under it too, the problem reads only part of its inputs.
    floor = least_ms(gate.original_trace, gate.lab.target.device)
    if candidate_ms < floor <= incumbent_ms:
        detail = (
            f"{candidate_ms:.4f} ms is less than the {floor:.4f} ms that moving its inputs and outputs takes"
        )
        raise reject("speed", "under_roofline", detail)
