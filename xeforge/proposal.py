"""What a rule is given, and what it hands back."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from xeforge.facts import Config, Precision, Trace
from xeforge.knowledge import Device, Knowledge

Subject = TypeVar("Subject")  # source text for source rules, a plan for graph rules


@dataclass(frozen=True)
class Context:
    device: Device
    knowledge: Knowledge
    triton_version: str
    traces: tuple[Trace, ...] = ()  # of the code to be rewritten; the first is at benchmark size
    precision: Precision = "keep"
    weight_cache: bool = True
    frozen: frozenset[str] = frozenset()  # kernels that a function launches which no call runs


@dataclass(frozen=True)
class Proposal(Generic[Subject]):
    result: Subject
    reason: str  # one sentence: what changed, and why that helps
    knowledge: tuple[str, ...] = ()  # ids of the entries that it rests on
    certain: bool = True  # worth taking on this device even where it cannot be timed


@dataclass(frozen=True)
class Tunable:
    kernel: str
    current: Config
    space: tuple[Config, ...]  # legal on the device, the most promising first
    unmeasured: tuple[Config, ...] | None = None  # in its place when nothing can be timed; () changes nothing
