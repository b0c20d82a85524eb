"""Says what became of a kernel: its row, its stage reports, and the header of its file."""

import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from xeforge.gate import Duel
from xeforge.gate.structure import library_calls
from xeforge.knowledge import Device, Stage
from xeforge.knowledge.checks import Level
from xeforge.lint import lint_source
from xeforge.llm import Usage
from xeforge.pipeline.accounting import account_for, citations, hunks, text_digest
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.finishing import FINAL, Finish
from xeforge.pipeline.refining import Refiner
from xeforge.pipeline.results import Account, Change, Outcome, Rival, Row, StageReport, Step
from xeforge.pipeline.snapshots import snapshot
from xeforge.pipeline.trials import Trials
from xeforge.problem import Problem
from xeforge.proposal import Context

_KEPT_FINALISTS = 5
_MOST_FINDINGS = 5


def describe(
    trials: Trials,
    finish: Finish,
    finalists: Sequence[Candidate],
    stages: Sequence[Stage],
    refiner: Refiner | None,
    notes: Sequence[str],
) -> Outcome:
    winner, target, probe = finish.winner, trials.gate.lab.target, trials.gate.probe
    changes, usage = winner.draft.changes, refiner.usage if refiner else Usage()
    # The interpreter stands in for any vendor, so it passes code that only the card would refuse.
    flaws = lint_notes(winner.source, trials.context(), "error") if probe.problem.drivers else []
    doubts = []
    if flaws and not finish.timing:
        doubts = [f"it passed on the interpreter, but is not expected to run on the {target.device.title}"]
    row = Row(
        probe.problem.name,
        target.device.name,
        "unverified" if doubts else "ported" if changes else "unchanged",
        "measured" if finish.timing else "estimated",
        max_error=trials.gate.tested(winner.screened).max_error,
        stages=tuple(dict.fromkeys(change.stage for change in changes)),
        uses_library=library_calls(trials.entry_trace(winner)) > 0,
        model_calls=usage.calls,
        cost_usd=usage.cost_usd,
        note="; ".join((*doubts, *flaws, *notes, *_notes(trials, winner, refiner), *finish.notes)),
        compile_check=finish.compile_check,
        algebraic=winner.is_algebraic,
        model_tokens=usage.prompt_tokens + usage.completion_tokens,
    )
    if not probe.ignores_input:
        row = (
            _with_times(row, finish.timing)
            if finish.timing
            else replace(row, estimated_speedup=winner.speedup)
        )
    if finish.timing and finish.timing.is_win and winner is not trials.baseline:
        row = replace(row, status="improved")
    evidence = (
        "Checked and timed on that card." if finish.timing else "Checked on Triton's interpreter; not timed."
    )
    if doubts:
        evidence = "Unverified: not expected to run on that card."
    # A bold candidate cannot win unmeasured, but may on the real card.
    bold = [each for each in finalists if not trials.is_eligible(each)][:2]
    kept = dict.fromkeys([winner, *finalists[: _KEPT_FINALISTS - len(bold)], *bold])
    names = [*(stage.name for stage in stages), *([FINAL] if trials.refusals[FINAL] else [])]
    return Outcome(
        row,
        with_header(winner.source, target.device, evidence, changes) if changes else winner.source,
        tuple(_stage_report(name, trials, winner) for name in names),
        tuple(snapshot(each) for each in kept if each is not trials.baseline),
        is_settled=not (refiner and refiner.was_cut_short) and not _ran_short(trials),
        account=account_for(trials, winner, finish.builds),
    )


def describe_unverified(problem: Problem, context: Context, draft: Draft | None, note: str) -> Outcome:
    """For an input that could not be run. `draft` is its static port, if that changed anything."""
    device, original = context.device, problem.kernel.source
    account = Account(device.title, input_sha256=text_digest(original))
    if draft is None:
        return Outcome(Row(problem.name, device.name, "unchanged", note=note), original, account=account)
    source, changes = str(draft.body), draft.changes
    return Outcome(
        Row(problem.name, device.name, "unverified", note=note),
        with_header(source, device, "Unverified: it could not be run.", changes),
        account=replace(
            account,
            steps=(Step(changes, hunks(original, source)),),
            citations=citations(changes, context.knowledge),
        ),
    )


def with_header(source: str, device: Device, evidence: str, changes: Sequence[Change]) -> str:
    # Python reads an encoding from the first two lines, so no one else's words may stand there.
    lines = [f"# Ported by xeforge for the {device.title}. {evidence}", "#"]
    for change in changes:
        text = " ".join(f"{change.stage}: {change.reason}".split())
        lines += textwrap.wrap(text, 100, initial_indent="# - ", subsequent_indent="#   ")
    top = _top_comments(source)
    return top + "\n".join(lines) + "\n\n" + source.removeprefix(top)


def _top_comments(source: str) -> str:
    """A shebang or a licence notice stays first in its file."""
    comments = list(itertools.takewhile(lambda line: line.startswith("#"), source.split("\n")[:-1]))
    if any(word in line.casefold() for line in comments for word in ("copyright", "license", "licence")):
        top = "\n".join(comments) + "\n"
        return top + "\n" * source.startswith("\n", len(top))
    return comments[0] + "\n" if comments and comments[0].startswith("#!") else ""


def _with_times(row: Row, timing: Duel) -> Row:
    row = replace(row, original_ms=timing.incumbent_ms, ported_ms=timing.candidate_ms, speedup=timing.ratio)
    if not timing.peers_ms:
        return row
    eager, compiled = timing.peers_ms
    return replace(
        row,
        eager_ms=eager,
        compile_ms=compiled,
        speedup_vs_eager=eager / timing.candidate_ms,
        speedup_vs_compile=compiled / timing.candidate_ms,
    )


def _ran_short(trials: Trials) -> bool:
    """Whether a rule's candidate was lost to time or memory, which a quieter machine may have."""
    refusals = (refusal for each in trials.refusals.values() for refusal in each)
    return any(each.kind in ("timeout", "memory") and each.rule != "model" for each in refusals)


def lint_notes(source: str, context: Context, *levels: Level) -> list[str]:
    findings = lint_source(source, context.device, context.knowledge)
    return [f"lint: {each}" for each in findings if each.severity in levels][:_MOST_FINDINGS]


def _notes(trials: Trials, winner: Candidate, refiner: Refiner | None) -> list[str]:
    notes = list(trials.gate.caveats(winner.screened.program))
    operators = trials.entry_trace(winner).operators
    if left := dict.fromkeys(each.name for each in operators if each.kind == "compute" and each.on_input):
        notes.append(f"left in PyTorch: {', '.join(left)}")
    if winner is trials.baseline and not trials.gate.probe.ignores_input:
        notes.append(_why_kept(trials))
    if any(refusal.rule == "peers" for refusal in trials.refusals[FINAL]):
        notes.append("the PyTorch peers could not be timed")
    if refiner and refiner.was_cut_short:
        failures = [r.reason for each in trials.refusals.values() for r in each if r.kind == "no_reply"]
        notes.append(
            f"not every stage heard from the model: {failures[-1] if failures else 'its budget is spent'}"
        )
    return notes


def _why_kept(trials: Trials) -> str:
    refusals = [refusal for each in trials.refusals.values() for refusal in each if refusal.rule != "peers"]
    if last := next((each for each in trials.refusals[FINAL] if each in refusals), None):
        return f"the input came back, since the best candidate failed {last.check}: {last.reason}"
    if not all(map(trials.is_eligible, trials.passed)):
        return "a bolder candidate passed its screen, but only a measurement on the card could justify it"
    if refusals or len(trials.passed) > 1:
        return "no candidate was both right and better"
    if trials.baseline.draft.changes:
        return "it was made portable, and no stage found more to change"
    return "no stage found anything to change"


def _stage_report(name: str, trials: Trials, winner: Candidate) -> StageReport:
    changes = tuple(change for change in winner.draft.changes if change.stage == name)
    refusals = tuple(trials.refusals[name])
    passed = [each for each in trials.passed if each.draft.changes and each.draft.changes[-1].stage == name]
    rivals = tuple(
        Rival(last.rule, last.reason, each.speedup, not trials.is_eligible(each))
        for each in passed
        if each.draft.changes != winner.draft.changes[: len(each.draft.changes)]
        for last in each.draft.changes[-1:]
    )
    if changes:
        summary = " ".join(change.reason for change in changes)
    elif passed or refusals:
        summary = f"Nothing kept: {len(passed)} led to no better result, {len(refusals)} refused."
    else:
        summary = "Found nothing to change."
    return StageReport(name, summary, changes, refusals, rivals)
