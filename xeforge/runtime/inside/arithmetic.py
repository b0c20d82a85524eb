"""Makes Triton's interpreter compute what a GPU computes.

As shipped, it treats bfloat16 and 8-bit floats as the integers that store them, runs tf32 dots in full
precision, and has no libdevice.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from xeforge.runtime.inside.dialect import read_as_compiler
from xeforge.runtime.inside.libdevice import lend_libdevice

_STORED_AS_BITS = {
    "bf16": torch.bfloat16,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
    "fp8e4b8": torch.float8_e4m3fnuz,
    "fp8e5b16": torch.float8_e5m2fnuz,
}


def mend_interpreter() -> None:
    read_as_compiler()
    np.seterr(all="ignore")
    builder = interpreter.interpreter_builder
    # These checks have no effect outside Triton's debug mode, yet take a third of the interpreter's time.
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    interpreter._get_np_dtype = _memoised(interpreter._get_np_dtype)
    interpreter.GridExecutor.__init__ = _with_any_alias(interpreter.GridExecutor.__init__)
    for name in ("binary_op", "unary_op", "create_clampf", "create_fma"):
        setattr(builder, name, _in_float32(getattr(builder, name)))
    builder.cast_impl = _casting(builder.cast_impl)
    builder.create_fp_to_fp = _casting(builder.create_fp_to_fp)
    builder.create_dot = _dotting(builder.create_dot)
    builder.create_atomic_rmw = _adding_atomically(builder.create_atomic_rmw)
    builder.get_bf16 = lambda value: _encode(np.array([value], np.float32), tl.bfloat16)
    builder.create_erf = lambda x: TensorHandle(torch.erf(_to_torch(x.data)).numpy(), x.dtype.scalar)
    interpreter.ReduceScanOpInterface.apply = _reducing(interpreter.ReduceScanOpInterface.apply)
    interpreter._patch_lang_tensor = _indexing(interpreter._patch_lang_tensor)
    lend_libdevice()


def _is_bits(handle: Any) -> bool:
    # A comparison's result keeps its operand's type, but holds booleans.
    return (
        isinstance(handle, TensorHandle)
        and handle.dtype.scalar.name in _STORED_AS_BITS
        and handle.data.dtype.kind == "u"
    )


def _to_torch(data: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(data))


def _decode(handle: Any) -> Any:
    if not _is_bits(handle):
        return handle
    values = _to_torch(handle.data).view(_STORED_AS_BITS[handle.dtype.scalar.name])
    return TensorHandle(values.float().numpy(), tl.float32)


def _encode(data: Any, dtype: Any) -> Any:
    narrow, values = _STORED_AS_BITS[dtype.name], _to_torch(data).float()
    if narrow.itemsize == 1:  # Triton's casts to 8 bits saturate
        values = values.clamp(torch.finfo(narrow).min, torch.finfo(narrow).max)
    return TensorHandle(
        values.to(narrow).view(torch.uint8 if narrow.itemsize == 1 else torch.uint16).numpy(), dtype
    )


def _in_float32(operation: Callable[..., Any]) -> Callable[..., Any]:
    def mended(first: Any, *rest: Any) -> Any:
        if not _is_bits(first):
            return operation(first, *rest)
        result = operation(_decode(first), *map(_decode, rest))
        return _encode(result.data, first.dtype.scalar) if result.data.dtype.kind == "f" else result

    return mended


def _casting(cast: Callable[..., Any]) -> Callable[..., Any]:
    def mended(source: Any, target: Any, *rounding: Any) -> Any:
        towards_zero = any("RTZ" in str(mode) for mode in rounding)
        if target.scalar.name in _STORED_AS_BITS and not towards_zero:
            return _encode(_decode(source).data, target.scalar)
        if _is_bits(source) and not towards_zero:
            return TensorHandle(_decode(source).data.astype(interpreter._get_np_dtype(target)), target.scalar)
        return cast(source, target, *rounding)

    return mended


def _dotting(dot: Callable[..., Any]) -> Callable[..., Any]:
    def mended(a: Any, b: Any, accumulator: Any, precision: Any, *rest: Any) -> Any:
        if a.data.dtype == np.float32 and precision.name == "TF32":
            a, b = (
                TensorHandle((x.data.view(np.uint32) & 0xFFFFE000).view(np.float32), tl.float32)
                for x in (a, b)
            )
        return dot(_decode(a), _decode(b), accumulator, precision, *rest)

    return mended


def _adding_atomically(atomic: Callable[..., Any]) -> Callable[..., Any]:
    def mended(operation: Any, pointers: Any, values: Any, mask: Any, *rest: Any) -> Any:
        if not (_is_bits(values) and operation.name == "FADD"):
            return atomic(operation, pointers, values, mask, *rest)
        memory, old = interpreter._interpreter, np.zeros_like(values.data)
        addends, on = _decode(values).data, np.ones(1, bool)
        for index in zip(*np.nonzero(mask.data), strict=True):  # one by one, since addresses may repeat
            address = np.array([pointers.data[index]])
            held = TensorHandle(
                memory.load(address, on, np.zeros(1, old.dtype), old.dtype), values.dtype.scalar
            )
            old[index] = held.data[0]
            memory.store(address, _encode(_decode(held).data + addends[index], held.dtype).data, on)
        return TensorHandle(old, values.dtype.scalar)

    return mended


def _reducing(apply: Callable[..., Any]) -> Callable[..., Any]:
    def mended(self: Any, operands: Any) -> Any:
        if not isinstance(operands, tuple) or not any(_is_bits(x.handle) for x in operands):
            return apply(self, operands)
        results = apply(self, tuple(x.to(tl.float32) if _is_bits(x.handle) else x for x in operands))
        return tuple(result.to(operand.dtype) for result, operand in zip(results, operands, strict=True))

    return mended


def _indexing(patch: Callable[..., None]) -> Callable[..., None]:
    """Triton 3.6 cannot take a loop bound from a tensor under NumPy 2.4."""

    def mended(tensor: Any, scope: Any) -> None:
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    return mended


def _memoised(numpy_type: Callable[[Any], Any]) -> Callable[[Any], Any]:
    known: dict[str, Any] = {}

    def mended(dtype: Any) -> Any:
        name = dtype.scalar.name
        if name not in known:
            known[name] = numpy_type(dtype)
        return known[name]

    return mended


def _with_any_alias(initialise: Callable[..., None]) -> Callable[..., None]:
    """The interpreter knows a constexpr parameter only if `triton.language` is imported as `tl`."""

    def mended(self: Any, function: Any, *rest: Any) -> None:
        initialise(self, function, *rest)
        self.constexprs = [
            name for name, kind in function.__annotations__.items() if "constexpr" in str(kind)
        ]

    return mended
