"""fp64, for a device that has none. Scalars can be narrowed; data cannot."""

from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.flows import flow_of
from xeforge.rewrites.portable.hazard import Hazard, replacing, shown
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_WIDE, _NARROW = "triton.language.float64", "triton.language.float32"


def doubles(file: SourceFile) -> Iterator[Hazard]:
    for node, origin in vendors.imported_names(file):
        if origin not in (_WIDE, "torch.float64", "torch.double") or _depends_on_a_type(file, node):
            continue
        if origin != _WIDE:
            call = file.enclosing(node, cst.Call)
            if (
                call
                and syntax.argument(call, None, "dtype") is node
                and syntax.argument(call, None, "device")
            ):
                yield Hazard("no-fp64", node, f"{shown(call.func)} makes fp64 data on the device.")
        elif _is_scalar(file, node):
            mend = replacing(node, lambda edits: edits.spell(_NARROW))
            yield Hazard("no-fp64", node, "A scalar is computed in fp64.", mend, keeps_results=False)
        elif (function := file.enclosing(node, cst.FunctionDef)) and function.name.value in file.kernels:
            yield Hazard("no-fp64", node, "A value is computed in fp64.")


def _depends_on_a_type(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether it is only compared, or is chosen by a condition."""
    return any(
        isinstance(above, cst.Comparison | cst.If | cst.IfExp | cst.Dict) for above in file.ancestors(node)
    )


def _is_scalar(file: SourceFile, node: cst.CSTNode) -> bool:
    function = file.enclosing(node, cst.FunctionDef)
    kernel = function and file.kernels.get(function.name.value)
    if not kernel or kernel not in file.launched:
        return False
    if isinstance(file.parent(node), cst.Annotation):
        return True
    cast = file.enclosing(node, cst.Call)
    value = (
        flow_of(file, kernel).values.get(cast)
        if cast and not syntax.argument(cast, None, "bitcast")
        else None
    )
    return value is not None and value.arguments_of("cast") is not None and value.uniform
