"""Devices named in the text become the inputs' device."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.branches import is_shared
from xeforge.rewrites.portable.conditions import names_own_device
from xeforge.rewrites.portable.hazard import Hazard, replacing, shown
from xeforge.rewrites.portable.inputs import device_at
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

_RULE = "vendor-device"
_TAKE_A_NAME = frozenset(
    {"autocast", "GradScaler", "is_autocast_enabled", "get_autocast_dtype"}
    | {"device", "synchronize", "set_device", "current_stream", "Stream"}
)


def fixed_devices(file: SourceFile) -> Iterator[Hazard]:
    settled: set[cst.CSTNode] = set()
    for node in _candidates(file):
        if node in settled:
            continue
        if isinstance(node, cst.Call) and (vendor := _moves_to(file, node)):
            if is_shared(file, node):
                cause = f"`.{vendor}()` moves a tensor to one vendor's GPU."
                yield Hazard(_RULE, node, cause, functools.partial(_move, call=node), [vendor])
        elif _may_be_device(file, node) and vendors.is_fixed_device(file, node):
            settled.update(syntax.walk(node))
            if is_shared(file, node):
                # A constant is reported where it is defined, and not at each use.
                defined = isinstance(node, cst.Name)
                own = [each for each in vendors.VENDORS if defined or names_own_device(file, node, each)]
                mend = replacing(node, functools.partial(_stand_in, node=node))
                yield Hazard(_RULE, node, f"{shown(node)} names one vendor's GPU.", mend, own)


def _candidates(file: SourceFile) -> list[cst.BaseExpression]:
    """A kernel names no device, and kernels are most of a file."""
    kinds = (cst.SimpleString, cst.FormattedString, cst.Call, cst.IfExp, cst.Name, cst.Attribute)
    in_kernels = {place for kernel in file.kernels.values() for place in file.span(kernel.node.body)}
    return [node for node in file.find_any(*kinds) if file.place(node) not in in_kernels]


def _may_be_device(file: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether it stands where a device could. A constant is replaced only where an input is at hand."""
    parent = file.parent(node)
    if isinstance(node, cst.Name):
        given = isinstance(parent, cst.Arg) and parent.value is node and takes_device(file, node)
        return (
            given and file.scope_of(node) is file.module and device_at(Edits(file), node).endswith(".device")
        )
    match parent:
        case cst.Arg():
            return takes_device(file, node) or _takes_a_name(file, parent)
        case cst.DictElement(key=key):
            return node is not key and syntax.literal(key) in ("device", "device_type")
        case cst.Element():
            return _lists_devices(file, file.parent(parent))
        case cst.BooleanOperation(operator=cst.Or()) | cst.IfExp():
            return node is not getattr(parent, "test", None) and _may_be_device(file, parent)
    return isinstance(parent, cst.Assign | cst.AnnAssign | cst.Param | cst.Return)


def _takes_a_name(file: SourceFile, given: cst.Arg) -> bool:
    """Whether it goes to the user's own function, or to one of PyTorch's that takes a device's name."""
    call = file.parent(given)
    if not isinstance(call, cst.Call):
        return False
    called, keyword = file.qualified(call) or "", given.keyword.value if given.keyword else None
    if keyword in ("device", "device_type"):
        return True
    if keyword == "default":
        return (syntax.dotted(call.func) or "").endswith(".add_argument")
    if isinstance(call.func, cst.Attribute):
        return call.func.attr.value in _TAKE_A_NAME
    if called.startswith(("torch.", "triton.")):
        return called.rpartition(".")[2] in _TAKE_A_NAME
    return isinstance(call.func, cst.Name) and bool(file.writes(call.func.value))


def _lists_devices(file: SourceFile, items: cst.CSTNode | None) -> bool:
    """Whether it is a test's case, or what a test or a loop goes through, and names no second vendor."""
    if not isinstance(items, cst.Tuple | cst.List) or len(vendors.mentioned(items)) != 1:
        return False
    holder = file.parent(items)
    call = file.parent(holder) if isinstance(holder, cst.Arg) else None
    looped = isinstance(holder, cst.For) or (call and file.qualified(call) == "pytest.mark.parametrize")
    words = [each.value for each in items.elements if isinstance(each.value, cst.SimpleString)]
    is_case = isinstance(holder, cst.Assign | cst.Element) and len(words) < len(items.elements)
    return bool(looped or is_case) and all(
        vendors.named_vendor(each) or each.raw_value == "cpu" for each in words
    )


def takes_device(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether it is an argument for which a device is as good as its name."""
    given = file.parent(node)
    if not isinstance(given, cst.Arg):
        return False
    call = file.parent(given)
    if given.keyword:
        own = isinstance(call, cst.Call) and isinstance(call.func, cst.Name) and not file.qualified(call)
        return given.keyword.value in ("device", "map_location") and not own
    called = (
        call.func.attr.value if isinstance(call, cst.Call) and isinstance(call.func, cst.Attribute) else ""
    )
    return called in ("to", "set_default_device", "Generator")


def _stand_in(edits: Edits, node: cst.BaseExpression) -> str:
    """The inputs' device, or its name where the text had a name and other code may count on that."""
    file = edits.file
    value = file.value_of(node)
    while isinstance(value, cst.IfExp):
        value = file.value_of(value.body)
    device, number = device_at(edits, node), _card_number(file, value)
    as_device = isinstance(value, cst.Call) or takes_device(file, node)
    if number is None:
        return device if as_device else f"{device}.type"
    card = f"{edits.spell('torch.device')}({device}.type, {number})"
    return card if as_device else f"str({card})"


def _card_number(file: SourceFile, device: cst.BaseExpression) -> str | None:
    """Code for the card that a device picks. The first and the current card stand for any."""
    match device:
        case cst.SimpleString(raw_value=text):
            return text.partition(":")[2].lstrip("0") or None
        case cst.FormattedString(parts=[_, cst.FormattedStringExpression(expression=number)]):
            return _chosen(file, number)
        case cst.Call(args=[first, *rest]):
            return _chosen(file, rest[0].value) if rest else _card_number(file, first.value)
    return None


def _chosen(file: SourceFile, number: cst.BaseExpression) -> str | None:
    value = file.value_of(number)
    current = isinstance(value, cst.Call) and "current_device" in {
        name.value for name in syntax.find(value, cst.Name)
    }
    return None if current or syntax.literal(number) == 0 else syntax.code(number)


def _moves_to(file: SourceFile, call: cst.Call) -> str | None:
    match call.func:
        case cst.Attribute(attr=cst.Name("cuda" | "xpu" as vendor)) if file.qualified(call) is None:
            return str(vendor)
    return None


def _move(edits: Edits, call: cst.Call) -> None:
    """`to` takes a device, a name or a card's number as `cuda` does."""
    given = syntax.argument(call, 0, "device")
    chosen = given is not None and syntax.literal(given, "code") not in (0, None)
    device = None if chosen else cst.Arg(syntax.expression(device_at(edits, call)))

    def change(new: cst.Call) -> cst.Call:
        kept = [each for each in new.args if each.keyword and each.keyword.value != "device"]
        arguments = [device, *kept] if device else new.args
        return new.with_changes(func=new.func.with_changes(attr=cst.Name("to")), args=arguments)

    edits.update(call, change)
