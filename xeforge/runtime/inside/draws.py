"""Random arguments and weights, the same in every process for the same seed."""

import math
import random
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from xeforge.problem.records import TensorSpec
from xeforge.runtime.messages import Values, Weight

MARKED_EVERY = 7  # elements; fixed places, so that a few labels hold a marker and never only that


def dtype_named(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def spec_like(example: torch.Tensor) -> TensorSpec:
    """How to draw more of its kind. Integers may be indices, so they keep to the example's range."""
    spec = TensorSpec(tuple(example.shape), name_of(example.dtype))
    if example.is_floating_point() or example.dtype == torch.bool or not example.numel():
        return spec
    low, high = int(example.min()), int(example.max())
    # A single negative value says "none", and those between it and zero are invalid.
    if low < -1 and high >= 0 and (least := int(example[example != low].min())) >= 0:
        return replace(spec, range=(least, high + 1), marker=low)
    # So does 255 in an image's labels, if the others are too far below it for chance.
    if high == 255 and low >= 0 and (others := example[example != high]).numel():
        end = int(others.max()) + 1
        if (end / high) ** others.numel() < 1e-6:
            return replace(spec, range=(low, end), marker=high)
    return replace(spec, range=(low, high + 1))


def seed_everything(seed: int) -> None:
    """For code that draws numbers of its own, such as a dropout's seed."""
    for start in (torch.manual_seed, random.seed, np.random.seed):
        start(seed % 2**32)


def draw_argument(
    spec: TensorSpec, values: Values, seed: int, place: int, device: torch.device
) -> torch.Tensor:
    dtype, source = dtype_named(spec.dtype), _Source(f"{seed} {place}", device)
    if device.type == "meta":
        drawn = torch.empty(spec.shape, device=device)
    elif dtype == torch.bool:
        drawn = source.uniform(spec.shape) < 0.5
    elif not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        low, high = spec.range or (max(limits.min, -128), min(limits.max + 1, 256))
        drawn = source.integers(spec.shape, int(low), int(high))
        if spec.marker is not None:
            drawn.view(-1)[1::MARKED_EVERY] = spec.marker
    elif spec.range:
        drawn = source.uniform(spec.shape) * (spec.range[1] - spec.range[0]) + spec.range[0]
    else:
        drawn = _floats(source, spec.shape, values)
        if dtype.itemsize == 1:
            drawn = drawn.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    for transform in spec.transforms:
        drawn = _TRANSFORMS[transform](drawn, source)
    return laid_out(drawn.to(dtype), spec.memory_format)


def draw_weight(weight: Weight, seed: int, device: torch.device) -> torch.Tensor:
    """Signed, and never the ones and zeros that hide a skipped scale or bias."""
    source, dtype = _Source(f"{seed + weight.edition} {weight.key}", device), dtype_named(weight.dtype)
    if weight.kind == "positive":
        return (source.uniform(weight.shape) + 0.5).to(dtype)
    is_matrix = sum(size > 1 for size in weight.shape) > 1
    scale = math.prod(weight.shape[1:]) ** -0.5 if is_matrix else 0.7
    return source.normal(weight.shape, dtype if dtype.itemsize > 1 else torch.float32).mul_(scale).to(dtype)


def laid_out(tensor: torch.Tensor, memory_format: str | None) -> torch.Tensor:
    rank = {"channels_last": 4, "channels_last_3d": 5}.get(memory_format or "")
    if memory_format is None or tensor.dim() != rank:
        return tensor
    return tensor.contiguous(memory_format=getattr(torch, memory_format))


class _Source:
    def __init__(self, name: str, device: torch.device) -> None:
        self.device = device
        self.generator = (
            None if device.type == "meta" else torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
        )

    def normal(self, shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device, dtype=dtype)

    def uniform(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device, dtype=torch.float32)

    def integers(self, shape: tuple[int, ...], low: int, high: int) -> torch.Tensor:
        return torch.randint(low, high, shape, generator=self.generator, device=self.device)


def _floats(source: _Source, shape: tuple[int, ...], values: Values) -> torch.Tensor:
    match values:
        case "normal":
            return source.normal(shape)
        case "uniform":
            return source.uniform(shape)
        case "wide":  # four decades, with planted outliers
            spread = source.normal(shape) * 10 ** (4 * source.uniform(shape) - 3)
            return torch.where(source.uniform(shape) < 0.002, 50 * source.normal(shape), spread)
        case "large":  # enough to overflow a bare exp in float32
            return 60 * source.normal(shape)
        case "small":  # where an epsilon matters
            return 0.01 * source.normal(shape)
        case "offset":
            return source.normal(shape) - 12
    raise ValueError(f"only a recorded call has {values} values")


_TRANSFORMS: dict[str, Callable[[torch.Tensor, _Source], torch.Tensor]] = {
    "uniform": lambda tensor, source: 2 * source.uniform(tensor.shape) - 1,
    "rademacher": lambda tensor, source: 2.0 * source.integers(tensor.shape, 0, 2) - 1,
    "abs": lambda tensor, source: tensor.abs(),
    "scale": lambda tensor, source: tensor * source.uniform(()),
    "softmax": lambda tensor, source: tensor.softmax(-1),
    "normalize": lambda tensor, source: torch.nn.functional.normalize(tensor, dim=-1),
    "symmetric": lambda tensor, source: (tensor + tensor.mT) / 2,
    "triu": lambda tensor, source: tensor.triu(),
    "tril": lambda tensor, source: tensor.tril(),
    "transpose": lambda tensor, source: tensor.mT,
}
