"""What suite.py runs in a worker."""

import time

import torch

from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.inside.timing import race
from xeforge.runtime.messages import Draw, Program, Race, RaceTimes


def race_with_cudnn_search(backend: Backend, request: Race) -> RaceTimes:
    """For every contender, since cuDNN's choices are cached by shape, whoever made them."""
    torch.backends.cudnn.benchmark = True
    return race(backend, request)


def footprint(backend: Backend, request: tuple[Program, Draw]) -> tuple[float, int]:
    """Seconds for the first call, and the peak bytes of a later one with its weights and arguments."""
    program, draw = request
    with backend.lock.held(large=True):
        backend.release_memory()
        before = backend.api.memory_allocated()
        subject = Subject(backend, program, draw.call, backend.device)
        subject.set_weights(draw)
        subject.set_arguments(draw)
        began = time.perf_counter()
        subject()
        backend.api.synchronize()
        seconds = time.perf_counter() - began
        backend.api.reset_peak_memory_stats()
        subject()
        peak = backend.api.max_memory_allocated() - before
        del subject
        backend.release_memory()
    return seconds, peak
