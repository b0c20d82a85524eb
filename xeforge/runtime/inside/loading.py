"""Imports a file so that the device it names is the local one.

The syntax tree is edited, not torch: the code then runs at full speed and keeps its line numbers.
"""

import ast
import contextlib
import functools
import hashlib
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args
from unittest import mock

import torch

from xeforge.facts import Vendor, item_bytes
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.stand_in import StandIn, driver_stand_in
from xeforge.runtime.messages import Program

_FLOAT_NAMES = {"half": 2, "float16": 2, "bfloat16": 2, "float": 4, "float32": 4}


def load(backend: Backend, program: Program, device: torch.device) -> types.ModuleType:
    module = program.module
    return _load(
        backend,
        module.source,
        module.path,
        device.type,
        program.any_vendor,
        program.widened_to,
        program.elsewhere,
    )


@functools.lru_cache(maxsize=24)
def _load(
    backend: Backend,
    source: str,
    path: Path,
    local: str,
    any_vendor: bool,
    widened_to: str | None,
    elsewhere: bool,
) -> types.ModuleType:
    if widened_to:
        source = ast.unparse(_Widen(widened_to).visit(ast.parse(source)))
    # Triton reads a kernel's text from its file.
    file = backend.modules / f"m{hashlib.sha256(source.encode()).hexdigest()[:16]}.py"
    file.write_text(source, encoding="utf-8")

    target = backend.setup.vendor
    vendors = {*(get_args(Vendor) if any_vendor else [target])} - {local}
    tree = ast.parse(source, str(file))
    # A file that knows the target's vendor too chooses by availability, and must not be misled.
    knows_target = any(isinstance(node, ast.Attribute) and node.attr == target for node in ast.walk(tree))
    module = types.ModuleType(f"{file.stem}_{local}")
    module.__file__ = str(file)
    for vendor in vendors:
        setattr(module, f"_local_{vendor}", StandIn(backend, local, vendor == target or not knows_target))
    vars(module).update(_local_driver=driver_stand_in(backend, local), _sets_default_device=False)
    tree = ast.fix_missing_locations(_Localise(vendors, local).visit(tree))
    sys.modules[module.__name__] = module  # dataclasses and torch.compile look it up while it runs
    with (
        _siblings(path.parent),
        mock.patch.dict(os.environ, {"TRITON_INTERPRET": "1"} if elsewhere else {}),
        # The default would outlive this file, so it is noted here and holds only during the file's calls.
        mock.patch.object(
            torch, "set_default_device", lambda _: vars(module).update(_sets_default_device=True)
        ),
    ):
        exec(compile(tree, str(file), "exec", dont_inherit=True), vars(module))
    return module


@contextlib.contextmanager
def _siblings(folder: Path) -> Iterator[None]:
    """Let a file import its neighbours, and keep them from the next file, which may have its own."""
    before = set(sys.modules)
    # The extension ended at torch 2.8 and raises on import beside a newer one.
    sys.modules.setdefault("intel_extension_for_pytorch", types.ModuleType("intel_extension_for_pytorch"))
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - before:
            if Path(vars(sys.modules[name]).get("__file__") or "").parent == folder:
                del sys.modules[name]


class _Localise(ast.NodeTransformer):
    def __init__(self, vendors: set[str], local: str) -> None:
        self.vendors, self.local = vendors, local

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            vendor, colon, index = node.value.partition(":")
            if vendor in self.vendors and (not index or index.isdigit()):
                node.value = self.local + (
                    colon + index if not index or self.local in get_args(Vendor) else ""
                )
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        method = node.func
        if isinstance(method, ast.Attribute) and method.attr in self.vendors:
            method.attr, node.args, node.keywords = "to", [ast.Constant(self.local)], []
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr in self.vendors and isinstance(node.value, ast.Name) and node.value.id == "torch":
            return ast.copy_location(ast.Name(f"_local_{node.attr}", ast.Load()), node)
        is_driver = node.attr == "active" and ast.unparse(node.value).rpartition(".")[2] == "driver"
        if is_driver and self.local not in get_args(Vendor):
            return ast.copy_location(ast.Name("_local_driver", ast.Load()), node)
        if node.attr.startswith("is_") and node.attr[3:] in self.vendors:
            node.attr = f"is_{self.local}"
        return self.generic_visit(node)


class _Widen(ast.NodeTransformer):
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
