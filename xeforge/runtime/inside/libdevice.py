"""libdevice for Triton's interpreter, which has none."""

import contextlib
import importlib
import inspect
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

_AS_IN_TORCH = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "pow", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "erfinv", "lgamma", "abs", "floor", "ceil", "trunc", "fmod", "hypot", "copysign"),
    *("isnan", "isinf", "signbit", "nextafter"),
)
_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in _AS_IN_TORCH},
    "rint": torch.round,
    "nearbyint": torch.round,
    "llrint": lambda x: x.round().long(),
    "round": lambda x: (x + torch.copysign(torch.tensor(0.5), x)).trunc(),
    "div_rn": torch.div,
    "div_rz": lambda a, b: _towards_zero(a.double() / b, a.dtype),
    "fast_dividef": torch.div,
    "fast_expf": torch.exp,
    "fast_logf": torch.log,
    **{f"fast_{name}f": getattr(torch, name) for name in ("sin", "cos", "tan", "tanh", "log2", "log10")},
    **{f"{name}_rn": getattr(torch, name) for name in ("add", "sub", "mul", "sqrt", "rsqrt")},
    **dict.fromkeys(("fma", "fma_rn"), lambda a, b, c: a.double() * b + c),
    **dict.fromkeys(("exp10", "fast_exp10f"), lambda x: 10**x),
    **dict.fromkeys(("finitef", "isfinited"), torch.isfinite),
    "fast_powf": torch.pow,
    "rcp_rn": torch.reciprocal,
    "saturatef": lambda x: x.clamp(0, 1),
    "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
    "normcdf": torch.special.ndtr,
    "ldexp": torch.ldexp,
    "llround": lambda x: (x + torch.copysign(torch.tensor(0.5), x)).long(),
    "float2int_rn": lambda x: x.round().int(),
    "float2int_rz": lambda x: x.int(),
    "float2int_rd": lambda x: x.floor().int(),
    "float2int_ru": lambda x: x.ceil().int(),
    "float_as_int": lambda x: x.view(torch.int32),
    "int_as_float": lambda x: x.view(torch.float32),
    "erfcx": torch.special.erfcx,
    "normcdfinv": torch.special.ndtri,
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
    "sinpi": lambda x: (x.double() * math.pi).sin(),
    "cospi": lambda x: (x.double() * math.pi).cos(),
    "scalbn": torch.ldexp,
    "ilogb": lambda x: x.frexp().exponent - 1,
    "popc": lambda x: _bits(x).sum(-1, dtype=torch.int32),
    "clz": lambda x: (_bits(x).flip(-1).cumsum(-1) == 0).sum(-1, dtype=torch.int32),
    "ffs": lambda x: ((_bits(x).argmax(-1) + 1) * (x != 0)).int(),
}


def lend_libdevice() -> None:
    for package in ("libdevice", "cuda.libdevice", "intel.libdevice"):
        with contextlib.suppress(ImportError):
            library = importlib.import_module(f"triton.language.extra.{package}")
            for name, stub in inspect.getmembers(library, inspect.isfunction):
                if stub.__module__ == library.__name__:
                    _replace(library, name, _missing(name))
            for name, function in _FUNCTIONS.items():
                _replace(library, name, _elementwise(function))


def _replace(library: ModuleType, name: str, stand_in: Callable[..., Any]) -> None:
    """Triton's cache key and `refine` know the library's functions by module and name."""
    stand_in.__module__, stand_in.__name__, stand_in.__qualname__ = library.__name__, name, name
    setattr(library, name, stand_in)


def _missing(name: str) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        raise NotImplementedError(f"libdevice's `{name}` can be run only on a GPU")

    return call


def _bits(x: torch.Tensor) -> torch.Tensor:
    """Along a new last axis, the lowest first."""
    return x[..., None].long() >> torch.arange(8 * x.element_size()) & 1


def _towards_zero(exact: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    nearest = exact.to(dtype)
    return torch.where(nearest.abs() > exact.abs(), nearest.nextafter(torch.zeros_like(nearest)), nearest)


def _elementwise(function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        tensors = [interpreter.interpreter_semantic.to_tensor(operand) for operand in operands]
        result = function(*(torch.from_numpy(np.array(x.handle.data)) for x in tensors))
        floats = (x.dtype for x in tensors if x.dtype.is_floating())
        exact = {torch.bool: tl.int1, torch.int32: tl.int32, torch.int64: tl.int64}
        dtype = exact.get(result.dtype) or next(
            floats, tl.float32 if result.is_floating_point() else tensors[0].dtype
        )
        is_block = any(x.type.is_block() for x in tensors)
        handle = interpreter.TensorHandle(result.numpy().astype(interpreter._get_np_dtype(dtype)), dtype)
        return tl.tensor(handle, tl.block_type(dtype, list(result.shape)) if is_block else dtype)

    return call
