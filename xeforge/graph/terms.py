"""A node as an expression over loop axes, which is what one kernel computes.

Views leave nothing behind: they only change which axes index what lies beneath them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from xeforge.graph.nodes import (
    Conv,
    Iota,
    Linear,
    Map,
    Node,
    Pad,
    Permute,
    Reduce,
    Reshape,
    Scalar,
    Slice,
    Window,
    base,
)
from xeforge.graph.sizes import ONE, Shape, Size, product

LONGEST_UNROLLED = 32


@dataclass(eq=False)
class Axis:
    size: Size
    parts: tuple["Axis", ...] = ()  # set when a reshape splits it


@dataclass(frozen=True)
class Slide:
    """The position of one member of one window."""

    window: Window
    outer: "Index"
    inner: "Index"

    @property
    def size(self) -> Size:
        return self.window.args[0].shape[self.window.dim]


@dataclass(frozen=True)
class Digit:
    """One coordinate of a flat position, where a reshape does not follow the axes."""

    flat: "Index"
    shape: Shape
    dim: int

    @property
    def size(self) -> Size:
        return self.shape[self.dim]


Index = tuple[Axis | Slide | Digit, ...]  # a position along one dimension, slowest first


def flatten(index: Index) -> Index:
    """With split axes replaced by their parts, and whole sets of digits by their position."""
    flat: list[Axis | Slide | Digit] = []
    for item in index:
        flat += flatten(item.parts) if isinstance(item, Axis) and item.parts else [item]
        if isinstance(item, Digit):
            digits = [Digit(item.flat, item.shape, dim) for dim in range(len(item.shape))]
            if flat[-len(digits) :] == digits:
                flat[-len(digits) :] = flatten(item.flat)
    return tuple(flat)


def axes_of(index: Index) -> tuple[Axis, ...]:
    found: list[Axis] = []
    for item in flatten(index):
        if isinstance(item, Axis):
            found.append(item)
        else:
            found += axes_of(item.outer + item.inner if isinstance(item, Slide) else item.flat)
    return tuple(dict.fromkeys(found))


def extent(index: Index) -> Size:
    return product(item.size for item in index)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Term:
    node: Node
    args: tuple["Term", ...] = ()
    index: Index = ()

    @cached_property
    def terms(self) -> tuple["Term", ...]:
        """Itself and all within it, each after its arguments."""
        return (*dict.fromkeys(term for arg in self.args for term in arg.terms), self)

    @cached_property
    def copies(self) -> int:
        """How many times unrolled folds repeat its innermost work."""
        own = extent(self.over).hint if isinstance(self, Fold) and self.is_unrolled else 1
        return own * max((arg.copies for arg in self.args), default=1)


class Load(Term):
    """An element of a node that is in memory."""


class Constant(Term):
    pass


class Position(Term):
    """`index`, as a number."""


class Apply(Term):
    pass


class Bounded(Term):
    """Its argument where `index` is in range, and the window's fill elsewhere."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Product(Term):
    """An element of the product that the kernel itself computes; `index` is its column."""

    row: Index


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Pixel(Term):
    """An element of the convolution that the kernel itself computes."""

    conv: Conv
    at: tuple[Index, ...]  # along each dimension


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Fold(Term):
    """A reduction of its argument over `over`, for the position `index`."""

    op: str
    over: Index
    owner: Node  # the result of the operator that it is part of

    @cached_property
    def is_unrolled(self) -> bool:
        """Short folds over a window or over shares of a product run in a loop, on whole tiles."""
        source = self.node.args[0]
        short = extent(self.over).fixed and extent(self.over).hint <= LONGEST_UNROLLED
        stepwise = isinstance(source, Window) or (isinstance(source, Linear) and source.splits > 1)
        return short and stepwise and not any(isinstance(term, Product) for term in self.terms)


def expression(root: Node, is_stored: Callable[[Node], bool], one_loop: bool = False) -> tuple[Term, Index]:
    """The root's value at a position, and the axes of that position in the order of memory.

    With `one_loop`, a reduction runs over the same axes wherever it is used.
    """
    loops: dict[Node, dict[int, Index]] = {}
    seen: dict[tuple[Node, tuple[Index, ...]], Term] = {}

    def visit(node: Node, at: tuple[Index, ...], owner: Node) -> Term:
        if (node, at) not in seen:
            seen[node, at] = make(node, at, node if node.label else owner)
        return seen[node, at]

    def make(node: Node, at: tuple[Index, ...], owner: Node) -> Term:
        flat = _joined(at)
        if isinstance(node, Scalar):
            return Constant(node=node)
        if node is not root and is_stored(node):
            return Load(node=node, index=_joined((at[0], *at[2:], at[1])) if _is_interleaved(node) else flat)
        if isinstance(node, Iota):
            return Position(node=node, index=flat)
        if isinstance(node, Conv):
            return Pixel(node=node, conv=node, at=at)
        if isinstance(node, Map):
            args = (visit(arg, _broadcast(at, arg.shape), owner) for arg in node.args)
            return Apply(node=node, args=tuple(args))
        if isinstance(node, Linear):
            bias = tuple(visit(arg, at[-1:], owner) for arg in node.args[2:])
            return Product(node=node, args=bias, row=_joined(at[node.splits > 1 : -1]), index=at[-1])
        (arg,) = node.args
        if isinstance(node, Reshape):
            if base(arg) is arg and is_stored(arg) and not _is_interleaved(arg):
                return Load(node=arg, index=flat)
            return visit(arg, coordinates(flat, arg.shape), owner)
        if isinstance(node, Permute):
            return visit(arg, tuple(at[node.order.index(dim)] for dim in range(len(at))), owner)
        if isinstance(node, Slice | Pad):
            return make(_as_window(node), (*at[: node.dim], (), *at[node.dim + 1 :], at[node.dim]), owner)
        if isinstance(node, Window):
            slide = Slide(node, at[node.dim], at[-1])
            body = visit(arg, (*at[: node.dim], (slide,), *at[node.dim + 1 : -1]), owner)
            return body if node.fill is None else Bounded(node=node, args=(body,), index=(slide,))
        assert isinstance(node, Reduce)
        fresh = {dim: _new_index(arg.shape[dim]) for dim in node.dims}
        fresh = loops.setdefault(node, fresh) if one_loop else fresh
        body = visit(arg, tuple(fresh.get(dim, index) for dim, index in enumerate(at)), owner)
        over = _joined(fresh.values())
        return Fold(node=node, args=(body,), index=flat, op=node.op, over=over, owner=owner) if over else body

    position = tuple(map(_new_index, root.shape))
    return visit(root, position, root), _joined(position)


def _as_window(node: Slice | Pad) -> Window:
    shape = (*node.shape[: node.dim], ONE, *node.shape[node.dim + 1 :], node.shape[node.dim])
    window = Window(args=node.args, shape=shape, dim=node.dim, step=ONE, dtype=node.dtype)
    if isinstance(node, Slice):
        return replace(window, start=node.start)
    return replace(window, padding=node.before, fill=0.0)


def _is_interleaved(node: Node) -> bool:
    return isinstance(node, Conv) and node.channels_last


def _new_index(size: Size) -> Index:
    return () if size == ONE else (Axis(size),)


def _joined(indices: Iterable[Index]) -> Index:
    return tuple(item for index in indices for item in index)


def _broadcast(at: tuple[Index, ...], shape: Shape) -> tuple[Index, ...]:
    own = at[len(at) - len(shape) :]
    return tuple(() if size == ONE else index for index, size in zip(own, shape, strict=True))


def coordinates(flat: Index, shape: Shape) -> tuple[Index, ...]:
    """Deal the axes of a position out to the dimensions of a shape, splitting those that straddle two."""
    pending = list(flatten(flat))
    dealt: list[Index] = []
    for dim, size in enumerate(shape):
        before, needed = tuple(pending), size
        taken: Index = ()
        while needed != ONE and pending:
            item = pending[0]
            if rest := needed.over(item.size):
                taken, needed = (*taken, pending.pop(0)), rest
            elif isinstance(item, Axis) and (rest := item.size.over(needed)):
                item.parts = (Axis(needed), Axis(rest))
                pending[:1] = item.parts
            else:
                break
        if needed != ONE:
            return (*dealt, *_as_digits(before, shape[dim:]))
        dealt.append(taken)
    return tuple(dealt)


def _as_digits(flat: Index, shape: Shape) -> tuple[Index, ...]:
    """By division: of the first item alone, if it spans whole dimensions."""
    count = next((n for n in range(len(shape)) if flat[1:] and product(shape[:n]) == flat[0].size), None)
    if count:
        return (*_as_digits(flat[:1], shape[:count]), *coordinates(flat[1:], shape[count:]))
    sizes = tuple(size for size in shape if size != ONE)
    digits = (Digit(flat, sizes, position) for position in range(len(sizes)))
    return tuple(() if size == ONE else (next(digits),) for size in shape)
