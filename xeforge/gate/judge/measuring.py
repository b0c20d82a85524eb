"""Compares one tensor with the oracle's."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from xeforge.gate.tolerances import Error
from xeforge.runtime.inside.arena import POISONS
from xeforge.runtime.inside.storage import as_bytes

_CHUNK = 1 << 24  # elements; a full-size comparison must fit beside the tensors themselves
_CHANCE = 0.02  # two runs of one program that differ by more than this share did more than round
_POISON_FROM = 6e4


def magnitude(truths: Sequence[torch.Tensor]) -> float:
    """The root mean square of the finite values."""

    def pieces() -> Iterator[torch.Tensor]:
        return (piece.nan_to_num(0, 0, 0) for truth in truths for piece in _pieces(truth, truth.dtype))

    peak = max((float(piece.abs().max()) for piece in pieces()), default=0.0) or 1.0
    squares = sum(float((piece / peak).square().sum()) for piece in pieces())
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
    for number, (got, piece) in enumerate(pairs):
        wanted = piece.to(got.device)  # a large truth is kept on the host
        distance = torch.where(got == wanted, 0, ((got - wanted).abs() - grain).clamp_min(0))
        distance = distance.nan_to_num(math.inf, math.inf)
        overall, alone = distance / scale, distance / (wanted.abs().nan_to_num(0, 0) + scale)
        if reach is not None:
            by_reach = distance / reach.reshape(-1)[number * _CHUNK :][:_CHUNK].to(got.device)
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


def is_written(values: torch.Tensor) -> torch.Tensor:
    """For each element, whether it is neither NaN nor, if an integer, poison."""
    if values.is_floating_point():
        return ~(values if values.element_size() > 1 else values.float()).isnan().reshape(-1)
    rows = as_bytes(values).reshape(-1, values.element_size())
    return ~((rows == POISONS[0]).all(dim=1) | (rows == POISONS[1]).all(dim=1))


def is_stored(values: torch.Tensor) -> torch.Tensor:
    """The same, but a NaN counts unless it has the poison's own bits."""
    if not values.is_floating_point():
        return is_written(values)
    return (as_bytes(values).reshape(-1, values.element_size()) != POISONS[0]).any(dim=1)


def definite(
    truth: torch.Tensor, original: torch.Tensor, is_same_program: bool, is_patchy: bool
) -> torch.Tensor:
    """Which elements two runs settle, that had different poisons and orders of programs."""
    if is_patchy or (original.is_floating_point() and not is_same_program):
        return is_written(original) & is_written(truth)
    if not original.is_floating_point():
        agree = (truth.to(original.dtype) == original).reshape(-1)
        is_bool = original.dtype == torch.bool  # both poisons read as True
        return is_written(original) if is_bool else agree if is_same_program else agree | is_written(original)
    scale = _CHANCE * magnitude([truth[truth.abs() < _POISON_FROM]])
    return original.to(truth.dtype).isclose(truth, _CHANCE, scale).reshape(-1)


def position(place: int, shape: Sequence[int]) -> str:
    return str([int(index) for index in np.unravel_index(place, shape)]) if shape else "[]"


def _pieces(tensor: torch.Tensor, dtype: torch.dtype) -> Iterator[torch.Tensor]:
    if tensor.numel():
        for piece in tensor.reshape(-1).split(_CHUNK):
            yield piece.to(dtype)
