"""Retraces the way to a result: each step's diff and gain, the cases it passed, and its builds."""

import difflib
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields

from xeforge.facts import Build, Scalar
from xeforge.knowledge import Knowledge
from xeforge.llm.profile import describe_config
from xeforge.pipeline.candidates import Candidate
from xeforge.pipeline.estimate import traffic
from xeforge.pipeline.results import Account, Change, Citation, Compiled, Roof, Step, Work
from xeforge.pipeline.trials import Trials

_NO_FACTS = ("kernel", "recipe", "compile_check")


def account_for(trials: Trials, winner: Candidate, builds: Iterable[Build]) -> Account:
    gate, target = trials.gate, trials.gate.lab.target
    device, dtype = target.device, gate.probe.timed[0].call.dtype or "float32"
    original = gate.probe.problem.kernel.source
    roof = Roof(dtype, device.peak_flops(dtype), device.bandwidth)
    return Account(
        device.title,
        f"torch {target.machine.torch}, {target.toolchain_name}",
        text_digest(original),
        tuple(_steps(trials, winner)),
        citations(winner.draft.changes, trials.context().knowledge),
        gate.cases_passed(winner.screened.program),
        tuple(map(_compiled, builds)),
        _work(trials, trials.baseline),
        _work(trials, winner),
        # A mean time over several shapes belongs to no one count of operations.
        None if trials.is_measured and len(gate.probe.timed) > 1 else roof,
    )


def text_digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()


def hunks(before: str, after: str) -> str:
    """A unified diff to read, without the two lines that name files."""
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="")
    return "\n".join(list(lines)[2:])


def citations(changes: Iterable[Change], knowledge: Knowledge) -> tuple[Citation, ...]:
    cited = {name for change in changes for name in change.knowledge}
    entries = (*knowledge.constraints, *knowledge.patterns)
    return tuple(Citation(entry.id, entry.text, entry.source) for entry in entries if entry.id in cited)


def _lineage(trials: Trials, winner: Candidate) -> list[Candidate]:
    """The candidates that the winner grew from, and itself. Not every change had a candidate of its own."""
    changes, lineage = winner.draft.changes, []
    for count in range(1, len(changes)):
        alike = [each for each in trials.passed if each.draft.changes == changes[:count]]
        # Rivals may give the same reason, but an ancestor holds the very same record.
        ancestors = [each for each in alike if each.draft.changes[-1] is changes[count - 1]]
        lineage += (ancestors or alike)[:1]
    return [*lineage, winner] if changes else []


def _steps(trials: Trials, winner: Candidate) -> Iterator[Step]:
    source, told = trials.gate.probe.problem.kernel.source, 0
    for candidate in _lineage(trials, winner):
        changes = candidate.draft.changes
        yield Step(
            changes[told:], hunks(source, candidate.source), candidate.speedup, _work(trials, candidate)
        )
        source, told = candidate.source, len(changes)


def _work(trials: Trials, candidate: Candidate) -> Work:
    return Work(*traffic(trials.entry_trace(candidate), candidate.idle_kernels), candidate.flops)


def _compiled(build: Build) -> Compiled:
    facts: dict[str, Scalar] = {}
    if build.dots:
        facts["dots"] = ", ".join(dict.fromkeys(f"{dot.m}x{dot.n}x{dot.k} {dot.dtype}" for dot in build.dots))
    for field in fields(build):
        if field.name not in _NO_FACTS and isinstance(value := getattr(build, field.name), int | float | str):
            facts[field.name] = value
    return Compiled(build.kernel, describe_config(build.config), facts)
