"""Rules that move linear work from a product's result to its weight."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xeforge.graph.nodes import (
    Linear,
    Map,
    Node,
    Reduce,
    Reshape,
    Window,
    base,
    consumers,
    count,
    expand,
    linear,
    literal,
    pointwise,
    reduce,
    reshape,
    standing_for,
    stored_as,
    transpose,
    upstream,
)
from xeforge.graph.plan import Plan
from xeforge.graph.segments import SMALL_TERM
from xeforge.graph.sizes import ONE, Scope, Size, product
from xeforge.proposal import Context, Proposal

FOLDING_ROWS = 512  # with fewer, the pass that folding saves is cheaper than checking the weights


@dataclass(frozen=True)
class Affine:
    """`(x @ w.T) * scale + shift`. The scale is the same for every row; the shift is anything else."""

    product: Linear
    scale: Node | None = None
    shift: Node | None = None

    def scaled(self, op: str, factor: Node) -> "Affine":
        scale = factor if op == "mul" and not self.scale else pointwise(op, self.scale or 1.0, factor)
        return Affine(self.product, scale, self.shift and pointwise(op, self.shift, factor))


def affine_forms(nodes: Sequence[Node]) -> dict[Node, Affine]:
    """The nodes that are affine in a product, and have its shape."""
    forms: dict[Node, Affine] = {}
    for node in nodes:
        if isinstance(node, Linear) and node.splits == 1:
            forms[node] = Affine(node, None, node.args[2] if node.args[2:] else None)
        elif isinstance(node, Map) and (form := _affine(node, forms)) and node.shape == form.product.shape:
            forms[node] = form
    return forms


def _affine(node: Map, forms: dict[Node, Affine]) -> Affine | None:
    first = forms.get(node.args[0])
    if node.op == "copy":
        return first
    if node.op == "neg":
        return first and first.scaled("mul", literal(-1.0))
    if node.op not in ("add", "sub", "mul", "div"):
        return None
    second = forms.get(node.args[1])
    if node.op in ("mul", "div"):
        if first and _is_per_column(node.args[1]):
            return first.scaled(node.op, node.args[1])
        return (
            second.scaled("mul", node.args[0])
            if second and node.op == "mul" and _is_per_column(node.args[0])
            else None
        )
    if first and second and first.product is second.product:
        scale = pointwise(node.op, first.scale or 1.0, second.scale or 1.0)
        return Affine(first.product, scale, _combined(node.op, first.shift, second.shift))
    if first:
        return replace(first, shift=_combined(node.op, first.shift, node.args[1]))
    if second:
        signed = second.scaled("mul", literal(-1.0)) if node.op == "sub" else second
        return replace(signed, shift=_combined("add", node.args[0], signed.shift))
    return None


def _combined(op: str, left: Node | None, right: Node | None) -> Node | None:
    if left and right:
        return pointwise(op, left, right)
    return pointwise("neg", right) if right and op == "sub" else left or right


def _is_per_column(node: Node) -> bool:
    return node.from_weights and all(size == ONE for size in node.shape[:-1])


def push_reductions(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Sum the weight's rows before a product instead of the result's columns after it.

    Conditions: only affine steps and views lie between the product and the sum; the views and the sum leave
    the rows alone; the weight does not depend on the input; and nothing else needs the product.
    """
    result = plan.settled(_pushable)
    if result is plan:
        return []
    reason = (
        "Summed the weight's rows before the product instead of the result's columns, so the product shrinks."
    )
    return [Proposal(replace(result, algebraic=True), reason, ("push-reductions",))]


def _pushable(plan: Plan) -> Iterator[tuple[Node, Node]]:
    forms, users = affine_forms(plan.nodes), consumers(plan.nodes)
    for node in users:
        if not isinstance(node, Reduce) or node.op != "sum":
            continue
        views: list[Node] = [node]
        while isinstance(views[0].args[0], Reshape | Window):
            views.insert(0, views[0].args[0])
        form = forms.get(views[0].args[0])
        if (
            not form
            or not form.product.args[1].from_weights
            or not _is_sole_use(form.product, node, users, plan)
        ):
            continue
        if form.shift and form.product in upstream([form.shift]):
            continue
        if pushed := _pushed(form, views, plan.scope):
            yield node, reshape(standing_for(pushed, node), node.shape)


def _is_sole_use(source: Node, end: Node, users: dict[Node, list[Node]], plan: Plan) -> bool:
    reached = {source}
    for node in users:
        if node in reached and node is not end:
            if node in plan.roots:
                return False
            reached.update(users[node])
    return True


def _pushed(form: Affine, views: Sequence[Node], scope: Scope) -> Node | None:
    x, w = form.product.args[:2]
    m, n, k = form.product.sizes
    outside = form.scale if form.scale and form.scale.size == ONE else None
    columns = transpose(w)
    if form.scale and not outside:
        columns = pointwise("mul", columns, reshape(form.scale, (n,)))
    sums = _replayed(views, m, columns)
    if sums is None or sums.shape[1].hint >= n.hint:
        return None
    rows, width = reshape(x, (m, k)), sums.shape[1]
    if width == ONE:
        result = reduce("sum", pointwise("mul", rows, reshape(sums, (k,))), [1])
    else:
        # Means, unlike sums, stay in the range of the type that the product needs them in.
        members = count(views[-1].args[0].size.over(views[-1].size) or ONE, scope)
        means = stored_as(transpose(pointwise("div", sums, members)), x.dtype)
        result = pointwise("mul", linear(rows, means), members)
    if outside:
        result = pointwise("mul", result, reshape(outside, ()))
    if form.shift:
        by_row = any(size != ONE for size in form.shift.shape[:-1])
        shift = (
            reshape(expand(form.shift, form.product.shape), (m, n))
            if by_row
            else reshape(form.shift, (ONE, form.shift.size))
        )
        result = pointwise("add", result, _replayed(views, m, expand(shift, (shift.shape[0], n))) or 0.0)
    return result


def _replayed(views: Sequence[Node], rows: Size, matrix: Node) -> Node | None:
    """Do to the columns of a matrix what the views and the final sum do to the product's."""
    node, lead = matrix, matrix.shape[0]
    for view in views:
        shape = view.shape if isinstance(view, Reshape) else view.args[0].shape
        split = next((at for at in range(len(shape) + 1) if product(shape[:at]) == rows), None)
        if split is None:
            return None
        if isinstance(view, Window) and view.dim >= split:
            node = replace(view, args=(node,), shape=(lead, *view.shape[split:]), dim=view.dim - split + 1)
        elif isinstance(view, Reduce) and view.dims[0] >= split:
            node = reduce(
                "sum", reshape(node, (lead, *shape[split:])), [dim - split + 1 for dim in view.dims]
            )
        elif isinstance(view, Reshape):
            node = reshape(node, (lead, *shape[split:]))
        else:
            return None
    return reshape(node, (lead, product(node.shape[1:])))


def fold_scales(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Fold the scales and shifts after a product into a kept copy of its weight and into its bias.

    Conditions: they depend on the column and the weights alone; nothing else needs the product; and the
    result goes straight to an output or a library call, so that a whole pass over it is saved.
    """
    result = plan.settled(_foldable) if context.weight_cache else plan
    if result is plan:
        return []
    reason = "Folded the scales after the product into a kept copy of its weight, which saves a pass."
    return [Proposal(replace(result, folded=True, caches=True), reason, ("fold-scales",), certain=False)]


def _foldable(plan: Plan) -> Iterator[tuple[Node, Node]]:
    users = consumers(plan.nodes)
    ends = {
        *map(base, plan.outputs),
        *(base(arg) for step in (*plan.calls, *plan.linears) for arg in step.args),
    }
    for node, form in affine_forms(plan.nodes).items():
        if node not in ends or not form.scale or (form.shift and not _is_per_column(form.shift)):
            continue
        x, w = form.product.args[:2]
        m, n, k = form.product.sizes
        # With K rows or more, the copy takes no more memory than the intermediate that it saves.
        worthwhile = m.hint >= max(FOLDING_ROWS, k.hint) and w.size.hint > SMALL_TERM
        if (
            worthwhile
            and w.from_weights
            and node.dtype == x.dtype
            and _is_sole_use(form.product, node, users, plan)
        ):
            weight = stored_as(pointwise("mul", w, reshape(form.scale, (form.scale.size, ONE))), x.dtype)
            bias = form.shift and stored_as(expand(reshape(form.shift, (form.shift.size,)), (n,)), x.dtype)
            yield node, linear(x, weight, bias)
