"""Comparisons. PyTorch first gives both sides one type, where kernels would compare their true values."""

import math
from functools import partial
from typing import Any

from xeforge.graph.builder import LARGEST_LITERAL, Builder, Lowering, Quantity, Variable, example, only
from xeforge.graph.nodes import Call, Leaf, Node, base

SHORT_FLOATS = ("float16", "bfloat16")
SHORT_INTEGERS = ("uint8", "int8", "int32")
EIGHT_BITS = range(-256, 257)  # Both short floats hold as many.
UNMOVED = (0, math.inf, -math.inf)  # Rounding takes no usual value past these.
RANGES = {
    "uint8": (0, 255),
    "int8": (-128, 127),
    "int32": (-(2**31), 2**31 - 1),
    "int64": (-LARGEST_LITERAL, LARGEST_LITERAL),
    "float32": (1 - 2**24, 2**24 - 1),
}


def _compare(op: str, b: Builder, input: Any, other: Any) -> Node:
    if isinstance(other, Node):
        only(_is_promoted_exactly(input, other))
    elif "int" in input.dtype:
        _require_in_range(b, other, input.dtype)
    if other in UNMOVED:
        return b.map(op, input, other)
    dtype = other.dtype if isinstance(other, Node) else input.dtype
    return b.map(op, rounded(b, input, input.dtype), rounded(b, other, dtype))


def rounded(b: Builder, value: Node | Quantity, dtype: str) -> Node | Quantity:
    """As a tensor of that type would hold it. Kernels otherwise keep float32's digits."""
    return b.map(f"to_{dtype}", value) if dtype in SHORT_FLOATS and not _needs_no_rounding(value) else value


def _needs_no_rounding(value: Node | Quantity) -> bool:
    if isinstance(value, Node):
        return isinstance(base(value), Leaf | Call)
    return not isinstance(value, Variable) and (value in EIGHT_BITS or value * 256 in EIGHT_BITS)


def _require_in_range(b: Builder, number: Quantity, dtype: str) -> None:
    """Beside integers, a larger whole number would wrap around, and a float would round them to 24 bits."""
    low, high = RANGES[dtype if isinstance(example(number), int) else "float32"]
    only(low <= example(number) <= high)
    if isinstance(number, Variable) and (low, high) != RANGES["int64"]:  # Those are passed as they are.
        b.scope.require(f"{low} <= {b.code(number)} <= {high}")


def _is_promoted_exactly(*sides: Node) -> bool:
    """Integers, and tensors without dimensions, take the other side's type even if that is shorter."""
    dtypes = {side.dtype for side in sides} - {"bool"}
    if len(dtypes) < 2 or dtypes.isdisjoint(SHORT_FLOATS + SHORT_INTEGERS):
        return True
    mixes_kinds = not dtypes.isdisjoint(SHORT_FLOATS) and any("int" in dtype for dtype in dtypes)
    return not mixes_kinds and all(side.shape for side in sides)


def _equality(op: str, b: Builder, input: Any, other: Any) -> Node:
    """Kernels skip PyTorch's roundings, so two values that it finds equal might not be."""
    only(other in UNMOVED or (_is_exact(input) and _is_exact(other)))
    return _compare(op, b, input, other)


def _is_exact(value: Any) -> bool:
    if not isinstance(value, Node):
        return isinstance(example(value), int) or (isinstance(value, float) and value.is_integer())
    return "float" not in value.dtype or isinstance(base(value), Leaf | Call)


OPERATORS: dict[str, Lowering] = {
    **{op: partial(_compare, op) for op in ("lt", "le", "gt", "ge")},
    **{op: partial(_equality, op) for op in ("eq", "ne")},
}
