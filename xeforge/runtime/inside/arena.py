"""Poisoned memory with a guard band on each side of every tensor."""

import torch

# All ones is NaN in every floating-point type. The other is huge but finite: maxima ignore NaN.
POISONS = (0xFF, 0x7B)
_BAND_BYTES = 4096
_GAP_BYTES = 4 << 20  # on the host it is never touched, so it costs only addresses
_GAP_BYTES_ON_CARD = 1 << 20
_MOST_GAPS_ON_CARD = 128


class Arena:
    def __init__(self, poison: int, spaced: bool = False) -> None:
        """Spaced tensors lie so far apart that a stray access does not land in another by chance."""
        self.poison = poison
        self._spaced = spaced
        self._blocks: dict[int, tuple[str, torch.Tensor, int]] = {}

    def house(self, tensor: torch.Tensor, name: str, keep_values: bool = True) -> torch.Tensor:
        """A tensor of the same layout, between guard bands."""
        if tensor.numel() == 0 or tensor.is_meta:
            return tensor
        return self._place(tensor, name, tensor.stride(), 0, keep_values)

    def house_strided(self, tensor: torch.Tensor, name: str, step: int) -> torch.Tensor:
        """The same values, so many elements apart in padded rows, at a misaligned address."""
        strides = []
        for size in reversed(tensor.shape):
            strides.append(step)
            step = step * size + 1
        return self._place(tensor, name, tuple(reversed(strides)), 1, keep_values=True)

    def extents(self) -> dict[int, tuple[int, int]]:
        """For each storage address, the first byte that belongs to the tensor and the one after its last."""
        return {
            address: (address + _BAND_BYTES, address + _BAND_BYTES + size)
            for address, (_, _, size) in self._blocks.items()
        }

    def breached(self) -> str | None:
        """The name of a tensor whose band was written to."""
        blocks = list(self._blocks.values())
        if not blocks:
            return None
        device = blocks[-1][1].device  # a recorded call may have arguments on the host too
        bands = torch.stack(
            [torch.cat((block[:_BAND_BYTES], block[-_BAND_BYTES:])).to(device) for _, block, _ in blocks]
        )
        touched = (bands != self.poison).any(dim=1).tolist()
        return next((name for (name, _, _), hit in zip(blocks, touched, strict=True) if hit), None)

    def _place(
        self, tensor: torch.Tensor, name: str, strides: tuple[int, ...], shift: int, keep_values: bool
    ) -> torch.Tensor:
        width = tensor.element_size()
        span = (
            shift + 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True))
        )
        size = 2 * _BAND_BYTES + span * width
        block = self._poisoned(size, tensor.device)
        self._blocks[block.data_ptr()] = name, block, span * width
        storage, offset = block.untyped_storage(), _BAND_BYTES // width
        if tensor.is_cpu:  # code that asks for the storage's size must not count the bands
            storage, offset = storage[_BAND_BYTES : _BAND_BYTES + span * width], 0
        housed = tensor.new_empty(0).set_(storage, offset + shift, tensor.shape, strides)
        return housed.copy_(tensor) if keep_values else housed

    def _poisoned(self, size: int, device: torch.device) -> torch.Tensor:
        if device.type == "cpu":
            block = torch.empty(size + _GAP_BYTES * self._spaced, dtype=torch.uint8, device=device)
            return block[:size].fill_(self.poison)
        # Nothing stops a stray read there, so it must find the same bytes in every process.
        gap = _GAP_BYTES_ON_CARD if self._spaced and len(self._blocks) < _MOST_GAPS_ON_CARD else 0
        return torch.empty(size + gap, dtype=torch.uint8, device=device).fill_(self.poison)[:size]
