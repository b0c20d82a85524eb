"""Rules that rest on the order and the range of values."""

import math
from collections.abc import Iterator
from dataclasses import replace

from xeforge.graph.nodes import (
    Call,
    Conv,
    Leaf,
    Linear,
    Map,
    Node,
    Reduce,
    Reshape,
    Scalar,
    Window,
    base,
    consumers,
    literal_value,
    reshape,
    standing_for,
    with_bias_apart,
)
from xeforge.graph.plan import Plan
from xeforge.graph.rules.pools import as_pool
from xeforge.graph.sizes import ONE, ZERO, atom
from xeforge.proposal import Context, Proposal

Range = tuple[float, float]
ANY: Range = (-math.inf, math.inf)
RANGES: dict[str, Range] = {
    "sigmoid": (0.0, 1.0),
    **dict.fromkeys(("tanh", "sin", "cos", "erf"), (-1.0, 1.0)),
    **dict.fromkeys(("relu", "abs", "exp", "square", "softplus"), (0.0, math.inf)),
}
NEUTRAL = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}
RISING = ("relu", "sigmoid", "tanh", "exp", "softplus", "erf")
RISING_WITH_SCALAR = ("add", "sub", "maximum", "minimum")
RISING_IF_POSITIVE = ("mul", "div", "leaky_relu", "elu")


def drop_identities(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Drop steps that return their argument for every value, NaN included.

    Conditions: literals and the operators' own ranges prove it (a setting may have another value), and no
    output becomes one of the caller's tensors or another output.
    """
    ranges: dict[Node, Range] = {}
    dropped: list[str] = []
    users = consumers(plan.nodes)
    outputs = set(map(base, plan.outputs))
    in_memory = outputs | {
        base(arg) for node in users if isinstance(node, Call | Linear | Conv) for arg in node.args
    }

    def rule(node: Node, old: Node) -> Node | None:
        ranges[node] = _range(node, ranges)
        if not _returns_its_argument(node, ranges):
            return None
        same = node.args[0]
        if old in outputs and (
            isinstance(base(same), Leaf | Call) or same is not base(same) or len(outputs) > 1
        ):
            return None
        if same.dtype != node.dtype and (node.label or old in in_memory):
            if isinstance(node, Map) and node.op == "copy":
                return None
            same = standing_for(same, node)
            ranges[same] = ranges[node]
        dropped.append(node.label)
        return same

    result = plan.rewritten(rule)
    if not any(dropped):
        return []
    listed = ", ".join(dict.fromkeys(filter(None, dropped)))
    return [
        Proposal(result, f"Dropped steps that cannot change their argument: {listed}.", ("drop-identities",))
    ]


def _returns_its_argument(node: Node, ranges: dict[Node, Range]) -> bool:
    if (
        not isinstance(node, Map | Reduce)
        or node.args[0].shape != node.shape
        or isinstance(node.args[0], Scalar)
    ):
        return False
    if isinstance(node, Reduce) or node.op == "copy":
        return True
    low, high = ranges.get(node.args[0], ANY)
    if node.op in ("relu", "abs", "leaky_relu", "elu"):
        return low >= 0
    other = literal_value(node.args[-1])
    if other is None:
        return False
    return {"maximum": low >= other, "minimum": high <= other}.get(node.op, NEUTRAL.get(node.op) == other)


def _range(node: Node, ranges: dict[Node, Range]) -> Range:
    if (value := literal_value(node)) is not None:
        return ANY if math.isnan(value) else (value, value)
    known = [ranges.get(arg, ANY) for arg in node.args]
    if isinstance(node, Reshape) or (isinstance(node, Map | Reduce) and node.op in ("copy", "max", "min")):
        return known[0]
    if not isinstance(node, Map):
        return ANY
    if node.op in ("maximum", "minimum"):
        pick = max if node.op == "maximum" else min
        return pick(known[0][0], known[1][0]), pick(known[0][1], known[1][1])
    return RANGES.get(node.op, ANY)


def pool_before_monotone(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Take a maximum or a minimum before a function that never falls, so that the function sees fewer values.

    Conditions: the function's other operand is a scalar, and positive where its sign matters (the fast path
    checks that of a setting), or else a shift or a bound that has one value over the pool, as a
    convolution's bias may; every window holds a real element; and nothing else needs its result.
    """
    scope = plan.scope.copy()
    moved: list[str] = []

    def find(plan: Plan) -> Iterator[tuple[Node, Node]]:
        private = {node for node, users in consumers(plan.nodes).items() if len(users) == 1} - set(plan.roots)
        for node in plan.nodes:
            if (
                not isinstance(node, Reduce)
                or node.op not in ("max", "min")
                or node.shape == node.args[0].shape
            ):
                continue
            chain: list[Node] = [node]
            while (function := chain[0].args[0]) in private and _is_safe_view(function):
                chain.insert(0, function)
            if function not in private:
                continue
            pooled = function
            if isinstance(function, Conv) and function.args[2:]:
                function = with_bias_apart(function)
            if not isinstance(function, Map):
                continue
            result, *operands = function.args
            if not _rises(function) and not (operands := _level_operands(function, pooled, node)):
                continue
            for step in chain:
                result = replace(step, args=(result,), dtype=result.dtype)
            if function.op in RISING_IF_POSITIVE and isinstance(operands[0], Scalar) and operands[0].code:
                scope.require(f"{atom(operands[0].code)} > 0")
            moved.insert(0, function.label)
            yield node, standing_for(replace(function, args=(result, *operands), shape=node.shape), node)

    result = plan.settled(find)
    if result is plan:
        return []
    listed = ", ".join(dict.fromkeys(filter(None, moved)))
    reason = f"Took the extreme before {listed}, which keeps the order of values and now sees fewer of them."
    return [Proposal(replace(result, scope=scope), reason, ("pool-before-monotone",))]


def _is_safe_view(node: Node) -> bool:
    return isinstance(node, Reshape) or (
        isinstance(node, Window) and (node.padding == ZERO or node.dilation == ONE)
    )


def _rises(node: Node) -> bool:
    if not isinstance(node, Map) or node.args[0].shape != node.shape:
        return False
    scalar = node.args[-1]
    if node.op in RISING or not isinstance(scalar, Scalar) or not math.isfinite(scalar.hint):
        return node.op in RISING
    return node.op in RISING_WITH_SCALAR or (node.op in RISING_IF_POSITIVE and scalar.hint > 0)


def _level_operands(function: Map, pooled: Node, extreme: Reduce) -> list[Node]:
    """A shift or a bound by channel, shaped for the pool's result; nothing for any other function."""
    source, pool = as_pool(extreme, extreme.op) or (None, None)
    if source is not pooled or not pool or function.op not in RISING_WITH_SCALAR:
        return []
    first, other = function.args
    if first.shape != function.shape or isinstance(other, Scalar) or not pool.ignores(other):
        return []
    return [reshape(other, (*other.shape, *(ONE,) * len(pool.windows)))]
