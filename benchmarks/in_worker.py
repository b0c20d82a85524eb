"""What suite.py runs in a worker."""

import functools
import time
import timeit
from unittest import mock

from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.inside.timing import race
from xeforge.runtime.messages import Draw, Program, Race, RaceTimes

HOST_CALLS = 8


def race_with_cudnn_search(backend: Backend, request: Race) -> RaceTimes:
    """For every contender, since cuDNN's choices are cached by shape, whoever made them."""
    import torch._inductor.kernel.conv
    from torch._inductor.select_algorithm import extern_kernels

    @functools.wraps(torch.convolution)
    def convolve_alone(*args, **kwargs):
        """A compiled peer's first call searches too, and others' work would mislead that."""
        with backend.lock.alone():
            return torch.convolution(*args, **kwargs)

    torch.backends.cudnn.benchmark = True
    with mock.patch.object(extern_kernels, "convolution", convolve_alone):
        return race(backend, request)


def footprint(backend: Backend, request: tuple[Program, Draw]) -> tuple[float, float, int]:
    """The first call's seconds; a later one's ms on the host, and peak bytes with weights and arguments."""
    program, draw = request
    with backend.lock.held(large=False):
        before = backend.api.memory_allocated()
        subject = Subject(backend, program, draw.call, backend.device)
        subject.set_weights(draw)
        subject.set_arguments(draw)
        began = time.perf_counter() - backend.lock.waited_seconds
        subject()
        backend.api.synchronize()
        seconds = time.perf_counter() - backend.lock.waited_seconds - began
        backend.api.reset_peak_memory_stats()
        host_ms = 1000 * min(timeit.repeat(subject, number=1, repeat=HOST_CALLS))
        backend.api.synchronize()
        return seconds, host_ms, backend.api.max_memory_allocated() - before
