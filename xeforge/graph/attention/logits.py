"""What lies between the scores and the softmax, taken apart into a mask, a scale and the rest."""

import math
from dataclasses import dataclass, replace

from xeforge.graph.nodes import (
    Leaf,
    Map,
    Node,
    Reshape,
    Scalar,
    View,
    expand,
    literal,
    pointwise,
    reshape,
    typed,
    upstream,
)
from xeforge.graph.sizes import Scope, atom

HIGHEST_FILL = -1000.0  # a higher one is a bias, and no mask
NO_FLOOR = literal(-math.inf)


@dataclass(frozen=True)
class Masked:
    """Logits that equal `unmasked` where `allowed` holds, and are at most `floor` elsewhere."""

    unmasked: Node
    allowed: Node | None = None
    floor: Scalar = NO_FLOOR

    def within(self, test: Node) -> Node:
        return test if self.allowed is None else typed(pointwise("and", self.allowed, test), "bool")


def take_off_masks(node: Node, scores: Node, scope: Scope) -> Masked:
    if node is scores:
        return Masked(node)
    on_scores = [n for n, arg in enumerate(node.args) if scores in upstream([arg])]
    if len(on_scores) != 1:
        return Masked(node)
    (at,) = on_scores
    inner = take_off_masks(node.args[at], scores, scope)
    through = replace(node, args=(*node.args[:at], inner.unmasked, *node.args[at + 1 :]))
    if isinstance(node, Reshape):
        allowed = inner.allowed and reshape(
            typed(expand(inner.allowed, node.args[0].shape), "bool"), node.shape
        )
        return Masked(through, allowed, inner.floor)
    assert isinstance(node, Map)
    if node.op == "copy":
        return replace(inner, unmasked=through)
    if factor := factor_of(node, at):
        if factor.code:
            scope.require(f"{atom(factor.code)} > 0")
        return Masked(
            through, inner.allowed, inner.floor if inner.floor is NO_FLOOR else times(inner.floor, factor)
        )
    if node.op == "where" and at and not inner.floor.code:
        fills = _values(node.args[3 - at])
        if fills and max(fills) <= HIGHEST_FILL:
            test = typed(pointwise("copy" if at == 1 else "not", node.args[0]), "bool")
            floor = max(*fills, inner.floor.hint)
            return Masked(
                inner.unmasked, inner.within(test), NO_FLOOR if math.isinf(floor) else literal(floor)
            )
    if node.op == "add" and inner.floor is NO_FLOOR:
        bias = node.args[1 - at]
        finite = typed(pointwise("ne", bias, -math.inf), "bool")
        if (values := _values(bias)) and values <= {0.0, -math.inf}:
            return Masked(inner.unmasked, inner.within(finite))
        examples = [each.example for each in upstream([bias]) if isinstance(each, Leaf) and each.example]
        has_holes = any(float(example.low) == -math.inf for example in examples)
        return Masked(through, inner.within(finite) if has_holes else inner.allowed)
    return Masked(node)


def scale_of(node: Node, scores: Node) -> Scalar | None:
    """The factor, if the node is only a positive multiple of the scores."""
    if node is scores:
        return literal(1.0)
    if isinstance(node, Reshape) or (isinstance(node, Map) and node.op == "copy"):
        return scale_of(node.args[0], scores)
    for at, arg in enumerate(node.args):
        if (factor := factor_of(node, at)) and (inner := scale_of(arg, scores)):
            return times(inner, factor)
    return None


def factor_of(node: Node, at: int) -> Scalar | None:
    """The positive number by which the node multiplies its argument at that place."""
    if not isinstance(node, Map) or (node.op, at) not in (("mul", 0), ("mul", 1), ("div", 0)):
        return None
    other = node.args[1 - at]
    while isinstance(other, Map) and other.op == "copy" and not other.shape and "float" in other.dtype:
        other = other.args[0]
    if not isinstance(other, Scalar) or not 0 < other.hint < math.inf:
        return None
    if node.op == "mul":
        return other
    return Scalar(hint=1 / other.hint, code=other.code and f"1 / {atom(other.code)}")


def times(left: Scalar, right: Scalar) -> Scalar:
    factors = [atom(each.code or repr(each.hint)) for each in (left, right) if each.code or each.hint != 1]
    return Scalar(hint=left.hint * right.hint, code=" * ".join(factors) if left.code or right.code else None)


def _values(node: Node) -> set[float] | None:
    """All that it can hold, if those are literals."""
    if isinstance(node, Scalar):
        return None if node.code else {node.hint}
    if node.dtype == "bool":
        return {0.0, 1.0}
    if isinstance(node, View) or (isinstance(node, Map) and node.op == "copy"):
        return _values(node.args[0])
    if isinstance(node, Map) and node.op == "where":
        left, right = map(_values, node.args[1:])
        return left and right and left | right
    if isinstance(node, Map) and node.op == "add":
        left, right = map(_values, node.args)
        return left and right and {first + second for first in left for second in right}
    return None
