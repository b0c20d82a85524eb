"""The landscape of one kernel: how its candidates are varied, and the cascade that scores them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from xeforge.gate import RejectedError, Rejection
from xeforge.gate.verdict import reject
from xeforge.knowledge import Stage
from xeforge.llm import Brief
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.evolution import briefs
from xeforge.pipeline.evolution.directive import Directive, directive_of
from xeforge.pipeline.evolution.mutations import SET_CONFIG, Mutations
from xeforge.pipeline.evolution.population import Failure, Member
from xeforge.pipeline.evolution.search import Offspring, Step
from xeforge.pipeline.evolution.settings import EVOLVE
from xeforge.pipeline.opening import Opening
from xeforge.pipeline.refining import PLAIN_GAIN, Refiner, brief_for, vetted
from xeforge.pipeline.results import Snapshot
from xeforge.pipeline.snapshots import revived, snapshot
from xeforge.source.fingerprint import fingerprint

# Each operator's weight when exploiting, and when exploring.
_STRUCTURAL = {"rule": (1, 4)}
_TIMED = {"config": (6, 2), "inherit": (1, 1)}  # an estimate cannot see a config
_BY_MODEL = {"diff": (4, 1), "rewrite": (1, 5), "crossover": (2, 1)}
_REPAIRS = 1
_MOST_SHRUGS = 8  # answers in a row that propose nothing; then the model is not asked again
_MEASURED_GAIN = 1.01
_LEAP = 1.1

Kernel = Member[Snapshot]


class Kernels:
    def __init__(
        self, opening: Opening, stages: Sequence[Stage], refiner: Refiner | None, best: Snapshot
    ) -> None:
        self.records = [best]  # each beat the one before
        self.questions = 0  # put to the model
        self._trials, self._generated = opening.trials, opening.generated
        self._stages, self._refiner = stages, refiner
        self._mutations = Mutations(opening.trials, stages)
        self._live: dict[str, Candidate | None] = {}
        self._last_asked: Step[Snapshot] | None = None
        self._shrugs = 0
        self._verified_speedup = best.speedup
        self._observed = functools.cache(functools.partial(brief_for, opening.trials, briefs.STAGE))

    def operators(self, exploring: bool) -> Mapping[str, float]:
        usable = _STRUCTURAL | (_TIMED if self._trials.is_measured else {})
        usable |= _BY_MODEL if self._refiner else {}
        return {name: weights[exploring] for name, weights in usable.items()}

    def offspring(self, operator: str, step: Step[Snapshot]) -> Iterator[Offspring[Snapshot]]:
        parent = self.candidate(step.parent.genome)
        crosses = operator in ("inherit", "crossover")
        mate = self.candidate(step.mate.genome) if crosses and step.mate else None
        if parent is None or (crosses and mate is None):
            return
        if operator in _BY_MODEL:
            yield from self._by_model(operator, parent, mate, step)
            return
        with self._trials.noting(EVOLVE, operator):
            for draft in self._drafts(operator, parent, mate, step):
                try:
                    mark = fingerprint(self._trials.source_of(draft))
                except RejectedError:  # by a fence
                    continue
                yield Offspring(
                    draft.changes[-1].reason, mark, functools.partial(self._scored, draft, parent)
                )

    def member(self, candidate: Candidate) -> Kernel:
        self._live[candidate.source] = candidate
        mark = fingerprint(candidate.source)
        return Member(snapshot(candidate), mark, tuple(self._directive(candidate)), candidate.speedup)

    def candidate(self, stored: Snapshot) -> Candidate | None:
        """None if it comes from an earlier run, and fails the screen now."""
        if stored.source not in self._live:
            self._live[stored.source] = None
            with self._trials.noting(EVOLVE, "resume"):
                self._live[stored.source] = revived(self._trials, stored, self._generated)
        return self._live[stored.source]

    def _drafts(
        self, operator: str, parent: Candidate, mate: Candidate | None, step: Step[Snapshot]
    ) -> Iterator[Draft]:
        if mate:
            return self._mutations.by_inheritance(parent, mate)
        if operator == "rule":
            return self._mutations.by_rule(parent, step.random)
        return self._mutations.by_config(parent, step.exploring, step.random)

    def _scored(self, draft: Draft, parent: Candidate) -> Kernel | Failure:
        """The cascade: the text, the compiler, small cases, the directive, the timer, the whole battery.

        Small cases and the battery each cost more than a timing. So a new config meets the first only if it
        sets a record, and the second in the finish, unless its gain is a leap.
        """
        trials, gate, rule = self._trials, self._trials.gate, draft.changes[-1].rule
        with trials.noting(EVOLVE, rule):
            check = gate.admit if rule == SET_CONFIG else gate.screen
            screened = check(gate.program(trials.source_of(draft)))
            self._check_directive(Candidate(draft, screened, 1.0), parent)
            candidate = trials.assess(draft, screened, parent)
            if self._is_record(candidate):
                candidate = replace(candidate, screened=gate.tested(screened))
                if rule != SET_CONFIG or candidate.speedup >= _LEAP * self._verified_speedup:
                    gate.verify(candidate.screened)
                    self._verified_speedup = candidate.speedup
            return self._admitted(candidate)
        refusal = trials.refusals[EVOLVE][-1]
        return Failure(refusal.kind, refusal.reason)

    def _by_model(
        self, operator: str, parent: Candidate, mate: Candidate | None, step: Step[Snapshot]
    ) -> Iterator[Offspring[Snapshot]]:
        refiner = self._refiner
        if refiner is None or step is self._last_asked:  # one question a generation
            return
        self._last_asked, proposer = step, refiner.proposer
        if proposer.resting and refiner.was_cut_short:  # that has been noted already
            return
        brief = self._brief(operator, parent, mate, step)
        attempt = proposer.sample(brief, self.questions)
        was_asked = bool(attempt.usage.calls or attempt.usage.replayed)
        self.questions += was_asked  # a replay would end at a gap in the numbers
        refiner.usage += attempt.usage
        self._shrugs = 0 if attempt.proposal or attempt.failure else self._shrugs + 1
        has_run_out = not was_asked and (proposer.exhausted or proposer.settings.replay)
        if has_run_out or self._shrugs == _MOST_SHRUGS:
            self._refiner = None
        if attempt.failure and not attempt.repairable:
            refiner.was_cut_short = True
            self._trials.refuse(EVOLVE, "model", Rejection("compile", "no_reply", attempt.failure))
            return

        def judge(draft: Draft, origin: Candidate) -> Candidate:
            candidate = vetted(self._trials, replace(draft, certain=origin.draft.certain), origin)
            self._check_directive(candidate, origin)
            return candidate

        def evaluate() -> Kernel | Failure:
            result = refiner.repaired(brief, parent, attempt, judge, _REPAIRS)
            assert result is not None
            return (
                self._admitted(result)
                if isinstance(result, Candidate)
                else Failure(result.kind, result.reason)
            )

        if attempt.proposal:
            yield Offspring(attempt.proposal.reason, fingerprint(attempt.proposal.result), evaluate)
        elif attempt.failure:
            yield Offspring("A reply that gave no file.", None, evaluate)

    def _brief(self, operator: str, parent: Candidate, mate: Candidate | None, step: Step[Snapshot]) -> Brief:
        is_measured = self._trials.is_measured
        brief = replace(self._observed(parent), lessons=briefs.lessons(step.births, is_measured))
        if mate:
            return briefs.for_crossover(brief, mate, step, is_measured)
        if operator == "rewrite":
            return briefs.for_rewrite(brief, self._directive(parent), step)
        return briefs.for_diff(brief, self._stages, step)

    def _admitted(self, candidate: Candidate) -> Kernel:
        member = self.member(candidate)
        if self._is_record(candidate):
            self.records.append(member.genome)
        return member

    def _is_record(self, candidate: Candidate) -> bool:
        staged, gain = self.records[0].changes, candidate.speedup / self.records[-1].speedup
        if candidate.screened.inherited or not self._trials.is_eligible(candidate):
            return False
        if self._trials.is_measured:
            return gain > _MEASURED_GAIN
        # An estimate would not notice that the stages' tuning had been left behind.
        return gain > PLAIN_GAIN and candidate.draft.changes[: len(staged)] == staged

    def _directive(self, candidate: Candidate) -> Directive:
        trials = self._trials
        return directive_of(trials.entry_trace(candidate), trials.context().device, candidate.idle_kernels)

    def _check_directive(self, candidate: Candidate, parent: Candidate) -> None:
        device = self._trials.context().device
        objection = self._directive(candidate).objection(device)
        if objection and objection != self._directive(parent).objection(device):
            raise reject("structure", "directive", objection)
