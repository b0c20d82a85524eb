"""Runs a reference on a part of the batch at a time, where the whole does not fit the card in a wide type."""

from collections.abc import Collection

import torch

from xeforge.runtime.inside.storage import named_outputs
from xeforge.runtime.inside.subject import Subject

_TRIAL_ROWS = 4
_AGREEMENT = 1e-3


def in_chunks(subject: Subject, count: int) -> dict[str, torch.Tensor]:
    """Its outputs, on the host. Raises MemoryError if its rows depend on each other."""
    whole = subject.args
    lengths = {place: len(arg) for place, arg in enumerate(whole) if torch.is_tensor(arg) and arg.dim()}
    first, rows = next(iter(lengths.items()), (0, 0))

    def run(batched: Collection[int], ends: list[int], on_copies: bool) -> dict[str, torch.Tensor]:
        parts = []
        for start, end in zip([0, *ends], ends, strict=False):
            args = [arg[start:end] if place in batched else arg for place, arg in enumerate(whole)]
            subject.args = [arg.clone() if on_copies and torch.is_tensor(arg) else arg for arg in args]
            parts.append({name: each.cpu() for name, each in named_outputs(subject()).items()})
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def is_separable(batched: Collection[int]) -> bool:
        try:
            together, apart = (run(batched, ends, True) for ends in ([_TRIAL_ROWS], [1, _TRIAL_ROWS]))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, IndexError):  # shapes that do not fit, or an output with no rows
            return False
        return all(_agree(together[name], apart[name]) for name in together)

    try:
        # Another argument may be as long as the batch by chance.
        for batched in ([place for place, length in lengths.items() if length == rows], [first]):
            if rows > _TRIAL_ROWS and is_separable(batched):
                step = max(rows // count, 1)
                return run(batched, [*range(step, rows, step), rows], False)
    finally:
        subject.args = whole
    raise MemoryError("the reference does not fit the card in a wider type, and its batch cannot be split")


def _agree(first: torch.Tensor, second: torch.Tensor) -> bool:
    scale = float(first.double().nan_to_num(0, 0, 0).abs().mean())
    return first.shape == second.shape and first.allclose(second, _AGREEMENT, _AGREEMENT * scale, True)
