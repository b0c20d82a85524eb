"""Graph rules: each takes a plan and proposes better ones. Several proposals are rivals."""

from collections.abc import Callable, Mapping, Sequence

from xeforge.graph.plan import Plan
from xeforge.graph.rules.attention import fuse_attention
from xeforge.graph.rules.convolution_means import push_through_convolutions
from xeforge.graph.rules.linear_algebra import fold_scales, push_reductions
from xeforge.graph.rules.merged_pools import merge_pools
from xeforge.graph.rules.monotone import drop_identities, pool_before_monotone
from xeforge.graph.rules.norms import average_before_norms, fold_norms
from xeforge.graph.rules.structure import (
    cache_weight_terms,
    choose_intermediate_types,
    choose_layouts,
    choose_segments,
    loop_over_tiles,
    split_k,
    use_descriptors,
)
from xeforge.proposal import Context, Proposal

GRAPH_RULES: Mapping[str, Callable[[Plan, Context], Sequence[Proposal[Plan]]]] = {
    rule.__name__: rule
    for rule in (
        fuse_attention,
        merge_pools,
        push_reductions,
        push_through_convolutions,
        average_before_norms,
        fold_scales,
        pool_before_monotone,
        fold_norms,
        drop_identities,
        cache_weight_terms,
        choose_intermediate_types,
        choose_segments,
        choose_layouts,
        use_descriptors,
        loop_over_tiles,
        split_k,
    )
}
