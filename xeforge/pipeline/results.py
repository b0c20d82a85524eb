"""What became of one kernel. Run folders store these records, so fields may be added but not changed."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["improved", "ported", "unchanged", "unverified", "failed"]
Evidence = Literal["measured", "estimated"]


@dataclass(frozen=True)
class Change:
    stage: str
    rule: str  # "model" for a model's proposal
    reason: str
    knowledge: tuple[str, ...] = ()


@dataclass(frozen=True)
class Refusal:
    rule: str
    check: str
    kind: str
    reason: str


@dataclass(frozen=True)
class StageReport:
    name: str
    summary: str
    changes: tuple[Change, ...] = ()  # those that reached the result
    refusals: tuple[Refusal, ...] = ()


@dataclass(frozen=True)
class Finalist:
    """A candidate worth timing on the real card. It passed the screen; only a result passed everything."""

    source: str
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Row:
    """One line of the CSV, in its order. None is a cell that was not measured."""

    kernel: str
    device: str
    status: Status
    evidence: Evidence | None = None
    original_ms: float | None = None
    ported_ms: float | None = None
    eager_ms: float | None = None
    compile_ms: float | None = None
    speedup: float | None = None
    speedup_vs_eager: float | None = None
    speedup_vs_compile: float | None = None
    estimated_speedup: float | None = None
    max_error: float | None = None
    stages: tuple[str, ...] = ()
    uses_library: bool | None = None
    model_calls: int = 0
    cost_usd: float | None = None
    seconds: float = 0.0
    note: str = ""
    compile_check: str | None = None
    algebraic: bool | None = None
    model_tokens: int = 0


@dataclass(frozen=True)
class Outcome:
    row: Row
    source: str | None = None  # None when it failed
    stages: tuple[StageReport, ...] = ()
    finalists: tuple[Finalist, ...] = ()
    is_settled: bool = True  # False where trying again may give more: an outage, a missing package
