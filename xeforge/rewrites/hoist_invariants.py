"""Moves loads and arithmetic that give the same in every round out of their loop."""

from collections.abc import Container, Iterator

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dataflow import Loop
from xeforge.source.edits import Edits
from xeforge.source.expressions import REDUCTIONS
from xeforge.source.file import SourceFile
from xeforge.source.masks import masked
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import Result, sources

_WITHOUT_EFFECT = ("dot", *REDUCTIONS)


def hoist_invariants(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _hoist)
    reason = f"Do once, before the loop, what every round of {kernels} loaded or computed again."
    return Proposal(result, reason, ("hoist-invariants",)) if kernels else None


def _hoist(study: Study) -> Edits | None:
    for loop in study.flow.loops if study.flow.complete else ():
        is_own = isinstance(loop.node, cst.For) and loop.node in study.flow.scopes
        if is_own and not syntax.find(loop.node, cst.Return) and (edits := _hoist_from(study, loop)):
            return edits
    return None


def _hoist_from(study: Study, loop: Loop) -> Edits | None:
    file, flow, edits = study.file, study.flow, Edits(study.file)
    tl = edits.spell("triton.language")
    span = loop.span and Speller(flow.scopes[loop.node], tl).spell(loop.span)
    if not (loop.span and span):
        return None
    # A loop that never runs loads nothing, and its addresses need not be valid.
    # The `where` is for Triton 3.9's interpreter, which cannot broadcast a bare comparison into a mask.
    runs = None if (loop.span.evaluate(flow.constants) or 0) > 0 else f"{tl}.where({span} > 0, True, False)"
    own = (load for load in flow.loads if load.loops[-1:] == (loop,))
    stable = {load.call: load for load in own if study.is_unchanged_by_its_loop(load)}
    varying, worthwhile, taken = syntax.names_written(loop.node), False, set[str]()
    for statement in (each for each in loop.node.body.body if isinstance(each, cst.SimpleStatementLine)):
        name, value = syntax.assignment(statement) or ("", statement)
        if len(file.writes(name, study.kernel.node)) == 1 and _is_invariant(study, value, varying, stable):
            moved = statement.with_changes(leading_lines=_comments(statement))
            edits.insert_before(loop.node, _guarded(file, moved, runs))
            edits.update(statement, lambda old: old.with_changes(leading_lines=()))
            edits.remove(statement)
            varying.discard(name)
            worthwhile |= _reads_data(study, value)
            continue
        for call in _outermost(statement, stable):
            if _is_invariant(study, call, varying, stable):
                stem = (stable[call].pointer or "").removesuffix("_ptr")
                taken.add(name := syntax.fresh_name(study.fresh_name(f"{stem}_value"), taken))
                edits.insert_before(loop.node, f"{name} = {syntax.code(_guarded(file, call, runs))}")
                edits.replace(call, name)
                worthwhile = True
    # The compiler hoists plain index arithmetic itself; that alone is not worth a change to the text.
    return edits if worthwhile else None


def _is_invariant(study: Study, node: cst.CSTNode, varying: set[str], stable: Container[cst.CSTNode]) -> bool:
    nodes = set(syntax.walk(node))
    operations = (each for each in study.flow.operations if each.node in nodes)
    return syntax.names_read(node).isdisjoint({*varying, *study.file.kernels}) and all(
        each.node in stable or each.name in _WITHOUT_EFFECT for each in operations
    )


def _guarded(file: SourceFile, node: syntax.Node, condition: str | None) -> syntax.Node:
    """With the condition added to the mask of each load."""
    for place in range(len(file.tl_calls(node, "load"))) if condition else ():
        load = file.tl_calls(node, "load")[place]
        node = syntax.replaced(node, {load: masked(load, condition or "")})
    return node


def _comments(statement: cst.SimpleStatementLine) -> list[cst.EmptyLine]:
    return [line for line in statement.leading_lines if line.comment]


def _reads_data(study: Study, node: cst.CSTNode) -> bool:
    is_work = bool(syntax.find(node, cst.Call) or syntax.find(node, cst.BinaryOperation))
    return is_work and any(isinstance(atom, Result) for atom in sources(study.flow.values[node]))


def _outermost(node: cst.CSTNode, calls: Container[cst.CSTNode]) -> Iterator[cst.Call]:
    if isinstance(node, cst.Call) and node in calls:
        yield node
    elif not isinstance(node, cst.IfExp | cst.BooleanOperation):  # these may not evaluate their parts
        for child in syntax.children(node):
            yield from _outermost(child, calls)
