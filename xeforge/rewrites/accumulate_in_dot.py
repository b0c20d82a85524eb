"""`acc += tl.dot(a, b)` becomes `acc = tl.dot(a, b, acc)`, which the matrix units add in place."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, study_kernel
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.symbolic import Apply, Operation, Poly, Result

_SUM_TYPES = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "int8": "int32"}


def accumulate_in_dot(source: str, context: Context) -> Proposal[str] | None:
    file = SourceFile(source)
    sums = {call: name for call in file.tl_calls(file.module, "dot") if (name := _accumulator(file, call))}
    if not sums:
        return None
    # A helper's dot is met once for each of its calls, and must suit them all.
    suits: dict[cst.CSTNode, bool] = {}
    for study in (study_kernel(file, kernel, context) for kernel in file.launched):
        for dot in study.flow.dots:
            name = sums.get(dot.node) if isinstance(dot.node, cst.Call) else None
            suits[dot.node] = suits.get(dot.node, True) and name is not None and _same_type(study, dot, name)

    edits = Edits(file)
    for call, name in sums.items():
        if suits.get(call):
            by_position = not any(each.keyword for each in call.args[:2])
            extra = cst.Arg(cst.Name(name)) if by_position else syntax.keyword("acc", cst.Name(name))
            dot_call = syntax.with_arguments(call, [*call.args[:2], extra, *call.args[2:]])
            [old] = file.statement_of(call).body  # type: ignore[attr-defined]
            edits.replace(old, cst.Assign([cst.AssignTarget(cst.Name(name))], dot_call))
    reason = "Pass the accumulator to tl.dot, so that the matrix units add into it without a separate sum."
    return Proposal(edits.apply(), reason) if edits else None


def _accumulator(file: SourceFile, call: cst.Call) -> str | None:
    """The variable of `acc += dot`, `acc = acc + dot` or `acc = dot + acc`."""
    if syntax.argument(call, 2, "acc") or syntax.argument(call, None, "out_dtype"):
        return None
    match syntax.simple(file.statement_of(call)):
        case cst.AugAssign(target=cst.Name(value=name), operator=cst.AddAssign(), value=added) if (
            added is call
        ):
            return name
        case cst.Assign(
            targets=[cst.AssignTarget(target=cst.Name(value=name))],
            value=cst.BinaryOperation(left=left, operator=cst.Add(), right=right),
        ) if call in (left, right) and syntax.dotted(right if left is call else left) == name:
            return name
    return None


def _same_type(study: Study, dot: Operation, name: str) -> bool:
    """`+` would broadcast and convert; the dot's own accumulator must match its result already."""
    around = [loop for loop in study.flow.loops if loop.node in study.file.ancestors(dot.node)]
    starts = [loop.carried[name].initial for loop in around if name in loop.carried]
    operands = set().union(*(_types(study, operand) for operand in dot.arguments))
    results = {_SUM_TYPES.get(each) for each in operands}
    return (
        len(results) == 1
        and bool(starts)
        and all(start.lanes == dot.lanes and results <= _types(study, start) for start in starts)
    )


def _types(study: Study, value: Poly) -> set[str | None]:
    """The dtypes of the tensors that a value is computed from. None stands for an unknown one."""
    found: set[str | None] = set()
    for atom in value.atoms:
        match atom:
            case Apply("cast" | "full", (_, dtype, *_)):
                found |= _named_types(study, getattr(dtype.atom, "name", ""))
            case Apply("where", (_, *arguments)) | Apply(_, arguments):
                found = found.union(*(_types(study, each) for each in arguments))
            case Result(Operation(name="carried", arguments=(initial, *_))):
                found |= _types(study, initial)
            case Result():
                loads = [
                    load
                    for load in study.flow.loads
                    if load.value.atom == Result(atom.operation, atom.operation.lanes)
                ]
                found |= _recorded_types(study, loads[0].pointer) if loads else {None}
    return found


def _named_types(study: Study, name: str) -> set[str | None]:
    if name.startswith("triton.language."):
        return {name.rpartition(".")[2]}
    return _recorded_types(study, name.partition(".")[0])  # as in `x_ptr.dtype.element_ty`


def _recorded_types(study: Study, pointer: str | None) -> set[str | None]:
    return {launch.tensors[pointer].dtype for launch in study.launches if pointer in launch.tensors} or {None}
