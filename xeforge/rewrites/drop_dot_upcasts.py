"""Feeds a dot its 16-bit operands as they are. Their products are exact in its 32-bit accumulator."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.dot_operands import cast_feeding, own_dots
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source.dtypes import HALVES, Types, cast_parts
from xeforge.source.edits import Edits


def drop_dot_upcasts(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _drop_upcasts)
    reason = (
        f"Multiply the 16-bit operands of {kernels} as they are: the products are the same, at full rate."
    )
    return Proposal(result, reason, ("narrow-dot-operands",)) if kernels else None


def _drop_upcasts(study: Study) -> Edits:
    file, edits = study.file, Edits(study.file)
    for dot in own_dots(study):
        casts = [cast_feeding(file, each.value) for each in dot.args[:2]]
        parts = [found for cast in casts if cast and (found := cast_parts(file, cast))]
        if (
            len(parts) == 2
            and all(_widens_halves(Types(file, launch), parts) for launch in study.launches)
            and study.launches
        ):
            for cast, (value, _) in zip(filter(None, casts), parts, strict=True):
                _remove(edits, cast, value)
    return edits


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
