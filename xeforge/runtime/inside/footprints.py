"""Where a sample of one launch's programs wrote. Values alone do not tell that from an earlier fill."""

from typing import Any

import numpy as np
import torch

from xeforge.runtime.inside.arena import POISONS

UNTOUCHED, STORED, PARTIAL = 0, 1, 2  # partial: the programs that did not run may have changed it further


class Footprint:
    def __init__(self) -> None:
        self._writes: list[tuple[int, Any, int]] = []  # the mark, the addresses and the width of each
        self._overwrites = False

    def add(self, addresses: Any, old: Any, is_partial: bool) -> None:
        """`old` holds the elements that are there before the write."""
        self._writes.append((PARTIAL if is_partial else STORED, addresses.view(np.int64), old.itemsize))
        self._overwrites = self._overwrites or not np.isin(old.view(np.uint8), (0, POISONS[0])).all()

    def marks(self, result: torch.Tensor) -> torch.Tensor | None:
        """One for each element. None for a copy whose own poison and zeros show what was written."""
        storage, width = result.untyped_storage(), result.element_size()
        marks = np.full(storage.nbytes() // width, UNTOUCHED, np.uint8)
        for mark, addresses, size in sorted(self._writes, key=lambda write: write[0]):
            for step in range(0, size, width):  # a kernel may write several elements as one wider word
                places = (addresses + step - storage.data_ptr()) // width
                marks[places[(places >= 0) & (places < len(marks))]] = mark
        if marks.any():
            return torch.from_numpy(marks).as_strided(result.shape, result.stride(), result.storage_offset())
        if self._overwrites or any(mark == PARTIAL for mark, _, _ in self._writes):
            return torch.full(result.shape, PARTIAL, dtype=torch.uint8)
        return None
