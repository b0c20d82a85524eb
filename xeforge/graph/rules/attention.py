"""Rules that make attention one segment."""

from dataclasses import replace

from xeforge.facts import item_bytes
from xeforge.graph.attention.nodes import Attention, LibraryAttention, MatMul, Walk
from xeforge.graph.attention.recognition import as_attention
from xeforge.graph.attention.segment import Attend, attend
from xeforge.graph.attention.selector import FEW_QUERIES, walks
from xeforge.graph.attention.survey import Survey, survey
from xeforge.graph.nodes import Map, Node, Permute, Reshape, consumers, permute, reshape, upstream
from xeforge.graph.plan import Plan
from xeforge.graph.sizes import Scope, atom
from xeforge.proposal import Context, Proposal


def fuse_attention(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Where the user's file has no library's attention to lose."""
    if plan.interface.is_plain:
        return _fuse(plan, context, (MatMul,), certain=True)
    if "scaled_dot_product_attention" in plan.interface.mentioned:
        return []
    return _fuse(plan, context, (MatMul, LibraryAttention), certain=True)


def replace_library_attention(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Without a measurement, a library's attention is not given up on a guess."""
    return fuse_attention(plan, context) or _fuse(plan, context, (MatMul, LibraryAttention), certain=False)


def _fuse(plan: Plan, context: Context, kinds: tuple[type[Node], ...], certain: bool) -> list[Proposal[Plan]]:
    if not any(isinstance(node, kinds) for node in plan.nodes):
        return []
    scope, users = plan.scope.copy(), consumers(plan.nodes)

    def rule(node: Node, old: Node) -> Node | None:
        found = as_attention(node, scope) if isinstance(node, kinds) else None
        if not found or (isinstance(old, MatMul) and _weights_escape(old, users, plan)):
            return None
        return _with_groups_as_rows(found, scope)

    fused = plan.rewritten(rule)
    if fused is plan:
        return []
    fused = _written_in_place(replace(fused, scope=scope, algebraic=plan.algebraic or certain))
    ways = {}
    for node in fused.attentions:
        segment = attend(node)
        seen = survey(segment) if segment.tests else None
        ways[node] = [(walk, _reason(segment, walk, seen, context)) for walk in walks(segment, seen, context)]
    count = max(map(len, ways.values()))
    return [_proposal(fused, ways, rank, certain and rank == 0) for rank in range(count)]


def _proposal(
    plan: Plan, ways: dict[Attention, list[tuple[Walk, str]]], rank: int, certain: bool
) -> Proposal[Plan]:
    """Each attention takes its walk of that rank, or its last."""
    chosen: dict[Node, tuple[Walk, str]] = {node: each[: rank + 1][-1] for node, each in ways.items()}

    def rule(node: Node, old: Node) -> Node | None:
        return replace(node, walk=chosen[old][0]) if isinstance(node, Attention) else None

    walk, reason = next(iter(chosen.values()))
    knowledge = ("online-softmax", *["skip-masked-tiles"] * (walk.kind != "dense"))
    return Proposal(plan.rewritten(rule), reason, knowledge, certain)


def _weights_escape(product: MatMul, users: dict[Node, list[Node]], plan: Plan) -> bool:
    """Whether something else needs the scores or their softmax, which then have to be in memory anyway."""
    within = upstream([product.args[0]])
    square = product.args[0].shape[-2:]
    scores = next(node for node in reversed(within) if isinstance(node, MatMul) and node.shape[-2:] == square)
    after = [node for node in within if scores in upstream([node])]
    return any(node in plan.roots or not {*users[node]} <= {*after, product} for node in after)


def _with_groups_as_rows(node: Node, scope: Scope) -> Node:
    """With few queries, the heads that share their keys fill one tile, and read those keys once."""
    if not isinstance(node, Attention) or len(node.shape) < 3:
        return node
    q, k, v = node.args[:3]
    *batch, heads, queries, keys = node.logits.shape
    shared = k.shape[-3]
    if (
        queries.hint > FEW_QUERIES
        or shared.hint == heads.hint
        or v.shape[-3].hint != shared.hint
        or q.shape[:-1] != node.shape[:-1]
    ):
        return node
    if v.shape[-3] != shared:
        scope.require(f"{scope.code(v.shape[-3])} == {scope.code(shared)}")
    group = scope.size(
        "group", f"{scope.code(heads)} // {atom(scope.code(shared))}", heads.hint // shared.hint
    )
    rows = (*batch, shared, group * queries)
    packed = replace(
        node,
        args=(reshape(q, (*rows, q.shape[-1])), *node.args[1:]),
        shape=(*rows, v.shape[-1]),
        logits=reshape(node.logits, (*rows, keys)),
        unmasked=reshape(node.unmasked, (*rows, keys)),
        allowed=node.allowed and reshape(node.allowed, (*rows, keys)),
    )
    return reshape(packed, node.shape)


def _written_in_place(plan: Plan) -> Plan:
    """Where heads are merged next, the kernel writes them side by side and saves the copy."""
    users = consumers(plan.nodes)

    def rule(node: Node, old: Node) -> Node | None:
        match node:
            case Permute(args=(Attention() as source,), order=order) if order[-1] == len(order) - 1:
                is_copied = all(isinstance(user, Reshape | Map) for user in users[old])
                if is_copied and old not in plan.outputs and users[old.args[0]] == [old]:
                    return replace(source, shape=node.shape, order=tuple(source.order[dim] for dim in order))
            case Permute(args=(Permute() as inner,), order=order):
                return permute(inner, order)
            case Map(op="copy", args=(Attention() as source,)):
                return source if (source.shape, source.dtype) == (node.shape, node.dtype) else None
        return None

    return plan.rewritten(rule)


def _reason(segment: Attend, walk: Walk, seen: Survey | None, context: Context) -> str:
    reason = "Computed attention in one pass over the keys, so that its scores never reach memory"
    mask = f"the {seen.structure} mask" if seen else "the mask"
    if walk.kind == "band":
        reason += f", and visited only the tiles within {mask}"
    elif walk.kind != "dense":
        reason += f", and visited only the {'keys' if walk.kind == 'rows' else 'tiles'} that {mask} allows"
        if seen and walk.kind == "tiles":
            reason += f" ({walk.share:.0%} of them)"
        read = {load.node for load in segment.mask_reads}
        if read and not (context.weight_cache and segment.can_keep_lists(walk)):
            megabytes = sum(node.size.hint * item_bytes(node.dtype) for node in read) / 1e6
            reason += f"; the mask may change, so each call spends a launch on reading its {megabytes:.3g} MB"
    if walk.splits > 1:
        reason += f"; long rows of keys are shared among {walk.splits} programs"
    return f"{reason}."
