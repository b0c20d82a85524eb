"""A spec's tensor descriptions, made concrete by one entry's dims and dtype."""

import math
from collections.abc import Mapping
from typing import Any

from xeforge.facts import item_bytes
from xeforge.problem.document import Field
from xeforge.problem.formula import FormulaError, evaluate
from xeforge.problem.records import TensorSpec

MAX_TENSOR_BYTES = 128 * 2**30
MAX_RANK = 16

FLOATS = ("float16", "bfloat16", "float32", "float64")
_DTYPES = (
    *FLOATS,
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float8_{layout}" for layout in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
    *("bool", "complex64", "complex128"),
)
_DTYPE_ALIASES = {
    **{"half": "float16", "float": "float32", "double": "float64"},
    **{"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"},
    **{"short": "int16", "int": "int32", "long": "int64", "cfloat": "complex64", "cdouble": "complex128"},
}
_MATRIX_TRANSFORMS = ("symmetric", "triu", "tril", "transpose")
_TRANSFORMS = ("uniform", "rademacher", "abs", "scale", "softmax", "normalize", *_MATRIX_TRANSFORMS)
_FORMAT_RANKS = {"channels_last": 4, "channels_last_3d": 5}

Dims = Mapping[str, Any]


def read_tensor(field: Field, dims: Dims, entry_dtype: str | None, memory_format: str | None) -> TensorSpec:
    keys = field.record(("shape", "dtype", "range", "inits", "description"))
    if "shape" not in keys:
        raise field.error(f"{field.label} has no `shape`", "Add one, such as `shape: [ROWS, WIDTH]`.")
    axes = [axis for item in keys["shape"].items() for axis in _axes(item, dims)]
    shape = tuple(size for size, _ in axes)
    dtype = _dtype(keys.get("dtype"), entry_dtype)
    if len(shape) > MAX_RANK:
        raise field.error(f"{field.label} has more than {MAX_RANK} axes", "Merge some of them.")
    if math.prod(max(size, 1) for size in shape) * item_bytes(dtype) > MAX_TENSOR_BYTES:
        cause = f"{field.label} of shape {list(shape)} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB"
        raise field.error(cause, "Use smaller dims.")
    return TensorSpec(
        shape,
        dtype,
        range=_range(keys["range"], dims) if "range" in keys else None,
        transforms=_transforms(keys["inits"], shape) if "inits" in keys else (),
        memory_format=memory_format if _FORMAT_RANKS.get(memory_format or "") == len(shape) else None,
        axis_names=tuple(name for _, name in axes),
    )


def read_dtype(field: Field) -> str:
    name = field.choice((*_DTYPES, *_DTYPE_ALIASES), "dtype")
    return _DTYPE_ALIASES.get(name, name)


def read_memory_format(field: Field) -> str | None:
    name = field.choice((*_FORMAT_RANKS, "contiguous_format", "preserve_format"), "memory format")
    return name if name in _FORMAT_RANKS else None


def read_number(field: Field, dims: Dims) -> float:
    """A number, a dim's name or a formula."""
    value = dims[field.text()] if field.text() in dims else field.value()
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    try:
        return evaluate(field.text(), dims)
    except FormulaError as error:
        raise field.error(f"in {field.label}, {error.cause}", error.mend) from None


def _axes(field: Field, dims: Dims) -> list[tuple[int, str | None]]:
    """Sizes with their dim's name. A dim that holds a list gives several, which have no name."""
    name = field.text() if field.text() in dims else None
    if name and isinstance(dims[name], tuple):
        return [(_size(field, value), None) for value in dims[name]]
    return [(_size(field, read_number(field, dims)), name)]


def _size(field: Field, value: Any) -> int:
    if type(value) not in (int, float) or not 0 <= value < math.inf or value != int(value):
        cause = f"'{field.text()}' gives the size {value!r}"
        raise field.error(cause, "A size must be a whole number, and not negative.")
    return int(value)


def _dtype(field: Field | None, entry_dtype: str | None) -> str:
    if field is None:
        return entry_dtype or "float32"
    if field.text().lower() == "inherit":
        if entry_dtype is None:
            raise field.error("`inherit` needs a `dtype` in the entry", "Add one to every entry.")
        return entry_dtype
    own = read_dtype(field)
    return entry_dtype if entry_dtype and own in FLOATS and entry_dtype in FLOATS else own


def _range(field: Field, dims: Dims) -> tuple[float, float]:
    ends = [read_number(item, dims) for item in field.items()]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise field.error(f"the range {ends} is not valid", "Write [low, high], with low below high.")
    return ends[0], ends[1]


def _transforms(field: Field, shape: tuple[int, ...]) -> tuple[str, ...]:
    names = tuple(item.choice(_TRANSFORMS, "transform") for item in field.items())
    for name in names:
        if name in _MATRIX_TRANSFORMS and (
            len(shape) < 2 or (name == "symmetric" and shape[-1] != shape[-2])
        ):
            needed = "a square matrix" if name == "symmetric" else "a matrix"
            raise field.error(f"`{name}` does not fit the shape {list(shape)}", f"It needs {needed}.")
    return names
