"""Narrows the mask of a `tl.load`."""

import libcst as cst

from xeforge.source import syntax


def masked(load: cst.Call, condition: str) -> cst.Call:
    """The load, reading only where `condition` holds too. Other lanes get its fill, or else zero."""
    added = syntax.expression(condition)
    if mask := syntax.argument(load, 1, "mask"):
        is_joined = isinstance(mask, cst.BinaryOperation) and isinstance(mask.operator, cst.BitAnd)
        both = cst.BinaryOperation(
            mask if is_joined else syntax.operand(mask), cst.BitAnd(), syntax.operand(added)
        )
        load = syntax.replaced(load, {mask: both})
    else:
        load = syntax.with_arguments(load, [*load.args, syntax.keyword("mask", added)])
    if syntax.argument(load, 2, "other"):
        return load
    return syntax.with_arguments(load, [*load.args, syntax.keyword("other", cst.Float("0.0"))])
