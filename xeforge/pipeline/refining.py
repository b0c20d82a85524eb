"""Verify-and-refine: a model's proposal passes the gate, or its rejection goes back for repair."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace

from xeforge.facts import Trace
from xeforge.gate import RejectedError, Rejection, duel
from xeforge.knowledge import Stage
from xeforge.llm import Attempt, Brief, Proposer, Usage
from xeforge.pipeline.accounting import text_digest
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.results import Change
from xeforge.pipeline.trials import Trials
from xeforge.pipeline.tuning import retuned
from xeforge.runtime.lab import PROFILE, Lab
from xeforge.runtime.messages import Profile
from xeforge.runtime.worker import WorkerError
from xeforge.source.fences import is_fenced

REPAIRS = 3
PLAIN_GAIN = 1.02  # by the estimate, where nothing can be timed

Judge = Callable[[Draft, Candidate], Candidate]  # of a draft and what it was made from; raises RejectedError


class Refiner:
    def __init__(self, proposer: Proposer, trials: Trials) -> None:
        self.proposer, self._trials = proposer, trials
        self._rejections: list[str] = []
        self.usage = Usage()
        self.was_cut_short = False  # by an outage or the budget

    def refine(self, stage: Stage, parent: Candidate) -> list[Candidate]:
        brief = self.brief(stage, parent)
        attempts = self.proposer.propose(brief)
        self.was_cut_short |= not attempts
        self.usage = sum((attempt.usage for attempt in attempts), self.usage)
        judge = functools.partial(self._faster, parent)
        results = [self.repaired(brief, parent, attempt, judge) for attempt in attempts]
        return [self._trials.keep(each) for each in results if isinstance(each, Candidate)]

    def brief(self, stage: Stage, parent: Candidate) -> Brief:
        is_read = self.proposer.settings.replay is None  # a recording is found without its prompt
        brief = (brief_for if is_read else _bare_brief)(self._trials, stage, parent)
        return replace(brief, rejections=tuple(self._rejections))

    def repaired(
        self, brief: Brief, parent: Candidate, attempt: Attempt, judge: Judge, repairs: int = REPAIRS
    ) -> Candidate | Rejection | None:
        """The first version that passes, else the last rejection. None if the model proposed nothing."""
        stage, source, rejection = brief.stage.name, brief.source, None
        for repairs_left in range(repairs, -1, -1):
            if attempt.stands_alone:
                parent = self._trials.baseline
            if proposal := attempt.proposal:
                source = proposal.result
                change = Change(stage, "model", proposal.reason, proposal.knowledge)
                try:
                    return judge(Draft(source, (*parent.draft.changes, change)), parent)
                except RejectedError as rejected:
                    rejection = rejected.rejection
                self._rejections.append(f"{proposal.reason} Rejected at {rejection}")
            elif attempt.failure:
                rejection = Rejection("compile", "no_reply", attempt.failure)
            else:
                break
            self._trials.refuse(stage, "model", rejection)
            if attempt.failure and not attempt.repairable:
                self.was_cut_short = True
                break
            if repairs_left:
                brief = replace(brief, rejections=tuple(self._rejections))
                attempt = self.proposer.repair(brief, source, attempt.failure or str(rejection), attempt.turn)
                self.usage += attempt.usage
        return rejection

    def _faster(self, leader: Candidate, draft: Draft, parent: Candidate) -> Candidate:
        trials, incumbent = self._trials, leader.screened.program
        candidate = vetted(trials, draft, parent)
        if trials.is_measured:
            verdict = duel(trials.gate, incumbent, candidate.screened.program)
            if not verdict.is_win and (better := retuned(trials, candidate, draft.changes[-1].stage)):
                candidate, verdict = better, duel(trials.gate, incumbent, better.screened.program)
            verdict.require_win()
        return candidate


def vetted(trials: Trials, draft: Draft, parent: Candidate, rival: Candidate | None = None) -> Candidate:
    """Someone's text, timed or estimated. It meets the whole battery now, while a fault can be repaired.

    Without the card it may win only if it plainly beats `rival`, by default its parent.
    """
    rival = rival or parent
    screened = trials.gate.screen(trials.gate.program(trials.source_of(draft)))
    trials.gate.verify(replace(screened, inherited=()))
    candidate = trials.assess(draft, screened, parent)
    if trials.is_measured:
        return candidate
    certain = candidate.draft.certain and candidate.speedup > PLAIN_GAIN * rival.speedup
    mends_input = len(screened.inherited) < len(rival.screened.inherited)
    return replace(candidate, draft=replace(candidate.draft, certain=certain or mends_input))


def brief_for(trials: Trials, stage: Stage, parent: Candidate) -> Brief:
    """With times on the card, or Intel's machine code without it."""
    gate, program = trials.gate, parent.screened.program
    brief, draws = _bare_brief(trials, stage, parent), trials.first_calls(parent)
    launch_ms: tuple[float, ...] = ()
    total_ms = None
    if trials.is_measured:
        with contextlib.suppress(WorkerError, RejectedError):
            launch_ms = sum(
                (gate.lab.runner.call(PROFILE, Profile(program, draw))[0] for draw, _ in draws), ()
            )
            total_ms = duel(gate, program, program).candidate_ms if len(draws) == 1 else sum(launch_ms)
    context = replace(brief.context, traces=tuple(_with_machine_code(trace, gate.lab) for _, trace in draws))
    return replace(brief, context=context, launch_ms=launch_ms, total_ms=total_ms)


def _bare_brief(trials: Trials, stage: Stage, parent: Candidate) -> Brief:
    probe, problem = trials.gate.probe, trials.gate.probe.problem
    return Brief(
        stage,
        replace(trials.context(), traces=tuple(trace for _, trace in trials.first_calls(parent))),
        parent.source,
        problem.reference.source if problem.reference else None,
        tuple(draw.call for draw in (*probe.timed, *probe.screens)),
        flops=parent.flops or None,
        kernel=problem.name,
        input_sha256=text_digest(problem.kernel.source),
        fenced=is_fenced(problem.kernel.source),
    )


def _with_machine_code(trace: Trace, lab: Lab) -> Trace:
    """Only for the configs that were launched, since each takes Intel's offline compiler seconds."""
    launched = [(launch.kernel, launch.config) for launch in trace.launches]
    builds = (
        lab.to_machine_code([build])[0] if (build.kernel, build.config) in launched else build
        for build in trace.builds
    )
    return replace(trace, builds=tuple(builds))
