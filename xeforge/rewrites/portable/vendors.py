"""Recognising code that names a vendor."""

import functools
import re
from collections.abc import Sequence

import libcst as cst

from xeforge.rewrites.portable.helpers import CURRENT_TARGET
from xeforge.source import syntax
from xeforge.source.file import SourceFile

VENDORS = ("cuda", "xpu")
_OTHER_GPUS = ("hip", "npu", "mlu", "musa", "mps")


def named_vendor(node: cst.CSTNode) -> str | None:
    """The vendor in "cuda", "xpu:0" or f"cuda:{index}"."""
    match node:
        case cst.SimpleString(raw_value=text):
            vendor, colon, index = text.partition(":")
            return vendor if vendor in VENDORS and (not colon or index.isdigit()) else None
        case cst.FormattedString(
            parts=[cst.FormattedStringText(value=text), cst.FormattedStringExpression()]
        ):
            return next((vendor for vendor in VENDORS if text == f"{vendor}:"), None)
    return None


def vendor_member(file: SourceFile, node: cst.CSTNode) -> tuple[str, str] | None:
    """("cuda", "amp.autocast") for `torch.cuda.amp.autocast` or a call of it."""
    match (file.qualified(node) or "").split(".", 2):
        case ["torch", vendor, member] if vendor in VENDORS:
            return vendor, re.sub(r"^(random|memory|streams|graphs)\.", "", member)
    return None


@functools.lru_cache(maxsize=2)
def imported_names(file: SourceFile) -> Sequence[tuple[cst.Name | cst.Attribute, str]]:
    """Each use of something imported, taken whole, with its full name: `tl.math.exp`, but not `tl.math`."""
    found = []
    for root in (read for local in file.imports for read in reads_of_import(file, local)):
        node: cst.Name | cst.Attribute = root
        while isinstance(above := file.parent(node), cst.Attribute):
            node = above
        found.append((node, file.qualified(node) or ""))
    return found


def reads_of_import(file: SourceFile, local: str) -> list[cst.Name]:
    """Without those in a scope that gives the name another meaning."""
    rebound = {
        file.own_scope(write)
        for write in file.writes(local)
        if not isinstance(file.parent(write), cst.ImportAlias | cst.AsName | cst.Attribute)
    }
    return [read for read in file.reads(local) if not rebound or file.scope_of(read) not in rebound]


def mentioned(*nodes: cst.CSTNode) -> set[str]:
    """The vendors that code names, in strings and in attributes such as `.cuda` and `.is_cuda`."""
    words = {
        part.attr.value.removeprefix("is_") if isinstance(part, cst.Attribute) else named_vendor(part)
        for node in nodes
        for part in syntax.walk(node)
    }
    return {vendor for vendor in VENDORS if vendor in words}


def asks_driver(file: SourceFile, node: cst.CSTNode, question: str) -> bool:
    """Whether it is a call such as `triton.runtime.driver.active.get_current_target()`."""
    name = (file.qualified(node) or "") if isinstance(node, cst.Call) else ""
    return name.startswith("triton.") and name.endswith((f".active.{question}", f".driver.{question}"))


def is_target(file: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether it is Triton's description of the GPU that it compiles for."""
    call = file.value_of(node)
    carried = isinstance(call, cst.Call) and syntax.dotted(call.func) == CURRENT_TARGET.name
    return carried or asks_driver(file, call, "get_current_target")


def is_fixed_device(file: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether an expression is a device, or a device's name, chosen without regard to the inputs."""
    match value := file.value_of(node):
        case cst.IfExp(test=test, body=body, orelse=orelse):
            asks = any(vendor_test(file, part) for part in syntax.walk(file.value_of(test)))
            return asks and any(
                is_fixed_device(file, arm) for arm in (body, orelse) if file.value_of(arm) is not value
            )
        case cst.Call(args=[first, *_]) if file.qualified(value) == "torch.device":
            return file.value_of(first.value) is not value and is_fixed_device(file, first.value)
        case cst.Call():
            return asks_driver(file, value, "get_active_torch_device")
        case cst.Attribute(value=device, attr=cst.Name("type")):
            return file.value_of(device) is not value and is_fixed_device(file, device)
    return named_vendor(value) is not None


def vendor_test(file: SourceFile, node: cst.CSTNode) -> tuple[bool, str | None] | None:
    """For a test of the vendor: its value on the wanted GPU, and the device that it asks about, if any."""
    match node:
        case cst.Attribute(value=tensor, attr=cst.Name("is_cuda" | "is_xpu")):
            called = getattr(file.parent(node), "func", None) is node
            return None if called else (True, f"{syntax.code(tensor)}.device")
        case cst.Call() if (member := vendor_member(file, node)) and member[1] == "is_available":
            return True, None
        case cst.Call(func=cst.Name("hasattr"), args=[owner, name]) if named_vendor(name.value):
            return (True, None) if file.qualified(owner.value) == "torch" else None
        case cst.Call(func=cst.Attribute(value=text, attr=cst.Name("startswith")), args=[prefix]):
            device = _device_in(file, text, as_text=True)
            return (True, device) if device and named_vendor(prefix.value) else None
        case cst.Comparison(
            left=left, comparisons=[cst.ComparisonTarget(operator=operator, comparator=right)]
        ):
            for asked, wanted in ((left, right), (right, left)):
                choices = [each.value for each in getattr(wanted, "elements", ())] or [wanted]
                choices = [each for each in choices if syntax.literal(each) not in _OTHER_GPUS]
                device = _device_in(file, asked, as_text=all(map(named_vendor, choices)))
                if device and choices and all(is_fixed_device(file, each) for each in choices):
                    holds = isinstance(operator, cst.Equal | cst.In)
                    return None if is_fixed_device(file, asked) else (holds, device)
    return None


def _device_in(file: SourceFile, node: cst.BaseExpression, as_text: bool) -> str | None:
    """`x.device` for `x.device.type` or `str(x.device)`. What is taken as text is a device's name."""
    match value := file.value_of(node):
        case cst.Attribute(value=device, attr=cst.Name("type")):
            return syntax.code(device)
        case cst.Call(func=cst.Name("str"), args=[shown]):
            return _device_in(file, shown.value, as_text=False)
        case cst.Attribute(attr=cst.Name("device")):
            pass
        case _ if not (isinstance(value, cst.Name) and _is_used_as_device(file, value)):
            return None
    return (
        f"torch.device({syntax.code(value)})"
        if as_text or isinstance(value, cst.Name)
        else syntax.code(value)
    )


def _is_used_as_device(file: SourceFile, name: cst.Name) -> bool:
    for use, _ in file.uses_of(name):
        match file.parent(use):
            case cst.Arg(keyword=cst.Name("device")):
                return True
            case cst.Param(default=cst.BaseExpression() as default) if named_vendor(default):
                return True
    return False
