"""The GPUs of one host. A worker is shown one of them, so that code which says "cuda:0" stays on it."""

import os
from dataclasses import dataclass, field

from xeforge.runtime.messages import Gpu

_VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "xpu": "ZE_AFFINITY_MASK"}
_SELECTOR = "ONEAPI_DEVICE_SELECTOR"


@dataclass(frozen=True)
class Card:
    name: str = "0"  # workers with the same name take turns
    environment: dict[str, str] = field(default_factory=dict)


def cards(gpu: Gpu) -> tuple[Card, ...]:
    """Those of the surveyed model, among the ones that this process may use."""
    variable = _VISIBLE[gpu.vendor]
    allowed = [name.strip() for name in os.environ.get(variable, "").split(",") if name.strip()]
    # Intel's selector counts after the mask, and one entry of the mask can stand for several tiles.
    selector = os.environ.get(_SELECTOR, "") if gpu.vendor == "xpu" else ""
    if len(gpu.indices) == 1 or selector or 0 < len(allowed) <= max(gpu.indices):
        return (Card("".join([*allowed[:1], selector]) or "0"),)
    names = (allowed[index] if allowed else str(index) for index in gpu.indices)
    return tuple(Card(name, {variable: name}) for name in names)
