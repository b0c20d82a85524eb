"""Traces a call at any size without running it, on tensors that have no storage."""

import contextlib

import torch

from xeforge.facts import Build, Trace
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.calls.replay import subject_for
from xeforge.runtime.inside.compiling import build
from xeforge.runtime.inside.integrity import unpatched
from xeforge.runtime.inside.launches import Intercepted, intercept
from xeforge.runtime.inside.recording import Recorder
from xeforge.runtime.inside.storage import named_outputs
from xeforge.runtime.messages import DryRun


def dry_run(backend: Backend, request: DryRun) -> Trace:
    builds: list[Build] = []

    def handle(launch: Intercepted) -> None:
        built = recorder.launch(launch, lambda: build(backend, launch) if request.build else None)
        if built and built not in builds:
            builds.append(built)

    sharing = backend.lock.held(large=False) if request.real_tensors else contextlib.nullcontext()
    with unpatched(backend), sharing:
        device = backend.device if request.real_tensors else torch.device("meta")
        subject = subject_for(backend, request.program, request.draw.call, device)
        subject.set_weights(request.draw)
        subject.set_arguments(request.draw)
        recorder = Recorder(backend, subject)
        compiler = backend.setup.vendor if backend.on_gpu else "cuda"
        with intercept(handle, "each", compiler), recorder:
            result = subject()
    return Trace(recorder.events(named_outputs(result)), tuple(builds))
