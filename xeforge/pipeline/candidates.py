"""Candidates, and which of them are carried from one stage to the next."""

from collections.abc import Iterable
from dataclasses import dataclass

from xeforge.gate import Screened
from xeforge.graph import Plan
from xeforge.pipeline.results import Change

_WIDTH = 3
# A change often loses until it is retuned, so each one earns credit. Plans start out near their best tiles.
_CREDIT_IN_SOURCE, _CREDIT_IN_PLAN = 1.3, 1.04
# How far behind the leader a structure may fall and still be carried.
_SLACK_IN_FAMILY, _SLACK_ACROSS = 2.5, 1.5


@dataclass(frozen=True)
class Draft:
    """Source text or a plan, and how it came about."""

    body: str | Plan
    changes: tuple[Change, ...] = ()
    certain: bool = True  # worth handing back even without a measurement

    @property
    def plan(self) -> Plan | None:
        return None if isinstance(self.body, str) else self.body

    @property
    def family(self) -> str:
        if self.plan:
            return self.plan.family
        return "model" if any(change.rule == "model" for change in self.changes) else "source"


@dataclass(frozen=True, eq=False)
class Candidate:
    draft: Draft
    screened: Screened
    speedup: float  # over the input; measured if the target is present, else estimated
    flops: float = 0.0
    is_algebraic: bool = False
    idle_kernels: frozenset[str] = frozenset()  # they rebuild cached terms, and normally exit at once

    @property
    def source(self) -> str:
        return self.screened.program.module.source


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The fastest first. Among equals, the user's own code, and then the one taken furthest."""
    return sorted(
        candidates,
        key=lambda each: (round(each.speedup, 2), each.draft.plan is None, len(each.draft.changes)),
        reverse=True,
    )


def carried(candidates: Iterable[Candidate], is_fused: bool) -> list[Candidate]:
    """The fastest, and the most promising of each structure.

    Before fusion, times say little and every rule removes work, so that is the one taken furthest.
    """
    order = ranked(candidates)
    leader = order[0]
    best_of_family: dict[str, Candidate] = {}
    for each in sorted(
        order, key=_promise if is_fused else lambda each: len(each.draft.changes), reverse=True
    ):
        best_of_family.setdefault(each.draft.family, each)
    kept = [each for each in order if each is leader or each in best_of_family.values()]
    if not is_fused:
        return kept

    def is_close(each: Candidate) -> bool:
        slack = _SLACK_IN_FAMILY if each.draft.family == leader.draft.family else _SLACK_ACROSS
        return each.speedup * slack >= leader.speedup

    return list(filter(is_close, kept))[:_WIDTH]


def _promise(candidate: Candidate) -> float:
    credit = _CREDIT_IN_PLAN if candidate.draft.plan else _CREDIT_IN_SOURCE
    return candidate.speedup * credit ** len(candidate.draft.changes)
