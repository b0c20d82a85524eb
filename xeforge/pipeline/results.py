"""What became of one kernel. Run folders store these records, so fields may be added but not changed."""

from dataclasses import dataclass
from typing import Literal

from xeforge.facts import Config, Scalar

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
class Rival:
    """A change that was rated and did not reach the result. On the card, its values may be unchecked."""

    rule: str
    reason: str
    speedup: float  # over the input; measured or estimated, as the row's evidence says
    is_bold: bool = False  # only a measurement could justify it


@dataclass(frozen=True)
class StageReport:
    name: str
    summary: str
    changes: tuple[Change, ...] = ()  # those that reached the result
    refusals: tuple[Refusal, ...] = ()
    rivals: tuple[Rival, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    """A candidate as it is stored. Only a result has passed every check."""

    source: str
    changes: tuple[Change, ...]
    speedup: float = 1.0
    certain: bool = True
    flops: float = 0.0
    is_algebraic: bool = False
    idle_kernels: tuple[str, ...] = ()
    plan_configs: dict[str, tuple[Config, ...]] | None = None  # None unless it was generated from a plan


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
class Work:
    """One call at the benchmark size. It is counted, never measured."""

    launches: int
    bytes: int  # of every tensor that each launch is given
    flops: float  # 0 where neither a reference nor a spec gives it


@dataclass(frozen=True)
class Step:
    """From one candidate to the next, on the way to the result."""

    changes: tuple[Change, ...]
    diff: str
    speedup: float | None = None  # over the input, so far; measured or estimated, as the row's evidence says
    work: Work | None = None


@dataclass(frozen=True)
class Citation:
    id: str
    text: str
    source: str


@dataclass(frozen=True)
class Compiled:
    kernel: str
    config: str
    facts: dict[str, Scalar]  # by their names in `Build`


@dataclass(frozen=True)
class Roof:
    dtype: str
    flops_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class Account:
    """How the result came about, and what it passed."""

    device_title: str = ""
    toolchain: str = ""
    input_sha256: str | None = None  # of the input's text
    steps: tuple[Step, ...] = ()
    citations: tuple[Citation, ...] = ()
    cases: tuple[str, ...] = ()
    builds: tuple[Compiled, ...] = ()
    before: Work | None = None
    after: Work | None = None
    roof: Roof | None = None


@dataclass(frozen=True)
class Hindsight:
    """How the choice that was made without the card did on it."""

    lag: float | None  # its time over the confirmed result's; None if the gate refused it there


@dataclass(frozen=True)
class Outcome:
    row: Row
    source: str | None = None  # None when it failed
    stages: tuple[StageReport, ...] = ()
    finalists: tuple[Snapshot, ...] = ()  # worth timing on the real card
    is_settled: bool = True  # False where trying again may give more: an outage, a missing package
    account: Account = Account()
    hindsight: Hindsight | None = None

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(change for step in self.account.steps for change in step.changes)

    @property
    def chosen(self) -> Snapshot | None:
        """The finalist that became the result. None if the input did, or its portable form."""
        return next((each for each in self.finalists if each.changes == self.changes), None)
