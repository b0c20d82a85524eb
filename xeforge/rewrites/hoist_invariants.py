"""Moves loads and arithmetic that give the same in every round out of their loop."""

from collections.abc import Iterator
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dataflow import Access, Loop
from xeforge.source.edits import Edits
from xeforge.source.expressions import REDUCTIONS
from xeforge.source.masks import masked
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import Result, sources

_WITHOUT_EFFECT = ("load", "dot", *REDUCTIONS)


def hoist_invariants(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _hoist)
    reason = f"Do once, before the loop, what every round of {kernels} loaded or computed again."
    return Proposal(result, reason, ("hoist-invariants",)) if kernels else None


def _hoist(study: Study) -> Edits | None:
    loops = (
        loop for loop in study.flow.loops if isinstance(loop.node, cst.For) and loop.node in study.flow.scopes
    )
    return (
        next(filter(None, (_hoist_from(study, loop) for loop in loops)), None)
        if study.flow.complete
        else None
    )


def _hoist_from(study: Study, loop: Loop) -> Edits | None:
    file, flow, edits = study.file, study.flow, Edits(study.file)
    if loop.span is None or syntax.find(loop.node, cst.Return):
        return None
    runs = (
        None
        if (loop.span.evaluate(flow.constants) or 0) > 0
        else Speller(flow.scopes[loop.node], edits.spell("triton.language")).spell(loop.span)
    )
    loads = {load.call: load for load in flow.loads if load.loops[-1:] == (loop,)}
    safe = {call for call, load in loads.items() if load.direct and _is_stable(study, loop, load)}
    if not runs and (loop.span.evaluate(flow.constants) or 0) <= 0:
        safe = set()
    varying = syntax.names_written(loop.node)

    def is_invariant(node: cst.CSTNode) -> bool:
        nodes = set(syntax.walk(node))
        return (
            varying.isdisjoint(syntax.names_read(node))
            and not any(syntax.dotted(call.func) in file.kernels for call in syntax.find(node, cst.Call))
            and all(
                each.name in _WITHOUT_EFFECT and (each.name != "load" or each.node in safe)
                for each in flow.operations
                if each.node in nodes
            )
        )

    def guarded(node: Any) -> Any:
        """A loop that never runs loads nothing, and its addresses need not be valid."""
        calls = [call for call in syntax.find(node, cst.Call) if call in safe and runs]
        for place in range(len(calls)):
            call = [each for each in syntax.find(node, cst.Call) if file.tl(each) == "load"][place]
            node = syntax.replaced(node, {call: masked(call, f"{runs} > 0")})
        return node

    statements = [each for each in loop.node.body.body if isinstance(each, cst.SimpleStatementLine)]
    worthwhile, taken = False, set[str]()
    for statement in statements:
        name, value = syntax.assignment(statement) or ("", statement)
        if name and len(file.writes(name, study.kernel.node)) == 1 and is_invariant(value):
            edits.insert_before(
                loop.node, guarded(statement).with_changes(leading_lines=_comments(statement))
            )
            edits.update(statement, lambda moved: moved.with_changes(leading_lines=()))
            edits.remove(statement)
            varying.discard(name)
            worthwhile |= _reads_data(study, value)
            continue
        for call in _outermost(statement, safe):
            if is_invariant(call):
                stem = (loads[call].pointer or "").removesuffix("_ptr")
                taken.add(name := syntax.fresh_name(study.fresh_name(f"{stem}_value"), taken))
                edits.insert_before(loop.node, f"{name} = {syntax.code(guarded(call))}")
                edits.replace(call, name)
                worthwhile = True
    # The compiler hoists plain index arithmetic itself; that alone is not worth a change to the text.
    return edits if worthwhile else None


def _comments(statement: cst.SimpleStatementLine) -> list[cst.EmptyLine]:
    return [line for line in statement.leading_lines if line.comment]


def _reads_data(study: Study, node: cst.CSTNode) -> bool:
    is_work = bool(syntax.find(node, cst.Call) or syntax.find(node, cst.BinaryOperation))
    return is_work and any(isinstance(atom, Result) for atom in sources(study.flow.values[node]))


def _outermost(node: cst.CSTNode, calls: set[cst.Call]) -> Iterator[cst.Call]:
    if isinstance(node, cst.Call) and node in calls:
        yield node
    elif not isinstance(node, cst.IfExp | cst.BooleanOperation):  # these may not evaluate their parts
        for child in syntax.children(node):
            yield from _outermost(child, calls)


def _is_stable(study: Study, loop: Loop, load: Access) -> bool:
    """Whether nothing that the loop writes can be what it loads."""
    if load.pointer is None or syntax.argument(load.call, None, "volatile"):
        return False
    writes = [write for write in study.flow.writes if loop in write.loops]
    return all(write.kind == "store" and _are_apart(study, load.pointer, write.pointer) for write in writes)


def _are_apart(study: Study, read: str, written: str | None) -> bool:
    """Two arguments are apart if the module allocates the written one itself: a caller may pass one twice."""
    return bool(study.launches) and all(
        {read, written} <= launch.tensors.keys()
        and (target := launch.tensors[written or ""]).buffer != launch.tensors[read].buffer
        and target.role in ("output", "temporary")
        for launch in study.launches
    )
