"""The tensor whose device can stand in for a vendor's name."""

import functools

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.helpers import KERNEL_DEVICE
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.host import asks_metadata

# Arrays and settings have a shape, size or dtype as well, so those prove nothing.
_TENSOR_ATTRIBUTES = frozenset(
    {"numel", "contiguous", "is_contiguous", "dim", "is_cuda", "is_xpu", "data_ptr", "element_size"}
    | {"new_empty", "new_zeros", "half", "unsqueeze", "detach"}
)
_TENSOR_METHODS = ("stride", "size")
_LEAVING = ("numpy", "tolist")


def device_at(edits: Edits, node: cst.CSTNode) -> str:
    """Code for the device of the inputs, valid where `node` stands."""
    file = edits.file
    function = file.enclosing(node, cst.FunctionDef)
    inside = function is not None and function.body in file.ancestors(node)
    anchor = _input_tensor(file, function) if function and inside else None
    if anchor is None:
        return f"{edits.need(KERNEL_DEVICE)}()"
    name, on_the_gpu = anchor
    return f"{name}.device" if on_the_gpu else f"{edits.need(KERNEL_DEVICE)}({name})"


def device_asked(edits: Edits, call: cst.Call) -> str:
    """The tensor's device that a call is given, else the inputs' device."""
    given = syntax.argument(call, 0, "device")
    return (given and tensors_device(edits.file, given)) or device_at(edits, call)


def tensors_device(file: SourceFile, node: cst.BaseExpression) -> str | None:
    """`x.device` for `x.device` or `x.device.index`."""
    if isinstance(node, cst.Attribute) and node.attr.value == "index":
        node = node.value
    is_device = isinstance(node, cst.Attribute) and node.attr.value == "device"
    own = is_device and file.qualified(node) is None and syntax.dotted(node) != "self.device"
    return syntax.code(node) if own else None


@functools.lru_cache(maxsize=64)
def _input_tensor(file: SourceFile, function: cst.FunctionDef) -> tuple[str, bool] | None:
    """A parameter that is certainly a tensor, and whether it is certainly on the GPU."""
    if function.name.value == "__init__":
        return None
    required = [each for each in function.params.params if each.default is None]
    owner = file.parent(file.parent(function) or function)
    if isinstance(owner, cst.ClassDef):
        static = "staticmethod" in syntax.names_read(*function.decorators)
        takes_context = any((syntax.dotted(each.value) or "").endswith("Function") for each in owner.bases)
        required = required if static and not takes_context else required[1:]
    in_module = isinstance(owner, cst.ClassDef) and function.name.value == "forward"
    found = []
    for parameter in required:
        name = parameter.name.value
        reads = file.reads(name, function)
        is_lost = any(_is_lost(file, each) for each in file.writes(name, function))
        if is_lost or any(isinstance(file.parent(read), cst.Comparison) for read in reads):
            continue  # it may be None
        declared = parameter.annotation and file.qualified(parameter.annotation.annotation) == "torch.Tensor"
        leads = in_module and parameter is required[0] and not function.decorators
        launched = any(_is_launched(file, read) for read in reads)
        if declared or leads or any(_is_used_as_tensor(file, read, launched) for read in reads):
            found.append((name, (leads or launched) and not _is_moved(file, function, name)))
    return next((each for each in found if each[1]), found[0] if found else None)


def _is_launched(file: SourceFile, read: cst.Name) -> bool:
    given = file.parent(read)
    call = given and file.parent(given)
    return isinstance(given, cst.Arg) and isinstance(call, cst.Call) and isinstance(call.func, cst.Subscript)


def _is_used_as_tensor(file: SourceFile, read: cst.Name, launched: bool) -> bool:
    match parent := file.parent(read):
        case cst.Attribute(attr=cst.Name(value=attribute)):
            called = getattr(file.parent(parent), "func", None) is parent
            return (
                attribute in _TENSOR_ATTRIBUTES
                or (called and attribute in _TENSOR_METHODS)
                or (launched and attribute in ("shape", "dtype", "device", "ndim"))
            )
        case cst.Arg(keyword=None):
            call = file.parent(parent)
            name = (file.qualified(call) or "") if isinstance(call, cst.Call) else ""
            return name.startswith("torch.") and name.endswith("_like") and call.args[0] is parent  # type: ignore[union-attr]
    return False


def _is_moved(file: SourceFile, function: cst.FunctionDef, parameter: str) -> bool:
    """Whether it, or anything made of it, is sent to a device. It may then be on the CPU at some point."""
    made = {parameter}
    for step in _steps(file, function):
        reads = (read for name in made for read in file.reads(name, step))
        if any(not (asks_metadata(file, read) or _is_launched(file, read)) for read in reads):
            if any(_moves(file, call) for call in file.find(cst.Call, step)):
                return True
            made |= syntax.names_written(step)
    return False


def _steps(file: SourceFile, function: cst.FunctionDef) -> list[cst.CSTNode]:
    """A loop counts as one, since its variable is made of what it goes through."""
    steps = (*file.find(cst.SimpleStatementLine, function), *file.find(cst.SimpleStatementSuite, function))
    return sorted((*steps, *file.find(cst.For, function)), key=file.place)


def _moves(file: SourceFile, call: cst.Call) -> bool:
    method = call.func.attr.value if isinstance(call.func, cst.Attribute) else None
    given = [each.value for each in call.args]
    if method in ("to", "as_tensor", "asarray", "tensor"):
        return any(_names_device(file, each) for each in given)
    if method == "type":
        return any(vendors.vendor_member(file, each) for each in given)
    return method in (*vendors.VENDORS, "cpu")


def _is_lost(file: SourceFile, write: cst.Name) -> bool:
    """Whether the variable holds no tensor after this."""
    statement = file.statement_of(write)
    methods = {each.attr.value for each in file.find(cst.Attribute, statement)}
    line = syntax.simple(statement)
    return isinstance(line, cst.Del) or (line is not None and not methods.isdisjoint(_LEAVING))


def _names_device(file: SourceFile, node: cst.BaseExpression) -> bool:
    return vendors.is_fixed_device(file, node) or KERNEL_DEVICE.name in syntax.names_read(node)
