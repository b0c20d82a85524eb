"""Narrows the mask of a `tl.load` or a `tl.store`."""

import libcst as cst

from xeforge.source import syntax


def masked(access: cst.Call, condition: str, stores: bool = False) -> cst.Call:
    """The access, only where `condition` holds too. A load's other lanes get its fill, or else zero."""
    added = syntax.expression(condition)
    if mask := syntax.argument(access, 2 if stores else 1, "mask"):
        is_joined = isinstance(mask, cst.BinaryOperation) and isinstance(mask.operator, cst.BitAnd)
        both = cst.BinaryOperation(
            mask if is_joined else syntax.operand(mask), cst.BitAnd(), syntax.operand(added)
        )
        access = syntax.replaced(access, {mask: both})
    else:
        access = syntax.with_arguments(access, [*access.args, syntax.keyword("mask", added)])
    if stores or syntax.argument(access, 2, "other"):
        return access
    return syntax.with_arguments(access, [*access.args, syntax.keyword("other", cst.Float("0.0"))])
