"""The rule that takes sums, means and average pools before a convolution instead of after it."""

from dataclasses import replace

from xeforge.graph.nodes import Conv, Node, Reduce, reshape, upstream
from xeforge.graph.plan import Plan
from xeforge.graph.rules.averages import Average, averages
from xeforge.graph.rules.merged_weights import average_pool, mean_over_channels
from xeforge.graph.rules.pools import Pool
from xeforge.graph.rules.tap_sums import mean_over_axes
from xeforge.graph.sizes import ONE, Scope
from xeforge.proposal import Context, Proposal


def push_through_convolutions(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Average a convolution's input or its weight instead of its result.

    Conditions: only affine steps lie between, whose factors have one value over the pool; a pool has no
    padding, and after a transposed convolution its stride is a multiple of that one's (the fast path checks
    that); and the matrix work falls. If something else needs the convolution, only a mean over all positions
    moves, and only if the input is the smaller and no other reduction needs a pass over the result.
    """
    result = plan
    while pushed := next(filter(None, (_pushed(result, average) for average in averages(result))), None):
        result = pushed
    if result is plan:
        return []
    shrank = result.flops < plan.flops
    gain = "so the convolution shrinks" if shrank else "which saves a pass over its result"
    reason = f"Averaged the convolution's operands instead of its result, {gain}."
    return [
        Proposal(replace(result, algebraic=plan.algebraic or shrank), reason, ("push-through-convolutions",))
    ]


def _pushed(plan: Plan, average: Average) -> Plan | None:
    if not any(isinstance(node, Conv) for node in upstream([average.source])):
        return None
    scope, served = plan.scope.copy(), dict[Conv, Pool]()

    def shortcut(node: Node, pool: Pool) -> Node | None:
        if isinstance(node, Conv) and (mean := _mean(node, pool, scope)):
            served[node] = pool
            return reshape(mean, pool.shape(node.shape))
        return None

    if not (new := average.through(shortcut, scope)):
        return None
    result = replace(plan.rewritten(lambda _, old: new if old is average.result else None), scope=scope)
    pays = result.flops < plan.flops or all(_saves_a_pass(result, *each) for each in served.items())
    return result if pays else None


def _mean(conv: Conv, pool: Pool, scope: Scope) -> Node | None:
    rank = len(conv.stride)
    axes = sorted(dim + rank for dim in pool.lengths)
    if any(conv.shape[dim] != length for dim, length in pool.lengths.items() if dim >= -rank - 2):
        return None  # It is broadcast.
    if pool.windows:
        return average_pool(conv, pool, scope) if axes == list(range(rank)) else None
    if axes == [-1] and conv.groups == ONE:
        return mean_over_channels(conv, scope)
    return mean_over_axes(conv, axes, scope) if axes[0] >= 0 else None


def _saves_a_pass(plan: Plan, conv: Conv, pool: Pool) -> bool:
    """Whether a convolution that stays can now be finished in the pass that computes it."""
    if pool.windows or set(pool.lengths) != set(range(-len(conv.stride), 0)):
        return False
    after: set[Node] = {conv}
    for node in plan.nodes:
        if after.intersection(node.args):
            after.add(node)
    is_reduced = any(isinstance(node, Reduce) for node in after)
    return conv in plan.convs and not is_reduced and conv.args[0].size.hint < conv.size.hint
