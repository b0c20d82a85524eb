"""The value that host code has on each vendor's GPU, where the vendor alone decides it."""

import functools
from typing import Any

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_UNKNOWN = object()
_MOST_STEPS = 12
# Triton's own predicates, whose names the projects built on it have taken over.
_PREDICATES = {"is_cuda": "cuda", "is_xpu": "xpu", "is_hip": "hip", "is_rocm": "hip"}


@functools.lru_cache(maxsize=2048)
def truth(file: SourceFile, test: cst.BaseExpression, vendor: str) -> bool | None:
    """None where more than the vendor decides. `vendor` is "cuda", "xpu" or "hip"."""
    value = _Evaluator(file, vendor).value(test)
    return None if value is _UNKNOWN else bool(value)


def names_own_device(file: SourceFile, device: cst.BaseExpression, vendor: str) -> bool:
    return bool(_Evaluator(file, vendor).value(device) == vendor)


def on_nvidia_alone(file: SourceFile, test: cst.BaseExpression) -> bool | None:
    """Its value there, if it has the other value everywhere else. PyTorch's `is_cuda` holds on AMD's too."""
    there = truth(file, test, "cuda")
    apart = there is not None and all(truth(file, test, other) is (not there) for other in ("xpu", "hip"))
    return there if apart else None


class _Evaluator:
    """A device stands for its type."""

    def __init__(self, file: SourceFile, vendor: str) -> None:
        self.file, self.vendor, self.depth = file, vendor, 0
        self.device_type = "xpu" if vendor == "xpu" else "cuda"

    def value(self, node: cst.BaseExpression) -> Any:
        self.depth += 1
        value = _UNKNOWN if self.depth > _MOST_STEPS else self._value(node)
        self.depth -= 1
        return value

    def _value(self, node: cst.BaseExpression) -> Any:
        match node:
            case cst.Name(value="None"):
                return None
            case cst.Name() if (value := self.file.definition(node)) and not isinstance(value, cst.Name):
                return self.value(value)
            case cst.SimpleString() | cst.FormattedString():
                return vendors.named_vendor(node) or syntax.literal(node, _UNKNOWN)
            case cst.Tuple() | cst.List() | cst.Set():
                values = [self.value(each.value) for each in node.elements]
                return _UNKNOWN if _UNKNOWN in values or not values else values
            case cst.UnaryOperation(operator=cst.Not()):
                return value if (value := self.value(node.expression)) is _UNKNOWN else not value
            case cst.BooleanOperation():
                deciding = isinstance(node.operator, cst.Or)
                known = [bool(v) for v in map(self.value, (node.left, node.right)) if v is not _UNKNOWN]
                return deciding if deciding in known else not deciding if len(known) == 2 else _UNKNOWN
            case cst.IfExp():
                test = self.value(node.test)
                return test if test is _UNKNOWN else self.value(node.body if test else node.orelse)
            case cst.Comparison(comparisons=[only]):
                return self._compare(node.left, only)
            case cst.Attribute():
                return self._attribute(node)
            case cst.Call():
                return self._call(node)
        return _UNKNOWN

    def _compare(self, left: cst.BaseExpression, target: cst.ComparisonTarget) -> Any:
        if not isinstance(
            target.operator, cst.Equal | cst.NotEqual | cst.Is | cst.IsNot | cst.In | cst.NotIn
        ):
            return _UNKNOWN
        if (second := self.value(target.comparator)) is _UNKNOWN:
            return _UNKNOWN
        if (first := self.value(left)) is _UNKNOWN:
            if not vendors.mentioned(target.comparator):
                return _UNKNOWN
            first = self.device_type  # what is compared with a vendor's name is the one in use
        plain = all(
            syntax.literal(self.file.value_of(each), _UNKNOWN) is not _UNKNOWN
            for each in (left, target.comparator)
        )
        if plain or "cpu" in (first, second):  # a switch that someone may turn; a tensor that may be anywhere
            return _UNKNOWN
        member = isinstance(target.operator, cst.In | cst.NotIn) and isinstance(second, list)
        found = first in second if member else first == second
        return found is isinstance(target.operator, cst.Equal | cst.Is | cst.In)

    def _attribute(self, node: cst.Attribute) -> Any:
        name = node.attr.value
        if self.file.qualified(node.value) == "torch.version" and name in ("cuda", "xpu", "hip"):
            return name if name == self.vendor else None
        if name == "backend" and vendors.is_target(self.file, node.value):
            return self.vendor
        if name in ("is_cuda", "is_xpu"):
            return name == f"is_{self.device_type}"
        if name == "type":
            device = self.value(node.value)
            return self.device_type if device is _UNKNOWN else device
        return self.device_type if name == "device" and syntax.dotted(node) != "self.device" else _UNKNOWN

    def _call(self, call: cst.Call) -> Any:
        file = self.file
        called = (syntax.dotted(call.func) or "").rpartition(".")[2]
        if (member := vendors.vendor_member(file, call)) and member[1] == "is_available":
            return member[0] == self.device_type
        if vendors.asks_driver(file, call, "get_active_torch_device"):
            return self.device_type
        if file.qualified(call) and called in _PREDICATES and not call.args:
            return _PREDICATES[called] == self.vendor
        match call:
            case cst.Call(args=[first, *_]) if file.qualified(call) == "torch.device":
                return self.value(first.value)
            case cst.Call(func=cst.Name("bool" | "str"), args=[only]):
                return self.value(only.value)
            case cst.Call(func=cst.Name("all" | "any"), args=[cst.Arg(value=each)]) if hasattr(each, "elt"):
                return self.value(each.elt)
            case cst.Call(func=cst.Name("hasattr")) if vendors.vendor_test(file, call):
                return True
            case cst.Call(func=cst.Attribute(attr=cst.Name("startswith"))) if vendors.vendor_test(file, call):
                return vendors.mentioned(call.args[0]) == {self.device_type}
            case cst.Call(func=cst.Name()) if result := returned(file, call):
                return self.value(result)
        return _UNKNOWN


def returned(file: SourceFile, call: cst.Call) -> cst.BaseExpression | None:
    """What a call gives, if it is of a plain function of this file that has one `return`."""
    writes = file.writes(syntax.dotted(call.func) or "")
    function = file.parent(writes[0]) if len(writes) == 1 else None
    if not isinstance(function, cst.FunctionDef) or function.name.value in file.kernels:
        return None
    returns = syntax.find(function.body, cst.Return)
    return returns[0].value if len(returns) == 1 else None
