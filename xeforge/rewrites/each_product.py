"""Runs a rule that is about dots over every kernel that has some, in its own text or in a helper's."""

from xeforge.proposal import Context
from xeforge.rewrites.each_kernel import Groundwork, Step, Study, rewrite_kernels
from xeforge.source.edits import Edits
from xeforge.source.inline_calls import inline_products


def rewrite_products(source: str, context: Context, step: Step) -> tuple[str, str]:
    """Like `rewrite_kernels`. Helpers that multiply are written out first, and stay so if the rule fires."""

    def after_inlining(study: Study) -> Edits | Groundwork | None:
        if not study.flow.dots:
            return None
        inlined = inline_products(study.file, study.kernel)
        return Groundwork(inlined) if inlined else step(study)

    return rewrite_kernels(source, context, after_inlining) if "dot" in source else (source, "")
