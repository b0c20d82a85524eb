"""What compare.py runs in a worker: one case's contenders, on the same inputs, weights and mask."""

import random
import statistics
import time
from collections.abc import Callable

import torch

from benchmarks.attention.cases import Contest, Figure
from benchmarks.attention.peers import peers_of
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.peers import tuning_alone
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.inside.timing import Stopwatch, quick_autotuning

ROUNDS = 30
AGREEMENT = 0.02  # of the largest output: enough to tell one mask from another

Calls = dict[str, Callable[[], torch.Tensor]]


def contest(backend: Backend, request: Contest) -> tuple[Figure, ...]:
    draw, weights = request.draw, {}
    programs = request.ported, request.original, request.reference
    ported, original, reference = (Subject(backend, each, draw.call, backend.device) for each in programs)
    with backend.lock.held(large=False):
        original.set_arguments(draw)
        for subject in (ported, original, reference):
            subject.set_weights(draw, shared=weights)
            subject.share_arguments(original, draw)
    torch.compiler.reset()
    peers, faults = _compiled(backend, peers_of(request.problem, reference.entry, original.args))
    calls = {"ported": ported, "input": original, **peers}
    with backend.lock.held(large=True), backend.lock.alone():
        stopwatch = Stopwatch(backend)
        with quick_autotuning(stopwatch):
            peaks = {name: _peak_mb(backend, call) for name, call in calls.items() if backend.on_gpu}
            _require_agreement(calls)
        if not backend.on_gpu:
            return (*map(Figure, calls), *faults)
        times = _race(calls, stopwatch)
    return (*(Figure(name, *times[name], peaks[name]) for name in calls), *faults)


def _compiled(backend: Backend, peers: Calls) -> tuple[Calls, list[Figure]]:
    """Those that run here."""
    faults = {}
    with tuning_alone(backend):
        for name, call in peers.items():
            try:
                call()
            except RuntimeError as refusal:
                faults[name] = Figure(name, fault=str(refusal).strip().splitlines()[0])
    return {name: call for name, call in peers.items() if name not in faults}, list(faults.values())


def _require_agreement(calls: Calls) -> None:
    expected = calls["input"]().float()
    for name, call in calls.items():
        error = (call() - expected).abs().max()
        if not error <= AGREEMENT * expected.abs().max():
            raise ValueError(f"{name} computes something else than the input: they differ by {error:.3g}")


def _peak_mb(backend: Backend, call: Callable[[], torch.Tensor]) -> float:
    backend.api.reset_peak_memory_stats()
    before = backend.api.memory_allocated()
    call()
    return round((backend.api.max_memory_allocated() - before) / 1e6, 2)


def _race(calls: Calls, stopwatch: Stopwatch) -> dict[str, tuple[float, float]]:
    """Median milliseconds on the device and on the host. Each round has a new order."""
    chance, clocks, spent = random.Random(0), {name: [] for name in calls}, {name: [] for name in calls}

    def clocked(name: str) -> None:
        began = time.perf_counter()
        calls[name]()
        spent[name].append((time.perf_counter() - began) * 1000)

    for _ in range(ROUNDS):
        for name in chance.sample(list(calls), len(calls)):
            stopwatch.flush_cache()
            clocks[name].append(stopwatch.time(lambda name=name: clocked(name))[1])
    stopwatch.synchronize()
    return {
        name: (round(statistics.median(clock() for clock in clocks[name]), 5), round(min(spent[name]), 4))
        for name in calls
    }
