"""`acc += tl.dot(a, b)` becomes `acc = tl.dot(a, b, acc)`, which the matrix units add in place."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study
from xeforge.rewrites.each_product import rewrite_products
from xeforge.source import syntax
from xeforge.source.dtypes import Types, dot_dtype
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.symbolic import Operation

# fp8 is absent: some GPUs keep fewer bits of an accumulator that they are given.
_SUM_TYPES = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "int8": "int32"}


def accumulate_in_dot(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_products(source, context, _pass_accumulators)
    reason = f"Pass the accumulator to the dots of {kernels}, so that the matrix units add into it directly."
    return Proposal(result, reason, ("accumulate-in-dot",)) if kernels else None


def _pass_accumulators(study: Study) -> Edits:
    edits = Edits(study.file)
    for dot in (each for each in study.flow.dots if each.node in study.flow.values):
        call = cst.ensure_type(dot.node, cst.Call)
        if (found := _accumulation(study.file, call)) and _matches(study, dot, found[1]):
            name, start = found[0].deep_clone(), found[1].with_changes(lpar=(), rpar=())
            extra = syntax.keyword("acc", start) if call.args[1].keyword else cst.Arg(start)
            arguments = [*call.args[:2], extra, *call.args[2:]]
            if Types(study.file, study.launch).of(found[1]) == "int32":  # the default is float32
                whole = syntax.expression(edits.spell("triton.language.int32"))
                arguments.append(syntax.keyword("out_dtype", whole))
            new = syntax.with_arguments(call, arguments)
            old = syntax.simple(study.file.statement_of(call)) or call
            edits.replace(old, cst.Assign([cst.AssignTarget(name)], new.with_changes(lpar=(), rpar=())))
    return edits


def _accumulation(file: SourceFile, call: cst.Call) -> tuple[cst.Name, cst.BaseExpression] | None:
    """The variable of `acc += dot`, `acc = dot + acc` or `acc = acc * decay + dot`, and what is added to."""
    if syntax.argument(call, 2, "acc") or syntax.argument(call, None, "out_dtype") or not file.tl(call):
        return None
    match syntax.simple(file.statement_of(call)):
        case cst.AugAssign(target=cst.Name() as name, operator=cst.AddAssign(), value=added) if added is call:
            return name, name
        case cst.Assign(
            targets=[cst.AssignTarget(target=cst.Name() as target)],
            value=cst.BinaryOperation(left=left, operator=cst.Add(), right=right),
        ) if call in (left, right):
            other = right if left is call else left
            is_running = target.value in syntax.names_read(other) and not file.tl_calls(other, "dot")
            return (target, other) if is_running else None
    return None


def _matches(study: Study, dot: Operation, accumulator: cst.BaseExpression) -> bool:
    """`+` broadcasts and converts; a dot's own accumulator must have the shape and type of its result."""
    given = Types(study.file, None).of(accumulator)  # one that follows a tensor may be another next time
    wanted = {_SUM_TYPES.get(dot_dtype(study.file, dot.node, launch) or "") for launch in study.launches}
    is_same_type = given is not None and wanted == {given}
    return is_same_type and study.flow.values[accumulator].lanes == dot.lanes
