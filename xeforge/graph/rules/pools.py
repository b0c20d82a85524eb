"""Reductions seen as pools, which can be taken of another node."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xeforge.graph.nodes import Node, Reduce, Reshape, Window, expand, reduce, reshape, standing_for
from xeforge.graph.sizes import ONE, ZERO, Shape, Size, product


@dataclass(frozen=True)
class Pool:
    """What a reduction runs over. Dimensions count from the right, as in broadcasting."""

    lengths: Mapping[int, Size]
    windows: Mapping[int, Window]  # one for each dimension; none when the dimensions are taken whole

    @property
    def members(self) -> Size:
        return product([window.shape[-1] for window in self.windows.values()] or self.lengths.values())

    @property
    def is_plain(self) -> bool:
        """Whether every window is a solid block of real elements."""
        return all((w.padding, w.dilation, w.fill) == (ZERO, ONE, None) for w in self.windows.values())

    def ignores(self, node: Node) -> bool:
        """Whether the node has one value all over the pooled dimensions."""
        return all(node.shape[dim] == ONE for dim in self.lengths if -dim <= len(node.shape))

    def shape(self, source: Shape) -> Shape:
        """Of the result, at the source's rank."""
        counts = dict.fromkeys(self.lengths, ONE) | {dim: w.shape[w.dim] for dim, w in self.windows.items()}
        return _with_sizes(source, counts)

    def fold(self, op: str, source: Node) -> Node:
        node = expand(source, _with_sizes(source.shape, self.lengths))
        if not self.windows:
            return reduce(op, node, self.lengths)
        rank = len(node.shape)
        for dim, window in self.windows.items():
            shape = (*node.shape[: rank + dim], window.shape[window.dim], *node.shape[rank + dim + 1 :])
            node = replace(window, args=(node,), dim=rank + dim, shape=(*shape, window.shape[-1]))
        return reduce(op, node, range(rank, len(node.shape)))


def _with_sizes(shape: Shape, sizes: Mapping[int, Size]) -> Shape:
    rank = max(len(shape), -min(sizes))
    padded = (ONE,) * (rank - len(shape)) + shape
    return tuple(sizes.get(dim, padded[dim]) for dim in range(-rank, 0))


def as_pool(node: Node, *ops: str) -> tuple[Node, Pool] | None:
    """The source and the pool of a reduction by one of `ops`, over whole dimensions or over windows."""
    if not isinstance(node, Reduce) or node.op not in ops:
        return None
    source, windows = node.args[0], list[Window]()
    while isinstance(source, Window):
        windows.insert(0, source)
        source = source.args[0]
    rank = len(source.shape)
    by_dim = {window.dim - rank: window for window in windows if window.dim < rank}
    if windows and (len(by_dim) < len(windows) or node.dims != tuple(range(rank, len(node.shape)))):
        return None
    dims = by_dim or [dim - rank for dim in node.dims]
    return source, Pool({dim: source.shape[dim] for dim in dims}, by_dim)


def in_place_of(new: Node, old: Node) -> Node:
    """With the old node's shape and type. Beneath its views, it ends the operator that the old one ended."""
    inner, named = (node.args[0] if isinstance(node, Reshape) else node for node in (new, old))
    return reshape(standing_for(inner, named), old.shape)
