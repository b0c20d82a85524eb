"""Device time of whole calls and of single launches, with a cold cache and new inputs every time."""

import contextlib
import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from triton.runtime.autotuner import Autotuner

from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.calls.replay import subject_for
from xeforge.runtime.inside.draws import seed_everything
from xeforge.runtime.inside.integrity import unpatched
from xeforge.runtime.inside.launches import Intercepted, intercept
from xeforge.runtime.inside.loading import load
from xeforge.runtime.inside.peers import compile_peers
from xeforge.runtime.inside.storage import Shelf, as_bytes, named_outputs
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.messages import Profile, Race, RaceTimes, TimedOutput

Clock = Callable[[], float]

_FIRST_HEAT = 3  # rounds after which slow configs are dropped
_NEAR = 1.3
_FEWEST_FLUSHES, _MOST_FLUSHES = 3.0, 64.0
_FLUSHES_UP, _FLUSHES_DOWN = 3.0, 0.1  # so the host falls behind in one call of thirty


class Stopwatch:
    """Marks in the device's queue; nothing waits for the device until the times are read."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        size = max(2 * backend.setup.l2_bytes, 256 << 20) if backend.on_gpu else 4
        self._flush = torch.empty(size // 4, dtype=torch.int32, device=backend.device)
        self._flushes = _FEWEST_FLUSHES

    def flush_cache(self) -> None:
        """Once would do for the cache. The rest keeps the device busy while the host gets ahead of it."""
        for _ in range(int(self._flushes)):
            self._flush.zero_()

    def time(self, work: Callable[[], Any]) -> tuple[Any, Clock]:
        """The work's result, and a function that gives its milliseconds after `synchronize`."""
        if not self._backend.on_gpu:
            began, result = time.perf_counter(), work()
            elapsed = (time.perf_counter() - began) * 1000
            return result, lambda: elapsed
        start, end = (self._backend.api.Event(enable_timing=True) for _ in range(2))
        start.record()
        result = work()
        end.record()
        is_behind = start.query()  # the device began before all the work was queued
        wanted = self._flushes + (_FLUSHES_UP if is_behind else -_FLUSHES_DOWN)
        self._flushes = min(max(wanted, _FEWEST_FLUSHES), _MOST_FLUSHES)
        return result, lambda: start.elapsed_time(end)

    def synchronize(self) -> None:
        self._backend.api.synchronize()


def race(backend: Backend, request: Race) -> RaceTimes:
    weights: dict[str, torch.Tensor] = {}  # one copy serves every contender
    compiled = compile_peers(backend, request, weights)
    shelf = Shelf(backend.setup.scratch)
    with unpatched(backend):
        for contender in request.contenders:
            load(backend, contender.program, backend.device)
        with backend.turn(large=True):
            subjects = _subjects(backend, request, compiled, weights)
            with backend.lock.alone():
                times = _race(request, subjects, Stopwatch(backend), shelf)
            del subjects
            compiled.clear()
            weights.clear()
    shelf.write()
    return times


def _subjects(
    backend: Backend, request: Race, compiled: dict[int, Subject], weights: dict[str, torch.Tensor]
) -> list[Subject]:
    draw = request.draw
    subjects: list[Subject] = []
    for place, contender in enumerate(request.contenders):
        subject = compiled.get(place) or subject_for(backend, contender.program, draw.call, backend.device)
        if place not in compiled:
            subject.set_weights(draw, shared=weights)
        if subjects:
            subject.share_arguments(subjects[0], draw)
        else:
            subject.set_arguments(draw)
        subjects.append(subject)
    return subjects


def _race(request: Race, subjects: list[Subject], stopwatch: Stopwatch, shelf: Shelf) -> RaceTimes:
    draw = request.draw
    with quick_autotuning(stopwatch):
        for subject in subjects * 2:
            subject()

    chance = random.Random(draw.seed)
    watched_rounds = {chance.randrange(request.rounds), request.rounds - 1}
    clocks: list[list[Clock]] = [[] for _ in subjects]
    kept: list[TimedOutput] = []
    for turn in range(request.rounds):
        # A card under load throttles in cycles, so a fixed order would favour someone.
        for place in chance.sample(range(len(subjects)), len(subjects)):
            subject, seed = subjects[place], chance.getrandbits(31)
            subject.overwrite_arguments(replace(draw, seed=seed))
            watched = place == request.watch and turn in watched_rounds
            if watched:
                seed_everything(seed)
                before = {
                    name: each.clone()
                    for name, each in subject.tensors.items()
                    if name.startswith("argument")
                }
            stopwatch.flush_cache()
            result, clock = stopwatch.time(subject)
            clocks[place].append(clock)
            if watched:
                outputs = shelf.put(named_outputs(result))
                after = {name: subject.tensors[name].clone() for name in before}
                changed = (
                    name for name in before if not torch.equal(as_bytes(before[name]), as_bytes(after[name]))
                )
                kept.append(TimedOutput(seed, outputs + shelf.put({name: after[name] for name in changed})))
    stopwatch.synchronize()
    return RaceTimes(
        tuple(tuple(clock() for clock in each) for each in clocks),
        tuple(kept),
        0.0 if request.watch is None else min(_wait_ms(subjects[request.watch], stopwatch) for _ in range(5)),
    )


def profile(backend: Backend, request: Profile) -> tuple[tuple[float, ...], ...]:
    """Median milliseconds of each launch, for each config number."""
    with unpatched(backend), backend.turn(large=True):
        subject = subject_for(backend, request.program, request.draw.call, backend.device)
        subject.set_weights(request.draw)
        subject.set_arguments(request.draw)
        with backend.lock.alone():
            medians = _profile(backend, request, subject)
        del subject
    return medians


def _profile(backend: Backend, request: Profile, subject: Subject) -> tuple[tuple[float, ...], ...]:
    stopwatch = Stopwatch(backend)
    tuned: dict[int, list[int]] = {}  # the places of the launches that have a config of each number
    names: list[str] = []  # of the first call's launches; one that builds a kept buffer is not repeated

    def timed_launches(config: int) -> list[Clock]:
        clocks: list[Clock] = []
        tuned[config] = []

        def handle(launch: Intercepted) -> None:
            while len(clocks) < len(names) and names[len(clocks)] != launch.name:
                clocks.append(lambda: 0.0)
            if len(clocks) == len(names):
                names.append(launch.name)
            if config < len(launch.configs):
                tuned[config].append(len(clocks))
            elif config:  # an earlier number has timed it
                launch.run()
                clocks.append(lambda: 0.0)
                return
            stopwatch.flush_cache()
            clocks.append(stopwatch.time(launch.run)[1])

        with intercept(handle, config, backend.setup.vendor):
            subject()
        return clocks

    def times(summary: Callable[[list[float]], float]) -> dict[int, tuple[float, ...]]:
        stopwatch.synchronize()
        return {
            config: tuple(summary([clock() for clock in each]) for each in zip(*own[1:], strict=False))
            for config, own in rounds.items()
        }

    chance, running = random.Random(request.draw.seed), list(request.configs)
    rounds: dict[int, list[list[Clock]]] = {config: [] for config in request.configs}
    for turn in range(request.rounds + 1):
        for config in chance.sample(running, len(running)):
            rounds[config].append(timed_launches(config))
        if turn == _FIRST_HEAT:
            running = in_contention(times(min), tuned)  # a stall only ever adds time
    return tuple(times(statistics.median).values())


def in_contention(times: dict[int, tuple[float, ...]], tuned: dict[int, list[int]]) -> list[int]:
    """The configs that are near the best on some launch, or that tune none."""

    def is_near(config: int, place: int) -> bool:
        return times[config][place] <= _NEAR * min(
            times[each][place] for each in times if place in tuned[each]
        )

    return [
        config
        for config in times
        if not tuned[config] or any(is_near(config, each) for each in tuned[config])
    ]


def _wait_ms(subject: Subject, stopwatch: Stopwatch) -> float:
    stopwatch.synchronize()
    subject()
    returned = time.perf_counter()
    stopwatch.synchronize()
    return (time.perf_counter() - returned) * 1000


@contextlib.contextmanager
def quick_autotuning(stopwatch: Stopwatch) -> Iterator[None]:
    """Triton's own autotuner chooses, as it will for the user, but from fewer samples."""

    def bench(launch: Callable[[], None], quantiles: Any) -> list[float]:
        clocks = []
        for _ in range(12):
            stopwatch.flush_cache()
            clocks.append(stopwatch.time(launch)[1])
        stopwatch.synchronize()
        return [statistics.median(clock() for clock in clocks[1:])]

    with mock.patch.object(Autotuner, "do_bench", staticmethod(bench)):
        yield
