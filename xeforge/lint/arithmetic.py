"""Dots and atomics whose types keep them from Intel's hardware."""

from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable.branches import is_reached
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_NARROW_FLOATS = ("float16", "bfloat16", "float8e4nv", "float8e5", "int8")


def ieee_dots(file: SourceFile) -> Iterator[Hazard]:
    for kernel in file.kernels.values():
        exact = [call for call in file.tl_calls(kernel.node.body, "dot") if _is_ieee(file, call)]
        if exact and is_reached(file, exact[0], "xpu"):
            cause = f"`{kernel.name}` asks for IEEE precision, which matters if these operands are fp32."
            yield Hazard("ieee-dot-disables-dpas", exact[0], cause)


def _is_ieee(file: SourceFile, dot: cst.Call) -> bool:
    precision, fast = syntax.argument(dot, 3, "input_precision"), syntax.argument(dot, 4, "allow_tf32")
    asked = syntax.literal(precision) == "ieee" or syntax.literal(fast) is False
    return asked and not any(_cast_to(file, each.value) in _NARROW_FLOATS for each in dot.args[:2])


def narrow_atomics(file: SourceFile) -> Iterator[Hazard]:
    for kernel in file.kernels.values():
        for call in file.tl_calls(kernel.node.body, "atomic_and", "atomic_or", "atomic_xor"):
            value = syntax.argument(call, 1, "val")
            if value and (dtype := _cast_to(file, value)) in ("int16", "uint16"):
                yield Hazard("no-16-bit-bitwise-atomics", call, f"`{file.tl(call)}` is given {dtype}.")


def _cast_to(file: SourceFile, node: cst.BaseExpression) -> str | None:
    """The type that the last step of a value converts it to."""
    match call := file.value_of(node):
        case cst.Call(func=cst.Attribute(attr=cst.Name("to")), args=[dtype, *_]):
            return file.tl(dtype.value)
        case cst.Call(args=[_, dtype, *_]) if file.tl(call) == "cast":
            return file.tl(dtype.value)
    return None
