"""Edits of a file's syntax tree as it loads: the local device for the one it names, and wider types."""

import ast
from typing import Any, get_args

from xeforge.facts import Vendor, item_bytes

_FLOAT_NAMES = {"half": 2, "float16": 2, "bfloat16": 2, "float": 4, "float32": 4}
_AUTOCAST_QUERIES = {
    "is_autocast_enabled": "is_autocast_enabled",
    "get_autocast_gpu_dtype": "get_autocast_dtype",
}


class Localise(ast.NodeTransformer):
    def __init__(self, vendors: set[str], local: str) -> None:
        self.vendors, self.local = vendors, local
        self._has_numbers = local in get_args(Vendor)  # the CPU and the meta device have none

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            vendor, colon, index = node.value.partition(":")
            if vendor in self.vendors and (not index or index.isdigit()):
                node.value = self.local + (colon + index if not index or self._has_numbers else "")
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        match node.values:
            case [ast.Constant(value=str(start)), ast.FormattedValue()] if start.endswith(":"):
                if start[:-1] in self.vendors and not self._has_numbers:
                    return ast.copy_location(ast.Constant(self.local), node)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Attribute(attr="to"), args=[ast.Constant(value=int()) as number]):
                number.value = number.value if self._has_numbers else self.local
        method = node.func
        if isinstance(method, ast.Attribute) and method.attr in self.vendors:
            method.attr, node.args, node.keywords = "to", [ast.Constant(self.local)], []
        elif ast.unparse(method) == "torch.device" and not self._has_numbers:
            del node.args[1:]  # tensors here have no index, and would not compare equal
        elif isinstance(method, ast.Attribute) and method.attr in _AUTOCAST_QUERIES:
            answers_for_cuda = "cuda" in self.vendors and not (node.args or node.keywords)
            if answers_for_cuda and self.local != "meta":
                method.attr, node.args = _AUTOCAST_QUERIES[method.attr], [ast.Constant(self.local)]
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:  # where the CPU stands in for the GPU, a file's fallback for the CPU is not taken
            case ast.Compare(ast.Attribute(attr="type"), [ast.Eq() | ast.NotEq()], [ast.Constant("cpu")]):
                if self.local == "cpu":
                    node.comparators = [ast.Constant("host")]
        return self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if node.arg == "pin_memory" and not self._has_numbers:
            node.value = ast.Constant(False)
        if node.arg == "device" and not self._has_numbers:
            match node.value:  # a card's number names no device here
                case ast.Constant(value=int()):
                    node.value = ast.Constant(self.local)
                case ast.Call(func=ast.Attribute(value=tensor, attr="get_device")):
                    node.value = ast.Attribute(tensor, "device", ast.Load())
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in self.vendors and isinstance(node.value, ast.Name) and node.value.id == "torch":
            return ast.copy_location(ast.Name(f"_local_{node.attr}", ast.Load()), node)
        if node.attr == "cpu" and ast.unparse(node.value) == "torch" and not self._has_numbers:
            return ast.copy_location(ast.Name("_local_cpu", ast.Load()), node)
        is_driver = node.attr == "active" and ast.unparse(node.value).rpartition(".")[2] == "driver"
        if is_driver and not self._has_numbers:
            return ast.copy_location(ast.Name("_local_driver", ast.Load()), node)
        if node.attr.startswith("is_") and node.attr[3:] in self.vendors:
            node.attr = f"is_{self.local}"
        return self.generic_visit(node)


class Widen(ast.NodeTransformer):
    """Replaces narrow floating-point types, in kernels and host code alike."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.narrow = {name for name, width in _FLOAT_NAMES.items() if width < item_bytes(dtype)}

    def visit_Call(self, node: ast.Call) -> Any:
        method = node.func
        if isinstance(method, ast.Attribute) and method.attr in self.narrow and not node.args:
            method.value = self.visit(method.value)
            method.attr = "double" if self.dtype == "float64" else "float"
            return node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in self.narrow:
            node.attr = self.dtype
        return self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if node.arg == "num_stages":  # wider tiles may no longer fit in shared memory
            node.value = ast.Constant(1)
        return self.generic_visit(node)
