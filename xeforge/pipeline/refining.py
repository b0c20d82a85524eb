"""Verify-and-refine: a model's proposal passes the gate, or its rejection goes back for repair."""

import contextlib
from dataclasses import replace

from xeforge.gate import RejectedError, Rejection, duel
from xeforge.knowledge import Stage
from xeforge.llm import Attempt, Brief, Proposer, Usage
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.results import Change
from xeforge.pipeline.trials import Trials
from xeforge.pipeline.tuning import retuned
from xeforge.proposal import Proposal
from xeforge.runtime.lab import PROFILE
from xeforge.runtime.messages import Profile
from xeforge.runtime.worker import WorkerError

REPAIRS = 3
_PLAIN_GAIN = 1.02  # by the estimate, where nothing can be timed


class Refiner:
    def __init__(self, proposer: Proposer, trials: Trials) -> None:
        self._proposer, self._trials = proposer, trials
        self._rejections: list[str] = []
        self.usage = Usage()
        self.was_cut_short = False  # by an outage or the budget

    def refine(self, stage: Stage, parent: Candidate) -> list[Candidate]:
        brief = self.brief(stage, parent)
        attempts = self._proposer.propose(brief)
        self.was_cut_short |= not attempts
        repaired = [self._repaired(brief, parent, attempt) for attempt in attempts]
        return [candidate for candidate in repaired if candidate]

    def brief(self, stage: Stage, parent: Candidate) -> Brief:
        trials, probe, program = self._trials, self._trials.gate.probe, parent.screened.program
        launch_ms: tuple[float, ...] = ()
        total_ms = None
        if trials.is_measured:
            with contextlib.suppress(WorkerError, RejectedError):
                (launch_ms,) = trials.gate.lab.runner.call(PROFILE, Profile(program, probe.timed[0]))
                total_ms = duel(trials.gate, program, program).candidate_ms
        reference = probe.problem.reference
        return Brief(
            stage,
            trials.context(parent),
            parent.source,
            reference.source if reference else None,
            tuple(draw.call for draw in (*probe.timed, *probe.screens)),
            launch_ms,
            total_ms,
            parent.flops or None,
            tuple(self._rejections),
        )

    def _repaired(self, brief: Brief, parent: Candidate, attempt: Attempt) -> Candidate | None:
        stage, source = brief.stage.name, brief.source
        for repairs_left in range(REPAIRS, -1, -1):
            self.usage += attempt.usage
            if attempt.proposal:
                source = attempt.proposal.result
                try:
                    return self._trials.keep(self._judged(stage, parent, attempt.proposal))
                except RejectedError as rejected:
                    rejection = rejected.rejection
                self._rejections.append(f"{attempt.proposal.reason} Rejected at {rejection}")
            elif attempt.failure:
                rejection = Rejection("compile", "no_reply", attempt.failure)
            else:
                return None
            self._trials.refuse(stage, "model", rejection)
            if attempt.failure and not attempt.repairable:
                self.was_cut_short = True
                return None
            if repairs_left:
                brief = replace(brief, rejections=tuple(self._rejections))
                attempt = self._proposer.repair(brief, source, attempt.failure or str(rejection))
        return None

    def _judged(self, stage: str, parent: Candidate, proposal: Proposal[str]) -> Candidate:
        trials, gate = self._trials, self._trials.gate
        change = Change(stage, "model", proposal.reason, proposal.knowledge)
        screened = gate.screen(gate.program(proposal.result))
        # The whole battery now, while a fault can still go back for repair.
        gate.verify(replace(screened, inherited=()))
        candidate = trials.assess(Draft(proposal.result, (*parent.draft.changes, change)), screened, parent)
        if not trials.is_measured:
            certain = candidate.draft.certain and candidate.speedup > _PLAIN_GAIN * parent.speedup
            mends_input = len(screened.inherited) < len(parent.screened.inherited)
            return replace(candidate, draft=replace(candidate.draft, certain=certain or mends_input))
        verdict = duel(gate, parent.screened.program, screened.program)
        if not verdict.is_win and (better := retuned(trials, candidate, stage)):
            candidate, verdict = better, duel(gate, parent.screened.program, better.screened.program)
        verdict.require_win()
        return candidate
