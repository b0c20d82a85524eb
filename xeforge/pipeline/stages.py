"""The stage loop: in each stage the rules go first, then the model, which sees their result."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from xeforge.graph import GRAPH_RULES
from xeforge.knowledge import Stage
from xeforge.pipeline.candidates import Candidate, Draft, carried, ranked
from xeforge.pipeline.fusion import search_boundaries
from xeforge.pipeline.refining import Refiner
from xeforge.pipeline.results import Change
from xeforge.pipeline.tasks import REWRITE
from xeforge.pipeline.trials import Trials
from xeforge.pipeline.tuning import for_device, retuned, with_search
from xeforge.proposal import Proposal

# Until it is fused, a plan is too slow and rounds too often to be judged by.
_FUSION = 4
_CLEAR_LOSS = 0.9
_OUT_OF_REACH = 2.5
_MOST_GAIN_BY_TUNING = 1.2  # of a plan, which starts near its best configs

_TUNERS: dict[str, tuple[str, Callable[[Trials, Candidate, str], Draft | None]]] = {
    "xpu_tuning": ("apply_priors", for_device),
    "autotune": ("search_configs", with_search),
}


def run_stages(
    stages: Sequence[Stage],
    trials: Trials,
    generated: Draft | None,
    refiner: Refiner | None,
    begin: Callable[[str], None],
) -> list[Candidate]:
    """The candidates that were carried to the end. `generated` is the reference's plan, not yet checked."""
    beam, unchecked = [trials.baseline], [generated] if generated else []
    for stage in stages:
        begin(stage.name)
        found: list[Candidate] = []
        for parent in beam:
            if parent.draft.plan:
                found += _by_graph_rules(stage, trials, parent.draft, parent)[0]
        for draft in list(unchecked):
            passed, refused = _by_graph_rules(stage, trials, draft, None)
            if stage.number >= _FUSION and not any(map(trials.is_eligible, passed)):
                passed += filter(None, [trials.submit(_in_stage(draft, stage), None)])
            found += passed
            unchecked += refused
            if passed:
                unchecked.remove(draft)
        for parent in beam:
            if not (parent.draft.plan or _is_outrun(trials, parent)):
                found += _by_source_rules(stage, trials, parent)
        if stage.number >= _FUSION:
            unchecked.clear()
        beam = _carried(stage, trials, [*beam, *found])
        if stage.number == _FUSION:
            beam = _carried(stage, trials, [*beam, *search_boundaries(trials, beam, stage.name)])
        if stage.name in _TUNERS:
            beam = _carried(stage, trials, [*beam, *_by_tuning(stage, trials, beam)])
        if refiner:
            beam = _carried(stage, trials, [*beam, *refiner.refine(stage, beam[0])])
    return beam


def _carried(stage: Stage, trials: Trials, candidates: list[Candidate]) -> list[Candidate]:
    order = ranked(each for each in candidates if trials.is_eligible(each) and each in trials.passed)
    # The leader decides who else is carried, so it must be right.
    wrong = list(itertools.takewhile(lambda each: not trials.holds(each), order))
    return carried(order[len(wrong) :], is_fused=stage.number >= _FUSION)


def _is_outrun(trials: Trials, source: Candidate) -> bool:
    """Whether a generated kernel is so far ahead that no edit of this source would catch it."""
    if not trials.is_measured:  # the estimate cannot see how well a convolution is tiled
        plan = trials.leader.draft.plan
        return bool(plan and plan.triton_conv)
    while (leader := trials.leader).speedup > _OUT_OF_REACH * source.speedup:
        if trials.holds(leader):
            return leader.draft.plan is not None
    return False


def _by_source_rules(stage: Stage, trials: Trials, current: Candidate) -> Iterator[Candidate]:
    """Each rule works on the result of the one before."""
    for rule in stage.source_rules:
        proposal = None
        with trials.noting(stage.name, rule):
            proposal = trials.gate.lab.judge.call(REWRITE, (rule, current.source, trials.context(current)))
        if proposal and (child := trials.submit(_after(current.draft, stage, rule, proposal), current)):
            yield child
            loses = trials.is_measured and child.speedup < _CLEAR_LOSS * current.speedup
            if loses and (better := retuned(trials, child, stage.name)):
                child = trials.keep(better)
                yield child
            current = child if trials.is_eligible(child) else current


def _by_graph_rules(
    stage: Stage, trials: Trials, draft: Draft, parent: Candidate | None
) -> tuple[list[Candidate], list[Draft]]:
    """The candidates that the rules give, and the drafts that were refused."""
    passed: list[Candidate] = []
    refused: list[Draft] = []
    for rule in stage.graph_rules:
        assert draft.plan
        children = []
        with trials.noting(stage.name, rule):
            for proposal in GRAPH_RULES[rule](draft.plan, trials.context(parent)):
                rival = _after(draft, stage, rule, proposal)
                if child := trials.submit(rival, parent, times_first=stage.number >= _FUSION):
                    children.append(child)
                else:
                    refused.append(rival)
        passed += children
        if eligible := list(filter(trials.is_eligible, children)):
            parent = max(eligible, key=lambda child: child.speedup)
            draft = parent.draft
    return passed, refused


def _by_tuning(stage: Stage, trials: Trials, beam: list[Candidate]) -> Iterator[Candidate]:
    rule, tune = _TUNERS[stage.name]
    for parent in beam:
        lag = trials.leader.speedup / parent.speedup
        if trials.is_measured and parent.draft.plan and lag > _MOST_GAIN_BY_TUNING:
            continue
        draft = None
        with trials.noting(stage.name, rule):
            draft = tune(trials, parent, stage.name)
        # Source rules read the small cases' traces too, so source is screened at once.
        if draft and (child := trials.submit(draft, parent, times_first=draft.plan is not None)):
            yield child


def _after(draft: Draft, stage: Stage, rule: str, proposal: Proposal[Any]) -> Draft:
    change = Change(stage.name, rule, proposal.reason, proposal.knowledge)
    return Draft(proposal.result, (*draft.changes, change), draft.certain and proposal.certain)


def _in_stage(draft: Draft, stage: Stage) -> Draft:
    change = Change(stage.name, "generate", "Write the reference's operators as Triton kernels.")
    return replace(draft, changes=(*draft.changes, change))
