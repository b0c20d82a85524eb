"""What the parent asks the judge: the worker that holds the original and the oracle, and no candidate."""

from dataclasses import dataclass, field
from pathlib import Path

from xeforge.facts import Precision, Trace
from xeforge.gate.verdict import Rejection
from xeforge.problem import Call, TensorSpec
from xeforge.runtime.messages import (
    Case,
    Draw,
    Drive,
    Offence,
    Program,
    Recording,
    Rehearsal,
    Sighting,
    Stored,
    Weight,
)
from xeforge.runtime.worker import Task


@dataclass(frozen=True)
class Oracle:
    """The truth comes from the reference, else from the original in wider types, else from the original."""

    original: Program
    reference: Program | None
    widen: bool
    precision: Precision


@dataclass(frozen=True)
class Defaults:
    """What the file's own `get_init_inputs` and `get_inputs` give. Values travel as Python literals."""

    init_args: str | None
    args: tuple[TensorSpec | str, ...] | None
    builds_inputs: bool  # its class has `get_example_inputs`


@dataclass(frozen=True)
class Vetting:
    """How the original does on a run of cases."""

    fault: Rejection | None = None
    is_undefined: bool = False  # the oracle has no answer here, so the fault is not the original's
    trace: Trace = field(default_factory=Trace)
    sightings: tuple[Sighting, ...] = ()
    output_dtypes: tuple[str, ...] = ()
    mutates_weights: bool = False
    error: float = 0.0
    writers: frozenset[str] = frozenset()  # the kernels that stored something
    indefinite: tuple[str, ...] = ()  # a recorded call's results with elements that cannot be compared
    void: tuple[str, ...] = ()  # those with no other elements

    @property
    def offences(self) -> set[Offence]:
        return {sighting.offence for sighting in self.sightings}


@dataclass(frozen=True)
class Submission:
    oracle: Oracle
    draw: Draw
    folder: Path
    results: tuple[Stored, ...]
    is_input: bool = False  # from a recorded input or its portable form, which may be as unsteady as it is
    footprints: tuple[Stored, ...] = ()
    is_retiled: bool = False  # its programs divide the work otherwise than the original's


@dataclass(frozen=True)
class Ruling:
    rejection: Rejection | None = None
    error: float = 0.0
    is_conclusive: bool = True
    unsteady: tuple[str, ...] = ()  # results that were left out, since the original does not repeat them


_JUDGE = "xeforge.gate.judge"
DEFAULTS: Task[tuple[Program, Call, bool], Defaults] = Task(f"{_JUDGE}.inspection:defaults", Defaults)
WEIGHTS: Task[tuple[Program, Call], tuple[Weight, ...]] = Task(
    f"{_JUDGE}.inspection:weights", tuple[Weight, ...]
)
DRIVE: Task[Drive, Recording] = Task("xeforge.runtime.inside.calls.driving:drive", Recording)
REHEARSE: Task[tuple[Program, Draw], Rehearsal] = Task(f"{_JUDGE}.rulings:rehearse", Rehearsal)
VET: Task[tuple[Oracle, tuple[Case, ...]], Vetting] = Task(f"{_JUDGE}.rulings:vet", Vetting)
RULE: Task[Submission, Ruling] = Task(f"{_JUDGE}.rulings:rule", Ruling)
VARIES: Task[tuple[Oracle, tuple[Draw, ...]], bool] = Task(f"{_JUDGE}.rulings:varies", bool)
