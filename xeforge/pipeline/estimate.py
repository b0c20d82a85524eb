"""A rough time from bytes, operations and launches, for ranking candidates that cannot be timed."""

from xeforge.facts import Launch, TensorFacts, Trace
from xeforge.knowledge import Device

_LAUNCH_SECONDS = 5e-6


def estimated_seconds(
    trace: Trace, flops: float, dtype: str, device: Device, idle_kernels: frozenset[str] = frozenset()
) -> float:
    """It ignores tiles, caches and spills, so it sees only work that was plainly added or removed."""
    launches, moved = traffic(trace, idle_kernels)
    return max(launches, 1) * _LAUNCH_SECONDS + moved / device.bandwidth + flops / device.peak_flops(dtype)


def traffic(trace: Trace, idle_kernels: frozenset[str]) -> tuple[int, int]:
    """The launches of one call, PyTorch's included, and the bytes of the tensors that they are given."""
    steps: list[tuple[TensorFacts, ...]] = []
    for event in trace.events:
        if isinstance(event, Launch):
            steps.append(() if event.kernel in idle_kernels else tuple(dict.fromkeys(event.tensors.values())))
        elif event.kind != "view" and "empty" not in event.name:
            steps.append(event.tensors)
    return len(steps), sum(facts.nbytes for step in steps for facts in step)
