"""Cutting a plan into segments: the values that are written to memory, and the loops that make each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xeforge.graph.frames import Frame, fit, fit_shares, images_among, pixels
from xeforge.graph.nodes import (
    Call,
    Conv,
    Leaf,
    Linear,
    Map,
    Node,
    Partial,
    Reduce,
    Window,
    base,
    consumers,
    pointwise,
    reduce,
    reshape,
    upstream,
)
from xeforge.graph.partials import with_partials
from xeforge.graph.plan import Plan
from xeforge.graph.sizes import ONE, Size, atom, product
from xeforge.graph.terms import (
    Axis,
    Fold,
    Index,
    Load,
    Pixel,
    Product,
    Slide,
    Term,
    axes_of,
    expression,
    extent,
    flatten,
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


class _CutError(Exception):
    """One kernel cannot do it all: this node must be in memory."""

    def __init__(self, node: Node) -> None:
        self.node = node


def schedule(plan: Plan) -> tuple[Plan, list[Step]]:
    """The steps in order, and the plan that they refer to, in which long folds have two stages."""
    plan = replace(plan, scope=plan.scope.copy())
    if plan.fused and plan.convs:
        plan = with_partials(_with_biases_apart(plan))
    plan = plan.rewritten(lambda node, _: _split_long_fold(node, plan))
    if plan.triton_gemm and plan.fused:
        gemms = {gemm.root: gemm for gemm in _choose_epilogues(plan, _must_store(plan))}
        plan = plan.rewritten(lambda node, old: _fold_by_tiles(node, old, gemms, plan))
    stored = _must_store(plan)
    gemms = {gemm.root: gemm for gemm in _choose_epilogues(plan, stored)} if plan.triton_gemm else {}
    while True:
        try:
            return plan, list(_steps(plan, stored, gemms))
        except _CutError as cut:
            stored.add(cut.node)


def _steps(plan: Plan, stored: set[Node], gemms: dict[Node, Gemm]) -> Iterator[Step]:
    nodes = plan.nodes
    images = images_among(nodes) if plan.fused else set()
    waiting: dict[Node, list[Partial]] = {}
    for node in nodes:
        if isinstance(node, Partial):
            waiting.setdefault(node.args[0].args[0], []).append(node)
    for node in nodes:
        if node not in stored or isinstance(node, Leaf):
            continue
        if node in gemms:
            yield gemms[node]
        elif isinstance(node, Call | Linear) or (isinstance(node, Conv) and not plan.triton_conv):
            yield node
        elif isinstance(node, Partial):
            if partials := waiting.pop(node.args[0].args[0], None):
                frame = fit_shares(node.args[0], stored.__contains__, images)
                if frame is None:
                    raise _CutError(node.args[0].args[0])
                yield _planes(node, frame, stored, partials)
        elif node in waiting and (
            frame := fit_shares(waiting[node][0].args[0], (stored - {node}).__contains__, images)
        ):
            yield _planes(node, frame, stored, waiting.pop(node))
        else:
            yield _by_planes(node, stored, images) or _rows(node, stored)


def _planes(root: Node, frame: Frame, stored: set[Node], partials: Sequence[Partial] = ()) -> Planes:
    for term in frame.term.terms:
        if isinstance(term, Load) and term.node not in stored:
            raise _CutError(term.node)
    return Planes(root, frame.term, frame.position, frame, tuple(partials))


def _by_planes(root: Node, stored: set[Node], images: set[Node]) -> Planes | None:
    """None where rows serve as well. A convolution takes with it as much of what follows as fits."""
    if not images:
        return None
    frame = fit(root, stored.__contains__, images)
    if frame:
        loads = [term for term in frame.term.terms if isinstance(term, Load)]
        flat = all(flatten(load.index) in ((), flatten(frame.position)) for load in loads)
        return None if flat and not frame.pixel else _planes(root, frame, stored)
    for term in reversed(expression(root, stored.__contains__)[0].terms):
        ends = (
            term.node is not root
            and term.node not in stored
            and term.node.label
            and any(map(_needs_planes, term.terms))
        )
        if isinstance(term, Pixel) or (ends and fit(term.node, stored.__contains__, images)):
            raise _CutError(term.node)
    return None


def _needs_planes(term: Term) -> bool:
    """A convolution that is yet to be computed, or one whose channels lie side by side in memory."""
    return isinstance(term.node, Conv) and (isinstance(term, Pixel) or term.node.channels_last)


def _with_biases_apart(plan: Plan) -> Plan:
    """A library adds a convolution's bias in a pass of its own, and an epilogue for nothing."""
    stored = {*map(base, plan.outputs), *(base(arg) for n in plan.nodes if _is_opaque(n) for arg in n.args)}

    def rule(node: Node, old: Node) -> Node | None:
        if not isinstance(node, Conv) or len(node.args) < 3 or (old in stored and not plan.triton_conv):
            return None
        bias = reshape(node.args[2], (node.shape[1], *(ONE,) * len(node.stride)))
        total = pointwise("add", replace(node, args=node.args[:2]), bias)
        return replace(total, dtype=node.dtype, label=node.label if plan.triton_conv else "bias")

    return plan.rewritten(rule)


def _is_opaque(node: Node) -> bool:
    """Whether its arguments must be in memory."""
    return isinstance(node, Call | Linear | Conv)


def worth_keeping(plan: Plan, step: Step) -> bool:
    """Whether a step is a large term of the weights that only our own kernels and products see."""
    if not isinstance(step, Rows) or not step.root.from_weights:
        return False
    exposed = (*plan.outputs, *(arg for node in plan.nodes if isinstance(node, Call) for arg in node.args))
    large = any(node.size.hint > SMALL_TERM for node in upstream([step.root]))
    return large and step.root not in map(base, exposed)


def _must_store(plan: Plan) -> set[Node]:
    stored = set(map(base, plan.outputs))
    users = consumers(plan.nodes)
    for node in users:
        if isinstance(node, Leaf) or _is_opaque(node):
            stored |= set(map(base, node.args))
            if not (isinstance(node, Conv) and plan.triton_conv):
                stored.add(node)
        elif isinstance(node, Partial):
            stored.add(node)
            image = node.args[0].args[0]
            if plan.triton_conv and not plan.recomputes and len(users[image]) > 1:
                stored.add(image)
        elif node.label and not plan.fused and node.shape:
            stored.add(node)
    return stored


def _rows(root: Node, stored: set[Node]) -> Rows:
    term, position = expression(root, stored.__contains__)
    if deep := next((inner for inner in term.terms if inner.copies > MOST_COPIES), None):
        within = [fold for fold in deep.args[0].terms if isinstance(fold, Fold) and fold.is_unrolled]
        raise _CutError(max(within, key=lambda fold: fold.copies).node)
    axes = axes_of(position)
    folds = tuple(fold for fold in term.terms if isinstance(fold, Fold) and not fold.is_unrolled)
    main = [fold for fold in folds if not _is_aside(fold)] or folds
    if not main:
        return Rows(root, term, position, axes, (), ())
    for fold in reversed(main):
        if fold.node.from_weights and not root.from_weights:
            raise _CutError(fold.node)
    rows = tuple(axis for axis in axes if axis in axes_of(main[-1].index))
    columns = tuple(axis for axis in axes if axis not in rows)
    for fold in reversed(main):
        # A fold that does not belong to exactly one row would be computed over and over.
        if set(axes_of(fold.index)) != set(rows) or fold.node.size.hint < extent(rows).hint:
            raise _CutError(_cut_for(fold, root))
    lengths = [extent(fold.over) for fold in main]
    dense = axes[len(rows) :] == columns and extent(columns).hint <= 4 * max(size.hint for size in lengths)
    if columns and not dense and extent(columns) not in lengths:
        raise _CutError(_cut_for(main[-1], root))
    return Rows(root, term, position, rows, columns, folds)


def _is_aside(fold: Fold) -> bool:
    """One number from a few weights: each program finds it sooner than a launch would."""
    return fold.node.from_weights and not fold.index and extent(fold.over).hint <= SMALL_TERM


def _cut_for(fold: Fold, root: Node) -> Node:
    """The operator's result, if its kernel can hold a row and so reads it once; else the statistic alone."""
    fits = extent(fold.over).hint <= LONG_ROW or fold.owner.size == fold.node.size
    return fold.owner if fits and fold.owner is not root else fold.node


def _choose_epilogues(plan: Plan, stored: set[Node]) -> list[Gemm]:
    """Give each product the longest epilogue that leaves one value to write, and update `stored`."""
    users, gemms = consumers(plan.nodes), []
    needed = {
        *map(base, plan.outputs),
        *(base(arg) for n in users if _is_opaque(n) for arg in n.args),
    }
    for linear in plan.linears:
        ends = _sole_survivors(linear, users, needed) if plan.fused and linear.splits == 1 else []
        gemm = next(filter(None, (_gemm(linear, end, stored - {linear}) for end in [*ends[::-1], linear])))
        stored.discard(linear)
        stored.add(gemm.root)
        needed |= {gemm.root, *(term.node for term in gemm.term.terms if isinstance(term, Load))}
        gemms.append(gemm)
    return gemms


def _sole_survivors(linear: Linear, users: dict[Node, list[Node]], needed: set[Node]) -> list[Node]:
    """The nodes, in order, through which all that depends on the product passes."""
    found: list[Node] = []
    waiting = set(users[linear])
    if linear in needed:
        return found
    for node in users:
        if node not in waiting:
            continue
        waiting.remove(node)
        if _is_opaque(node) or isinstance(node, Partial):
            break
        if (
            not waiting
            and isinstance(node, Map | Reduce)
            and (node.label or isinstance(node, Reduce) or node in needed)
        ):
            found.append(node)
        if node in needed:
            break
        waiting.update(users[node])
    return found


def _gemm(linear: Linear, root: Node, stored: set[Node]) -> Gemm | None:
    term, position = expression(root, stored.__contains__)
    if term.copies > MOST_COPIES or pixels(term):
        return None
    products = [product for product in term.terms if isinstance(product, Product)]
    folds = [fold for fold in term.terms if isinstance(fold, Fold) and not fold.is_unrolled]
    rows = flatten(products[0].row)
    axes = axes_of(position)[linear.splits > 1 :]
    if axes[: len(rows)] != rows or any(flatten(product.row) != rows for product in products):
        return None
    rows, columns = axes[: len(rows)], axes[len(rows) :]
    if not folds:
        plain = all(flatten(product.index) == columns for product in products)
        return Gemm(root, term, position, linear, rows, columns, ()) if plain else None

    group = extent(folds[0].over)
    windows = tuple(axis for axis in columns if axis in axes_of(folds[0].index))
    members = [axes_of(fold.over) for fold in folds] + [columns[len(windows) :]] * (columns != windows)
    if not group.fixed or group.hint > WIDEST_GROUP or columns[: len(windows)] != windows:
        return None
    if any(extent(axes) != group for axes in members) or any(
        axes_of(f.index) != rows + windows for f in folds
    ):
        return None
    if any(_grouping(product.index) not in [windows + axes for axes in members] for product in products):
        return None
    if any(
        item.window.shape[-1] != group
        for p in products
        for item in flatten(p.index)
        if isinstance(item, Slide)
    ):
        return None
    return Gemm(root, term, position, linear, rows, windows, tuple(members))


def _grouping(column: Index) -> Index:
    match flatten(column):
        case (Slide(window=window, outer=outer, inner=inner),) if window.is_tiling:
            return flatten(outer + inner)
    return flatten(column)


def _fold_by_tiles(node: Node, old: Node, gemms: dict[Node, Gemm], plan: Plan) -> Node | None:
    """Fold a product's rows tile by tile first, so that the product itself is never written."""
    if not isinstance(node, Reduce) or (gemm := gemms.get(old.args[0])) is None:
        return None
    source = node.args[0]
    if source.shape != gemm.linear.shape or node.dims != (len(source.shape) - 1,) or source.shape[-1] == ONE:
        return None
    if gemm.root in plan.outputs or consumers(plan.nodes)[gemm.root] != [old]:
        return None
    if gemm.group:
        return _in_two_stages(node, reshape(source, (*source.shape[:-1], extent(gemm.windows), gemm.group)))
    return _in_two_stages(node, _chunks(source, PARTIAL_COLUMNS, node.op, plan))


def _split_long_fold(node: Node, plan: Plan) -> Node | None:
    """A few long rows would leave most of the device idle."""
    if not isinstance(node, Reduce) or node.size.hint >= FEW_ROWS:
        return None
    source, first = node.args[0], node.dims[0]
    length = product(source.shape[first:])
    if node.dims != tuple(range(first, len(source.shape))) or length.hint <= SMALL_TERM:
        return None
    return _in_two_stages(
        node, _chunks(reshape(source, (*source.shape[:first], length)), LONG_ROW, node.op, plan)
    )


def _chunks(node: Node, length: int, op: str, plan: Plan) -> Node:
    whole = node.shape[-1]
    formula = f"({atom(plan.scope.code(whole))} + {length - 1}) // {length}"
    count = plan.scope.size("parts", formula, math.ceil(whole.hint / length))
    shape = (*node.shape[:-1], count, Size(length))
    return Window(args=(node,), shape=shape, dim=len(node.shape) - 1, step=Size(length), fill=IDENTITY[op])


def _in_two_stages(node: Reduce, parts: Node) -> Node:
    partials = reshape(reduce(node.op, parts, [-1]), parts.shape[:-1])
    return reshape(replace(reduce(node.op, partials, [-1]), dtype=node.dtype, label=node.label), node.shape)
