"""Lowers the precision of float32 dots, as far as the user allows and no further."""

import functools

import libcst as cst

from xeforge.facts import Precision
from xeforge.proposal import Context, Proposal
from xeforge.rewrites.dot_operands import own_dots
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dtypes import Types
from xeforge.source.edits import Edits

_OPERAND_TYPES = {"fp16": "float16", "bf16": "bfloat16"}
_PRECISION_KEYWORDS = ("input_precision", "allow_tf32")


def narrow_dots(source: str, context: Context) -> Proposal[str] | None:
    if context.precision == "keep":
        return None
    result, kernels = rewrite_kernels(
        source, context, functools.partial(_narrow, precision=context.precision)
    )
    reason = f"Multiply in {context.precision} in {kernels}, as --precision allows; sums stay in float32."
    return Proposal(result, reason, ("narrow-dot-operands",)) if kernels else None


def _narrow(study: Study, precision: Precision) -> Edits:
    edits = Edits(study.file)
    for dot in own_dots(study):
        seen = {
            Types(study.file, launch).of(each.value) for launch in study.launches for each in dot.args[:2]
        }
        if seen != {"float32"}:
            continue
        # Triton's own default is tf32, so it is enough to take away what asks for more.
        kept = [each for each in dot.args if not _asks_precision(each)]
        if precision in _OPERAND_TYPES:
            dtype = edits.spell(f"triton.language.{_OPERAND_TYPES[precision]}")
            casts = (f"{syntax.code(syntax.operand(each.value))}.to({dtype})" for each in kept[:2])
            kept[:2] = [
                each.with_changes(value=syntax.expression(cast))
                for each, cast in zip(kept, casts, strict=False)
            ]
        if kept != list(dot.args):
            edits.replace(dot, syntax.with_arguments(dot, kept))
    return edits


def _asks_precision(given: cst.Arg) -> bool:
    named = given.keyword is not None and given.keyword.value in _PRECISION_KEYWORDS
    return named and syntax.literal(given.value) not in ("tf32", True)
