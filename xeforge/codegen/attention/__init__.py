"""An attention's kernels: one that lists its mask's tiles, the walk itself, and one that joins split rows."""

from collections.abc import Callable, Sequence

from xeforge.codegen.attention.lists import lay_out_lists, write_lists
from xeforge.codegen.attention.shares import lay_out_shares, write_join
from xeforge.codegen.attention.walk import write_walk
from xeforge.codegen.kernel import Kernel
from xeforge.graph.attention.nodes import Slot
from xeforge.graph.attention.segment import Attend
from xeforge.graph.nodes import Node
from xeforge.graph.plan import Plan
from xeforge.graph.sizes import Size
from xeforge.graph.terms import Load
from xeforge.proposal import Context

Blank = Callable[[str, str, Node, Sequence[Size]], Kernel]  # from a name, a summary, an output and spans

SUMMARIES = {
    "dense": "Attention over all keys, a tile at a time",
    "band": "Attention over the tiles of keys that meet a band about the diagonal",
    "tiles": "Attention over the listed tiles of keys",
    "rows": "Attention for one query, over its listed keys",
}


def write_attention(
    segment: Attend, name: str, blank: Blank, buffers: dict[Node, str], plan: Plan, context: Context
) -> list[Kernel]:
    """It adds the buffers between the kernels to `buffers`."""
    node, names = segment.root, plan.scope.names
    loads = [term.node for term in segment.term.terms if isinstance(term, Load)]
    spans = [source.size for source in loads if not isinstance(source, Slot)] + [*node.logits.shape[-2:]]
    main = blank(name, SUMMARIES[node.walk.kind], node, spans)
    kernels, lists, shares = [main], None, None
    if node.walk.kind in ("tiles", "rows"):
        has_holder = not plan.interface.is_function
        lists = lay_out_lists(segment, plan.scope, context.weight_cache and has_holder)
        buffers |= {lists.tiles: names.new("tile_lists"), lists.bitmaps: names.new("bitmaps")}
        if lists.snapshot:
            buffers[lists.snapshot] = names.new("snapshot")
        summary = "For each tile of queries, the tiles of keys that the mask allows, with their bitmaps"
        kernels.insert(0, blank(names.new("_list_tiles_kernel"), summary, lists.tiles, spans))
        write_lists(kernels[0], segment, lists)
    if node.walk.splits > 1:
        shares = lay_out_shares(segment, plan.scope)
        buffers |= {
            shares.sums: names.new("partial_sums"),
            shares.statistics: names.new("partial_statistics"),
        }
        main.more_outputs = [shares.sums, shares.statistics]
        summary = "Joins the results of the programs that shared a tile of queries"
        kernels.append(blank(names.new("_join_shares_kernel"), summary, node, spans))
        write_join(kernels[-1], segment, shares)
    write_walk(main, segment, lists, shares, plan.descriptors, context)
    return kernels
