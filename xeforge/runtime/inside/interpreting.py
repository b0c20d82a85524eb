"""Watches one launch on Triton's interpreter, where every address can be checked."""

import contextlib
import ctypes
import functools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from triton.runtime import interpreter
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import TensorHandle

from xeforge.runtime.inside.dialect import tally
from xeforge.runtime.inside.footprints import Footprint
from xeforge.runtime.inside.launches import Intercepted
from xeforge.runtime.inside.recording import tensors_in
from xeforge.runtime.messages import Offence

Extents = dict[int, tuple[int, int]]  # for each storage, its first address and the one after its last

_WAITS_FOR_OTHER_PROGRAMS = {"atomic_cas", "atomic_xchg", "atomic_poll"}
_MOST_SPINS = 8
_ADDRESS_SPACE = 1 << 57
_LANES_IN_WORK = 4096
_OPERATIONS_IN_WORK = 12


@dataclass(frozen=True)
class Portion:
    """How much of a launch runs. A unit of work is one access to a small block, or a dozen operations."""

    programs: int | None = None
    accesses: float = math.inf  # unlike work, they stop two spellings of one kernel at the same place
    work: float = math.inf


_WHOLE = Portion()


class _Spent(BaseException):
    """The portion is used up. Triton would wrap an Exception."""


class _AllRan(BaseException):
    """The remaining programs have run already, while another waited for them."""


def extents_of(launch: Intercepted) -> Extents:
    storages = (tensor.untyped_storage() for tensor in tensors_in(launch.arguments))
    return {each.data_ptr(): (each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages}


def sampled(total: int, count: int | None) -> Sequence[int]:
    """The first program, the last, and some between. The choice depends on nothing else."""
    if count is None or total <= count:
        return range(total)
    return [0, total - 1, *random.Random(total).sample(range(1, total - 1), count - 2)]


class Watcher:
    def __init__(
        self,
        extents: Extents,
        filler: int,
        report: Callable[[Offence], None],
        backwards: bool = False,
        portion: Portion = _WHOLE,
        footprint: Footprint | None = None,
    ) -> None:
        """A stray read gives bytes of `filler`, and a stray write is dropped."""
        self._starts, self._ends = np.array(sorted(extents.values()) or [(0, 0)], dtype=np.uint64).T
        self._filler, self._report, self._backwards, self._portion = filler, report, backwards, portion
        self._footprint = footprint
        self.descriptor_pitches: set[int] = set()
        self._accesses, self._first_operation = 0.0, tally.operations
        self.share = 1.0  # of the launch that ran; a program that was cut short counts as half
        self.has_written = False
        self._begun = 0
        self._spins = 0  # compare-and-swaps on one lock, with no other access between them
        self._lock: Any = None

    def run(self, launch: Intercepted) -> None:
        builder, grid = interpreter.interpreter_builder, (*launch.grid, 1, 1)[:3]
        programs = sampled(total := math.prod(max(size, 0) for size in grid), self._portion.programs)
        # A GPU promises no order among programs, so results must not depend on the interpreter's.
        has_locks = bool(_WAITS_FOR_OTHER_PROGRAMS & set(launch.kernel.fn.__code__.co_names))
        if self._backwards and not has_locks:
            programs = programs[::-1]
        enter, set_grid = builder.set_grid_idx, builder.set_grid_dim

        def enter_chosen(*_: int) -> None:
            if self._begun == len(programs):
                raise _AllRan
            self._begun += 1
            self._spend(1)
            number, rest = divmod(programs[self._begun - 1], grid[1] * grid[2])
            enter(number, *divmod(rest, grid[2]))

        def give_way() -> None:
            """On a GPU, the program that this one waits for runs beside it."""
            if self._begun < len(programs):
                waiting = builder.grid_idx
                try:
                    launch.run((1,))
                except (
                    InterpreterError
                ) as error:  # quoted again by each waiting program, it would double each time
                    raise error.__cause__ or error from None
                enter(*waiting)
            elif len(programs) < total:
                raise _Spent
            else:
                raise RuntimeError("a program waits for a lock that none releases")

        try:
            with (
                contextlib.suppress(_AllRan),
                self._checking(give_way, has_locks),
                mock.patch.multiple(
                    builder, set_grid_idx=enter_chosen, set_grid_dim=lambda *_: set_grid(*grid)
                ),
            ):
                launch.run((len(programs),))
            self.share = len(programs) / total if total else 1.0
        except _Spent:
            self.share = (self._begun - 0.5) / total

    @property
    def work(self) -> float:
        return float(self._accesses + (tally.operations - self._first_operation) / _OPERATIONS_IN_WORK)

    def _spend(self, accesses: float) -> None:
        self._accesses += accesses
        self._spins = 0
        if self._accesses > self._portion.accesses or self.work > self._portion.work:
            raise _Spent

    @contextlib.contextmanager
    def _checking(self, give_way: Callable[[], None], has_locks: bool) -> Iterator[None]:
        builder = interpreter.interpreter_builder
        atomic, swap = builder.create_atomic_rmw, builder.create_atomic_cas
        describe = builder.create_make_tensor_descriptor

        def checked_load(pointers: Any, mask: Any, other: Any, *hints: Any, **named: Any) -> Any:
            on, addresses, stray = self._confine(pointers, mask, "reads_out_of_bounds")
            element = pointers.get_element_ty()
            loaded = np.empty(on.shape, interpreter._get_np_dtype(element))
            loaded[...] = 0 if other is None else other.data
            loaded[on] = _memory(loaded.dtype)[addresses.view(np.int64) - 1]
            if stray is not None:
                loaded[stray] = np.frombuffer(bytes([self._filler]) * loaded.itemsize, loaded.dtype)
            return TensorHandle(loaded, element)

        def checked_store(pointers: Any, value: Any, mask: Any, *hints: Any) -> None:
            on, addresses, _ = self._confine(pointers, mask, "writes_out_of_bounds")
            values = value.data if value.data.shape == on.shape else np.broadcast_to(value.data, on.shape)
            self._note_write(addresses, values.dtype, is_partial=has_locks)
            _memory(values.dtype)[addresses.view(np.int64) - 1] = values[on]

        def checked_atomic(operation: Any, pointers: Any, value: Any, mask: Any, *rest: Any) -> Any:
            on, addresses, _ = self._confine(pointers, mask, "writes_out_of_bounds")
            self._note_write(addresses, value.data.dtype, is_partial=True)
            return atomic(operation, pointers, value, TensorHandle(on, interpreter.tl.int1), *rest)

        def checked_swap(pointers: Any, expected: Any, *rest: Any) -> Any:
            spins = self._spins + 1
            stray = self._confine(pointers, np.ones(pointers.data.shape, bool), "writes_out_of_bounds")[2]
            self._spins = spins if np.array_equal(pointers.data, self._lock) else 0
            self._lock = pointers.data
            if self._spins > _MOST_SPINS:
                give_way()
                self._spins = 0
            return swap(pointers, expected, *rest) if stray is None else expected

        def noted_descriptor(base: Any, shape: Any, strides: Any, *rest: Any) -> Any:
            width = base.dtype.element_ty.primitive_bitwidth // 8
            self.descriptor_pitches.update(int(stride.data.item()) * width for stride in strides[-2:-1])
            return describe(base, shape, strides, *rest)

        with mock.patch.multiple(
            builder,
            create_masked_load=checked_load,
            create_masked_store=checked_store,
            create_atomic_rmw=checked_atomic,
            create_make_tensor_descriptor=noted_descriptor,
            create_atomic_cas=checked_swap,
        ):
            yield

    def _note_write(self, addresses: Any, dtype: Any, is_partial: bool) -> None:
        if self._footprint:
            self._footprint.add(addresses, _memory(dtype)[addresses.view(np.int64) - 1], is_partial)

    def _confine(self, pointers: Any, mask: Any, offence: Offence) -> tuple[Any, Any, Any]:
        """The lanes that are on and inside a tensor, their addresses, and any stray lanes."""
        # Triton 3.6 hands a descriptor's mask over as a bare array.
        on = (mask if isinstance(mask, np.ndarray) else mask.data).astype(bool, copy=False)
        addresses = pointers.data
        if on.shape != addresses.shape:
            on = np.broadcast_to(on, addresses.shape)
        self._spend(1 + addresses.size / _LANES_IN_WORK)
        active = addresses[on]
        self.has_written |= offence == "writes_out_of_bounds" and active.size > 0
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
