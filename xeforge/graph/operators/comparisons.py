"""Comparisons. PyTorch first gives both sides one type, where kernels would compare their true values."""

import math
from functools import partial
from typing import Any

import numpy as np

from xeforge.graph.builder import Builder, Lowering, Quantity, Variable, example, only
from xeforge.graph.nodes import Call, Leaf, Node, Scalar, base, literal

SHORT_FLOATS = ("float16", "bfloat16")
SHORT_INTEGERS = ("uint8", "int8", "int32")


def _compare(op: str, b: Builder, input: Any, other: Any) -> Node:
    if isinstance(other, Node):
        only(_is_promoted_exactly(input, other))
    elif input.dtype in SHORT_FLOATS:
        other = _rounded(b, other, input.dtype)
    elif input.dtype in SHORT_INTEGERS and isinstance(example(other), int):  # It would wrap around.
        limits = np.iinfo(input.dtype)
        only(limits.min <= example(other) <= limits.max)
        if isinstance(other, Variable):
            b.scope.require(f"{limits.min} <= {b.code(other)} <= {limits.max}")
    return b.map(op, input, other)


def _is_promoted_exactly(*sides: Node) -> bool:
    """Integers, and tensors without dimensions, take the other side's type even if that is shorter."""
    dtypes = {side.dtype for side in sides} - {"bool"}
    if len(dtypes) < 2 or dtypes.isdisjoint(SHORT_FLOATS + SHORT_INTEGERS):
        return True
    mixes_kinds = not dtypes.isdisjoint(SHORT_FLOATS) and any("int" in dtype for dtype in dtypes)
    return not mixes_kinds and all(side.shape for side in sides)


def _rounded(b: Builder, number: Quantity, dtype: str) -> Scalar:
    with np.errstate(over="ignore"):
        single = np.array(example(number), np.float32)
        if dtype == "float16":
            value = float(single.astype(np.float16))
        else:
            bits = int(single.view(np.uint32))  # To the nearest upper half, and on a tie to the even one.
            value = float(np.uint32((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32))
    if not isinstance(number, Variable):
        return literal(value)
    return Scalar(
        hint=value, code=f'torch.tensor({b.code(number)}, dtype=torch.{dtype}, device="cpu").item()'
    )


def _equality(op: str, b: Builder, input: Any, other: Any) -> Node:
    """Kernels skip PyTorch's roundings, so two values that it finds equal might not be."""
    only(other in (0, math.inf, -math.inf) or (_is_exact(input) and _is_exact(other)))
    return _compare(op, b, input, other)


def _is_exact(value: Any) -> bool:
    if not isinstance(value, Node):
        return isinstance(example(value), int) or (isinstance(value, float) and value.is_integer())
    return "float" not in value.dtype or isinstance(base(value), Leaf | Call)


OPERATORS: dict[str, Lowering] = {
    **{op: partial(_compare, op) for op in ("lt", "le", "gt", "ge")},
    **{op: partial(_equality, op) for op in ("eq", "ne")},
}
