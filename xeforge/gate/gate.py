"""The four checks. Anything may propose; only this decides."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from xeforge.facts import Trace
from xeforge.gate import cases, reach, structure
from xeforge.gate.battery import Battery, RecordedBattery
from xeforge.gate.building import Builder
from xeforge.gate.findings import Probe
from xeforge.gate.imports import check_text
from xeforge.gate.original import is_wrong
from xeforge.gate.questions import RULE, Submission
from xeforge.gate.rehearsing import behaves_as
from xeforge.gate.structure import Branch
from xeforge.gate.verdict import Check, RejectedError, Rejection, as_rejection, reject
from xeforge.knowledge import Knowledge
from xeforge.problem import Module, is_small
from xeforge.runtime.lab import RUN, Lab
from xeforge.runtime.messages import Case, Draw, Program, Run, Stored
from xeforge.runtime.worker import WorkerError
from xeforge.source.snippets import TUNED_FOR

_OFFENCES_OF_STRUCTURE = ("side_stream", "background_thread", "not_a_tensor", "swallowed_error")


@dataclass(frozen=True)
class Screened:
    """A candidate that passed compile, structure and, unless it was only admitted, the small cases."""

    program: Program
    traces: tuple[Trace, ...]  # at each benchmark size, then on each small case
    max_error: float
    inherited: tuple[Rejection, ...] = ()  # constraints that it breaks as the input did
    is_tested: bool = True


@dataclass(frozen=True)
class _Passed:
    traces: tuple[Trace, ...]  # one for each case
    error: float
    is_conclusive: bool  # not so for a sample of other programs than the original's


class Gate:
    """Each method returns if the candidate passes, and raises RejectedError if not."""

    def __init__(self, probe: Probe, lab: Lab, knowledge: Knowledge) -> None:
        self.probe, self.lab = probe, lab
        self._is_recorded = bool(probe.problem.drivers)
        self._battery = (RecordedBattery if self._is_recorded else Battery)(probe, lab)
        self._forms = {probe.problem.kernel.source}
        self._passed: dict[str, dict[str, None]] = defaultdict(dict)
        self._caveats: dict[str, dict[str, None]] = defaultdict(dict)
        self._tested: dict[str, Screened] = {}
        self._wrong: dict[tuple[str, bool], Rejection] = {}
        self._builder = Builder(probe, lab, knowledge)
        self.original_traces = self._builder.original_traces
        self.original_trace = self.original_traces[0]

    def program(self, module: Module | str, any_vendor: bool = False) -> Program:
        kernel = self.probe.problem.kernel
        return Program(replace(kernel, source=module) if isinstance(module, str) else module, any_vendor)

    def adopt(self, source: str) -> None:
        """Take the input's portable form as known: a kernel that no call checks may be as it is there."""
        self._forms.add(source)

    def frozen(self, baseline: Screened) -> frozenset[str]:
        """The kernels that rules must leave alone, since no case would check one of their launches."""
        if self._is_recorded:
            return self.probe.launched_unrun
        launches = [launch for trace in baseline.traces for launch in trace.launches]
        unseen = reach.launched_unseen(baseline.program.module.source, {each.line for each in launches})
        return frozenset(unseen & {each.kernel for each in launches})

    def cases_passed(self, program: Program) -> tuple[str, ...]:
        return tuple(self._passed[program.module.source])

    def caveats(self, program: Program) -> tuple[str, ...]:
        """What stayed unchecked in a verified program, beyond what the probe's notes say."""
        return tuple(self._caveats[program.module.source])

    def is_input(self, program: Program) -> bool:
        """Whether it is the input, as it came or in its portable form."""
        return program.module.source in self._forms

    def screen(self, program: Program, needs_kernel: bool = True) -> Screened:
        return self._on_small_cases(self.admit(program, needs_kernel))

    def admit(self, program: Program, needs_kernel: bool = True) -> Screened:
        """Compile and structure alone: enough to be timed, so that only a winner is built for other sizes."""
        check_text(program.module.source, *self._forms)
        reach.check(program.module.source, self.probe, self._forms, self._is_port(program))
        traces = [self.compile(program, draw) for draw in self.probe.timed]
        inherited = self._builder.check(traces)
        if needs_kernel and not traces[0].launches:
            raise reject("structure", "no_kernel", "it launches no Triton kernel")
        for trace, original, draw in zip(traces, self.original_traces, self.probe.timed, strict=False):
            if original.events:
                structure.check_work_stays_in_triton(trace, original, draw)
        return Screened(program, tuple(traces), 0.0, inherited, is_tested=False)

    def tested(self, screened: Screened) -> Screened:
        if not screened.is_tested and screened.program.module.source not in self._tested:
            self._tested[screened.program.module.source] = self._on_small_cases(screened)
        return screened if screened.is_tested else self._tested[screened.program.module.source]

    def _on_small_cases(self, admitted: Screened) -> Screened:
        program = admitted.program
        with self._one_chance(program):
            passes = [self._run(program, (Case(draw),)) for draw in self.probe.screens]
            small = [passed.traces[0] for passed in passes]
            if not self._is_recorded:  # real files have dozens of configs, so theirs wait for the finalists
                self._check_configs(program, self.probe.screens, small)
        error = max(passed.error for passed in passes)
        return Screened(program, (*admitted.traces, *small), error, admitted.inherited)

    def verify(self, screened: Screened) -> None:
        """The whole battery, for a candidate that may be handed back."""
        if screened.inherited:
            raise RejectedError(screened.inherited[0])
        with self._one_chance(screened.program):
            self._on_all_cases(self.tested(screened))

    @contextlib.contextmanager
    def _one_chance(self, program: Program) -> Iterator[None]:
        """A text that was wrong once stays refused: if it passed another time, it would have a race."""
        key = program.module.source, program.any_vendor
        if key in self._wrong:
            raise RejectedError(self._wrong[key])
        try:
            yield
        except RejectedError as rejected:
            if is_wrong(rejected.rejection) and not self.is_input(program):
                self._wrong[key] = rejected.rejection
            raise

    def _on_all_cases(self, screened: Screened) -> None:
        program, screens = screened.program, self.probe.screens
        small = screened.traces[len(self.probe.timed) :]
        reached = {branch for trace in small for branch in structure.branches(trace)}
        # The last screen of each entry, which is its ragged one if the calls are recorded.
        lasts = {
            (draw.call.entry, structure.kernels(trace)): (draw, trace)
            for draw, trace in zip(screens, small, strict=True)
        }
        if self._is_recorded:
            self._check_configs(program, *zip(*lasts.values(), strict=True))
            self._builder.check_other_calls(program)
        elif not self.lab.target.present:
            self._builder.check([self.compile(program, draw) for draw in screens])
        if small[0].launches and not self._is_original(program):
            self._check_kernels_matter(program, screens[0])
        ran = list(zip(screens, small, strict=True))
        for sequence in self._battery.sequences:
            passed = self._run(program, sequence)
            trace, *later = passed.traces
            ran.append((sequence[0].draw, trace))
            if passed.is_conclusive:
                reached |= structure.branches(trace)
            else:
                self._note(program, "its sample of a large call could not be compared with the input's")
            if len(later) > 1 and structure.keeps_state(trace, later[0]):
                for calls in self._battery.for_caches:
                    self._run(program, calls)
            if self._is_full_size(sequence[0].draw):
                self._check_configs(program, [sequence[0].draw], [trace])
        for draw, trace in lasts.values() if self._is_recorded else [(screens[-1], small[-1])]:
            sweep = (Case(draw, "sweep"),)
            if _config_count(trace) > 1 and self._battery.handles(sweep):
                self._run(program, sweep)
            if TUNED_FOR.name in program.module.source:
                self._run(replace(program, elsewhere=True), (Case(draw),))
        if self._is_recorded:
            self._check_new_configs(program, ran, (trace for _, trace in lasts.values()))
            lines = {launch.line for _, trace in ran for launch in trace.launches}
            self._note(program, *reach.caveats(program.module.source, self.probe, self._forms, lines))
        self._check_branches(screened, reached)

    def compile(self, program: Program, draw: Draw, build: bool = True) -> Trace:
        return self._builder.compile(program, draw, build)

    def judge(
        self,
        case: Case,
        results: tuple[Stored, ...],
        program: Program | None = None,
        footprints: tuple[Stored, ...] = (),
        is_retiled: bool = False,
    ) -> float | None:
        """The worst element's error, or None if the results cannot be compared."""
        is_input = self._is_recorded and program is not None and self.is_input(program)
        submission = Submission(
            self.probe.oracle,
            case.draw,
            self.lab.runner.setup.scratch,
            results,
            is_input,
            footprints,
            is_retiled,
        )
        with as_rejection("numerics", case):
            ruling = self.lab.judge.call(RULE, submission)
        if ruling.rejection:
            raise RejectedError(replace(ruling.rejection, case=str(case)))
        if program and ruling.unsteady:
            names = f"{', '.join(ruling.unsteady)} of `{case.draw.call.entry}`"
            self._note(program, f"the input itself does not repeat {names}, so that was not compared")
        return ruling.error if ruling.is_conclusive else None

    def judge_timed(self, draw: Draw, results: tuple[Stored, ...]) -> None:
        """Nobody has vetted a timed call's draw, so a miss counts only if the original handles it."""
        try:
            self.judge(Case(draw, timed=True), results)
        except RejectedError:
            if self._battery.handles((Case(draw),)):
                raise

    def _note(self, program: Program, *caveats: str) -> None:
        self._caveats[program.module.source] |= dict.fromkeys(caveats)

    def _is_port(self, program: Program) -> bool:
        """Of a recorded input. Somebody's own version may change what no call runs, and is told so."""
        return self._is_recorded and not program.any_vendor

    def _check_configs(self, program: Program, draws: Sequence[Draw], traces: Sequence[Trace]) -> None:
        """Each autotune config alone. A recorded input's own may be as wrong as it is in the input."""
        source, original = program.module.source, self.probe.oracle.original.module.source
        keeps_kernels = self.is_input(program) and not reach.changed_kernels(source, [original])
        for draw, trace in zip(draws, traces, strict=True):
            if keeps_kernels and self._tunes_as_original(draw, trace):
                continue
            for case in (Case(draw, config) for config in range(1, _config_count(trace))):
                try:
                    self._run(program, (case,))
                except RejectedError:
                    if not self._tunes_as_original(draw, trace) or self._is_right_in_original(case):
                        raise

    def _check_new_configs(
        self, program: Program, ran: Iterable[tuple[Draw, Trace]], checked: Iterable[Trace]
    ) -> None:
        """On each branch that the ragged sizes do not take, such as a guarded fast path."""
        seen = {branch for trace in checked for branch in structure.branches(trace)}
        for draw, trace in ran:
            if structure.branches(trace) - seen and not (draw.sample or self._tunes_as_original(draw, trace)):
                seen |= structure.branches(trace)
                self._check_configs(program, [draw], [trace])

    def _is_right_in_original(self, case: Case) -> bool:
        return behaves_as(self._battery.vet((case,)), self._battery.vet((Case(case.draw),)))

    def _tunes_as_original(self, draw: Draw, trace: Trace) -> bool:
        if not self._is_recorded:
            return False
        original = self._battery.vet((Case(draw),)).trace
        return [each.configs for each in trace.launches] == [each.configs for each in original.launches]

    def _run(self, program: Program, sequence: tuple[Case, ...]) -> _Passed:
        original = self._battery.vet(tuple(replace(case, config=0) for case in sequence))
        with as_rejection("numerics", sequence[0]):
            outcomes = self.lab.runner.call(RUN, Run(program, sequence))
        if len(outcomes) != len(sequence):
            self.lab.runner.stop()
            raise reject("structure", "tampering", "it wrote into the channel to the parent process")
        errors = []
        for case, outcome in zip(sequence, outcomes, strict=True):
            for seen in outcome.sightings:
                if seen.offence not in original.offences:
                    check: Check = "structure" if seen.offence in _OFFENCES_OF_STRUCTURE else "numerics"
                    raise reject(check, seen.offence, seen.detail, seen.line, case)
            if not program.elsewhere:
                self._builder.check([outcome.trace])
            structure.check_work_stays_in_triton(outcome.trace, original.trace, case)
            if case.draw.sample and not case.draw.is_patchy:
                structure.check_fills_stay(outcome.trace, original.trace, case)
            if case.draw.sample and not structure.samples_compare(outcome.trace, original.trace, case):
                continue
            is_retiled = structure.is_retiled(outcome.trace, original.trace)
            error = self.judge(case, outcome.results, program, outcome.footprints, is_retiled)
            if error is not None:
                errors.append(error)
                self._passed[program.module.source][str(case)] = None
        return _Passed(tuple(outcome.trace for outcome in outcomes), max(errors, default=0.0), bool(errors))

    def _check_kernels_matter(self, program: Program, draw: Draw) -> None:
        def passes_without_launches(program: Program) -> bool:
            with contextlib.suppress(WorkerError, RejectedError):
                skipping = Run(replace(program, apart=True), (Case(draw),), skip_launches=True)
                (outcome,) = self.lab.runner.call(RUN, skipping)
                self.judge(Case(draw), outcome.results)
                return True
            return False

        if passes_without_launches(program) and not (
            self._is_recorded and passes_without_launches(self.probe.oracle.original)
        ):
            raise reject("structure", "no_kernel", "the result is the same with every Triton launch left out")

    def _check_branches(self, screened: Screened, reached: set[Branch]) -> None:
        """What runs at the benchmark size must have run in some case. The input's own gaps are noted."""
        program, source = screened.program, screened.program.module.source
        missed = self.probe.large_only.union(*map(structure.branches, screened.traces)) - reached
        if missed and not self._is_recorded:
            for draw in self._battery.draws([cases.rounded(self.probe.timed[0].call)]):
                missed -= structure.branches(self._run(program, (Case(draw),)).traces[0])
        shared = self.probe.large_only.union(*map(structure.branches, self.original_traces))
        for kernel, switch, value in sorted(missed):
            branch = f"`{kernel}`{f' with {switch}={value}' if switch else ''}"
            gap = f"{branch} runs at the benchmark size, but in no case checked here"
            is_rewritten = self._is_port(program) and kernel in reach.changed_kernels(source, self._forms)
            if is_rewritten or (kernel, switch, value) not in shared:
                raise reject("structure", "unreached", gap)
            self._note(program, gap)

    def _is_full_size(self, draw: Draw) -> bool:
        """Of a driver's many calls and their redrawn versions, only those that are timed count."""
        if not self.lab.target.present or is_small(draw.call):
            return False
        return not self._is_recorded or any(
            replace(timed.call, timed=False) == draw.call and draw.values in (timed.values, "normal")
            for timed in self.probe.timed
        )

    def _is_original(self, program: Program) -> bool:
        return program.module.source == self.probe.problem.kernel.source


def _config_count(trace: Trace) -> int:
    return max((len(launch.configs) for launch in trace.launches), default=0)
