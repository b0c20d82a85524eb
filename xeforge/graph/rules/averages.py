"""Means through affine steps: mean(a * y + b) = a * mean(y) + b, where a is one value over the pool."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from xeforge.graph.nodes import Map, Node, Reshape, Scalar, consumers, count, pointwise, reshape
from xeforge.graph.plan import Plan
from xeforge.graph.rules.pools import Pool, as_pool, in_place_of
from xeforge.graph.sizes import ONE, Scope, product

Shortcut = Callable[[Node, Pool], Node | None]  # a cheaper way to a node's mean, if there is one


@dataclass(frozen=True)
class Average:
    """A sum, a mean or an average pool without padding."""

    result: Node
    source: Node
    pool: Pool
    is_sum: bool

    def through(self, shortcut: Shortcut, scope: Scope) -> Node | None:
        """A replacement for the result, if affine steps alone lead to a node that `shortcut` serves."""
        for first, rest in _parts(self.pool):
            if mean := _through(self.source, first, shortcut, scope):
                mean = mean_of(mean, rest, scope) if rest.lengths else mean
                mean = pointwise("mul", mean, count(self.pool.members, scope)) if self.is_sum else mean
                return in_place_of(mean, self.result)
        return None


def averages(plan: Plan) -> Iterator[Average]:
    users = consumers(plan.nodes)

    def sole_user(node: Node) -> Node | None:
        return users[node][0] if len(users[node]) == 1 and node not in plan.roots else None

    for node in users:
        if not (found := as_pool(node, "sum")) or not found[1].is_plain or found[1].members == ONE:
            continue
        result, user = node, sole_user(node)
        if user and _divides_by(user, count(found[1].members, plan.scope)):
            result, user = user, sole_user(user)
        yield Average(user if isinstance(user, Reshape) else result, *found, is_sum=result is node)


def mean_of(node: Node, pool: Pool, scope: Scope) -> Node:
    mean = pointwise("div", pool.fold("sum", node), count(pool.members, scope))
    return reshape(mean, pool.shape(node.shape))


def _divides_by(node: Node, number: Scalar) -> bool:
    if not (isinstance(node, Map) and node.op == "div" and isinstance(divisor := node.args[1], Scalar)):
        return False
    return (divisor.hint, divisor.code) == (number.hint, number.code)


def _parts(pool: Pool) -> Iterator[tuple[Pool, Pool]]:
    """Ways to take the last dimensions first, since a scale by channel stops only the channels' mean."""
    lengths = sorted(pool.lengths.items())
    for at in range(1 if pool.windows else len(lengths)):
        yield Pool(dict(lengths[at:]), pool.windows), Pool(dict(lengths[:at]), {})


def _through(source: Node, pool: Pool, shortcut: Shortcut, scope: Scope) -> Node | None:
    """Each node is visited once, however many paths lead to it."""
    seen: dict[Node, Node | None] = {}

    def visit(node: Node) -> Node | None:
        if node not in seen:
            seen[node] = None if pool.ignores(node) else shortcut(node, pool) or step(node)
        return seen[node]

    def step(node: Node) -> Node | None:
        if isinstance(node, Reshape) and (beneath := _beneath(node, pool)):
            mean = _through(node.args[0], beneath, shortcut, scope)
            return mean and reshape(mean, pool.shape(node.shape))
        if not (isinstance(node, Map) and _is_affine(node, pool) and any(map(visit, node.args))):
            return None
        means = [arg if pool.ignores(arg) else visit(arg) or mean_of(arg, pool, scope) for arg in node.args]
        return Map(op=node.op, args=tuple(means), shape=pool.shape(node.shape))

    return visit(source)


def _is_affine(node: Map, pool: Pool) -> bool:
    if node.op in ("mul", "div"):
        return pool.ignores(node.args[1]) or (node.op == "mul" and pool.ignores(node.args[0]))
    return node.op in ("add", "sub", "neg", "copy")


def _beneath(view: Reshape, pool: Pool) -> Pool | None:
    """The same elements, as dimensions of what a view looks at. Only whole, last dimensions are followed."""
    taken, shape = len(pool.lengths), view.args[0].shape
    if pool.windows or min(pool.lengths) != -taken or product(view.shape[-taken:]) != pool.members:
        return None
    for first in range(-1, -len(shape) - 1, -1):
        if product(shape[first:]) == pool.members:
            return Pool({dim: shape[dim] for dim in range(first, 0)}, {})
    return None
