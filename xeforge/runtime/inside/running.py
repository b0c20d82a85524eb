"""Runs cases on poisoned, guarded memory, and reports everything that the code did."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from xeforge.facts import Build, Launch, Trace, item_bytes
from xeforge.problem import Call, TensorSpec, is_small
from xeforge.runtime.inside.arena import POISONS, Arena
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.calls.replay import subject_for
from xeforge.runtime.inside.draws import seed_everything
from xeforge.runtime.inside.faults import explain
from xeforge.runtime.inside.footprints import Footprint
from xeforge.runtime.inside.integrity import unpatched
from xeforge.runtime.inside.interpreting import Portion, Watcher, extents_of
from xeforge.runtime.inside.launches import Intercepted, intercept
from xeforge.runtime.inside.loading import load
from xeforge.runtime.inside.recording import Recorder
from xeforge.runtime.inside.storage import Shelf, as_bytes, named_outputs
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.messages import Case, Draw, Effort, Offence, Outcome, Program, Run, Sighting

_ACCESSES_IN_SAMPLE = 1500  # for each launch; a persistent kernel does everything in a few programs
_CALLS_IN_CARD = 128  # checking a call takes over ten times its arguments' memory, and several jobs do it


@dataclass(frozen=True)
class Observation:
    results: dict[str, torch.Tensor]  # outputs, then whatever was mutated
    trace: Trace
    sightings: tuple[Sighting, ...]
    effort: Effort
    footprints: dict[str, torch.Tensor]  # for a sample of a single launch: where it wrote its results


def run(backend: Backend, request: Run) -> tuple[Outcome, ...]:
    shelf = Shelf(backend.setup.scratch)
    with unpatched(backend):
        load(backend, request.program, backend.device)
        with turn_on_card(backend, request.cases[0].draw.call):
            outcomes = tuple(
                Outcome(shelf.put(seen.results), seen.trace, seen.sightings, shelf.put(seen.footprints))
                for seen in observe(backend, request.program, request.cases, request.skip_launches)
            )
    shelf.write()
    return outcomes


def turn_on_card(backend: Backend, call: Call) -> contextlib.AbstractContextManager[None]:
    if call.recorded and backend.on_gpu:
        tensors = (arg for arg in call.args if isinstance(arg, TensorSpec))
        size = sum(math.prod(each.shape) * item_bytes(each.dtype) for each in tensors)
        return backend.turn(large=size * _CALLS_IN_CARD > backend.card_bytes)
    return backend.turn(large=not is_small(call))


def observe(
    backend: Backend,
    program: Program,
    cases: Sequence[Case],
    skip_launches: bool = False,
    other_poison: bool = False,
    prepare: Callable[[Subject], None] | None = None,
) -> Iterator[Observation]:
    for case in cases:
        if case.reuse is None:
            arena = _arena(backend, case.draw, other_poison)
            subject = subject_for(backend, program, case.draw.call, backend.device)
            subject.set_weights(case.draw, arena)
            subject.set_arguments(case.draw, arena)
            if prepare:
                prepare(subject)
            earlier: list[tuple[torch.Tensor, torch.Tensor]] = []
        else:
            if case.reuse != "same weights":
                subject.overwrite_weights(case.draw, through_data=case.reuse == ".data")
            subject.overwrite_arguments(case.draw)
            earlier = [(output, output.clone()) for output, _ in earlier]
        # Between them, a recorded call's two runs show what depends on the order of programs too.
        backwards = (case.draw.seed + (other_poison and case.draw.call.recorded is not None)) % 2 == 1
        call = _Call(backend, subject, arena, case, skip_launches, backwards and not case.draw.sample)
        observation = call.observe(earlier)
        earlier = [(output, output) for output in call.fresh_outputs]
        yield observation


def _arena(backend: Backend, draw: Draw, other_poison: bool) -> Arena:
    poison = POISONS[0 if draw.sample else (draw.seed + other_poison) % 2]
    # A GPU does not tell whether a recorded call strays.
    spaced = draw.call.recorded is not None if backend.on_gpu else "stray accesses" in draw.allowances
    return Arena(0 if "zeroed memory" in draw.allowances else poison, spaced)


class _Call:
    def __init__(
        self,
        backend: Backend,
        subject: Subject,
        arena: Arena,
        case: Case,
        skip_launches: bool,
        backwards: bool,
    ) -> None:
        self._backend, self._subject, self._arena, self._case = backend, subject, arena, case
        self._skip_launches, self._backwards = skip_launches, backwards
        self._effort = Effort()
        self._recorder = Recorder(backend, subject, arena)
        self._sightings: dict[Offence, Sighting] = {}
        self._builds: list[Build] = []
        self._footprint = Footprint() if case.draw.is_patchy else None
        self.fresh_outputs: list[torch.Tensor] = []

    def observe(self, earlier: list[tuple[torch.Tensor, torch.Tensor]]) -> Observation:
        held = self._subject.tensors
        before = {name: tensor.clone() for name, tensor in held.items()}
        threads = set(threading.enumerate())
        seed_everything(self._case.draw.seed)
        with intercept(self._launch, self._case.config, self._backend.setup.vendor), self._recorder:
            result = self._subject()
        if set(threading.enumerate()) - threads:
            self._see("background_thread", "a thread that it started is still running when it returns")
        self._backend.api.synchronize()

        outputs = self._plain_tensors(named_outputs(result))
        given = {tensor.untyped_storage()._cdata for tensor in held.values()}
        self.fresh_outputs = [each for each in outputs.values() if each.untyped_storage()._cdata not in given]
        if any(not _same_bits(output, copy) for output, copy in earlier):
            self._see("reused_output", "a call overwrites the tensor that the call before it returned")
        if name := self._arena.breached():
            self._see("writes_out_of_bounds", f"it writes outside {name}")
        if line := self._recorder.side_stream_line:
            self._see("side_stream", "it works on a stream other than its caller's", line)
        mutated = {name: tensor for name, tensor in held.items() if not _same_bits(tensor, before[name])}
        trace = Trace(self._recorder.events(list(outputs.values())), tuple(self._builds))
        results = outputs | mutated
        footprints = {}
        if self._footprint and len(trace.launches) == 1:
            marks = {name: self._footprint.marks(each) for name, each in results.items()}
            footprints = {name: each for name, each in marks.items() if each is not None}
        if self._case.draw.is_patchy:
            results = {name: _only_written(each, before.get(name), trace) for name, each in results.items()}
        return Observation(results, trace, tuple(self._sightings.values()), self._effort, footprints)

    def _plain_tensors(self, outputs: dict[str, Any]) -> dict[str, torch.Tensor]:
        plain = {}
        for name, output in outputs.items():
            if type(output) in (torch.Tensor, torch.nn.Parameter) and not output.is_meta:
                plain[name] = output
            else:
                self._see(
                    "not_a_tensor", f"{name} is a {type(output).__name__}, not a plain tensor with storage"
                )
        return plain

    def _launch(self, launch: Intercepted) -> Any:
        try:
            return self._recorder.launch(
                launch, lambda: None if self._skip_launches else self._execute(launch)
            )
        except Exception as error:
            # This is reported only if the call returns, so only if the code caught the error.
            if not (launch.configs and type(error).__name__ == "OutOfResources"):
                self._see("swallowed_error", f"it hides the failure of `{launch.name}`: {explain(error)}")
            raise

    def _execute(self, launch: Intercepted) -> Any:
        draw = self._case.draw
        if self._backend.on_gpu:
            self._effort = self._effort.after(launch.name, 0, 1)
            return launch.run()

        def report(offence: Offence) -> None:
            verb = offence.partition("_")[0]
            self._see(offence, f"`{launch.name}` {verb} outside its tensors", self._backend.line_under_test())

        watcher = Watcher(
            extents_of(launch) | self._arena.extents(),
            0 if "zeroed strays" in draw.allowances else self._arena.poison,
            report,
            self._backwards,
            Portion(draw.sample, _ACCESSES_IN_SAMPLE) if draw.sample else Portion(),
            self._footprint,
        )
        watcher.run(launch)
        self._effort = self._effort.after(
            launch.name if watcher.has_written else None, watcher.work, watcher.share
        )
        if pitches := tuple(sorted(watcher.descriptor_pitches)):
            self._builds.append(Build(launch.name, launch.config, descriptor_pitches=pitches))
        return None

    def _see(self, offence: Offence, detail: str, line: int | None = None) -> None:
        self._sightings.setdefault(offence, Sighting(offence, detail, line))


def ends_in_only_launch(trace: Trace) -> bool:
    """Whether the results are as one launch stored them."""
    steps = [each for each in trace.events if isinstance(each, Launch) or each.kind != "view"]
    return len(trace.launches) == 1 and steps[-1] is trace.launches[0]


def shows_poison(values: torch.Tensor) -> bool:
    return not (values.dtype == torch.bool or values.is_complex())


def _only_written(values: torch.Tensor, before: torch.Tensor | None, trace: Trace) -> torch.Tensor:
    """With poison where a program that did not run may have left the element as it was, or zero."""
    if not shows_poison(values):
        return torch.zeros_like(values)
    bits = getattr(torch, f"int{8 * values.element_size()}")
    marked = values.clone().view(bits)
    # Where the poison shows, nothing filled the output, so its zeros were stored. An integer may be -1.
    if before is None and values.is_floating_point() and ends_in_only_launch(trace) and (marked == -1).any():
        return values
    return marked.masked_fill_(marked == (0 if before is None else before.view(bits)), -1).view(values.dtype)


def _same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and torch.equal(as_bytes(first), as_bytes(second))
