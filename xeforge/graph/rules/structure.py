"""Rules that choose how a plan runs, and leave its mathematics alone."""

import math
from dataclasses import replace

from xeforge.graph.attention.nodes import Attention
from xeforge.graph.nodes import (
    Conv,
    Leaf,
    Linear,
    Node,
    base,
    linear,
    permute,
    pointwise,
    reduce,
    reshape,
    standing_for,
    stored_as,
    transpose,
)
from xeforge.graph.plan import Plan
from xeforge.graph.rules.attention import replace_library_attention
from xeforge.graph.schedule import schedule, worth_keeping
from xeforge.graph.segments import SMALL_TERM, Planes
from xeforge.graph.sizes import Size
from xeforge.proposal import Context, Proposal

NARROW_TYPES = {"fp16": "float16", "bf16": "bfloat16"}
TILE = 128  # a typical side, for judging how many tiles a product has
SHORTEST_SHARE = 1024
MOST_SPLITS = 8
CHEAP_PIXEL = 600  # operations that take about as long as writing one element and reading it back


def cache_weight_terms(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    if plan.caches or not context.weight_cache:
        return []
    scheduled, steps = schedule(plan)
    if not any(worth_keeping(scheduled, step) for step in steps):
        return []
    reason = "Kept the large terms that depend on the weights alone between calls, until the weights change."
    return [Proposal(replace(plan, caches=True), reason, ("cache-weight-terms",))]


def choose_intermediate_types(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Intermediates have the reference's types, so they narrow only as far as `--precision` allows."""
    dtype = NARROW_TYPES.get(context.precision)
    if dtype is None:
        return []

    def rule(node: Node, old: Node) -> Node | None:
        if isinstance(node, Attention) and node.args[0].dtype == "float32":
            return replace(node, args=(*(stored_as(arg, dtype) for arg in node.args[:3]), *node.args[3:]))
        if not isinstance(node, Linear) or node.args[0].dtype != "float32" or node.splits > 1:
            return None
        return standing_for(linear(*(stored_as(arg, dtype) for arg in node.args)), node)

    result = plan.rewritten(rule)
    if result is plan:
        return []
    reason = f"Gave the products {dtype} operands, which the matrix units take at a higher rate."
    return [Proposal(replace(result, caches=context.weight_cache), reason, ("narrow-dot-operands",))]


def choose_segments(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    proposals = []
    fused = replace(plan, fused=True)
    if len(schedule(fused)[1]) < len(schedule(plan)[1]) or (plan.convs and not plan.fused):
        between = " between library calls" if fused.torch_calls else ""
        reason = f"Fused the operators{between}, so that their intermediates stay in registers."
        proposals.append(Proposal(fused, reason, ("keep-row-in-registers",)))
    if plan.linears and not plan.triton_gemm and not plan.folded:
        # Without a measurement, a library's product is not given up on a guess.
        reason = "Computed the product in Triton with what follows it as its epilogue, which saves a pass."
        rival = replace(fused, triton_gemm=True)
        proposals.append(Proposal(rival, reason, ("fuse-epilogue", "reduce-in-epilogue"), certain=False))
    if plan.convs and not plan.triton_conv:
        proposals += _triton_convolutions(replace(fused, triton_conv=True), context)
    return proposals + replace_library_attention(fused, context)


def _triton_convolutions(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    reason = "Computed the convolution in Triton, with what follows it as its epilogue"
    knowledge = ("convolve-in-triton", "channels-last", "fuse-epilogue", "reduce-in-epilogue")
    certain = context.knowledge.favours(knowledge[0], context.device)
    proposals = [Proposal(plan, f"{reason}.", knowledge, certain)]
    again = replace(plan, recomputes=True)
    is_cheap = all(conv.flops / conv.size.hint <= CHEAP_PIXEL for conv in plan.convs)
    if is_cheap and _passes(again) > _passes(plan):
        reason += ", and again once its statistics are known, so that it is never written."
        proposals.append(Proposal(again, reason, knowledge, certain))
    return proposals


def _passes(plan: Plan) -> int:
    return sum(isinstance(step, Planes) and step.frame.pixel is not None for step in schedule(plan)[1])


def choose_layouts(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    return _transposed_weights(plan, context) + _channels_last(plan, context)


def _channels_last(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Given channels first, a library transposes a convolution's image and then its result."""
    outputs = set(map(base, plan.outputs))

    def rule(node: Node, old: Node) -> Node | None:
        if not isinstance(node, Conv) or node.channels_last or len(node.stride) == 1 or old in outputs:
            return None
        x, *rest = node.args
        spatial = range(2, len(x.shape))
        moved = stored_as(permute(x, (0, *spatial, 1)), x.dtype, "channels_last")
        image = permute(moved, (0, len(x.shape) - 1, *(dim - 1 for dim in spatial)))
        return replace(node, args=(image, *rest), channels_last=True)

    result = plan.rewritten(rule) if plan.fused and not plan.triton_conv else plan
    if result is plan:
        return []
    reason = (
        "Ran the library's convolution channels-last; the kernel after it restores the layout for nothing."
    )
    return [Proposal(result, reason, ("channels-last",), certain=False)]


def _transposed_weights(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Intel's block loads fetch a product's right operand fastest when N runs along memory."""
    if not (plan.triton_gemm and context.weight_cache and context.device.vendor == "xpu"):
        return []

    def rule(node: Node, old: Node) -> Node | None:
        if not isinstance(node, Linear) or node.in_library:
            return None
        x, w, *bias = node.args
        if not (isinstance(w, Leaf) and w.is_weight and w.size.hint > SMALL_TERM):
            return None
        return replace(node, args=(x, transpose(stored_as(transpose(w), w.dtype)), *bias))

    result = plan.rewritten(rule)
    if result is plan:
        return []
    reason = "Kept a transposed copy of the weight, so that its tiles load without being transposed."
    return [Proposal(replace(result, caches=True), reason, ("coalesce-accesses",), certain=False)]


def use_descriptors(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    if plan.triton_conv and not (plan.triton_gemm or plan.descriptors) and context.device.vendor == "cuda":
        reason = "Loaded the patches through a tensor descriptor, as overlapping rows of the packed image."
        return [Proposal(replace(plan, descriptors=True), reason, ("tensor-descriptors",), certain=False)]
    # An NVIDIA GPU takes longer to make a descriptor than a short walk saves by it.
    walks = [node.walk for node in plan.attentions if node.walk.kind != "rows"]
    attends = any(walk.has_full_tiles or context.device.vendor == "xpu" for walk in walks)
    if plan.descriptors or not ((plan.triton_gemm or attends) and context.device.has_block_io):
        return []
    reason = "Loaded the product's tiles through tensor descriptors wherever the operands' layout allows."
    return [_by_pattern(replace(plan, descriptors=True), reason, "tensor-descriptors", context)]


def loop_over_tiles(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    if (
        plan.persistent
        or not plan.triton_gemm
        or all(_tiles(n) <= context.device.cores for n in plan.triton_linears)
    ):
        return []
    reason = "Made each program loop over tiles, so that one tile's loads overlap the last one's epilogue."
    return [_by_pattern(replace(plan, persistent=True), reason, "persistent-tile-loop", context)]


def split_k(plan: Plan, context: Context) -> list[Proposal[Plan]]:
    """Shares are summed in a fixed order by the next kernel, so results stay reproducible."""

    def rule(node: Node, old: Node) -> Node | None:
        if not isinstance(node, Linear) or node.splits > 1 or node.in_library:
            return None
        splits = min(context.device.cores // _tiles(node), node.sizes[2].hint // SHORTEST_SHARE, MOST_SPLITS)
        if splits < 2:
            return None
        shares = Linear(args=node.args[:2], shape=(Size(splits), *node.shape), splits=splits, label="linear")
        total = reshape(reduce("sum", shares, [0]), node.shape)
        return standing_for(pointwise("add", total, *node.args[2:]) if node.args[2:] else total, node)

    result = plan.rewritten(rule) if plan.triton_gemm else plan
    if result is plan:
        return []
    reason = "Split the product along K, since it has too few tiles to occupy every core."
    return [_by_pattern(result, reason, "split-k", context)]


def _tiles(node: Linear) -> int:
    m, n, _ = node.sizes
    return math.ceil(m.hint / TILE) * math.ceil(n.hint / TILE)


def _by_pattern(plan: Plan, reason: str, pattern: str, context: Context) -> Proposal[Plan]:
    return Proposal(plan, reason, (pattern,), certain=context.knowledge.favours(pattern, context.device))
