"""Takes the memory fences off atomics that only add to a result. By default Triton fences each of them."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dataflow import Access
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.symbolic import Result, sources

_COMBINING = ("atomic_add", "atomic_max", "atomic_min", "atomic_and", "atomic_or", "atomic_xor")


def relax_atomics(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _relax)
    reason = f"Let the atomics of {kernels} run without fences, since nothing reads their sums until it ends."
    return Proposal(result, reason) if kernels else None


def _relax(study: Study) -> Edits | None:
    file, flow, edits = study.file, study.flow, Edits(study.file)
    atomics = [each for each in flow.writes if each.kind != "store"]
    others = [each for each in flow.accesses if each not in atomics]
    targets = {each.pointer for each in atomics}
    if not flow.complete or not all(_only_combines(file, each) for each in atomics):
        return None
    if None in targets or not targets.isdisjoint(each.pointer for each in others):
        return None
    if len({each.pointer for each in flow.writes}) > 1 and any(map(_may_signal, atomics)):
        return None
    for call in {each.call for each in atomics if each.direct and not syntax.argument(each.call, 3, "sem")}:
        edits.update(call, _relaxed)
    return edits


def _only_combines(file: SourceFile, atomic: Access) -> bool:
    """One whose old value is used may be a lock, or may find the program that finishes last."""
    return atomic.kind in _COMBINING and isinstance(file.parent(atomic.call), cst.Expr)


def _may_signal(atomic: Access) -> bool:
    """One that neither adds nor counts data may tell a kernel on another stream that the writes are done."""
    parts = (atomic.value, atomic.address) if atomic.address.lanes else (atomic.value,)
    return not any(isinstance(atom, Result) for atom in sources(*parts))


def _relaxed(call: cst.Call) -> cst.Call:
    return syntax.with_arguments(call, [*call.args, syntax.keyword("sem", cst.SimpleString('"relaxed"'))])
