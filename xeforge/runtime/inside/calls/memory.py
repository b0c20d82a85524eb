"""A recorded call's tensors at other sizes, with other values, or in wider types."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch

from xeforge.problem import TensorSpec
from xeforge.runtime.inside.calls.packing import Parcel, View
from xeforge.runtime.inside.draws import draw_argument, dtype_named, name_of
from xeforge.runtime.messages import Values

_LOOKED_AT = 1 << 16  # elements, for a large tensor's statistics


def viewed(memory: torch.Tensor, view: View, dtype: torch.dtype | None = None) -> torch.Tensor:
    dtype = dtype or dtype_named(view.dtype)
    start = int(memory.storage_offset()) * memory.element_size() // dtype.itemsize
    return memory.new_empty(0, dtype=dtype).set_(
        memory.untyped_storage(), start + view.offset, view.shape, view.strides
    )


def resized(parcel: Parcel, sizes: Mapping[int, int]) -> Parcel:
    """Each tensor cut or tiled, into dense memory of its own with its axes in the same order."""
    views, storages = [], []
    for place, view in enumerate(parcel.views):
        values = viewed(parcel.storages[view.storage], view)
        shape = tuple(sizes.get(size, size) for size in view.shape)
        values = values[tuple(slice(size) for size in shape)]
        values = values.repeat(
            [math.ceil(new / max(old, 1)) for new, old in zip(shape, view.shape, strict=True)]
        )
        order = sorted(range(len(shape)), key=lambda axis: -(view.strides[axis] or math.inf))
        dense = torch.empty_permuted(shape, order, dtype=values.dtype)
        dense.copy_(values[tuple(slice(size) for size in shape)])
        views.append(replace(view, storage=place, shape=shape, strides=dense.stride(), offset=0))
        storages.append(torch.empty(0, dtype=torch.uint8).set_(dense.untyped_storage()))
    return replace(parcel, views=tuple(views), storages=tuple(storages))


def typed(parcel: Parcel) -> list[torch.Tensor]:
    """Each storage as a vector. One that is seen through several types stays bytes."""
    vectors = []
    for place, storage in enumerate(parcel.storages):
        dtypes = {dtype_named(view.dtype) for view in parcel.views if view.storage == place}
        dtype = dtypes.pop() if len(dtypes) == 1 else torch.uint8
        vectors.append(storage.view(dtype) if storage.numel() else storage.new_empty(0, dtype=dtype))
    return vectors


def redrawn(recorded: torch.Tensor, values: Values, seed: int, place: int) -> torch.Tensor:
    """Indices, lengths and the infinities of a mask stay as they were recorded."""
    if values == "recorded" or not recorded.is_floating_point() or not recorded.numel():
        return recorded
    seen = recorded[:: max(recorded.numel() // _LOOKED_AT, 1) | 1].float()
    finite = seen[seen.isfinite()]
    if not finite.numel():
        return recorded
    spec = TensorSpec(tuple(recorded.shape), name_of(recorded.dtype))
    if values == "similar":
        noise = draw_argument(replace(spec, dtype="float32"), "normal", seed, place, recorded.device)
        drawn = (noise * finite.std(correction=0) + finite.mean()).clamp(finite.min(), finite.max())
    else:
        drawn = draw_argument(spec, values, seed, place, recorded.device)
    if seen.isinf().any():
        drawn = torch.where(recorded.float().isinf(), recorded.float(), drawn.float())
    return drawn.to(recorded.dtype)
