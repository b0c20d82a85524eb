"""The rule that makes one pool of two in a row."""

from collections.abc import Iterator
from dataclasses import replace

from xeforge.graph.nodes import Node, Reshape, Window, consumers
from xeforge.graph.plan import Plan
from xeforge.graph.rules.averages import averages, mean_of
from xeforge.graph.rules.pools import Pool, as_pool, in_place_of
from xeforge.graph.sizes import Size
from xeforge.proposal import Context, Proposal


def merge_pools(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Make one pool of two in a row, so that nothing lies between them to be written or unrolled.

    Conditions: both are maxima, or both averages, over the same dimensions; neither has padding or dilation;
    the windows of each neither overlap nor leave gaps; and nothing else needs the first one's result.
    """
    result = plan.settled(_mergeable)
    if result is plan:
        return []
    reason = "Merged two pools in a row into one with a larger window, which saves the result between them."
    return [Proposal(result, reason, ("merge-pools",))]


def _mergeable(plan: Plan) -> Iterator[tuple[Node, Node]]:
    private = {node for node, users in consumers(plan.nodes).items() if len(users) == 1} - set(plan.roots)
    means = {each.result: (each.source, each.pool) for each in averages(plan) if not each.is_sum}
    maxima: dict[Node, tuple[Node, Pool]] = {
        node: found
        for node in plan.nodes
        if isinstance(node, Reshape) and (found := as_pool(node.args[0], "max")) and node.args[0] in private
    }
    for pools in (means, maxima):
        for node, (between, outer) in pools.items():
            if between not in pools or between not in private:
                continue
            source, inner = pools[between]
            if between.shape != inner.shape(source.shape) or not (pool := _merged(inner, outer)):
                continue
            new = mean_of(source, pool, plan.scope) if pools is means else pool.fold("max", source)
            yield node, in_place_of(new, node)


def _merged(inner: Pool, outer: Pool) -> Pool | None:
    windows = [*inner.windows.values(), *outer.windows.values()]
    if not windows or inner.windows.keys() != outer.windows.keys() or not all(w.is_tiling for w in windows):
        return None
    return Pool(
        inner.lengths, {dim: _widened(w, inner.windows[dim].step) for dim, w in outer.windows.items()}
    )


def _widened(window: Window, factor: Size) -> Window:
    return replace(window, shape=(*window.shape[:-1], window.step * factor), step=window.step * factor)
