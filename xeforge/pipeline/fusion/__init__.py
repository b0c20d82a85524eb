"""Fusion as a search over segment boundaries, for plans with several products. It needs the card.

First segments grow and trade operators, and each move is judged on a few configs. Then the scheme is
frozen, and further configs go to the kernels that gain most from them.
"""

from collections.abc import Iterable
from dataclasses import replace

from xeforge.graph import GRAPH_RULES, Plan
from xeforge.graph.schemes import Move, Scheme, Schemes
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.fusion.sampling import Sampler
from xeforge.pipeline.results import Change
from xeforge.pipeline.trials import Trials

_RULE = "search_boundaries"
_GAIN = 1.01  # less is noise


def search_boundaries(trials: Trials, candidates: list[Candidate], stage: str) -> list[Candidate]:
    """The best scheme of the fastest plan that has a choice of them."""
    plans = [each for each in candidates if trials.is_measured and _has_choices(each.draft.plan)]
    if plans:
        with trials.noting(stage, _RULE):
            best = _Search(trials, max(plans, key=lambda each: each.speedup), stage).run()
            return [] if best in plans else [best]
    return []


def _has_choices(plan: Plan | None) -> bool:
    """With one product, the rivals of `choose_segments` are already all that is worth timing."""
    return plan is not None and len(plan.linears) > 1 and not (plan.folded or plan.convs)


class _Search:
    def __init__(self, trials: Trials, start: Candidate, stage: str) -> None:
        assert start.draft.plan
        # A Triton product is given the loads that it would end up with, or it would lose unfairly.
        plan = replace(start.draft.plan, triton_gemm=True)
        for proposal in GRAPH_RULES["use_descriptors"](plan, trials.context(start)):
            plan = proposal.result if proposal.certain else plan
        self._trials, self._stage, self._start = trials, stage, start
        self._schemes, self._sampler = Schemes(plan), Sampler(trials)

    def run(self) -> Candidate:
        schemes, scheme = self._schemes, Scheme()
        earlier = tuple(change for change in self._start.draft.changes if change.stage != self._stage)
        first = Move(
            scheme, "Fused the operators between the products, so that their results stay in registers."
        )
        best = self._tried(replace(self._start.draft, changes=earlier), first) or self._start
        for products in schemes.products:
            scheme, best = self._after_best(schemes.seizures(scheme, products), scheme, best)
        for operators in schemes.repeated(scheme):
            if operators in schemes.repeated(scheme):
                scheme, best = self._after_best([schemes.split(scheme, operators)], scheme, best)
        last = Move(scheme, "Tried more configs on the kernels that gained most from them.")
        tuned = self._tried(best.draft, last, thoroughly=True)
        return tuned if tuned and tuned.speedup > best.speedup else best

    def _after_best(
        self, rivals: Iterable[Move], scheme: Scheme, best: Candidate
    ) -> tuple[Scheme, Candidate]:
        before = best.draft
        for move in rivals:
            child = self._tried(before, move)
            if child and child.speedup > _GAIN * best.speedup:
                scheme, best = move.scheme, child
        return scheme, best

    def _tried(self, before: Draft, move: Move, thoroughly: bool = False) -> Candidate | None:
        change = Change(self._stage, _RULE, move.reason, ("fuse-epilogue",))
        with self._trials.noting(self._stage, _RULE):
            plan = self._sampler.tuned(self._schemes.plan(move.scheme), thoroughly)
            return self._trials.submit(Draft(plan, (*before.changes, change)), self._start, times_first=True)
        return None
