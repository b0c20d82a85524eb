"""Prepares the contenders of a race that run under torch.compile."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.messages import Contender, Draw, Race


def compile_peers(backend: Backend, race: Race, weights: dict[str, torch.Tensor]) -> dict[int, Subject]:
    """Each by its place in the race, compiled and tuned."""
    peers = {place: each for place, each in enumerate(race.contenders) if each.compile_options is not None}
    if peers:
        torch.compiler.reset()
    return {place: _compiled(backend, each, race.draw, weights) for place, each in peers.items()}


@contextlib.contextmanager
def tuning_alone(backend: Backend) -> Iterator[None]:
    """Compiling takes many seconds, so Inductor gets the GPU only while it times its own kernels."""
    from torch._inductor.runtime.benchmarking import benchmarker

    measure = benchmarker.benchmark_gpu

    def measure_alone(*args: Any, **kwargs: Any) -> Any:
        with backend.lock.alone():
            return measure(*args, **kwargs)

    with mock.patch.object(benchmarker, "benchmark_gpu", measure_alone):
        yield


def _compiled(
    backend: Backend, contender: Contender, draw: Draw, weights: dict[str, torch.Tensor]
) -> Subject:
    from torch._inductor import config

    with backend.turn(large=True):
        subject = Subject(backend, contender.program, draw.call, backend.device)
        subject.set_weights(draw, shared=weights)
        subject.set_arguments(draw)
    options: dict[str, Any] = dict.fromkeys(contender.compile_options or (), True)
    if isinstance(subject.entry, torch.nn.Module):
        subject.entry.compile(dynamic=False, options=options)
    else:
        subject.entry = torch.compile(subject.entry, dynamic=False, options=options)
    # Dynamo reads `freezing` from the global configuration.
    with config.patch(options), tuning_alone(backend):
        subject()
    backend.release_memory()
    return subject
