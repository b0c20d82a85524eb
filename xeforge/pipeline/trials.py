"""Puts one kernel's drafts through the gate, and remembers how each did."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from xeforge import codegen
from xeforge.errors import UsageError
from xeforge.facts import Trace
from xeforge.gate import Gate, RejectedError, Rejection, Screened, duel
from xeforge.gate.structure import library_calls
from xeforge.gate.verdict import reject
from xeforge.pipeline.candidates import Candidate, Draft, ranked
from xeforge.pipeline.estimate import estimated_seconds
from xeforge.pipeline.results import Refusal
from xeforge.proposal import Context
from xeforge.runtime.messages import Draw
from xeforge.runtime.worker import StoppedError
from xeforge.source.fences import FenceError, within_fences


class Trials:
    def __init__(self, gate: Gate, context: Context, baseline: Candidate) -> None:
        self.gate, self.baseline = gate, baseline
        self.passed = [baseline]
        self.refusals: dict[str, list[Refusal]] = defaultdict(list)
        self._context = context
        self._seen = {baseline.source}

    @property
    def is_measured(self) -> bool:
        return self.gate.lab.target.present

    @property
    def leader(self) -> Candidate:
        return ranked(filter(self.is_eligible, self.passed))[0]

    def is_eligible(self, candidate: Candidate) -> bool:
        return self.is_measured or candidate.draft.certain

    def context(self, candidate: Candidate | None = None) -> Context:
        return replace(self._context, traces=(candidate or self.baseline).screened.traces)

    def source_of(self, draft: Draft) -> str:
        """Raises RejectedError if it reaches outside the input's fences."""
        source = draft.body if isinstance(draft.body, str) else codegen.render(draft.body, self.context())
        try:
            return within_fences(self.baseline.source, source)
        except FenceError as error:
            raise reject("structure", "fence", str(error), error.line) from None

    def submit(self, draft: Draft, parent: Candidate | None, times_first: bool = False) -> Candidate | None:
        """A rule's draft as a candidate. None if it was refused, or its text has been tried already.

        With `times_first` on the card, it meets the small cases only once it leads or is a finalist.
        """
        check = self.gate.admit if times_first and self.is_measured else self.gate.screen
        with self.noting(draft.changes[-1].stage, draft.changes[-1].rule):
            source = self.source_of(draft)
            if source not in self._seen:
                self._seen.add(source)
                return self.keep(self.assess(draft, check(self.gate.program(source)), parent))
        return None

    def holds(self, candidate: Candidate) -> bool:
        """Whether it passes the small cases. If not, it is forgotten."""
        if candidate.screened.is_tested:
            return True
        with self.noting(candidate.draft.changes[-1].stage, candidate.draft.changes[-1].rule):
            self.gate.tested(candidate.screened)
            return True
        self.passed.remove(candidate)
        return False

    def assess(self, draft: Draft, screened: Screened, parent: Candidate | None) -> Candidate:
        """Time it against the leader, or estimate it."""
        if draft.plan is None:  # a fence may have moved a helper
            draft = replace(draft, body=screened.program.module.source)
        candidate = Candidate(draft, screened, 1.0, self.baseline.flops)
        if plan := draft.plan:
            idle = codegen.cached_kernels(plan)
            candidate = replace(candidate, flops=plan.flops, is_algebraic=plan.algebraic, idle_kernels=idle)
        elif parent:
            candidate = replace(parent, draft=draft, screened=screened)
        if self.is_measured:
            leader = self.leader
            ratio = duel(self.gate, leader.screened.program, screened.program).ratio
            return replace(candidate, speedup=leader.speedup * ratio)
        # A generated convolution is certain only on a device where the knowledge base favours it.
        has_grounds = candidate.is_algebraic or (plan and plan.triton_conv)
        if self._replaces_library(candidate) and not has_grounds:
            candidate = replace(candidate, draft=replace(draft, certain=False))
        return replace(candidate, speedup=self._seconds(self.baseline) / self._seconds(candidate))

    def keep(self, candidate: Candidate) -> Candidate:
        self.passed.append(candidate)
        return candidate

    def refuse(self, stage: str, rule: str, rejection: Rejection) -> None:
        self.refusals[stage].append(Refusal(rule, rejection.check, rejection.kind, rejection.reason))

    @contextlib.contextmanager
    def noting(self, stage: str, rule: str) -> Iterator[None]:
        """A rejection, or a fault in the rule itself, costs that proposal alone."""
        try:
            yield
        except RejectedError as rejected:
            self.refuse(stage, rule, rejected.rejection)
        except (StoppedError, UsageError):
            raise
        except Exception as error:
            self.refuse(stage, rule, Rejection("compile", "rule_failed", f"the rule failed: {error!r}"))

    def first_calls(self, candidate: Candidate) -> list[tuple[Draw, Trace]]:
        """One call of each entry point, at its first benchmark size."""
        first: dict[str, tuple[Draw, Trace]] = {}
        for draw, trace in zip(self.gate.probe.timed, candidate.screened.traces, strict=False):
            first.setdefault(draw.call.entry, (draw, trace))
        return list(first.values())

    def entry_trace(self, candidate: Candidate) -> Trace:
        """The first calls as one."""
        traces = [trace for _, trace in self.first_calls(candidate)]
        return Trace(
            tuple(event for trace in traces for event in trace.events),
            tuple(build for trace in traces for build in trace.builds),
        )

    def _seconds(self, candidate: Candidate) -> float:
        dtype = self.gate.probe.timed[0].call.dtype or "float32"
        trace, device = self.entry_trace(candidate), self._context.device
        return estimated_seconds(trace, candidate.flops, dtype, device, candidate.idle_kernels)

    def _replaces_library(self, candidate: Candidate) -> bool:
        return library_calls(self.entry_trace(candidate)) < library_calls(self.entry_trace(self.baseline))
