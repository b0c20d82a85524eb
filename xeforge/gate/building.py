"""The compile check: every config builds for the target, and breaks no constraint that the input keeps."""

import contextlib
from collections.abc import Sequence

from xeforge.facts import Trace
from xeforge.gate import structure
from xeforge.gate.findings import Probe
from xeforge.gate.original import needs_values
from xeforge.gate.verdict import RejectedError, Rejection, as_rejection, reject
from xeforge.knowledge import Knowledge
from xeforge.runtime.lab import DRY_RUN, Lab
from xeforge.runtime.messages import Draw, DryRun, Program
from xeforge.runtime.worker import WorkerError


class Builder:
    def __init__(self, probe: Probe, lab: Lab, knowledge: Knowledge) -> None:
        self._probe, self._lab, self._knowledge = probe, lab, knowledge
        self._is_recorded = bool(probe.problem.drivers)
        draws = probe.timed if self._is_recorded else probe.timed[:1]
        self.original_traces = tuple(map(self._trace_of_original, draws))
        self._original_builds = [build for trace in self.original_traces for build in trace.builds]
        self._inherited = structure.breaches(self._original_builds, knowledge, lab.target)

    def compile(self, program: Program, draw: Draw, build: bool = True) -> Trace:
        with as_rejection("compile", draw):
            try:
                return self._lab.compiler.call(DRY_RUN, DryRun(program, draw, build), patience=3)
            except WorkerError as error:
                if not (needs_values(error) or (self._is_recorded and error.fault.kind == "error")):
                    raise
            # It reads tensor values on the host, so only a call on real tensors can be traced.
            real = draw if self._is_recorded else self._probe.screens[-1]
            return self._lab.compiler.call(
                DRY_RUN, DryRun(program, real, build, real_tensors=True), patience=3
            )

    def check(self, traces: Sequence[Trace]) -> tuple[Rejection, ...]:
        """The constraints that the builds break as the input's did."""
        builds = [build for trace in traces for build in trace.builds]
        # The autotuner skips a config that does not fit, so the input's own may stay while others work.
        skipped = [(each.kernel, each.config) for each in self._original_builds if each.error]
        working = [build for build in builds if not build.error]
        for build in builds:
            excused = (build.kernel, build.config) in skipped and any(
                build.kernel == each.kernel for each in working
            )
            if build.error and not excused:
                raise reject(
                    "compile", "build", f"`{build.kernel}` does not build with {build.config}: {build.error}"
                )
        breaches = structure.breaches(working, self._knowledge, self._lab.target)
        for name, rejection in breaches.items():
            if name not in self._inherited:
                raise RejectedError(rejection)
        return tuple(breaches.values())

    def check_other_calls(self, program: Program) -> None:
        """Recorded calls that compile to other code than the timed ones, where the input's does."""

        def fault(program: Program, draw: Draw) -> RejectedError | None:
            try:
                self.check([self.compile(program, draw)])
            except RejectedError as rejected:
                return rejected
            return None

        for draw in self._probe.rebuilt:
            if (rejected := fault(program, draw)) and not fault(self._probe.oracle.original, draw):
                raise rejected

    def _trace_of_original(self, draw: Draw) -> Trace:
        with contextlib.suppress(RejectedError):
            return self.compile(self._probe.oracle.original, draw)
        return Trace()
