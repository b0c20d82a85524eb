"""Lends block pointers to an original on a Triton that has dropped them, so that it can be the oracle.

They are values of Triton's front end here, so one emulation serves the interpreter and the compilers.
It shares nothing with the rewrite that migrates them, whose faults it has to show.
"""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import triton.language as tl
from triton.runtime.interpreter import interpreter_semantic
from triton.runtime.jit import DependenciesFinder

_HINTS = ("cache_modifier", "eviction_policy", "volatile")
_PADDING = {"": 0.0, None: 0.0, "zero": 0.0, "nan": float("nan")}


def with_block_pointers() -> contextlib.AbstractContextManager[None]:
    """Inside it, kernels may use block pointers. Enter it to import an original and for each call of one."""
    return contextlib.nullcontext() if has_block_pointers() else emulation()


@functools.cache
def has_block_pointers() -> bool:
    """The version cannot tell: Intel's builds with and without them carry the same number."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tl.core.make_block_ptr(None, (), (), (), (), (), _semantic=interpreter_semantic)
        except Exception as error:
            return hasattr(tl.core, "make_block_ptr") and not isinstance(error, NotImplementedError)
    return True


@contextlib.contextmanager
def emulation() -> Iterator[None]:
    lent = [
        (tl, "make_block_ptr", _make_block_ptr),
        (tl, "advance", _advance),
        (tl, "load", _load),
        (tl, "store", _store),
        (DependenciesFinder, "__init__", _hash_apart),
    ]
    before = [(owner, name, getattr(owner, name, None)) for owner, name, _ in lent]
    try:
        for owner, name, value in lent:
            setattr(owner, name, value)
        yield
    finally:
        for owner, name, value in before:
            setattr(owner, name, value)


def _hash_apart(
    finder: Any, name: str, globals: Any, nonlocals: Any, src: str, plain: Any = DependenciesFinder.__init__
) -> None:
    """A candidate with the same text must not find this build in a cache."""
    plain(finder, name, globals, nonlocals, src + "# emulated" * ("make_block_ptr" in src))


def _builtin(function: Any) -> Any:
    """The compiler passes such a function its `_semantic`. The interpreter may not, hence the defaults."""
    setattr(function, tl.core.TRITON_BUILTIN, True)
    return function


@dataclass(frozen=True)
class _Type(tl.core.base_type):  # type: ignore[misc]
    base: Any
    block_shape: tuple[int, ...]

    @property
    def element_ty(self) -> Any:
        return tl.block_type(self.base.element_ty, list(self.block_shape))

    def mangle(self) -> str:
        return f"B{self.element_ty.mangle()}"

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        for part in (self.base, *[tl.int64] * 3 * len(self.block_shape)):
            part._flatten_ir_types(builder, out)

    def _unflatten_ir(self, handles: Sequence[Any], cursor: int) -> tuple["_BlockPointer", int]:
        rank = len(self.block_shape)
        end = cursor + 1 + 3 * rank
        numbers = [tl.tensor(handle, tl.int64) for handle in handles[cursor + 1 : end]]
        shape, strides, offsets = (numbers[start : start + rank] for start in (0, rank, 2 * rank))
        return _BlockPointer(self, tl.tensor(handles[cursor], self.base), shape, strides, offsets), end


@dataclass(frozen=True, eq=False)
class _BlockPointer(tl.core.base_value):  # type: ignore[misc]
    type: _Type
    base: Any
    shape: list[Any]
    strides: list[Any]
    offsets: list[Any]

    @property
    def dtype(self) -> _Type:
        return self.type

    def _set_name(self, builder: Any, name: str) -> None:
        """Its parts stay unnamed in the IR."""

    def _flatten_ir(self, handles: list[Any]) -> None:
        handles += [part.handle for part in (self.base, *self.shape, *self.strides, *self.offsets)]

    @_builtin
    def advance(self, offsets: Any, _semantic: Any = interpreter_semantic) -> "_BlockPointer":
        steps = zip(self.offsets, _wide(offsets, _semantic), strict=True)
        return replace(self, offsets=[_semantic.add(offset, step, False) for offset, step in steps])

    @_builtin
    def load(self, *args: Any, _semantic: Any = interpreter_semantic, **named: Any) -> Any:
        return _load(self, *args, **named, _semantic=_semantic)

    @_builtin
    def store(self, *args: Any, _semantic: Any = interpreter_semantic, **named: Any) -> Any:
        return _store(self, *args, **named, _semantic=_semantic)

    def lanes(self, boundary_check: Any, semantic: Any) -> tuple[Any, Any]:
        """The address of each element, and which of them lie inside the checked axes."""
        sizes, checked = self.type.block_shape, _items(_plain(boundary_check) or ())
        if not set(checked) <= set(range(len(sizes))):
            raise ValueError(f"`boundary_check` is {checked}, but the block has {len(sizes)} dimensions")
        pointers, mask = self.base, None
        for axis, size in enumerate(sizes):
            index = semantic.add(self.offsets[axis], semantic.arange(0, size), False)
            for other in range(len(sizes)):
                index = index if other == axis else semantic.expand_dims(index, other)
            pointers = semantic.add(pointers, semantic.mul(index, self.strides[axis], False), False)
            if axis in checked:
                inside = semantic.and_(
                    semantic.greater_equal(index, _wide(0, semantic)[0]),
                    semantic.less_than(index, self.shape[axis]),
                )
                mask = inside if mask is None else semantic.and_(mask, inside)
        return pointers, mask


@_builtin
def _make_block_ptr(
    base: Any,
    shape: Any,
    strides: Any,
    offsets: Any,
    block_shape: Any,
    order: Any,
    _semantic: Any = interpreter_semantic,
) -> _BlockPointer:
    sizes = tuple(_items(block_shape))
    layout = [_wide(each, _semantic) for each in (shape, strides, offsets)]
    if any(len(each) != len(sizes) for each in layout) or sorted(_items(order)) != list(range(len(sizes))):
        raise ValueError("shape, strides, offsets, block_shape and order must describe the same axes")
    if base.dtype.element_ty == tl.int1:
        base = _semantic.cast(base, tl.pointer_type(tl.int8))
    return _BlockPointer(_Type(base.type, sizes), base, *layout)


@_builtin
def _advance(base: _BlockPointer, offsets: Any, _semantic: Any = interpreter_semantic) -> Any:
    return base.advance(offsets, _semantic=_semantic)


@_builtin
def _load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    *placed: Any,
    _semantic: Any = interpreter_semantic,
    **hints: Any,
) -> Any:
    if isinstance(pointer, _BlockPointer):
        _refuse_masks(mask, other)
        pointer, mask = pointer.lanes(boundary_check, _semantic)
        other = None if mask is None else _PADDING[_plain(padding_option)]
    hints |= zip(_HINTS, placed, strict=False)
    return tl.core.load(pointer, mask, other, **hints, _semantic=_semantic)


@_builtin
def _store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    *placed: Any,
    _semantic: Any = interpreter_semantic,
    **hints: Any,
) -> Any:
    if isinstance(pointer, _BlockPointer):
        _refuse_masks(mask)
        pointer, mask = pointer.lanes(boundary_check, _semantic)
    hints |= zip(_HINTS, placed, strict=False)
    return tl.core.store(pointer, value, mask, **hints, _semantic=_semantic)


def _refuse_masks(*given: Any) -> None:
    if any(_plain(each) is not None for each in given):
        raise ValueError("a block pointer takes `boundary_check`, and neither `mask` nor `other`")


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _items(given: Any) -> list[Any]:
    """One value may stand for a tuple of one."""
    given = _plain(given)
    if isinstance(given, tuple | list | tl.tuple):
        return [_plain(each) for each in given]
    return [given]


def _wide(numbers: Any, semantic: Any) -> list[Any]:
    return [semantic.cast(semantic.to_tensor(number), tl.int64) for number in _items(numbers)]
