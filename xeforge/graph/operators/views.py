"""Operators that only change how elements are indexed."""

from typing import Any

from xeforge.graph.builder import Builder, Lowering, example, only
from xeforge.graph.nodes import Node, permute, reshape
from xeforge.graph.sizes import ONE, Size, atom, product


def listed(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values[0] if len(values) == 1 and isinstance(values[0], tuple) else values


def _factors(b: Builder, whole: Size, wanted: tuple[Any, ...]) -> list[Size]:
    """One of them may be -1."""
    sizes = [None if example(size) == -1 and b.constant(size) else b.size(size) for size in wanted]
    known = product(size for size in sizes if size)
    if None not in sizes:
        b.scope.equate(whole, known)
    return [size or b.scope.divide(whole, known, "rest") for size in sizes]


def _reshape(b: Builder, input: Any, *shape: Any) -> Node:
    return reshape(input, _factors(b, input.size, listed(shape)))


def _reshape_as(b: Builder, input: Any, other: Any) -> Node:
    b.scope.equate(input.size, other.size)
    return reshape(input, other.shape)


def _unflatten(b: Builder, input: Any, dim: Any, sizes: Any) -> Node:
    (dim,) = b.dims(input, dim)
    return reshape(
        input, (*input.shape[:dim], *_factors(b, input.shape[dim], sizes), *input.shape[dim + 1 :])
    )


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


def _movedim(b: Builder, input: Any, source: Any, destination: Any) -> Node:
    only(not isinstance(source, tuple))
    moved, place = b.dims(input, (source, destination))
    others = [dim for dim in range(len(input.shape)) if dim != moved]
    return permute(input, [*others[:place], moved, *others[place:]])


def _reverse(b: Builder, input: Any) -> Node:
    return permute(input, range(len(input.shape))[::-1])


OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(("reshape", "view"), _reshape),
    **dict.fromkeys(("reshape_as", "view_as"), _reshape_as),
    "flatten": _flatten,
    "unflatten": _unflatten,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    **dict.fromkeys(("transpose", "swapaxes", "swapdims"), _transpose),
    "mT": lambda b, input: _transpose(b, input, -2, -1),
    **dict.fromkeys(("movedim", "moveaxis"), _movedim),
    "permute": _permute,
    **dict.fromkeys(("t", "T"), _reverse),
}
