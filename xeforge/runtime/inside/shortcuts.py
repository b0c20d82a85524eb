"""Makes Triton's interpreter several times faster, without changing what it computes.

Nearly all of its time goes into working out types, anew for every operation of every program. Here Triton
handles the first operation of each kind, and later ones reuse the types that it found.
"""

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

Operation = Callable[..., Any]

_ARITHMETIC: dict[str, Operation] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": lambda left, right: (left - np.fmod(left, right)) // right,  # towards zero
    "mod": np.fmod,
}
_BITWISE: dict[str, Operation] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_COMPARISONS: dict[str, Operation] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_NATIVE = {"int32", "int64", "fp16", "fp32", "fp64"}  # NumPy has these, and treats them as Triton does


def take_shortcuts() -> None:
    _patch_language_once()
    tl.block_type.__init__ = _remembering(tl.block_type.__init__)
    tl.tensor.__init__ = _remembering_shape(tl.tensor.__init__)
    for name in _ARITHMETIC | _BITWISE | _COMPARISONS:
        for method, reflected in ((f"__{name}__", False), (f"__r{name}__", True)):
            setattr(tl.tensor, method, _operator(getattr(tl.tensor, method), name, reflected))
    tl.tensor.__getitem__ = _with_new_axes(tl.tensor.__getitem__)
    tl.tensor.to = _converting(tl.tensor.to)
    semantic = interpreter.TritonSemantic
    semantic.broadcast_impl_value = _broadcasting(semantic.broadcast_impl_value)


def _patch_language_once() -> None:
    """Triton patches its whole language anew for each launch and each call of a helper."""
    interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    interpreter._patch_lang = lambda function: types.SimpleNamespace(restore=lambda: None)


def _remembering(initialise: Operation) -> Operation:
    known: dict[object, dict[str, Any]] = {}

    def shortcut(self: Any, element: Any, shape: Any) -> None:
        key = (element.name, *(getattr(size, "value", size) for size in shape))
        if key not in known:
            initialise(self, element, shape)
            known[key] = dict(vars(self))
        vars(self).update(known[key])

    return shortcut


def _remembering_shape(initialise: Operation) -> Operation:
    known: dict[str, dict[str, Any]] = {}

    def shortcut(self: Any, handle: Any, type: Any) -> None:
        if type.name not in known:
            initialise(self, None, type)
            known[type.name] = dict(vars(self))
        vars(self).update(known[type.name], handle=handle)

    return shortcut


def _like(model: Any, data: Any) -> Any:
    """A tensor of the model's type."""
    handle, tensor = object.__new__(TensorHandle), object.__new__(tl.tensor)
    handle.data, handle.dtype, handle.attr = data, model.handle.dtype, {}
    vars(tensor).update(vars(model), handle=handle)
    return tensor


def _operator(slow: Operation, name: str, reflected: bool) -> Operation:
    known: dict[object, tuple[Any, Operation | None]] = {}

    def shortcut(self: Any, other: Any, **named: Any) -> Any:
        is_tensor = type(other) is tl.tensor
        value = other.handle.data if is_tensor else getattr(other, "value", other)
        if not (is_tensor or type(value) in (int, float)):
            return slow(self, other)
        key = (self.type.name, other.type.name) if is_tensor else (self.type.name, type(value), value)
        if key not in known:
            result = slow(self, other)
            compute = _numpy_form(name, [self, other] if is_tensor else [self], value, result)
            known[key] = _like(result, None), compute
            return result
        model, compute = known[key]
        if compute is None:
            return slow(self, other)
        own = self.handle.data
        return _like(model, compute(value, own) if reflected else compute(own, value))

    return shortcut


def _numpy_form(name: str, tensors: list[Any], value: Any, result: Any) -> Operation | None:
    """The operation on bare arrays, where the operands' types make that plain."""
    dtypes = [tensor.dtype for tensor in tensors]
    if name == "add" and dtypes[0].is_ptr() and all(each.is_int_signed() for each in dtypes[1:]):
        width = max(dtypes[0].element_ty.primitive_bitwidth // 8, 1)

        def advance(left: Any, right: Any) -> Any:
            base, offset = (left, right) if getattr(left, "dtype", None) == np.uint64 else (right, left)
            return base + (np.asarray(offset, np.int64) * width).view(np.uint64)

        return advance
    names = {dtype.name for dtype in dtypes}
    if name in _BITWISE:
        return _BITWISE[name] if len(tensors) == 2 and names == {"int1"} else None
    if not names <= _NATIVE:
        return None
    if name in _COMPARISONS:
        # Triton gives a bare number a 32-bit type of its own before it compares.
        suits = {int: {"int32", "int64", "fp32"}, float: {"fp32"}}.get(type(value), names)
        if len(names) > 1 or not names <= suits:
            return None
        compute, common = _COMPARISONS[name], tensors[0].handle.data.dtype
    else:
        compute, common = _ARITHMETIC[name], result.handle.data.dtype
    if type(value) is int and abs(value) >= 2**31:
        return None
    return lambda left, right: compute(np.asarray(left, common), np.asarray(right, common))


def _with_new_axes(slow: Operation) -> Operation:
    known: dict[object, Any] = {}

    def shortcut(self: Any, axes: Any, **named: Any) -> Any:
        key = self.type.name, repr(axes)
        if key not in known:
            result = slow(self, axes)
            known[key] = _like(result, None), result.handle.data.shape
        model, shape = known[key]
        return _like(model, self.handle.data.reshape(shape))

    return shortcut


def _broadcasting(slow: Operation) -> Operation:
    def spread(tensor: Any, shape: tuple[int, ...]) -> Any:
        data = tensor.handle.data
        if tensor.type.is_block() and data.shape == shape:
            return tensor
        spread = np.full(shape, data.flat[0], data.dtype) if data.size == 1 else np.broadcast_to(data, shape)
        return tl.tensor(TensorHandle(spread, tensor.dtype), tl.block_type(tensor.dtype, list(shape)))

    def shortcut(self: Any, left: Any, right: Any) -> Any:
        if not (left.type.is_block() or right.type.is_block()):
            return left, right
        try:
            shape = np.broadcast(left.handle.data, right.handle.data).shape
        except ValueError:
            return slow(self, left, right)  # it words the error
        return spread(left, shape), spread(right, shape)

    return shortcut


def _converting(slow: Operation) -> Operation:
    known: dict[object, Any] = {}

    def shortcut(self: Any, *args: Any, **named: Any) -> Any:
        target = getattr(args[0], "name", None) if len(args) == 1 and not named else None
        if target not in _NATIVE or self.dtype.name not in _NATIVE:
            return slow(self, *args, **named)
        key = self.type.name, target
        if key not in known:
            result = slow(self, *args)
            known[key] = _like(result, None), result.handle.data.dtype
        model, dtype = known[key]
        return _like(model, self.handle.data.astype(dtype, copy=False))

    return shortcut
