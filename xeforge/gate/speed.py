"""Decides from paired timings whether one program beats another."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.facts import Trace
from xeforge.knowledge import Device

_MARGIN = 1.01  # two copies of one kernel can differ by this much for a whole race
_Z = 2.6  # one-sided, about 1 in 200


@dataclass(frozen=True)
class Speedup:
    """The median ratio of paired times, and its confidence bounds."""

    median: float
    low: float
    high: float

    @property
    def is_gain(self) -> bool:
        return self.low > _MARGIN

    @property
    def is_loss(self) -> bool:
        return self.high < 1 / _MARGIN

    @property
    def needs_more_rounds(self) -> bool:
        return not self.is_gain and self.median > _MARGIN


def speedup(incumbent: Sequence[float], candidate: Sequence[float]) -> Speedup:
    """Bounds come from order statistics, so outliers and drift need no model."""
    ratios = sorted(old / new for old, new in zip(incumbent, candidate, strict=True) if old > 0 and new > 0)
    if not ratios:
        return Speedup(1.0, 0.0, math.inf)
    outside = math.floor((len(ratios) - _Z * math.sqrt(len(ratios))) / 2)
    if outside < 1:
        return Speedup(statistics.median(ratios), 0.0, math.inf)
    return Speedup(statistics.median(ratios), ratios[outside - 1], ratios[-outside])


def least_ms(trace: Trace, device: Device) -> float:
    """The time to read the inputs and write the outputs once. Algebra can remove anything else."""
    tensors = [facts for launch in trace.launches for facts in launch.tensors.values()]
    tensors += [
        facts for operator in trace.operators if operator.kind != "view" for facts in operator.tensors
    ]
    sizes: dict[int, int] = {}
    for facts in tensors:
        if facts.role in ("input", "output"):
            sizes[facts.buffer] = min(facts.nbytes, sizes.get(facts.buffer, facts.nbytes))
    # What is written last may still be in the cache when the clock stops.
    return max(sum(sizes.values()) - (device.l2_bytes or 0), 0) / device.bandwidth * 1000
