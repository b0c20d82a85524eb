"""Gives a loop a named counter. Triton prefetches across the rounds of `for` loops only."""

import libcst as cst

from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow, Loop
from xeforge.source.edits import Edits
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ZERO


def count_loop(edits: Edits, flow: Dataflow, loop: Loop) -> None:
    """Turn a `while` that counts into a `for`, and name a `for`'s counter where it is a mere `_`."""
    node, file = loop.node, edits.file
    fresh = syntax.fresh_name(
        "step", syntax.names_read(flow.kernel.node) | syntax.names_written(flow.kernel.node)
    )
    if isinstance(node, cst.For):
        name = syntax.code(node.target)
        if not name.strip("_") and not file.reads(name, flow.kernel.node):
            edits.replace(node.target, fresh)
        return
    if loop.span is None or loop.step is None or node.orelse:
        return
    speller = Speller(flow.scopes[node], edits.spell("triton.language"))
    span, step = speller.spell(loop.span), speller.spell(loop.step)
    if span and step:
        target = cst.Name(_take_over_counter(edits, flow, loop) or fresh)
        rounds = syntax.expression(f"range(0, {span}, {step})")
        edits.update(node, lambda old: cst.For(target, rounds, old.body, leading_lines=old.leading_lines))


def _take_over_counter(edits: Edits, flow: Dataflow, loop: Loop) -> str | None:
    """Remove `k = 0` and a closing `k += step`, where the `for` can do their work."""
    file, kernel = edits.file, flow.kernel.node
    for name, carried in loop.carried.items():
        writes = [file.statement_of(each) for each in file.writes(name, kernel)]
        if len(writes) != 2 or carried.current != loop.counter * (loop.step or ZERO):
            continue
        (first, bump), body = writes, list(loop.node.body.body)
        if bump not in body or not syntax.assignment(first) or syntax.names_written(bump) != {name}:
            continue
        early = syntax.names_read(*body[body.index(bump) + 1 :])
        if name not in early and file.reads(name, kernel) == file.reads(name, loop.node):
            edits.remove(first)
            edits.remove(bump)
            return name
    return None
