"""Results cross from the candidate's process to the judge's as raw bytes, which cannot carry code."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import keystr, tree_flatten_with_path

from xeforge.runtime.inside.draws import dtype_named, name_of
from xeforge.runtime.messages import Stored

_PREFIX = "result-"
_PIECE_BYTES = 16 << 20


class NamedResults(dict[str, Any]):
    """Tensors that have their names already."""


def named_outputs(result: Any) -> dict[str, Any]:
    """Each leaf of a result: `output`, or `output[0]`, `output[1]` and so on. Numbers become tensors."""
    if isinstance(result, NamedResults):
        return dict(result)
    leaves = {
        f"output{keystr(path)}": leaf for path, leaf in tree_flatten_with_path(result)[0] if leaf is not None
    }
    return {
        name: torch.tensor(leaf) if isinstance(leaf, int | float) else leaf for name, leaf in leaves.items()
    }


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.detach().reshape(-1)
    return (flat if flat.stride(0) == 1 else flat.clone(memory_format=torch.contiguous_format)).view(
        torch.uint8
    )


class Shelf:
    """Copies tensors at once, and takes them to the host later, when the GPU is free for others."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pending: dict[str, torch.Tensor] = {}

    def put(self, tensors: dict[str, torch.Tensor]) -> tuple[Stored, ...]:
        stored = []
        for name, tensor in tensors.items():
            file = f"{_PREFIX}{len(self._pending)}"
            self._pending[file] = as_bytes(tensor).clone()
            stored.append(
                Stored(name, file, tuple(tensor.shape), tuple(tensor.stride()), name_of(tensor.dtype))
            )
        return tuple(stored)

    def write(self) -> None:
        """In place of the last request's results, which have been judged."""
        # Overwriting a file would make ext4 flush it, and gigabytes a job then stall every compiler.
        for old in list(self._folder.glob(f"{_PREFIX}*")):
            old.unlink()
        for name, data in self._pending.items():
            with (self._folder / name).open("xb") as file:
                file.writelines(piece.cpu().numpy().data for piece in data.split(_PIECE_BYTES))


def read(folder: Path, stored: Stored) -> torch.Tensor:
    dtype = dtype_named(stored.dtype)
    if 0 in stored.shape:
        return torch.empty(stored.shape, dtype=dtype)
    data = np.fromfile(folder / Path(stored.file).name, np.uint8, math.prod(stored.shape) * dtype.itemsize)
    return torch.from_numpy(data).view(dtype).reshape(stored.shape)
