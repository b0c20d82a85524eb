"""The gate's work on an agent's trials."""

from dataclasses import dataclass, replace

from xeforge.agent.tree import Tree, Trial
from xeforge.errors import UsageError
from xeforge.gate import RejectedError, duel
from xeforge.llm.reading import one_line
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.describing import describe
from xeforge.pipeline.finishing import finalists, finish
from xeforge.pipeline.opening import Opening
from xeforge.pipeline.refining import vetted
from xeforge.pipeline.results import Change, Evidence, Outcome, Snapshot
from xeforge.pipeline.run import Run
from xeforge.pipeline.snapshots import revived, snapshot
from xeforge.pipeline.stages import run_stages
from xeforge.problem import Problem

AGENT = "agent"  # stands where a change has a rule's name
_MOST_RECHECKED = 4


@dataclass(frozen=True)
class Bench:
    """One kernel, probed, with warm workers."""

    run: Run
    opening: Opening

    @property
    def problem(self) -> Problem:
        return self.opening.trials.gate.probe.problem

    @property
    def evidence(self) -> Evidence:
        return "measured" if self.opening.trials.is_measured else "estimated"

    def first_trials(self) -> tuple[tuple[Trial, ...], int]:
        """The input and the rules' candidates, and the number of the one that `xeforge port` would give."""
        trials = self.opening.trials
        winner = finish(trials, self._staged(), time_peers=False).winner
        found = [Trial(0, None, "input", snapshot(trials.baseline), self.evidence)]
        for candidate in filter(trials.holds, trials.passed[1:]):  # some have only been timed
            changes = candidate.draft.changes
            kin = (each for each in found if changes[: len(each.candidate.changes)] == each.candidate.changes)
            parent = max(kin, key=lambda each: len(each.candidate.changes), default=found[0])
            found.append(Trial(len(found), parent.number, "rules", snapshot(candidate), self.evidence))
        return tuple(found), trials.passed.index(winner)

    def candidate(self, trial: Trial) -> Candidate:
        try:
            return revived(self.opening.trials, trial.candidate)
        except RejectedError as rejected:
            mend = "Choose another trial, or another --out to start afresh."
            raise UsageError(f"Trial {trial.number} does not pass the gate ({rejected}). {mend}") from None

    def judged(self, tree: Tree, parent: Trial, source: str, change: Change) -> Trial:
        trials, leader = self.opening.trials, self.candidate(tree.leader)
        origin = self.candidate(_origin(tree, parent))
        earlier = next(each for each in tree.lineage(parent) if each.is_right).candidate.changes
        draft = Draft(source, (*earlier, change), origin.draft.certain)
        trial = Trial(
            len(tree.trials), parent.number, "agent", Snapshot(source, draft.changes, 0), self.evidence
        )
        try:
            candidate = vetted(trials, draft, origin, rival=leader)
            trial = replace(trial, candidate=snapshot(candidate))
            if candidate.screened.inherited:
                raise RejectedError(candidate.screened.inherited[0])
            if trials.is_measured and not leader.screened.inherited:
                duel(trials.gate, leader.screened.program, candidate.screened.program, "long").require_win()
        except RejectedError as rejected:
            return replace(trial, rejection=rejected.rejection)
        return trial

    def outcome(self, tree: Tree) -> Outcome:
        """Of the stored trials it takes the text alone. The rules run again, and so does every check."""
        trials, beam = self.opening.trials, self._staged()
        made_by_rules = {each.source: each for each in trials.passed}
        submitted = [each for each in tree.trials if each.author == "agent"]
        right = [
            each for each in reversed(submitted) if each.is_right and not trials.gate.probe.ignores_input
        ]
        right.sort(key=lambda each: (each is tree.leader, each.candidate.speedup), reverse=True)
        for trial in submitted:
            if trial.rejection:
                trials.refuse(trial.candidate.changes[-1].stage, AGENT, trial.rejection)
        for trial in right[:_MOST_RECHECKED]:
            stored = trial.candidate
            origin = made_by_rules.get(_origin(tree, trial).candidate.source, trials.baseline)
            changes = tuple(replace(each, reason=one_line(each.reason)) for each in stored.changes)
            with trials.noting(changes[-1].stage, AGENT):
                draft = Draft(stored.source, changes, origin.draft.certain)
                # Against the best so far, as at its submission: an untimed change may not ride on its parent.
                beam.append(trials.keep(vetted(trials, draft, origin, rival=trials.leader)))
        finished = finish(trials, beam, self.run.settings.time_peers)
        used = {change.stage for trial in submitted for change in trial.candidate.changes}
        stages = [each for each in self.run.knowledge.stages if each in self.run.stages or each.name in used]
        notes = [*self.opening.notes, f"trials by an agent: {len(submitted)}"]
        return describe(trials, finished, finalists(trials, beam), stages, None, notes)

    def _staged(self) -> list[Candidate]:
        trials = self.opening.trials
        stages = () if trials.gate.probe.ignores_input else self.run.stages
        return run_stages(stages, trials, self.opening.generated, None, lambda step: None)


def _origin(tree: Tree, trial: Trial) -> Trial:
    """The nearest ancestor whose operations xeforge has counted."""
    return next(each for each in tree.lineage(trial) if each.author != "agent")
