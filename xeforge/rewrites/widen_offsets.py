"""Computes offsets in 64 bits where a tensor comes near the 2**31 elements at which 32 bits wrap."""

from collections.abc import Callable

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.magnitude import Magnitudes, reach
from xeforge.source.symbolic import Poly, Symbol

_LARGE_TENSOR = 2**30  # elements: within a factor of 2 of wrapping
_LARGE_OFFSET = 2**28  # so that a few smaller terms together still fit in 32 bits


def widen_offsets(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _widen)
    reason = f"Compute the large offsets of {kernels} in 64 bits, since 32 bits wrap at 2**31 elements."
    return Proposal(result, reason, ("wide-offsets",)) if kernels else None


def _widen(study: Study) -> Edits | None:
    """Widens one expression. What is computed from it then is wide too, and needs no cast of its own."""
    flow, edits = study.flow, Edits(study.file)
    large = {
        name
        for each in study.launches
        for name, tensor in each.tensors.items()
        if reach(tensor) >= _LARGE_TENSOR
    }
    pointers = {Symbol(name) for launch in study.launches for name in launch.tensors}
    magnitudes = [Magnitudes(flow, launch) for launch in study.launches]
    addresses = [
        access.call.args[0].value for access in flow.accesses if access.direct and access.pointer in large
    ]
    nodes, names = _feeding(study, addresses)

    def is_narrow(value: Poly) -> bool:
        return not value.wide and pointers.isdisjoint(value.all_atoms)

    def may_wrap(value: Poly) -> bool:
        return is_narrow(value) and any(each.largest(value) >= _LARGE_OFFSET for each in magnitudes)

    for node, value in flow.values.items():  # operands come before what is made of them
        is_arithmetic = isinstance(node, cst.BinaryOperation) and isinstance(
            node.operator, cst.Add | cst.Multiply
        )
        if node in nodes and is_arithmetic and may_wrap(value):
            assert isinstance(node, cst.BinaryOperation)
            operand = (
                node.right
                if flow.values[node.left].uniform and not flow.values[node.right].uniform
                else node.left
            )
            edits.replace(operand, _cast(edits, operand, flow.values[operand]))
            return edits
    return _widen_carried(study, names, is_narrow, may_wrap)


def _widen_carried(
    study: Study, names: set[str], is_narrow: Callable[[Poly], bool], may_wrap: Callable[[Poly], bool]
) -> Edits | None:
    """An offset that a loop advances must be wide from the start: its type cannot change on the way."""
    edits = Edits(study.file)
    for loop in (loop for loop in study.flow.loops if loop.node in study.flow.scopes):
        own = syntax.names_written(loop.node.target) if isinstance(loop.node, cst.For) else set()
        for name in sorted(names & loop.carried.keys() - own):
            carried = loop.carried[name]
            is_stepped = loop.counter.atom in carried.current.atoms
            if (
                is_narrow(carried.initial)
                and is_stepped
                and (carried.updated.wide or may_wrap(carried.updated))
            ):
                edits.insert_before(loop.node, f"{name} = {_cast(edits, cst.Name(name), carried.initial)}")
                return edits
    return None


def _feeding(study: Study, expressions: list[cst.BaseExpression]) -> tuple[set[cst.CSTNode], set[str]]:
    """The nodes and variables that the expressions are computed from."""
    file = study.file
    nodes: set[cst.CSTNode] = set()
    names: set[str] = set()
    pending: list[cst.CSTNode] = list(expressions)
    for node in pending:
        nodes.update(syntax.walk(node))
        for name in syntax.names_read(node) - names:
            names.add(name)
            statements = map(file.statement_of, file.writes(name, study.kernel.node.body))
            pending += [each for each in statements if isinstance(each, cst.SimpleStatementLine)]
    fixed = (each for each in syntax.find(study.kernel.node, cst.AnnAssign))  # a constexpr cannot wrap
    return nodes.difference(*map(syntax.walk, fixed)), names


def _cast(edits: Edits, node: cst.BaseExpression, value: Poly) -> str:
    """A scalar may be a plain number to Triton, and then has no `to`."""
    tl = edits.spell("triton.language")
    if value.lanes or edits.file.tl(node) == "program_id":
        return f"{syntax.code(syntax.operand(node))}.to({tl}.int64)"
    return f"{tl}.cast({syntax.code(node.with_changes(lpar=(), rpar=()))}, {tl}.int64)"
