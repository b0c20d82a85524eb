"""Runs the input before anything is proposed: finds its calls, its oracle and its own faults."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from xeforge.errors import InputError
from xeforge.facts import Precision
from xeforge.gate import cases
from xeforge.gate.findings import Probe, TooLargeError, WrongInputError
from xeforge.gate.original import CANNOT_RUN, draw_for, needs_values, vet, vet_plain, within_programs
from xeforge.gate.questions import DEFAULTS, VARIES, WEIGHTS, Oracle, Vetting
from xeforge.gate.recorded import probe_recorded
from xeforge.gate.verdict import Rejection
from xeforge.problem import Call, Constant, Problem, TensorSpec, is_small, pairings, resize
from xeforge.problem.resizing import Style
from xeforge.runtime.lab import DRY_RUN, Lab
from xeforge.runtime.messages import Case, Draw, DryRun, Program
from xeforge.runtime.worker import WorkerError

_SCREEN_STYLES: tuple[Style, ...] = ("ragged", "aligned")
_SCREEN_PROGRAMS = 100
_WEIGHT_DRAWS = 8


def probe(problem: Problem, lab: Lab, precision: Precision) -> Probe:
    if problem.drivers:
        return probe_recorded(problem, lab, precision)
    try:
        return _Prober(problem, lab, precision).probe()
    except WorkerError as error:
        raise _cannot_run(problem, str(error), error.fault.line) from None


def _cannot_run(problem: Problem, reason: str, line: int | None) -> InputError:
    mend = "Mend the file, or give a spec that suits it."
    if "ModuleNotFoundError" in reason:
        mend = "Install that package, or remove the import."
    elif "TypeError" in reason and "__init__()" in reason:
        mend = "Give its positional arguments in get_init_inputs(), or as `inits` in a spec."
    return InputError(problem.kernel.path, f"it cannot be run: {reason}", mend, line)


class _Prober:
    def __init__(self, problem: Problem, lab: Lab, precision: Precision) -> None:
        self.problem, self.lab, self.precision = problem, lab, precision
        self.original = Program(problem.kernel, any_vendor=True, is_input=True)
        self.reference = Program(problem.reference, any_vendor=True) if problem.reference else None
        self.builds_inputs = False
        self.notes: list[str] = []

    def probe(self) -> Probe:
        default = Call("get_inputs", self.problem.kernel.entry, (), timed=True, args_from_file=True)
        calls = [self.completed(call) for call in self.problem.calls or [default]]
        timed = [call for call in calls if call.timed]
        runnable = [call for call in calls if self.lab.target.present or is_small(call)]
        oracle, first, plain = self.find_oracle(timed[0], runnable)

        screens = [first]
        for style in _SCREEN_STYLES:
            if found := self.handled(oracle, timed[0], style, seed=len(screens)):
                screens.append(found)
            else:
                self.notes.append(f"the input handles no {style} size that was tried")
        if (responsive := self.responsive(oracle, first)) and responsive != first:
            first = responsive
            screens = [first, *(self.responsive(oracle, draw) or draw for draw in screens[1:])]
        declared = [
            self.required(oracle, call, seed) for seed, call in enumerate(runnable) if call != first.call
        ]
        # Derived sizes span several tiles, which a spec's own small call may not.
        derived = list({repr(draw.call): draw for draw in screens[1:]}.values())
        if derived and first.call in runnable:
            declared.append(first)
        self.check_configs(oracle, first, plain)

        by_call = {repr(draw.call): draw for draw in (first, *declared)}
        return Probe(
            self.problem,
            oracle,
            tuple(by_call.get(repr(call)) or self.draw(call) for call in timed),
            tuple(derived or [first]),
            tuple(declared),
            plain,
            responsive is None,
            tuple(self.notes),
        )

    def completed(self, call: Call) -> Call:
        """The call with whatever the spec leaves to the file's example functions."""
        programs = [self.original, *([self.reference] if self.reference else [])]
        answers = [self.lab.judge.call(DEFAULTS, (each, call, call.args_from_file)) for each in programs]
        self.builds_inputs = answers[0].builds_inputs
        init_args = max((each.init_args or "" for each in answers), key=lambda text: text not in ("", "()"))
        if init_args and answers[0].init_args is not None:
            call = replace(call, init_args=ast.literal_eval(init_args))
        if not call.args_from_file:
            return call
        found = next((each.args for each in answers if each.args is not None), None)
        if found is None:
            mend = f"Add get_inputs() to it, or a spec named {self.problem.kernel.path.stem}.yaml."
            raise InputError(self.problem.kernel.path, "nothing says how to call it", mend)
        args = [arg if isinstance(arg, TensorSpec) else Constant(ast.literal_eval(arg)) for arg in found]
        floats = [
            arg
            for arg in args
            if isinstance(arg, TensorSpec) and "float" in arg.dtype and "8" not in arg.dtype
        ]
        if call.dtype:
            args = [replace(arg, dtype=call.dtype) if arg in floats else arg for arg in args]
        dtype = call.dtype or next((arg.dtype for arg in floats), None)
        return replace(call, args=tuple(args), dtype=dtype, args_from_file=False)

    def draw(self, call: Call, seed: int = 0) -> Draw:
        return draw_for(self.lab, self.original, call, self.builds_inputs, seed)

    def find_oracle(self, main: Call, declared: list[Call]) -> tuple[Oracle, Draw, Vetting]:
        """The first call and oracle on which the input is right. Cheap calls go first."""
        guesses = [*resize(main, "ragged"), *resize(main, "aligned"), cases.rounded(main)]
        calls = [
            *filter(is_small, declared),
            *filter(is_small, guesses),
            *(c for c in declared if not is_small(c)),
        ]
        faults: list[Rejection] = []
        for call in calls:
            attempts = []
            try:
                for oracle, draw in self.oracles(self.draw(call)):
                    draw, vetting = vet_plain(self.lab, oracle, draw)
                    if vetting.fault is None:
                        return oracle, draw, vetting
                    attempts.append(vetting.fault)
                    kind = vetting.fault.kind
                    if kind == "timeout" or (oracle.reference and kind != "wrong_values"):
                        break  # no other oracle, or pairing of weights, mends that
            except WorkerError as error:
                if call in declared or error.fault.fatal:
                    raise
                continue
            faults.append(attempts[0] if self.reference else attempts[-1])
            if call in declared:
                raise self.wrong(faults[-1])
            if faults[-1].kind in ("crash", "timeout"):  # each further guess would cost a worker
                break
        if faults and calls[-1].name == "round" and faults[-1].kind not in (*CANNOT_RUN, "undefined"):
            raise self.wrong(faults[-1])
        self.require_traceable(main)
        cause = (
            f"it runs at no size that the interpreter can take{f' ({faults[0].reason})' if faults else ''}"
        )
        raise TooLargeError(
            self.problem.kernel.path, cause, "Add a small `ci` group to its spec, or run on a GPU."
        )

    def require_traceable(self, call: Call) -> None:
        """An input that fails at its own size too is broken, and not merely large."""
        try:
            self.lab.judge.call(DRY_RUN, DryRun(self.original, self.draw(call), build=False))
        except WorkerError as error:
            if not needs_values(error):
                raise

    def oracles(self, draw: Draw) -> Iterator[tuple[Oracle, Draw]]:
        if self.reference is None:
            for widen in (True, False):
                yield Oracle(self.original, None, widen, self.precision), draw
            return
        ours = {weight.key: weight.shape for weight in draw.weights}
        theirs = {
            weight.key: weight.shape for weight in self.lab.judge.call(WEIGHTS, (self.reference, draw.call))
        }
        options = list(pairings(ours, theirs))
        if not options:
            cause = f"its weights {ours} cannot be paired with its reference's {theirs}"
            raise InputError(
                self.problem.kernel.path, cause, "Give both the same weights, or pass --no-reference."
            )
        for pairs in options:
            yield Oracle(self.original, replace(self.reference, pairs=pairs), False, self.precision), draw

    def handled(self, oracle: Oracle, main: Call, style: Style, seed: int) -> Draw | None:
        for call in filter(is_small, resize(main, style)):
            try:
                whole = self.draw(call, seed)
            except WorkerError:
                continue
            for attempt in within_programs(self.lab, self.original, whole, _SCREEN_PROGRAMS):
                draw, vetting = vet_plain(self.lab, oracle, attempt)
                if vetting.fault is None:
                    return draw
        return None

    def required(self, oracle: Oracle, call: Call, seed: int) -> Draw:
        draw, vetting = vet_plain(self.lab, oracle, self.draw(call, seed))
        if vetting.fault:
            raise self.wrong(vetting.fault)
        return draw

    def check_configs(self, oracle: Oracle, draw: Draw, plain: Vetting) -> None:
        for config in range(1, max((len(launch.configs) for launch in plain.trace.launches), default=0)):
            if fault := vet(self.lab, oracle, Case(draw, config)).fault:
                raise self.wrong(replace(fault, detail=f"it has a bad autotune config: {fault.detail}"))

    def responsive(self, oracle: Oracle, draw: Draw) -> Draw | None:
        """The draw with weights under which the output depends on the input. Some saturate a last clamp."""
        if not any(isinstance(arg, TensorSpec) for arg in draw.call.args):
            return draw
        for step in range(_WEIGHT_DRAWS if draw.weights else 1):
            first = replace(draw, weight_seed=draw.weight_seed + step)
            if step and vet(self.lab, oracle, Case(first)).fault:
                continue
            others = (replace(first, seed=draw.seed + 1, values=v) for v in (draw.values, "large", "uniform"))
            if self.lab.judge.call(VARIES, (oracle, (first, *others))):
                return first
        return None

    def wrong(self, fault: Rejection) -> InputError:
        path, reason = self.problem.kernel.path, replace(fault, line=None).reason
        if fault.kind in (*CANNOT_RUN, "undefined"):
            return _cannot_run(self.problem, reason, fault.line)
        if fault.kind == "wrong_values" and self.reference:
            mend = "Mend whichever of the two is wrong, or pass --no-reference."
            return WrongInputError(path, f"the input differs from its reference: {reason}", mend, fault.line)
        return WrongInputError(
            path, f"the input is itself wrong: {reason}", "Mend it before porting it.", fault.line
        )
