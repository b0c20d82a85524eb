"""Compares one tensor with the oracle's."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from xeforge.gate.tolerances import Error
from xeforge.runtime.inside.arena import POISONS
from xeforge.runtime.inside.storage import as_bytes

_CHUNK = 1 << 24  # elements; a full-size comparison must fit beside the tensors themselves


def magnitude(truths: Sequence[torch.Tensor]) -> float:
    """The root mean square of the finite values."""
    pieces = [piece.nan_to_num(0, 0, 0) for truth in truths for piece in _pieces(truth, truth.dtype)]
    peak = max((float(piece.abs().max()) for piece in pieces), default=0.0) or 1.0
    squares = sum(float((piece / peak).square().sum()) for piece in pieces)
    return peak * math.sqrt(squares / max(sum(truth.numel() for truth in truths), 1))


def error(
    values: torch.Tensor, truth: torch.Tensor, scale: float, reach: torch.Tensor | None = None
) -> tuple[Error, int]:
    """The error, and the flat index of the worst element. None counts as smaller than its reach."""
    limits = torch.finfo(values.dtype)
    grain = limits.smallest_normal * limits.eps  # no format resolves less than its smallest subnormal
    scale = max(scale, 1e-30)
    squares, worst, place = 0.0, 0.0, 0
    pairs = zip(_pieces(values, truth.dtype), _pieces(truth, truth.dtype), strict=True)
    for number, (got, wanted) in enumerate(pairs):
        distance = torch.where(got == wanted, 0, ((got - wanted).abs() - grain).clamp_min(0))
        distance = distance.nan_to_num(math.inf, math.inf)
        overall, alone = distance / scale, distance / (wanted.abs().nan_to_num(0, 0) + scale)
        if reach is not None:
            by_reach = distance / reach.reshape(-1)[number * _CHUNK :][:_CHUNK]
            overall, alone = overall.fmin(by_reach), alone.fmin(by_reach)
        squares += float(overall.square().sum())
        peak, index = alone.max(dim=0)
        if float(peak) > worst:
            worst, place = float(peak), number * _CHUNK + int(index)
    return Error(math.sqrt(squares / max(truth.numel(), 1)), worst), place


def holds_poison(values: torch.Tensor, place: int) -> bool:
    """Whether an element still has the bytes that its memory was given before the call."""
    found = set(as_bytes(values.reshape(-1)[place]).tolist())
    return any(found == {poison} for poison in POISONS)


def position(place: int, shape: Sequence[int]) -> str:
    return str([int(index) for index in np.unravel_index(place, shape)]) if shape else "[]"


def _pieces(tensor: torch.Tensor, dtype: torch.dtype) -> Iterator[torch.Tensor]:
    if tensor.numel():
        for piece in tensor.reshape(-1).split(_CHUNK):
            yield piece.to(dtype)
