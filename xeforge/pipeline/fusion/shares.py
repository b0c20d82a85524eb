"""Shares tuning samples out among kernels, by what each has gained."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Kernel = TypeVar("Kernel", bound=Hashable)

SAMPLES_A_ROUND = 16
_IDLE_ROUNDS = 2
_NOISE = 0.01


def sample_by_reward(
    untried: Mapping[Kernel, int],
    best_ms: Callable[[Kernel], float],
    sample: Callable[[Mapping[Kernel, int]], None],
) -> None:
    """Rounds of samples, until they stop paying. Half of each goes to the last round's winner.

    `sample` times that many more configs of each kernel, which may lower its `best_ms`.
    """
    left, winner, idle = dict(untried), None, 0
    while idle < _IDLE_ROUNDS and (open_kernels := [kernel for kernel in left if left[kernel]]):
        reward = SAMPLES_A_ROUND // 2 if winner in open_kernels else 0
        even = math.ceil((SAMPLES_A_ROUND - reward) / len(open_kernels))
        counts = {kernel: min(even + reward * (kernel == winner), left[kernel]) for kernel in open_kernels}
        before = {kernel: best_ms(kernel) for kernel in left}
        sample(counts)
        left |= {kernel: left[kernel] - count for kernel, count in counts.items()}
        gains = {kernel: before[kernel] - best_ms(kernel) for kernel in left}
        paid = sum(gains.values()) > _NOISE * sum(before.values())
        winner, idle = (max(gains, key=gains.__getitem__), 0) if paid else (None, idle + 1)
