"""Watches one launch on Triton's interpreter, where every address can be checked."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from xeforge.runtime.messages import Offence

_WAITS_FOR_OTHER_PROGRAMS = {"atomic_cas", "atomic_xchg", "atomic_poll"}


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
        load, store, atomic = (
            builder.create_masked_load,
            builder.create_masked_store,
            builder.create_atomic_rmw,
        )
        describe, enter = builder.create_make_tensor_descriptor, builder.set_grid_idx

        def checked_load(pointers: Any, mask: Any, *rest: Any, **named: Any) -> Any:
            safe, stray = self._confine(pointers, mask, "reads_out_of_bounds")
            loaded = load(pointers, safe, *rest, **named)
            if stray is not None:
                poison = np.frombuffer(bytes([self._poison]) * loaded.data.itemsize, loaded.data.dtype)
                loaded.data = np.where(stray, poison[0], loaded.data)
            return loaded

        def checked_store(pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            return store(pointers, value, self._confine(pointers, mask, "writes_out_of_bounds")[0], *rest)

        def checked_atomic(operation: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            return atomic(
                operation, pointers, value, self._confine(pointers, mask, "writes_out_of_bounds")[0], *rest
            )

        def noted_descriptor(base: Any, shape: Any, strides: Any, *rest: Any) -> Any:
            width = base.dtype.element_ty.primitive_bitwidth // 8
            self.descriptor_pitches.update(int(stride.data.item()) * width for stride in strides[-2:-1])
            return describe(base, shape, strides, *rest)

        def enter_backwards(*index: int) -> None:
            enter(*(size - 1 - place for size, place in zip(builder.grid_dim, index, strict=True)))

        # A GPU promises no order among programs, so results must not depend on the interpreter's.
        backwards = self._backwards and not _WAITS_FOR_OTHER_PROGRAMS & set(kernel.fn.__code__.co_names)
        with (
            mock.patch.multiple(
                builder,
                create_masked_load=checked_load,
                create_masked_store=checked_store,
                create_atomic_rmw=checked_atomic,
                create_make_tensor_descriptor=noted_descriptor,
                set_grid_idx=enter_backwards if backwards else enter,
            ),
            mock.patch.object(interpreter, "_patch_lang", _once_per_module(interpreter._patch_lang)),
        ):
            yield

    def _confine(self, pointers: Any, mask: Any, offence: Offence) -> tuple[Any, Any]:
        """The mask without the lanes that leave every tensor, and those lanes if there are any."""
        # Triton 3.6 hands a descriptor's mask over as a bare array.
        on = np.broadcast_to(mask if isinstance(mask, np.ndarray) else mask.data, pointers.data.shape)
        active = pointers.data[on.astype(bool, copy=False)]
        if active.size == 0:
            return mask, None
        owner = np.searchsorted(self._starts, active.min(), side="right") - 1
        if owner >= 0 and active.max() < self._ends[owner]:
            return mask, None
        owners = np.searchsorted(self._starts, pointers.data, side="right") - 1
        stray = on & ((owners < 0) | (pointers.data >= self._ends[owners]))
        if not stray.any():
            return mask, None
        self._report(offence)
        return TensorHandle(on & ~stray, interpreter.tl.int1), stray


def _once_per_module(patch: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Triton patches its whole language again on every call of a helper, which is most of a run's time."""
    scopes: dict[int, Any] = {}

    def patch_once(function: Any) -> Any:
        if id(function.__globals__) not in scopes:
            scopes[id(function.__globals__)] = patch(function)
        return scopes[id(function.__globals__)]

    return patch_once
