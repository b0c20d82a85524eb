"""The few operations that every PyTorch operator is lowered to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from xeforge.graph.records import TwoValued
from xeforge.graph.sizes import ONE, ZERO, Scope, Shape, Size, product


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Node:
    shape: Shape
    args: tuple["Node", ...] = ()
    dtype: str = "float32"  # in memory; kernels compute in float32 whatever it is
    label: str = ""  # the reference's operator whose result this is, if any
    ends_segment: bool = False  # it goes to memory even where it could stay in registers

    @property
    def size(self) -> Size:
        return product(self.shape)

    @cached_property
    def from_weights(self) -> bool:
        """Whether weights and constants alone decide its value."""
        return all(arg.from_weights for arg in self.args)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Leaf(Node):
    """An input or a weight."""

    name: str
    is_weight: bool = False
    exact: bool = True  # False when the host's tensor holds these elements in some other shape
    example: TwoValued | None = None

    @cached_property
    def from_weights(self) -> bool:
        return self.is_weight


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Scalar(Node):
    shape: Shape = ()
    hint: float
    code: str | None = None  # the host's expression; None for a literal


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Call(Node):
    """A step that stays in PyTorch."""

    name: str
    template: str  # with `{0}` and so on for the arguments

    @cached_property
    def from_weights(self) -> bool:
        return False  # It may be random.


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Iota(Node):
    """The whole numbers from zero, along its one dimension."""

    dtype: str = "int64"

    @cached_property
    def from_weights(self) -> bool:
        return False  # There is nothing to keep.


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Map(Node):
    """Pointwise. Arguments broadcast to its shape."""

    op: str


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Reduce(Node):
    """Its reduced dimensions stay, with size one."""

    op: str  # sum, max, min, logsumexp, or peak: a maximum that may overlook NaN
    dims: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Reshape(Node):
    pass


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Permute(Node):
    order: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Slice(Node):
    """As `Tensor.narrow`."""

    dim: int
    start: Size


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Pad(Node):
    """Its argument among zeros, of which `before` come first."""

    dim: int
    before: Size


View = Reshape | Permute | Slice


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Window(Node):
    """As `Tensor.unfold`: `dim` counts the windows, and a new last dimension runs through each."""

    dim: int
    step: Size
    padding: Size = ZERO
    dilation: Size = ONE
    fill: float | None = None  # what lies outside the argument; None when no window reaches there
    start: Size = ZERO  # of the first window

    @property
    def is_tiling(self) -> bool:
        return (self.step, self.padding, self.start, self.dilation) == (self.shape[-1], ZERO, ZERO, ONE)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Linear(Node):
    """`x @ w.T + bias`, for args (x, w) or (x, w, bias)."""

    splits: int = 1  # above one, a new first dimension holds the products over each share of K
    in_library: bool = False  # even where the plan's other products are in Triton

    @property
    def sizes(self) -> tuple[Size, Size, Size]:
        """M, N and K."""
        x, w = self.args[:2]
        return product(x.shape[:-1]), w.shape[0], w.shape[1]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Conv(Node):
    """A convolution, for args (x, w) or (x, w, bias) in PyTorch's layouts.

    A transposed one has no dilation, and its output padding follows from its shape.
    """

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: Size = ONE
    transposed: bool = False
    channels_last: bool = False  # how a library is asked to lay it out in memory

    @property
    def axes(self) -> tuple[str, ...]:
        return spatial_names(len(self.stride))

    @property
    def flops(self) -> float:
        x, w = self.args[:2]
        return 2.0 * (x if self.transposed else self).size.hint * product(w.shape[1:]).hint


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Partial(Node):
    """For an argument [batch, channels, positions], a fold of each share of the positions.

    The kernel chooses which positions make a share, alike for all the partials of one argument.
    """

    op: str  # as for Reduce; or count; or scatter: the sum of squares about the share's own mean


def spatial_names(rank: int) -> tuple[str, ...]:
    return ("depth", "height", "width")[-rank:]


def literal(value: float) -> Scalar:
    return Scalar(hint=value)


def count(size: Size, scope: Scope) -> Scalar:
    return Scalar(hint=size.hint, code=scope.code(size) if scope.resolve(size).symbols else None)


def literal_value(node: Node) -> float | None:
    return node.hint if isinstance(node, Scalar) and node.code is None else None


def pointwise(op: str, *args: Node | float) -> Node:
    """The arguments' sizes must be known to agree."""
    nodes = tuple(arg if isinstance(arg, Node) else literal(arg) for arg in args)
    rank = max(len(node.shape) for node in nodes)
    columns = zip(*((ONE,) * (rank - len(node.shape)) + node.shape for node in nodes), strict=True)
    shape = tuple(next((size for size in column if size != ONE), ONE) for column in columns)
    return Map(op=op, args=nodes, shape=shape)


def expand(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else Map(op="copy", args=(node,), shape=shape)


def stored_as(node: Node, dtype: str, label: str = "") -> Node:
    return Map(op="copy", args=(node,), shape=node.shape, dtype=dtype, label=label)


def reduce(op: str, node: Node, dims: Iterable[int]) -> Node:
    dims = tuple(sorted(dim % len(node.shape) for dim in dims))
    shape = tuple(ONE if dim in dims else size for dim, size in enumerate(node.shape))
    return Reduce(op=op, args=(node,), dims=dims, shape=shape)


def reshape(node: Node, shape: Sequence[Size]) -> Node:
    node = node.args[0] if isinstance(node, Reshape) else node
    return node if node.shape == tuple(shape) else Reshape(args=(node,), shape=tuple(shape), dtype=node.dtype)


def permute(node: Node, order: Sequence[int]) -> Node:
    if isinstance(node, Permute):
        return permute(node.args[0], [node.order[dim] for dim in order])
    if list(order) == sorted(order):
        return node
    shape = tuple(node.shape[dim] for dim in order)
    return Permute(args=(node,), order=tuple(order), shape=shape, dtype=node.dtype)


def swap_last(node: Node) -> Node:
    rank = len(node.shape)
    return permute(node, (*range(rank - 2), rank - 1, rank - 2))


def with_rank(node: Node, rank: int) -> Node:
    return reshape(node, (ONE,) * (rank - len(node.shape)) + node.shape)


def typed(node: Node, dtype: str) -> Node:
    return replace(node, dtype=dtype)


def diagonal(rows: Size, columns: Size) -> Node:
    """Each element's column less its row."""
    row = reshape(Iota(shape=(rows,)), (rows, ONE))
    return typed(pointwise("sub", Iota(shape=(columns,)), row), "int64")


def transpose(node: Node) -> Node:
    return permute(node, (1, 0))


def linear(x: Node, w: Node, bias: Node | None = None) -> Linear:
    args = (x, w) if bias is None else (x, w, bias)
    return Linear(args=args, shape=(*x.shape[:-1], w.shape[0]), dtype=x.dtype, label="linear")


def with_bias_apart(conv: Conv) -> Node:
    bias = reshape(conv.args[2], (conv.shape[1], *(ONE,) * len(conv.stride)))
    return replace(pointwise("add", replace(conv, args=conv.args[:2]), bias), dtype=conv.dtype, label="bias")


def base(node: Node) -> Node:
    """What a chain of views looks at."""
    return base(node.args[0]) if isinstance(node, View) else node


def upstream(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they rest on, each node after its arguments."""
    order: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order[node] = None
        elif node not in order:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(order)


def consumers(nodes: Iterable[Node]) -> dict[Node, list[Node]]:
    """For nodes in the order of `upstream`."""
    users: dict[Node, list[Node]] = {}
    for node in nodes:
        users[node] = []
        for arg in dict.fromkeys(node.args):
            users[arg].append(node)
    return users


def rewrite(roots: Sequence[Node], rule: Callable[[Node, Node], Node | None]) -> tuple[Node, ...]:
    """Offer each node to `rule(with rewritten arguments, as it was)`, from the leaves up."""
    new: dict[Node, Node] = {}
    for old in upstream(roots):
        args = tuple(new[arg] for arg in old.args)
        node = old if args == old.args else replace(old, args=args)
        new[old] = rule(node, old) or node
    return tuple(new[root] for root in roots)


def standing_for(new: Node, old: Node) -> Node:
    """`new` as a replacement: whoever stores or returns it expects the old type."""
    if new.dtype == old.dtype:
        return new
    if isinstance(new, Map | Reduce) and not new.label:
        return replace(new, dtype=old.dtype, label=old.label)
    return stored_as(new, old.dtype, old.label)
