"""The tensors that a module holds, and what its masks look like. It imports torch, so it runs in a worker."""

import base64
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from xeforge.graph.records import Graph, TwoValued


def held_by(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """By key. Those of the state_dict come last, so they win where a tensor has two names."""
    loose = {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, part in module.named_modules()
        for name, value in (*vars(part).items(), *part.named_buffers(recurse=False))
        if isinstance(value, torch.Tensor)
    }
    saved = module.state_dict(keep_vars=True)
    return {key: value for key, value in loose.items() if key not in saved} | saved


def with_examples(graph: Graph, module: torch.nn.Module, build_real: Callable[[], torch.nn.Module]) -> Graph:
    """The graph, with the values of each buffer that has at most two."""
    buffers = {key for key, value in held_by(module).items() if not isinstance(value, torch.nn.Parameter)}
    if buffers.isdisjoint(weight.key for weight in graph.weights):
        return graph
    real = held_by(build_real())
    weights = (replace(w, example=_two_valued(real[w.key])) if w.key in buffers else w for w in graph.weights)
    return replace(graph, weights=tuple(weights))


def _two_valued(tensor: torch.Tensor) -> TwoValued | None:
    if tensor.dim() < 2 or not tensor.numel():
        return None
    low, high = tensor.min(), tensor.max()
    is_high = tensor == high
    if not (is_high | (tensor == low)).all():
        return None
    bits = zlib.compress(np.packbits(is_high.flatten().cpu().numpy()).tobytes())
    return TwoValued(repr(float(low)), repr(float(high)), base64.b64encode(bits).decode())
