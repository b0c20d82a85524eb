"""Reductions over whole dimensions."""

import math
from functools import partial
from typing import Any

from xeforge.graph.builder import Builder, Lowering, example, only
from xeforge.graph.nodes import Node, reduce


def fold(
    op: str, b: Builder, input: Any, dim: Any = None, keepdim: Any = False, *, dtype: Any = None
) -> Node:
    dims = b.dims(input, dim)
    node = b.mean(input, dims) if op == "mean" else reduce(op, input, dims)
    return node if keepdim else b.without(node, dims)


def _extreme(op: str, b: Builder, input: Any, dim: Any = None, keepdim: Any = False) -> Node:
    return b.map(f"{op}imum", input, dim) if isinstance(dim, Node) else fold(op, b, input, dim, keepdim)


def _spread(
    is_root: bool,
    b: Builder,
    input: Any,
    dim: Any = None,
    unbiased: Any = True,
    keepdim: Any = False,
    *,
    correction: Any = None,
) -> tuple[Node, Node]:
    """The variance or its root, and the mean. Where only the first is a result, the second goes unused."""
    only(not isinstance(dim, bool))
    dims = b.dims(input, dim)
    mean = b.mean(input, dims)
    squares = reduce("sum", b.map("square", b.map("sub", input, mean)), dims)
    freedom = b.map(
        "sub", b.count([input.shape[d] for d in dims]), unbiased if correction is None else correction
    )
    node = b.map("div", squares, b.map("relu", freedom))
    node = b.map("sqrt", node) if is_root else node
    return (node, mean) if keepdim else (b.without(node, dims), b.without(mean, dims))


def vector_norm(
    b: Builder, x: Any, ord: Any = 2, dim: Any = None, keepdim: Any = False, *, dtype: Any = None
) -> Node:
    only(example(ord) in (1, 2, math.inf))
    if example(ord) == math.inf:
        only(ord == math.inf)  # A guard could not spell it.
        return fold("max", b, b.map("abs", x), dim, keepdim)
    order = b.constant(ord)
    total = fold("sum", b, b.map("abs" if order == 1 else "square", x), dim, keepdim)
    return total if order == 1 else b.map("sqrt", total)


def _norm(
    b: Builder, input: Any, p: Any = "fro", dim: Any = None, keepdim: Any = False, dtype: Any = None
) -> Node:
    return vector_norm(b, input, 2 if p == "fro" else p, dim, keepdim)


def _linalg_norm(
    b: Builder, input: Any, ord: Any = None, dim: Any = None, keepdim: Any = False, *, dtype: Any = None
) -> Node:
    if ord in (None, "fro"):
        return vector_norm(b, input, 2, dim, keepdim)
    only(len(b.dims(input, dim)) == 1)  # Over two, an order means a matrix norm.
    return vector_norm(b, input, ord, dim, keepdim)


def softmax(log: bool, b: Builder, input: Any, dim: Any, _stacklevel: Any = 3, dtype: Any = None) -> Node:
    only(dim is not None)
    dims = b.dims(input, dim)
    shifted = b.map("sub", input, reduce("peak", input, dims))
    powers = b.map("exp", shifted)
    total = reduce("sum", powers, dims)
    return (
        b.map("sub", shifted, b.map("log", total))
        if log
        else b.map("mul", powers, b.map("reciprocal", total))
    )


def _softmin(b: Builder, input: Any, dim: Any, _stacklevel: Any = 3, dtype: Any = None) -> Node:
    return softmax(False, b, b.map("neg", input), dim)


OPERATORS: dict[str, Lowering] = {
    **{op: partial(fold, op) for op in ("sum", "mean", "logsumexp")},
    **{op: partial(_extreme, op) for op in ("max", "min")},
    **{f"a{op}": partial(fold, op) for op in ("max", "min")},
    **dict.fromkeys(("var", "var_mean"), partial(_spread, False)),
    **dict.fromkeys(("std", "std_mean"), partial(_spread, True)),
    "norm": _norm,
    "linalg_norm": _linalg_norm,
    "vector_norm": vector_norm,
    "softmax": partial(softmax, False),
    "log_softmax": partial(softmax, True),
    "softmin": _softmin,
}
