"""A term's values at benchmark size, worked out with NumPy. They guide choices; no result relies on them."""

import base64
import functools
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xeforge.graph.nodes import Leaf, Map, Scalar
from xeforge.graph.records import TwoValued
from xeforge.graph.terms import Apply, Axis, Digit, Index, Position, Term, flatten

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "copy": np.asarray,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "floor_divide": np.floor_divide,
    "remainder": np.remainder,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
    "where": np.where,
}


class UnknownError(Exception):
    """The values depend on the call's inputs, or on an operation that is not modelled."""


def applied(node: Map, *args: Any) -> Any:
    if node.op not in FUNCTIONS:
        raise UnknownError
    with np.errstate(all="ignore"):
        result = np.asarray(FUNCTIONS[node.op](*args))
    return result.astype({"bool": bool, "int64": np.int64}.get(node.dtype, np.float64), copy=False)


def evaluate(root: Term, places: Mapping[Axis, Any]) -> Any:
    """An axis that `places` leaves out stands at zero."""
    found: dict[Term, Any] = {}
    for term in root.terms:
        node = term.node
        if isinstance(node, Scalar):
            found[term] = node.hint
        elif isinstance(term, Position):
            found[term] = _offset(term.index, places)
        elif isinstance(term, Apply) and isinstance(node, Map):
            found[term] = applied(node, *(found[arg] for arg in term.args))
        elif isinstance(node, Leaf) and node.example:
            is_high = _bits(node.example)[_offset(term.index, places)]
            found[term] = np.where(is_high, float(node.example.high), float(node.example.low))
        else:
            raise UnknownError
    return found[root]


def _offset(index: Index, places: Mapping[Axis, Any]) -> Any:
    offset: Any = 0
    for item in flatten(index):
        if isinstance(item, Axis):
            place = places.get(item, 0)
        elif isinstance(item, Digit):
            below = math.prod(size.hint for size in item.shape[item.dim + 1 :])
            place = _offset(item.flat, places) // below % item.size.hint
        elif item.window.fill is not None:
            raise UnknownError
        else:
            place = _offset(item.inner, places) + item.window.start.hint
        offset = offset * item.size.hint + place
    return offset


@functools.lru_cache(maxsize=2)
def _bits(example: TwoValued) -> Any:
    return np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(example.bits)), np.uint8))
