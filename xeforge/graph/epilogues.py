"""How much of what follows a product joins its kernel, and which folds take two stages."""

import math
from dataclasses import replace

from xeforge.graph.frames import pixels
from xeforge.graph.nodes import (
    Linear,
    Map,
    Node,
    Partial,
    Reduce,
    Window,
    base,
    consumers,
    reduce,
    reshape,
)
from xeforge.graph.plan import Plan
from xeforge.graph.segments import (
    FEW_ROWS,
    IDENTITY,
    LONG_ROW,
    MOST_COPIES,
    PARTIAL_COLUMNS,
    SMALL_TERM,
    WIDEST_GROUP,
    Gemm,
    is_opaque,
)
from xeforge.graph.sizes import ONE, Size, atom, product
from xeforge.graph.terms import (
    Fold,
    Index,
    Load,
    Product,
    Slide,
    axes_of,
    expression,
    extent,
    flatten,
)


def choose_epilogues(plan: Plan, stored: set[Node]) -> list[Gemm]:
    """Give each product the longest epilogue that leaves one value to write, and update `stored`."""
    users, gemms = consumers(plan.nodes), []
    needed = {
        *map(base, plan.outputs),
        *(base(arg) for n in users if is_opaque(n) for arg in n.args),
        *(node for node in users if node.ends_segment),
    }
    for linear in plan.triton_linears:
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
        if is_opaque(node) or isinstance(node, Partial):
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


def fold_by_tiles(node: Node, old: Node, gemms: dict[Node, Gemm], plan: Plan) -> Node | None:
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


def split_long_fold(node: Node, plan: Plan) -> Node | None:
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
