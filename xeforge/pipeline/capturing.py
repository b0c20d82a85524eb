"""Runs in a worker: builds the reference without storage, for the graph to be read from it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from xeforge.graph import Graph
from xeforge.graph.capture import capture
from xeforge.graph.records import CaptureError
from xeforge.problem import Call, TensorSpec
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import draw_argument
from xeforge.runtime.inside.subject import construct
from xeforge.runtime.messages import Program


def as_module(entry: Callable[..., Any]) -> torch.nn.Module:
    if isinstance(entry, torch.nn.Module):
        return entry
    module = torch.nn.Module().eval()
    module.forward = entry
    return module


def capture_reference(backend: Backend, request: tuple[Program, Call]) -> Graph:
    program, call = request
    meta = torch.device("meta")

    def build(init_args: tuple[Any, ...]) -> Any:
        return as_module(construct(backend, program, replace(call, init_args=init_args), meta))

    def build_with_values() -> Any:
        return as_module(construct(backend, program, call, torch.device("cpu")))

    if call.init_args is None:  # no guard could compare such an argument with the one captured
        raise CaptureError(
            "get_init_inputs() gives more than numbers, strings and lists of them. "
            "Build the other values in the constructor"
        )
    args = [
        draw_argument(arg, "normal", 0, place, meta) if isinstance(arg, TensorSpec) else arg.value
        for place, arg in enumerate(call.args)
    ]
    return capture(build, call.init_args, args, build_with_values)
