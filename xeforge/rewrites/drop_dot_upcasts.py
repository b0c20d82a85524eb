"""Feeds a dot its 16-bit operands as they are. Their products are exact in its 32-bit accumulator."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.dot_operands import cast_feeding, own_dots
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source.dtypes import HALVES, Types, cast_parts
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.launch_edits import insert_above


def drop_dot_upcasts(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _drop_upcasts)
    reason = (
        f"Multiply the 16-bit operands of {kernels} as they are: the products are the same, at full rate."
    )
    return Proposal(result, reason, ("narrow-dot-operands",)) if kernels else None


def _drop_upcasts(study: Study) -> Edits | None:
    file, edits = study.file, Edits(study.file)
    for dot in own_dots(study) if study.launches else ():
        casts = [cast for each in dot.args[:2] if (cast := cast_feeding(file, each.value))]
        parts = [found for cast in casts if (found := cast_parts(file, cast))]
        if len(parts) < 2 or not all(_widens_halves(Types(file, launch), parts) for launch in study.launches):
            continue
        dtypes = [_spelt_type(study, edits, value) for value, _ in parts]
        if None in dtypes:
            continue
        if all(Types(file, None).of(value) for value, _ in parts):
            for cast, (value, _) in zip(casts, parts, strict=True):
                _remove(edits, cast, value)
            return edits
        # Another call may bring other types, or two different ones, which still need the upcast.
        name, tl = study.fresh_name("DOT_TYPE"), edits.spell("triton.language")
        alike = "" if dtypes[0] == dtypes[1] else f"{dtypes[0]} == {dtypes[1]} and "
        test = f"{alike}{dtypes[0]}.primitive_bitwidth == 16"
        choice = f"{name}: {tl}.constexpr = (\n    {dtypes[0]}\n    if {test}\n    else {tl}.float32\n)"
        insert_above(edits, _before_loops(file, min(casts, key=file.place)), choice)
        for _, dtype in parts:
            edits.replace(dtype, name)
        return edits
    return None


def _spelt_type(study: Study, edits: Edits, value: cst.BaseExpression) -> str | None:
    """A value's type in every call: a fixed one, or that of the tensor it comes from."""
    types = Types(study.file, None)
    types.pointees = {name: name for launch in study.launches for name in launch.tensors}
    found = types.of(value)
    if found in types.pointees:
        return f"{found}.dtype.element_ty"
    return found and edits.spell(f"triton.language.{found}")


def _before_loops(file: SourceFile, node: cst.CSTNode) -> cst.BaseStatement:
    statement = file.statement_of(node)
    outer = file.parent(file.parent(statement) or statement)
    return _before_loops(file, outer) if isinstance(outer, cst.For | cst.While) else statement


def _widens_halves(types: Types, parts: list[tuple[cst.BaseExpression, cst.BaseExpression]]) -> bool:
    before, after = {types.of(value) for value, _ in parts}, {types.named(dtype) for _, dtype in parts}
    return len(before) == 1 and before <= set(HALVES) and after == {"float32"}


def _remove(edits: Edits, cast: cst.Call, value: cst.BaseExpression) -> None:
    match edits.file.parent(cast):
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(name))]) if name == getattr(
            value, "value", None
        ):
            edits.remove(edits.file.statement_of(cast))
        case _:
            edits.replace(cast, value)
