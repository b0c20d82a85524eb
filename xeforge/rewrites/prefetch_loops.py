"""Lets a loop without dots load its next rounds while it works. Triton does so unasked only for dots."""

import math

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.blocks import is_telling
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dataflow import Loop
from xeforge.source.edits import Edits
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ONE, ZERO

_STAGES = 3
_LARGEST_ROUND = 8192  # elements; the rounds that are fetched ahead wait in shared memory


def prefetch_loops(source: str, context: Context) -> Proposal[str] | None:
    if context.device.vendor != "cuda":
        return None
    result, kernels = rewrite_kernels(source, context, _prefetch)
    reason = f"Load the next rounds of the loops of {kernels} while this one is worked on."
    return Proposal(result, reason, certain=False) if kernels else None


def _prefetch(study: Study) -> Edits | None:
    flow, launch, edits = study.flow, study.launch, Edits(study.file)
    if launch is None or not is_telling(launch) or flow.dots or not flow.complete:
        return None
    scalars, tl = flow.scalars(launch), edits.spell("triton.language")
    for loop in flow.loops:
        loads = [load for load in flow.loads if loop in load.loops]
        if not (call := _plain_range(study, loop)) or not all(map(study.is_unchanged_by_its_loop, loads)):
            continue
        blocks = (load.address.lanes for load in loads if load.address.lanes)
        size = sum((math.prod((lane.size for lane in lanes), start=ONE) for lanes in blocks), ZERO)
        rounds = loop.rounds and loop.rounds.evaluate(scalars)
        is_worthwhile = 0 < (size.evaluate(scalars) or 0) <= _LARGEST_ROUND and (rounds or math.inf) > _STAGES
        if is_worthwhile and (text := Speller(flow.scopes[loop.node], tl).spell(size)):
            stages = syntax.expression(f"{_STAGES} if {text} <= {_LARGEST_ROUND} else 1")
            staged = syntax.with_arguments(call, [*call.args, syntax.keyword("num_stages", stages)])
            edits.replace(call, staged.with_changes(func=syntax.expression(f"{tl}.range")))
    return edits


def _plain_range(study: Study, loop: Loop) -> cst.Call | None:
    """The `range(...)` of an innermost loop in the kernel's own text, if it sets no options."""
    node = loop.node
    if not (isinstance(node, cst.For) and isinstance(node.iter, cst.Call) and node in study.flow.scopes):
        return None
    is_innermost = not any(isinstance(each, cst.For | cst.While) for each in syntax.walk(node.body))
    is_plain = study.file.tl(node.iter) != "static_range" and not any(each.keyword for each in node.iter.args)
    return node.iter if is_innermost and is_plain else None
