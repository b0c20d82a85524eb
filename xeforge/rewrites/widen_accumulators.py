"""Keeps running sums in float32 where a kernel kept them in 16 bits."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dtypes import HALVES, Types, cast_parts
from xeforge.source.edits import Edits
from xeforge.source.launch_edits import insert_above


def widen_accumulators(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _widen_one)
    reason = (
        f"Sum in float32 in {kernels}: a 16-bit sum loses digits in every round, and is converted in each."
    )
    return Proposal(result, reason, ("fp32-accumulators",)) if kernels else None


def _widen_one(study: Study) -> Edits | None:
    file, types = study.file, [Types(study.file, launch) for launch in study.launches or (None,)]
    for zeros in file.tl_calls(study.kernel.node, "zeros"):
        start, dtype = file.statement_of(zeros), syntax.argument(zeros, 1, "dtype")
        name, value = syntax.assignment(start) or ("", None)
        if dtype is None or value is not zeros or not all(each.named(dtype) in HALVES for each in types):
            continue
        updates = [file.statement_of(write) for write in file.writes(name, study.kernel.node)]
        loop = (
            file.enclosing(updates[1], cst.For) or file.enclosing(updates[1], cst.While)
            if len(updates) > 1
            else None
        )
        if loop is None or updates[0] is not start or file.parent(loop) is not file.parent(start):
            continue
        inside = [line for line in updates if loop in file.ancestors(line)]
        reads = [read for read in file.reads(name, loop) if file.statement_of(read) not in inside]
        edits = Edits(file)
        if not reads and all(_widen_update(edits, line, name, dtype) for line in inside):
            _widen_start(edits, study, start, dtype)
            if not _is_only_stored(study, name, loop):
                edits.insert_after(loop, f"{name} = {name}.to({syntax.code(dtype)})")
            return edits
    return None


def _widen_start(edits: Edits, study: Study, start: cst.BaseStatement, dtype: cst.BaseExpression) -> None:
    """A type that follows a tensor may be float64 or an integer in another call, and must then stay."""
    wide = edits.spell("triton.language.float32")
    if Types(study.file, None).named(dtype) is None:
        own, name = syntax.code(syntax.operand(dtype)), study.fresh_name("SUM_TYPE")
        choice = f"{wide} if {own}.primitive_bitwidth == 16 else {own}"
        insert_above(edits, start, f"{name}: {edits.spell('triton.language.constexpr')} = {choice}")
        wide = name
    edits.replace(dtype, wide)


def _widen_update(edits: Edits, line: cst.BaseStatement, name: str, dtype: cst.BaseExpression) -> bool:
    """Take the narrowing out of `sum += term`, `sum = sum + term` or `sum = dot(a, b, sum)`."""
    file = edits.file
    match syntax.simple(line):
        case cst.AugAssign(operator=cst.AddAssign(), value=term):
            pass
        case cst.Assign(
            value=cst.BinaryOperation(left=cst.Name(value=own), operator=cst.Add(), right=term)
        ) if own == name:
            pass
        case cst.Assign(value=cst.Call() as term) if file.tl(term) == "dot":
            if syntax.dotted(syntax.argument(term, 2, "acc") or term) != name:
                return False
        case _:
            return False
    if len(file.reads(name, line)) != 1:
        return False
    parts = cast_parts(file, term)
    new = parts[0] if parts and syntax.same(parts[1], dtype) and _is_dot(edits, parts[0]) else term
    if isinstance(new, cst.Call) and _is_dot(edits, new):
        kept = [each for each in new.args if not each.keyword or each.keyword.value != "out_dtype"]
        edits.replace(term, syntax.with_arguments(new, kept))
    return True


def _is_dot(edits: Edits, node: cst.BaseExpression) -> bool:
    return isinstance(node, cst.Call) and edits.file.tl(node) == "dot"


def _is_only_stored(study: Study, name: str, loop: cst.CSTNode) -> bool:
    """A pointer store converts by itself, and so does a cast; other uses may count on the old type."""
    file = study.file
    stored = {
        syntax.argument(each.call, 1, "value")
        for each in study.flow.writes
        if each.direct and each.kind == "store"
    }
    later = (read for read in file.reads(name, study.kernel.node) if loop not in file.ancestors(read))
    return all(
        read in stored or cast_parts(file, file.parent(file.parent(read) or read) or read) for read in later
    )
