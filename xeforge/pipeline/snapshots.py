"""Candidates as they are stored. One that comes back from a file passes the gate's screen again."""

from dataclasses import replace

from xeforge import codegen
from xeforge.graph import GRAPH_RULES, Plan
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.results import Snapshot
from xeforge.pipeline.trials import Trials


def snapshot(candidate: Candidate) -> Snapshot:
    draft = candidate.draft
    return Snapshot(
        candidate.source,
        draft.changes,
        candidate.speedup,
        draft.certain,
        candidate.flops,
        candidate.is_algebraic,
        tuple(sorted(candidate.idle_kernels)),
        dict(draft.plan.configs) if draft.plan else None,
    )


def revived(trials: Trials, stored: Snapshot, generated: Draft | None = None) -> Candidate:
    """Raises RejectedError if it no longer passes. Its speedup is as stored, so for ranking alone."""
    if known := next((each for each in trials.passed if each.source == stored.source), None):
        return replace(known, speedup=stored.speedup) if known.speedup != stored.speedup else known
    draft = Draft(stored.source, stored.changes, stored.certain)
    screened = trials.gate.screen(trials.gate.program(trials.source_of(draft)))
    if generated and generated.plan and (plan := _plan_of(stored, generated.plan, trials)):
        draft = replace(draft, body=plan)
    idle = frozenset(stored.idle_kernels)
    return Candidate(draft, screened, stored.speedup, stored.flops, stored.is_algebraic, idle)


def _plan_of(stored: Snapshot, plan: Plan, trials: Trials) -> Plan | None:
    """A plan is not stored: its rules are applied again, and must give the same text.

    One that a search shaped by timing cannot be made again, and goes on as text.
    """
    if stored.plan_configs is None:
        return None
    for change in stored.changes:
        proposals = GRAPH_RULES[change.rule](plan, trials.context()) if change.rule in GRAPH_RULES else ()
        plan = next((each.result for each in proposals if each.reason == change.reason), plan)
    tiles = {each.kernel: each.current.tiles.keys() for each in codegen.tunables(plan, trials.context())}
    if any(tiles.get(kernel) != each[0].tiles.keys() for kernel, each in stored.plan_configs.items()):
        return None
    plan = codegen.with_configs(plan, stored.plan_configs)
    return plan if trials.source_of(Draft(plan)) == stored.source else None
