"""Finds attention among a plan's nodes, whether written out or called from PyTorch."""

import math
from dataclasses import replace

from xeforge.facts import item_bytes
from xeforge.graph.attention.logits import factor_of, scale_of, take_off_masks, times
from xeforge.graph.attention.nodes import Attention, LibraryAttention, MatMul, Slot
from xeforge.graph.nodes import (
    Iota,
    Map,
    Node,
    Pad,
    Permute,
    Reduce,
    Reshape,
    Scalar,
    View,
    diagonal,
    literal,
    permute,
    pointwise,
    reshape,
    rewrite,
    swap_last,
    typed,
    upstream,
)
from xeforge.graph.sizes import ONE, Scope, atom

LARGEST_HEAD = 256
INLINED = Map | View | Pad | Scalar | Iota  # within the kernel; anything else is read from memory


def as_attention(node: Node, scope: Scope) -> Node | None:
    """The node's value from an `Attention`, if it ends one. It adds to the scope."""
    if isinstance(node, LibraryAttention):
        return _from_library(node, scope)
    return _from_products(node, scope) if isinstance(node, MatMul) else None


def _from_library(node: LibraryAttention, scope: Scope) -> Node | None:
    q, k, v, *masks = node.args
    scores = Slot(shape=(*node.shape[:-1], k.shape[-2]))
    logits = pointwise("mul", scores, node.scale)
    if node.is_causal:
        masks.append(typed(pointwise("le", diagonal(*scores.shape[-2:]), 0), "bool"))
    for mask in masks:
        is_bias = mask.dtype != "bool"
        logits = pointwise("add", logits, mask) if is_bias else pointwise("where", mask, logits, -math.inf)
    return _attention(q, k, v, scores, logits, node, scope)


def _from_products(node: MatMul, scope: Scope) -> Node | None:
    weights, v = node.args
    logits = _softmax_argument(_beneath(weights))
    first = logits and _scores_within(logits)
    if not logits or not first or weights.shape != (*node.shape[:-1], first.shape[-1]):
        return None
    if weights.size != first.size or weights.shape[-2:] != logits.shape[-2:]:
        return None
    if first.shape != weights.shape:  # Heads were folded into the batch for one product only.
        if v.shape[:-2] != node.shape[:-2]:
            return None
        v = reshape(v, (*first.shape[:-2], *v.shape[-2:]))
    found = _attention(first.args[0], swap_last(first.args[1]), v, first, logits, node, scope)
    return found and reshape(found, node.shape)


def _beneath(node: Node) -> Node:
    """Under casts, and views that regroup the batch."""
    while node.args and node.args[0].size == node.size and node.args[0].shape[-2:] == node.shape[-2:]:
        if not (isinstance(node, Reshape) or _is_float_copy(node)):
            break
        node = node.args[0]
    return node


def _is_float_copy(node: Node) -> bool:
    return (
        isinstance(node, Map)
        and node.op == "copy"
        and "float" in node.dtype
        and "float" in node.args[0].dtype
    )


def _softmax_argument(node: Node) -> Node | None:
    match node:
        case (
            Map(op="mul", args=(powers, Map(op="reciprocal", args=(total,))))
            | Map(op="div", args=(powers, total))
        ):
            pass
        case _:
            return None
    if not (isinstance(powers, Map) and powers.op == "exp" and _is_along_keys(total, ("sum",), powers)):
        return None
    match powers.args[0]:
        case Map(op="sub", args=(logits, peak)) if _is_along_keys(peak, ("peak", "max"), logits):
            return logits
    return None


def _is_along_keys(fold: Node, ops: tuple[str, ...], source: Node) -> bool:
    last = (len(source.shape) - 1,)
    return isinstance(fold, Reduce) and fold.op in ops and fold.args[0] is source and fold.dims == last


def _scores_within(logits: Node) -> MatMul | None:
    """The one product whose elements lead, each by itself, to the logits."""
    inlined = _inlined([logits])
    for product in (arg for node in (*inlined, None) for arg in (node.args if node else [logits])):
        if not isinstance(product, MatMul) or product.size != logits.size:
            continue
        after = [node for node in upstream([logits]) if product in upstream([node])]
        if all(
            (node is product or isinstance(node, Map | Reshape))
            and node.size == product.size
            and node.shape[-2:] == product.shape[-2:]
            for node in after
        ):
            return product
    return None


def _inlined(roots: list[Node]) -> list[Node]:
    found: list[Node] = [root for root in roots if isinstance(root, INLINED)]
    for node in found:
        found += [arg for arg in dict.fromkeys(node.args) if isinstance(arg, INLINED) and arg not in found]
    return found


def _attention(
    q: Node, k: Node, v: Node, scores: Node, logits: Node, result: Node, scope: Scope
) -> Node | None:
    if max(q.shape[-1].hint, v.shape[-1].hint) > LARGEST_HEAD:
        return None
    (q, q_factor), (k, k_factor), v = _in_place(q, True), _in_place(k, True), _in_place(v, False)[0]
    if (narrow := _before_widening(q)).dtype == _before_widening(k).dtype:
        q, k = narrow, _before_widening(k)
    if q.dtype != k.dtype:
        return None
    slot, factor = Slot(shape=scores.shape), times(q_factor, k_factor)
    scaled = pointwise("mul", slot, factor) if factor.code or factor.hint != 1 else slot
    logits = _replaced(logits, {scores: scaled})
    masked = take_off_masks(logits, slot, scope)
    scale = scale_of(masked.unmasked, slot)
    if scale and scale.code:
        scope.require(f"{atom(scale.code)} > 0")

    def as_scores(node: Node) -> Node:
        whole = Map(op="copy", args=(node,), shape=logits.shape, dtype=node.dtype)
        return reshape(whole, scores.shape)

    parts = [as_scores(node) for node in (logits, masked.unmasked, masked.allowed) if node]
    read = (arg for node in _inlined(parts) for arg in node.args if not isinstance(arg, INLINED | Slot))
    slots: dict[Node, Node] = {
        node: Slot(shape=node.shape, dtype=node.dtype, number=3 + n)
        for n, node in enumerate(dict.fromkeys(read))
    }
    parts = list(rewrite(parts, lambda _, old: slots.get(old)))
    return Attention(
        args=(q, _without_repeats(k), _without_repeats(v), *slots),
        shape=(*scores.shape[:-1], v.shape[-1]),
        order=tuple(range(len(scores.shape))),
        dtype=result.dtype,
        label="attention",
        logits=parts[0],
        unmasked=parts[1],
        allowed=parts[2] if masked.allowed else None,
        floor=masked.floor,
        scale=scale,
        empty_rows_are_zero=isinstance(result, LibraryAttention),
    )


def _replaced(root: Node, new: dict[Node, Node]) -> Node:
    return rewrite([root], lambda _, old: new.get(old))[0]


def _in_place(node: Node, may_scale: bool) -> tuple[Node, Scalar]:
    """The operand without the copies and factors that the kernel has no need of, and their product."""
    if isinstance(node, View):
        inner, factor = _in_place(node.args[0], may_scale)
        return node if inner is node.args[0] else _viewed(node, inner), factor
    for at, arg in enumerate(node.args):
        if (arg.shape, arg.dtype) != (node.shape, node.dtype):
            continue
        if own := literal(1.0) if _is_float_copy(node) else may_scale and factor_of(node, at):
            inner, factor = _in_place(arg, may_scale)
            return inner, times(factor, own)
    return node, literal(1.0)


def _viewed(view: Node, node: Node) -> Node:
    if isinstance(view, Permute):
        return permute(node, view.order)
    return (
        reshape(node, view.shape)
        if isinstance(view, Reshape)
        else replace(view, args=(node,), dtype=node.dtype)
    )


def _before_widening(node: Node) -> Node:
    """Products of 16-bit values are exact in float32, so nothing is gained by widening them first."""
    if isinstance(node, View):
        inner = _before_widening(node.args[0])
        return node if inner is node.args[0] else _viewed(node, inner)
    widens = _is_float_copy(node) and item_bytes(node.args[0].dtype) < item_bytes(node.dtype)
    return node.args[0] if widens and node.args[0].shape == node.shape else node


def _without_repeats(node: Node) -> Node:
    """Keys or values that were repeated for each query head of a group, as they were before."""
    spread = node.args[0] if isinstance(node, Reshape) else node
    if not _is_float_copy(spread) or spread.args[0].dtype != spread.dtype:
        return node
    source = _in_place(spread.args[0], False)[0]
    if len(source.shape) != len(spread.shape) or source.shape[-2:] != node.shape[-2:]:
        return node
    if spread is node:
        return source
    for dim in range(len(node.shape) - 2):
        before, own, after = node.shape[:dim], source.shape[dim], node.shape[dim + 1 :]
        if source.shape == (*before, own, ONE, *after):
            return reshape(source, (*before, own, *after))
    return node
