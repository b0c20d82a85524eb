"""What masks are made of: positions, constants, triangles and logic."""

from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, example, only
from xeforge.graph.nodes import Iota, Node, diagonal, expand, reshape, typed
from xeforge.graph.operators.slices import per_dimension, span
from xeforge.graph.operators.views import listed
from xeforge.graph.sizes import ONE, atom


def _arange(
    b: Builder, start: Any, end: Any = None, step: Any = 1, *, dtype: Any = None, device: Any = None
) -> Node:
    start, end = (0, start) if end is None else (start, end)
    only(all(isinstance(example(each), int) for each in (start, end)) and b.constant(step) == 1)
    if start == 0:
        length = b.size(end)
    else:
        length = b.scope.size(
            "count", f"{b.code(end)} - {atom(b.code(start))}", example(end) - example(start)
        )
    b.scope.require(f"{b.scope.code(length)} > 0")
    positions = Iota(shape=(length,))
    return b.map("copy", positions) if start == 0 else b.map("add", positions, start)


def _full(b: Builder, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Node:
    return expand(b.map("copy", fill_value), tuple(map(b.size, size)))


def _filled(value: float, b: Builder, *size: Any, dtype: Any = None, device: Any = None) -> Node:
    return _full(b, listed(size), value)


def _full_like(b: Builder, input: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Node:
    return expand(b.map("copy", fill_value), input.shape)


def _new_full(
    b: Builder, input: Any, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None
) -> Node:
    return _full(b, size, fill_value)


def _new_filled(
    value: float, b: Builder, input: Any, *size: Any, dtype: Any = None, device: Any = None
) -> Node:
    return _full(b, listed(size), value)


def _triangle(op: str, b: Builder, input: Any, diagonal_offset: Any = 0, /, **named: Any) -> Node:
    kept = b.test(op, diagonal(*input.shape[-2:]), named.get("diagonal", diagonal_offset))
    return b.map("where", kept, input, 0)


def _binary(op: str, b: Builder, input: Any, other: Any) -> Node:
    return b.map(op, input, other)


def _bitwise(op: str, b: Builder, *operands: Any) -> Node:
    only(all(isinstance(each, Node) and each.dtype == "bool" for each in operands))
    return b.map(op, *operands)


def _divide(op: str, b: Builder, input: Any, other: Any) -> Node:
    only(isinstance(input, Node) and input.dtype == "int64" and isinstance(example(other), int))
    return b.map(op, input, other)


def _assign(b: Builder, input: Any, index: Any, value: Any) -> Node:
    """The tensor after `input[index] = value`, for one number and a box of elements."""
    only(not isinstance(value, Node))
    inside = b.test("copy", 1)
    for dim, item in enumerate(per_dimension(input, index)):
        only(item is not None)
        if item != slice(None):
            start, length = span(b, input.shape[dim], item)
            shape = (input.shape[dim], *(ONE,) * (len(input.shape) - dim - 1))
            place = typed(b.map("sub", reshape(Iota(shape=shape[:1]), shape), b.count([start])), "int64")
            for test in (b.test("ge", place, 0), b.test("lt", place, b.count([length]))):
                inside = b.test("and", inside, test)
    return b.map("where", inside, value, input)


OPERATORS: dict[str, Lowering] = {
    "arange": _arange,
    "full": _full,
    "full_like": _full_like,
    "new_full": _new_full,
    **{name: partial(_filled, value) for value, name in enumerate(("zeros", "ones"))},
    **{f"new_{name}": partial(_new_filled, value) for value, name in enumerate(("zeros", "ones"))},
    **{f"{name}_like": partial(_full_like, fill_value=value) for value, name in enumerate(("zeros", "ones"))},
    "tril": partial(_triangle, "le"),
    "triu": partial(_triangle, "ge"),
    **{f"logical_{op}": partial(_binary, op) for op in ("and", "or", "xor")},
    "logical_not": lambda b, input: b.map("not", input),
    **{f"bitwise_{op}": partial(_bitwise, op) for op in ("and", "or", "xor", "not")},
    **{op: partial(_divide, op) for op in ("floor_divide", "remainder")},
    **dict.fromkeys(("bool", "long"), lambda b, input: b.map("copy", input)),
    "masked_fill": lambda b, input, mask, value: b.map("where", mask, value, input),
    "__setitem__": _assign,
}
SYNONYMS = {
    **{f"__{op}__": f"bitwise_{op}" for op in ("and", "or", "xor")},
    **{"__abs__": "abs", "__invert__": "bitwise_not", "__floordiv__": "floor_divide", "__mod__": "remainder"},
}
