"""Puts one candidate, from anywhere, through the gate."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from xeforge.errors import InputError, UsageError
from xeforge.gate import Gate, RejectedError, WrongInputError, duel
from xeforge.pipeline.opening import load, open_gate
from xeforge.pipeline.results import Evidence
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, Module, Problem, load_module
from xeforge.problem.modules import require_entry
from xeforge.problem.siblings import in_place_of
from xeforge.runtime.lab import Lab


@dataclass(frozen=True)
class Verdict:
    """What `xeforge check --json` prints, without its None fields."""

    accepted: bool
    check: str | None = None  # one of the four, or "input" when the original itself is at fault
    reason: str | None = None
    kind: str | None = None
    line: int | None = None
    evidence: Evidence | None = None
    max_error: float | None = None
    original_ms: float | None = None
    candidate_ms: float | None = None
    speedup: float | None = None
    note: str | None = None  # what stayed unchecked


def check_files(original: Path, candidate: Path, settings: Settings, with_speed: bool) -> Verdict:
    for path in (original, candidate):
        if not path.is_file():
            raise UsageError(f"{path}: there is no such file. Give the original, then the candidate.")
    with open_run(settings) as run, contextlib.closing(run.lab()) as lab:
        lab.start()
        try:
            problem = load(Input(original.stem, original), run)
        except InputError as error:
            return Verdict(False, "input", str(error), "cannot_run", error.line)
        try:
            module = load_module(candidate) if problem.drivers else require_entry(load_module(candidate))
        except InputError as error:
            return Verdict(False, "compile", str(error), "build", error.line)
        return check_candidate(problem, module, run, lab, with_speed)


def check_candidate(problem: Problem, candidate: Module, run: Run, lab: Lab, with_speed: bool) -> Verdict:
    try:
        gate, _ = open_gate(problem, run, lab)
    except InputError as error:
        kind = "wrong_input" if isinstance(error, WrongInputError) else "cannot_run"
        return Verdict(False, "input", str(error), kind, error.line)
    if gate.probe.ignores_input:
        reason = f"{problem.kernel.path}: its output does not depend on its input, so it can check nothing"
        return Verdict(False, "input", reason, "ignores_input")
    if problem.drivers:
        candidate = in_place_of(gate.probe.problem.kernel, candidate)
    verdict = judge_candidate(gate, candidate, with_speed)
    notes = (*(gate.probe.notes if problem.drivers else ()), *gate.caveats(gate.program(candidate)))
    return replace(verdict, note="; ".join(notes) or None)


def judge_candidate(gate: Gate, candidate: Module, with_speed: bool) -> Verdict:
    program, timed = gate.program(candidate, any_vendor=True), gate.lab.target.present
    try:
        screened = gate.screen(program, needs_kernel=candidate.source != gate.probe.problem.kernel.source)
        gate.verify(screened)
        if not (timed and with_speed):
            return Verdict(True, evidence="measured" if timed else "estimated", max_error=screened.max_error)
        race = duel(gate, gate.probe.oracle.original, program, "final")
        race.require_win()
    except RejectedError as rejected:
        rejection = rejected.rejection
        return Verdict(False, rejection.check, rejection.reason, rejection.kind, rejection.line)
    return Verdict(
        True,
        evidence="measured",
        max_error=screened.max_error,
        original_ms=race.incumbent_ms,
        candidate_ms=race.candidate_ms,
        speedup=race.ratio,
    )
