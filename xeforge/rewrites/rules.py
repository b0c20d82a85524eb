"""Every source rule, by the name that a stage gives it."""

from collections.abc import Callable, Mapping

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.accumulate_in_dot import accumulate_in_dot
from xeforge.rewrites.cap_chunks import cap_chunks
from xeforge.rewrites.coalesce_accesses import coalesce_accesses
from xeforge.rewrites.drop_dead_launches import drop_dead_launches
from xeforge.rewrites.drop_dot_upcasts import drop_dot_upcasts
from xeforge.rewrites.drop_needless_copies import drop_needless_copies
from xeforge.rewrites.drop_needless_fills import drop_needless_fills
from xeforge.rewrites.drop_synchronisations import drop_synchronisations
from xeforge.rewrites.exponentiate_in_base_two import exponentiate_in_base_two
from xeforge.rewrites.fusion import fuse_elementwise_consumers
from xeforge.rewrites.group_tiles import group_tiles
from xeforge.rewrites.hoist_invariants import hoist_invariants
from xeforge.rewrites.loop_over_tiles import loop_over_tiles
from xeforge.rewrites.narrow_dots import narrow_dots
from xeforge.rewrites.online_softmax import online_softmax
from xeforge.rewrites.order_programs import order_programs
from xeforge.rewrites.portable import make_portable
from xeforge.rewrites.prefetch_loops import prefetch_loops
from xeforge.rewrites.read_through_strides import read_through_strides
from xeforge.rewrites.relax_atomics import relax_atomics
from xeforge.rewrites.scale_warps import scale_warps
from xeforge.rewrites.share_repeated_work import share_repeated_work
from xeforge.rewrites.skip_masked_tiles import skip_masked_tiles
from xeforge.rewrites.split_masked_loops import split_masked_loops
from xeforge.rewrites.stack_rows import stack_rows
from xeforge.rewrites.tuning import tunables, with_configs
from xeforge.rewrites.use_descriptors import use_descriptors
from xeforge.rewrites.widen_accumulators import widen_accumulators
from xeforge.rewrites.widen_offsets import widen_offsets

__all__ = ["SOURCE_RULES", "make_portable", "tunables", "with_configs"]

SOURCE_RULES: Mapping[str, Callable[[str, Context], Proposal[str] | None]] = {
    "drop_dead_launches": drop_dead_launches,
    "drop_needless_fills": drop_needless_fills,
    "drop_needless_copies": drop_needless_copies,
    "drop_synchronisations": drop_synchronisations,
    "drop_dot_upcasts": drop_dot_upcasts,
    "widen_accumulators": widen_accumulators,
    "narrow_dots": narrow_dots,
    "share_repeated_work": share_repeated_work,
    "fuse_elementwise_consumers": fuse_elementwise_consumers,
    "accumulate_in_dot": accumulate_in_dot,
    "cap_chunks": cap_chunks,
    "coalesce_accesses": coalesce_accesses,
    "group_tiles": group_tiles,
    "hoist_invariants": hoist_invariants,
    "loop_over_tiles": loop_over_tiles,
    "online_softmax": online_softmax,
    "prefetch_loops": prefetch_loops,
    "read_through_strides": read_through_strides,
    "relax_atomics": relax_atomics,
    "scale_warps": scale_warps,
    "stack_rows": stack_rows,
    "exponentiate_in_base_two": exponentiate_in_base_two,
    "order_programs": order_programs,
    "skip_masked_tiles": skip_masked_tiles,
    "split_masked_loops": split_masked_loops,
    "use_descriptors": use_descriptors,
    "widen_offsets": widen_offsets,
}
