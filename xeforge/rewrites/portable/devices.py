"""Devices named in the text become the inputs' device, and `torch.cuda` calls go to its back end."""

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.helpers import BACKEND
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.snippets import CORE_COUNT

_CORE_PROPERTIES = ("multi_processor_count", "gpu_subslice_count")


def name_the_drivers_device(file: SourceFile) -> Edits:
    """Asking Triton's driver raises where there is no GPU. As a named device, the next steps mend it."""
    edits = Edits(file)
    for call in file.nodes:
        if isinstance(call, cst.Call) and (file.qualified(call) or "").endswith(
            ".active.get_active_torch_device"
        ):
            edits.replace(call, f'{edits.spell("torch.device")}("cuda")')
    return edits


def follow_inputs(file: SourceFile) -> Edits:
    edits = Edits(file)
    settled: set[cst.CSTNode] = set()
    definitions = []
    for node in file.nodes:
        if node in settled or not isinstance(node, cst.BaseExpression):
            continue
        if _is_move(file, node) and not vendors.is_deliberate(file, node):
            _move(edits, node)
        elif _may_be_device(file, node) and vendors.is_fixed_device(file, node):
            settled.update(syntax.walk(node))
            if vendors.is_deliberate(file, node):
                continue
            if syntax.assignment(statement := file.statement_of(node)) and file.parent(node) is syntax.simple(
                statement
            ):
                definitions.append((statement, node))
            else:
                edits.replace(node, _stand_in(edits, node))
    for statement, value in definitions:
        uses = file.uses_of(syntax.find(statement, cst.Name)[0])
        reads = [use for use, written in uses if not written]
        in_class = isinstance(file.scope_of(uses[0][0]), cst.ClassDef)
        if reads and len(uses) == len(reads) + 1 and settled.issuperset(reads) and not in_class:
            edits.remove(statement)
        else:
            edits.replace(value, _stand_in(edits, value))
    return edits


def _may_be_device(file: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether it stands where a device could. A constant is replaced only where an input is at hand."""
    parent = file.parent(node)
    if isinstance(node, cst.Name):
        is_global = (
            isinstance(parent, cst.Arg) and parent.value is node and file.scope_of(node) is file.module
        )
        return is_global and _takes_device(file, node) and file.enclosing(node, cst.FunctionDef) is not None
    if isinstance(parent, cst.Arg):
        call = file.parent(parent)
        own = isinstance(call, cst.Call) and bool(file.writes(syntax.dotted(call.func) or ""))
        named = parent.keyword is not None and parent.keyword.value == "device_type"
        return own or named or _takes_device(file, node) or _torch_name(file, call) in ("autocast", "device")
    return isinstance(parent, cst.Assign | cst.AnnAssign | cst.Param | cst.Return)


def _torch_name(file: SourceFile, node: cst.CSTNode | None) -> str | None:
    name = (node and file.qualified(node)) or ""
    return name.rpartition(".")[2] if name.startswith("torch.") else None


def _takes_device(file: SourceFile, node: cst.CSTNode) -> bool:
    given = file.parent(node)
    if not isinstance(given, cst.Arg):
        return False
    if given.keyword:
        return given.keyword.value in ("device", "map_location")
    call = file.parent(given)
    called = (
        call.func.attr.value if isinstance(call, cst.Call) and isinstance(call.func, cst.Attribute) else ""
    )
    return called in ("to", "set_default_device", "Generator")


def _stand_in(edits: Edits, node: cst.BaseExpression) -> str:
    """The inputs' device, or its name where the text had a name and other code may count on that."""
    value = edits.file.value_of(node)
    while isinstance(value, cst.IfExp):
        value = edits.file.value_of(value.body)
    device = vendors.device_at(edits, node)
    return device if isinstance(value, cst.Call) or _takes_device(edits.file, node) else f"{device}.type"


def _is_move(file: SourceFile, node: cst.CSTNode) -> bool:
    match node:
        case cst.Call(func=cst.Attribute(attr=cst.Name("cuda" | "xpu"))):
            return file.qualified(node) is None
    return False


def _move(edits: Edits, call: cst.BaseExpression) -> None:
    assert isinstance(call, cst.Call)
    kept = [each for each in call.args if each.keyword and each.keyword.value != "device"]
    given = syntax.argument(call, 0, "device")
    is_device = isinstance(given, cst.Attribute) and given.attr.value == "device"
    device = given if given and is_device else syntax.expression(vendors.device_at(edits, call))
    edits.update(
        call,
        lambda new: new.with_changes(
            func=new.func.with_changes(attr=cst.Name("to")), args=[cst.Arg(device), *kept]
        ),
    )


def translate_vendor_calls(file: SourceFile) -> Edits:
    edits = Edits(file)
    settled: set[cst.CSTNode] = set()
    for call in file.nodes:
        if call in settled or not isinstance(call, cst.Call):
            continue
        member = vendors.vendor_member(file, call)
        if member is None or vendors.is_deliberate(file, call):
            continue
        if member in ("manual_seed", "manual_seed_all"):
            edits.replace(call.func, edits.spell("torch.manual_seed"))
        elif member in ("device", "device_of"):
            index = f"{_device_asked(edits, call, member == 'device_of')}.index"
            edits.replace(call, f"{edits.spell('torch.accelerator.device_index')}({index})")
        elif member == "current_device" and _takes_device(file, call):
            edits.replace(call, vendors.device_at(edits, call))
        elif member == "get_device_properties" and _count_cores(edits, call):
            pass
        elif member in (*vendors.SHARED_CALLS, *vendors.SHARED_CALLS_ON_STREAMS):
            edits.replace(call.func, f"{edits.need(BACKEND)}({_device_asked(edits, call)}).{member}")
            for given in call.args:
                if vendors.is_fixed_device(file, given.value):
                    edits.replace(given.value, vendors.device_at(edits, call))
            continue
        else:
            continue
        settled.update(syntax.walk(call))
    return edits


def _device_asked(edits: Edits, call: cst.Call, of_tensor: bool = False) -> str:
    """The tensor's device that a call is given, else the inputs' device."""
    given = syntax.argument(call, 0, "device")
    if given is not None and of_tensor:
        return f"{syntax.code(given)}.device"
    for part in syntax.find(given, cst.Attribute) if given else ():
        if (
            part.attr.value == "device"
            and edits.file.qualified(part) is None
            and syntax.dotted(part) != "self.device"
        ):
            return syntax.code(part)
    return vendors.device_at(edits, call)


def _count_cores(edits: Edits, call: cst.Call) -> bool:
    """Rewrite a query whose only use is the number of cores, which each vendor names differently."""
    file, statement = edits.file, edits.file.statement_of(call)
    named = (found := syntax.assignment(statement)) is not None and found[1] is call
    uses: list[cst.CSTNode] = [call]
    if named:
        uses = [use for use, written in file.uses_of(syntax.find(statement, cst.Name)[0]) if not written]
    readers = [file.parent(use) for use in uses]
    if not all(isinstance(each, cst.Attribute) and each.attr.value in _CORE_PROPERTIES for each in readers):
        return False
    for reader in filter(None, readers):
        edits.replace(reader, f"{edits.need(CORE_COUNT)}({_device_asked(edits, call)})")
    if named:
        edits.remove(statement)
    return True
