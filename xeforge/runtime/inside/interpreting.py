"""Watches one launch on Triton's interpreter, where every address can be checked."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from xeforge.runtime.messages import Offence

_WAITS_FOR_OTHER_PROGRAMS = {"atomic_cas", "atomic_xchg", "atomic_poll"}
_ADDRESS_SPACE = 1 << 57


class Watcher:
    def __init__(
        self, extents: list[tuple[int, int]], poison: int, report: Callable[[Offence], None], backwards: bool
    ) -> None:
        self._starts, self._ends = np.array(sorted(extents) or [(0, 0)], dtype=np.uint64).T
        self._poison, self._report, self._backwards = poison, report, backwards
        self.descriptor_pitches: set[int] = set()

    @contextlib.contextmanager
    def watching(self, kernel: Any) -> Iterator[None]:
        builder = interpreter.interpreter_builder
        atomic, describe = builder.create_atomic_rmw, builder.create_make_tensor_descriptor
        enter = builder.set_grid_idx

        def checked_load(pointers: Any, mask: Any, other: Any, *hints: Any, **named: Any) -> Any:
            on, addresses, stray = self._confine(pointers, mask, "reads_out_of_bounds")
            element = pointers.get_element_ty()
            loaded = np.empty(on.shape, interpreter._get_np_dtype(element))
            loaded[...] = 0 if other is None else other.data
            loaded[on] = _memory(loaded.dtype)[addresses.view(np.int64) - 1]
            if stray is not None:
                loaded[stray] = np.frombuffer(bytes([self._poison]) * loaded.itemsize, loaded.dtype)
            return TensorHandle(loaded, element)

        def checked_store(pointers: Any, value: Any, mask: Any, *hints: Any) -> None:
            on, addresses, _ = self._confine(pointers, mask, "writes_out_of_bounds")
            values = value.data if value.data.shape == on.shape else np.broadcast_to(value.data, on.shape)
            _memory(values.dtype)[addresses.view(np.int64) - 1] = values[on]

        def checked_atomic(operation: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            on = self._confine(pointers, mask, "writes_out_of_bounds")[0]
            return atomic(operation, pointers, value, TensorHandle(on, interpreter.tl.int1), *rest)

        def noted_descriptor(base: Any, shape: Any, strides: Any, *rest: Any) -> Any:
            width = base.dtype.element_ty.primitive_bitwidth // 8
            self.descriptor_pitches.update(int(stride.data.item()) * width for stride in strides[-2:-1])
            return describe(base, shape, strides, *rest)

        def enter_backwards(*index: int) -> None:
            enter(*(size - 1 - place for size, place in zip(builder.grid_dim, index, strict=True)))

        # A GPU promises no order among programs, so results must not depend on the interpreter's.
        backwards = self._backwards and not _WAITS_FOR_OTHER_PROGRAMS & set(kernel.fn.__code__.co_names)
        with mock.patch.multiple(
            builder,
            create_masked_load=checked_load,
            create_masked_store=checked_store,
            create_atomic_rmw=checked_atomic,
            create_make_tensor_descriptor=noted_descriptor,
            set_grid_idx=enter_backwards if backwards else enter,
        ):
            yield

    def _confine(self, pointers: Any, mask: Any, offence: Offence) -> tuple[Any, Any, Any]:
        """The lanes that are on and inside a tensor, their addresses, and any stray lanes."""
        # Triton 3.6 hands a descriptor's mask over as a bare array.
        on = (mask if isinstance(mask, np.ndarray) else mask.data).astype(bool, copy=False)
        addresses = pointers.data
        if on.shape != addresses.shape:
            on = np.broadcast_to(on, addresses.shape)
        active = addresses[on]
        if active.size == 0:
            return on, active, None
        owner = self._starts.searchsorted(active.min(), side="right") - 1
        if owner >= 0 and active.max() < self._ends[owner]:
            return on, active, None
        owners = self._starts.searchsorted(addresses, side="right") - 1
        stray = on & ((owners < 0) | (addresses >= self._ends[owners]))
        if not stray.any():
            return on, active, None
        self._report(offence)
        return on & ~stray, addresses[on & ~stray], stray


@functools.cache
def _memory(dtype: Any) -> Any:
    """The address space as an array with an element at every byte from 1. Triton goes lane by lane."""
    space = (ctypes.c_char * _ADDRESS_SPACE).from_address(1)
    return np.ndarray((_ADDRESS_SPACE - dtype.itemsize,), dtype, memoryview(space), strides=(1,))
