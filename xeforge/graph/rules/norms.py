"""Rules that take the per-element work out of norms."""

from collections.abc import Iterator
from dataclasses import replace

from xeforge.graph.nodes import Map, Node, consumers, pointwise, reshape, standing_for
from xeforge.graph.plan import Plan
from xeforge.graph.rules.averages import averages, mean_of
from xeforge.graph.rules.pools import Pool
from xeforge.graph.sizes import ONE
from xeforge.proposal import Context, Proposal


def average_before_norms(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Normalise the mean of a norm's input instead of averaging the norm's result.

    Conditions: the norm's statistics, and the factors of the affine steps after it, have one value over the
    pool, or over its last dimensions; and a pool has no padding.
    """

    def shortcut(node: Node, pool: Pool) -> Node | None:
        match node:
            case Map(op="mul", args=(source, Map(op="rsqrt", from_weights=False) as scale)):
                if not pool.ignores(scale):
                    return None
                if isinstance(source, Map) and source.op == "sub" and pool.ignores(source.args[1]):
                    centred = pointwise("sub", mean_of(source.args[0], pool, plan.scope), source.args[1])
                    return pointwise("mul", centred, scale)
                return pointwise("mul", mean_of(source, pool, plan.scope), scale)
        return None

    def find(plan: Plan) -> Iterator[tuple[Node, Node]]:
        for average in averages(plan):
            if new := average.through(shortcut, plan.scope):
                yield average.result, new

    result = plan.settled(find)
    if result is plan:
        return []
    reason = "Averaged the norm's input and normalised the averages, so the norm's result is never computed."
    return [Proposal(result, reason, ("average-before-norms",))]


def fold_norms(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Make one multiply-add of a convolution's bias and the scales, shifts and batch norms that follow it.

    Conditions: they depend on the channel and the weights alone; there are more than two; and nothing else
    needs what lies between them. The factors stay in float32, so no weight is rounded again.
    """
    result = plan.settled(_foldable)
    if result is plan:
        return []
    reason = "Folded the scales and shifts by channel after the convolution into one multiply-add."
    return [Proposal(result, reason, ("fold-scales",))]


def _foldable(plan: Plan) -> Iterator[tuple[Node, Node]]:
    users = consumers(plan.nodes)
    for conv in plan.convs:
        end: Node = conv
        steps = [("add", reshape(bias, (bias.size, *(ONE,) * len(conv.stride)))) for bias in conv.args[2:]]
        while len(users[end]) == 1 and end not in plan.roots and (step := _step(users[end][0], end)):
            steps.append(step)
            end = users[end][0]
        if len(steps) > 2:
            yield end, standing_for(_multiply_add(replace(conv, args=conv.args[:2]), steps), end)


def _step(node: Node, source: Node) -> tuple[str, Node] | None:
    """What the node does to the source, if that is to scale or shift each channel."""
    if not isinstance(node, Map) or node.op not in ("add", "sub", "mul", "div") or node.shape != source.shape:
        return None
    first, other = node.args[::-1] if node.op in ("add", "mul") and node.args[1] is source else node.args
    positions = Pool({dim: source.shape[dim] for dim in range(2 - len(source.shape), 0)}, {})
    return (node.op, other) if first is source and other.from_weights and positions.ignores(other) else None


def _multiply_add(node: Node, steps: list[tuple[str, Node]]) -> Node:
    scale: Node | None = None
    shift: Node | None = None
    for op, operand in steps:
        if op in ("mul", "div"):
            scale = operand if op == "mul" and not scale else pointwise(op, scale or 1.0, operand)
            shift = shift and pointwise(op, shift, operand)
        else:
            shift = operand if op == "add" and not shift else pointwise(op, shift or 0.0, operand)
    node = pointwise("mul", node, scale) if scale else node
    return pointwise("add", node, shift) if shift else node
