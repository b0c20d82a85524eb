"""The kinds of segment: each is one kernel, with the loops that make its value."""

import math
from dataclasses import dataclass

from xeforge.graph.attention.nodes import Attention
from xeforge.graph.frames import Frame
from xeforge.graph.nodes import Call, Conv, Linear, Node, Partial
from xeforge.graph.sizes import Size
from xeforge.graph.terms import (
    Axis,
    Fold,
    Index,
    Term,
    axes_of,
    expression,
    extent,
)

WIDEST_GROUP = 128  # columns of a product that one tile can be relied on to hold
PARTIAL_COLUMNS = 64
LONG_ROW = 16384
FEW_ROWS = 128
MOST_COPIES = 64  # pools of pools multiply their unrolled windows
SMALL_TERM = 65536  # elements: a term of the weights this small is computed wherever it is needed
IDENTITY = {"sum": 0.0, "max": -math.inf, "peak": -math.inf, "min": math.inf, "logsumexp": -math.inf}


@dataclass(frozen=True, eq=False)
class Segment:
    """One kernel."""

    root: Node
    term: Term
    position: Index  # the root's axes, in the order of memory


@dataclass(frozen=True, eq=False)
class Rows(Segment):
    """Each program takes whole rows, and folds along them. With no folds it is pointwise."""

    rows: tuple[Axis, ...]
    columns: tuple[Axis, ...]  # the root's other axes
    folds: tuple[Fold, ...]
    rider: Segment | None = None  # a value on the way to the root, which is stored too


@dataclass(frozen=True, eq=False)
class Gemm(Segment):
    """A product and its epilogue, which may fold groups of neighbouring columns."""

    linear: Linear
    rows: tuple[Axis, ...]
    windows: tuple[Axis, ...]  # along the columns: one for each group, or each column if there are no groups
    members: tuple[tuple[Axis, ...], ...]  # each runs through a group

    @property
    def group(self) -> Size | None:
        return extent(self.members[0]) if self.members else None


@dataclass(frozen=True, eq=False)
class Planes(Segment):
    """Tiles of one image. Its root is the first of its partials, unless it stores their argument too."""

    frame: Frame
    partials: tuple[Partial, ...] = ()


Step = Segment | Call | Linear | Conv


class CutError(Exception):
    """One kernel cannot do it all: this node must be in memory."""

    def __init__(self, node: Node) -> None:
        self.node = node


def is_opaque(node: Node) -> bool:
    """Whether its arguments must be in memory."""
    return isinstance(node, Call | Linear | Conv | Attention)


def by_rows(root: Node, stored: set[Node]) -> Rows:
    term, position = expression(root, stored.__contains__)
    if deep := next((inner for inner in term.terms if inner.copies > MOST_COPIES), None):
        within = [fold for fold in deep.args[0].terms if isinstance(fold, Fold) and fold.is_unrolled]
        raise CutError(max(within, key=lambda fold: fold.copies).node)
    axes = axes_of(position)
    folds = tuple(fold for fold in term.terms if isinstance(fold, Fold) and not fold.is_unrolled)
    main = [fold for fold in folds if not _is_aside(fold)] or folds
    if not main:
        return Rows(root, term, position, axes, (), ())
    for fold in reversed(main):
        if fold.node.from_weights and not root.from_weights:
            raise CutError(fold.node)
    rows = tuple(axis for axis in axes if axis in axes_of(main[-1].index))
    columns = tuple(axis for axis in axes if axis not in rows)
    for fold in reversed(main):
        # A fold that does not belong to exactly one row would be computed over and over.
        if set(axes_of(fold.index)) != set(rows) or fold.node.size.hint < extent(rows).hint:
            raise CutError(_cut_for(fold, root))
    lengths = [extent(fold.over) for fold in main]
    dense = axes[len(rows) :] == columns and extent(columns).hint <= 4 * max(size.hint for size in lengths)
    if columns and not dense and extent(columns) not in lengths:
        raise CutError(_cut_for(main[-1], root))
    return Rows(root, term, position, rows, columns, folds)


def _is_aside(fold: Fold) -> bool:
    """One number from a few weights: each program finds it sooner than a launch would."""
    return fold.node.from_weights and not fold.index and extent(fold.over).hint <= SMALL_TERM


def _cut_for(fold: Fold, root: Node) -> Node:
    """The operator's result, if its kernel can hold a row and so reads it once; else the statistic alone."""
    fits = extent(fold.over).hint <= LONG_ROW or fold.owner.size == fold.node.size
    return fold.owner if fits and fold.owner is not root else fold.node
