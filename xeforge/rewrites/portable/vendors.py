"""Recognising code that names a vendor, and the tensor whose device can stand in for the name."""

import libcst as cst

from xeforge.rewrites.portable.helpers import KERNEL_DEVICE
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

VENDORS = ("cuda", "xpu")
SHARED_CALLS = ("synchronize", "current_device", "set_device", "device_count", "get_device_properties")
SHARED_CALLS_ON_STREAMS = ("current_stream", "stream", "Stream", "Event")
REPHRASED_CALLS = ("device", "device_of", "manual_seed", "manual_seed_all")

_TRANSLATED = (*SHARED_CALLS, *SHARED_CALLS_ON_STREAMS, *REPHRASED_CALLS, "is_available", "empty_cache")
_TENSOR_ATTRIBUTES = frozenset(
    {"shape", "stride", "dtype", "device", "numel", "contiguous", "is_contiguous", "dim", "ndim", "size"}
    | {"is_cuda", "is_xpu", "cuda", "xpu", "to", "view", "reshape", "clone", "half", "float", "new_empty"}
)


def named_vendor(node: cst.CSTNode) -> str | None:
    """The vendor in "cuda", "xpu:0" or f"cuda:{index}"."""
    match node:
        case cst.SimpleString(evaluated_value=str(text)):
            vendor, colon, index = text.partition(":")
            return vendor if vendor in VENDORS and (not colon or index.isdigit()) else None
        case cst.FormattedString(
            parts=[cst.FormattedStringText(value=text), cst.FormattedStringExpression()]
        ):
            return next((vendor for vendor in VENDORS if text == f"{vendor}:"), None)
    return None


def vendor_member(file: SourceFile, node: cst.CSTNode) -> str | None:
    """`synchronize` for `torch.cuda.synchronize` or a call of it."""
    match (file.qualified(node) or "").split("."):
        case ["torch", vendor, member] if vendor in VENDORS:
            return member
    return None


def is_fixed_device(file: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether an expression is a device, or a device's name, chosen without regard to the inputs."""
    match file.value_of(node):
        case cst.IfExp(test=test, body=body, orelse=orelse):
            asks = any(vendor_test(file, part) for part in syntax.walk(test))
            return asks and (is_fixed_device(file, body) or is_fixed_device(file, orelse))
        case cst.Call(args=[first, *_]) as call if file.qualified(call) == "torch.device":
            return is_fixed_device(file, first.value)
        case cst.Call(func=cst.Attribute(attr=cst.Name("get_active_torch_device"))):
            return True
        case cst.Attribute(value=device, attr=cst.Name("type")):
            return is_fixed_device(file, device)
        case value:
            return named_vendor(value) is not None


def vendor_test(file: SourceFile, node: cst.CSTNode) -> tuple[bool, str | None] | None:
    """For a test of the vendor: its value on the wanted GPU, and the device that it asks about, if any."""
    match node:
        case cst.Attribute(value=tensor, attr=cst.Name("is_cuda" | "is_xpu")):
            return (
                None if isinstance(file.parent(node), cst.Call) else (True, f"{syntax.code(tensor)}.device")
            )
        case cst.Call() if vendor_member(file, node) == "is_available":
            return True, None
        case cst.Call(func=cst.Name("hasattr"), args=[owner, name]) if named_vendor(name.value):
            return (True, None) if file.qualified(owner.value) == "torch" else None
        case cst.Call(func=cst.Attribute(value=text, attr=cst.Name("startswith")), args=[prefix]):
            device = _device_in(text)
            return (True, device) if device and named_vendor(prefix.value) else None
        case cst.Comparison(
            left=left, comparisons=[cst.ComparisonTarget(operator=operator, comparator=right)]
        ):
            for asked, wanted in ((left, right), (right, left)):
                choices = [each.value for each in getattr(wanted, "elements", ())] or [wanted]
                fixed = all(is_fixed_device(file, choice) for choice in choices)
                if fixed and (device := _device_in(asked)) and not is_fixed_device(file, asked):
                    return isinstance(operator, cst.Equal | cst.In), device
    return None


def _device_in(node: cst.BaseExpression) -> str | None:
    match node:
        case cst.Attribute(value=device, attr=cst.Name("type")):
            return syntax.code(device)
        case cst.Attribute(attr=cst.Name("device")):
            return syntax.code(node)
        case cst.Call(func=cst.Name("str"), args=[shown]):
            return _device_in(shown.value)
    return None


def is_deliberate(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether the node sits in a branch that is meant for one vendor, and so must stay as it is."""
    for branch in (node, *file.ancestors(node)):
        if isinstance(branch, cst.If) and any(vendor_test(file, part) for part in syntax.walk(branch.test)):
            members = {vendor_member(file, each) for each in syntax.find(branch.body, cst.Attribute)}
            if members - {None, *_TRANSLATED} or _tells_vendors_apart(file, branch):
                return True
    return False


def _tells_vendors_apart(file: SourceFile, branch: cst.If) -> bool:
    around = file.enclosing(branch, cst.FunctionDef) or file.module
    asked = set()
    for each in syntax.find(around, cst.If):
        words = {getattr(part, "value", None) for part in syntax.find(each.test, cst.Name)}
        words |= {named_vendor(part) for part in syntax.walk(each.test)}
        asked.add(frozenset(vendor for vendor in VENDORS if {vendor, f"is_{vendor}"} & words))
    return all(frozenset({vendor}) in asked for vendor in VENDORS)


def device_at(edits: Edits, node: cst.CSTNode) -> str:
    """Code for the device of the inputs, valid where `node` stands."""
    file = edits.file
    function = file.enclosing(node, cst.FunctionDef)
    inside = function is not None and function.body in file.ancestors(node)
    anchor = _input_tensor(file, function) if function and inside else None
    if function is None or anchor is None:
        return f"{edits.need(KERNEL_DEVICE)}()"
    if any(_is_moved(file, read) for read in file.reads(anchor, function)):
        return f"{edits.need(KERNEL_DEVICE)}({anchor})"
    return f"{anchor}.device"


def _input_tensor(file: SourceFile, function: cst.FunctionDef) -> str | None:
    """The first parameter that is certainly a tensor."""
    required = [each for each in function.params.params if each.default is None]
    if isinstance(file.parent(file.parent(function) or function), cst.ClassDef):
        static = "staticmethod" in syntax.names_read(*function.decorators)
        required = required if static else required[1:]
    if function.name.value == "__init__":
        return None
    for parameter in required:
        name = parameter.name.value
        reads = file.reads(name, function)
        if any(isinstance(file.parent(read), cst.Comparison) for read in reads):
            continue  # it may be None
        declared = parameter.annotation and file.qualified(parameter.annotation.annotation) == "torch.Tensor"
        if declared or any(_is_used_as_tensor(file, read) for read in reads):
            return name
    in_module = function.name.value == "forward" and len(required) == len(function.params.params) - 1
    return required[0].name.value if in_module and required else None


def _is_used_as_tensor(file: SourceFile, read: cst.Name) -> bool:
    match parent := file.parent(read):
        case cst.Attribute(attr=cst.Name(value=attribute)):
            return attribute in _TENSOR_ATTRIBUTES
        case cst.Arg(keyword=None):
            call = file.parent(parent)
            return isinstance(call, cst.Call) and (file.qualified(call) or "").endswith("_like")
    return False


def _is_moved(file: SourceFile, read: cst.Name) -> bool:
    """Whether a chain of methods on it names a device, so that it may have come from the CPU."""
    below: cst.CSTNode = read
    for above in file.ancestors(read):
        match above:
            case cst.Call(func=cst.Attribute(attr=cst.Name(value=method)), args=arguments) if (
                above.func is below
            ):
                devices = (each.value for each in arguments if method == "to")
                if method in VENDORS or any(_names_device(file, device) for device in devices):
                    return True
            case cst.Attribute():
                pass
            case _:
                break
        below = above
    return False


def _names_device(file: SourceFile, node: cst.BaseExpression) -> bool:
    return is_fixed_device(file, node) or KERNEL_DEVICE.name in syntax.names_read(node)
