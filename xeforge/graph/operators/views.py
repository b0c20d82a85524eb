"""Operators that only change how elements are indexed."""

from typing import Any

from xeforge.graph.builder import Builder, Lowering, example
from xeforge.graph.nodes import Node, permute, reshape
from xeforge.graph.sizes import ONE, atom, product


def listed(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values[0] if len(values) == 1 and isinstance(values[0], tuple) else values


def _reshape(b: Builder, input: Any, *shape: Any) -> Node:
    sizes = [None if example(size) == -1 and b.constant(size) else b.size(size) for size in listed(shape)]
    known = product(size for size in sizes if size)
    if None not in sizes:
        b.scope.equate(input.size, known)
    return reshape(input, [size or b.scope.divide(input.size, known, "rest") for size in sizes])


def _flatten(b: Builder, input: Any, start_dim: Any = 0, end_dim: Any = -1) -> Node:
    start, end = b.dims(input, (start_dim, end_dim))
    return reshape(
        input, (*input.shape[:start], product(input.shape[start : end + 1]), *input.shape[end + 1 :])
    )


def _unsqueeze(b: Builder, input: Any, dim: Any) -> Node:
    at = b.constant(dim) % (len(input.shape) + 1)
    return reshape(input, (*input.shape[:at], ONE, *input.shape[at:]))


def _squeeze(b: Builder, input: Any, dim: Any = None) -> Node:
    shape, dims = b.shape(input), b.dims(input, dim)
    for size in (shape[d] for d in dims):
        if size.hint == 1:
            b.scope.equate(size, ONE)
        elif size.symbols:
            b.scope.require(f"{atom(b.scope.code(size))} != 1")
    return b.without(input, [d for d in dims if shape[d].hint == 1])


def _transpose(b: Builder, input: Any, dim0: Any, dim1: Any) -> Node:
    first, second = b.dims(input, (dim0, dim1))
    return permute(input, [{first: second, second: first}.get(d, d) for d in range(len(input.shape))])


def _permute(b: Builder, input: Any, *dims: Any) -> Node:
    return permute(input, b.dims(input, listed(dims)))


def _reverse(b: Builder, input: Any) -> Node:
    return permute(input, range(len(input.shape))[::-1])


OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(("reshape", "view"), _reshape),
    "flatten": _flatten,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "transpose": _transpose,
    "permute": _permute,
    **dict.fromkeys(("t", "T"), _reverse),
}
