"""Imports a file and its siblings so that the device they name is the local one, and no test of theirs runs.

The syntax tree is edited, not torch: the code then runs at full speed and keeps its line numbers.
"""

import ast
import contextlib
import functools
import hashlib
import importlib
import os
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import get_args
from unittest import mock

import torch
from triton.runtime import _allocation

from xeforge.facts import Vendor
from xeforge.problem.harness import demonstrations, host_functions, is_main_block
from xeforge.problem.records import Sibling
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.block_pointers import with_block_pointers
from xeforge.runtime.inside.draws import seed_everything
from xeforge.runtime.inside.localising import Localise, Widen
from xeforge.runtime.inside.stand_in import StandIn, cuda_amp_for, driver_stand_in
from xeforge.runtime.messages import Program

_ANNOUNCE = "_announce_function"


def load(backend: Backend, program: Program, device: torch.device) -> types.ModuleType:
    return loaded(backend, program, device).module


def loaded(backend: Backend, program: Program, device: torch.device) -> "Importer":
    return _loaded(backend, replace(program, pairs=None), device.type)


@functools.lru_cache(maxsize=24)
def _loaded(backend: Backend, program: Program, local: str) -> "Importer":
    importer = Importer(backend, program, local)
    seed_everything(0)  # a table that is drawn at import must be the same in every process
    with (
        importer.active(),
        mock.patch.dict(os.environ, {"TRITON_INTERPRET": "1"} if program.elsewhere else {}),
        # The default would outlive this file, so it is noted here and holds only during the file's calls.
        mock.patch.object(torch, "set_default_device", lambda _: setattr(importer, "sets_device", True)),
    ):
        importer.load()
    importer.run_at_import = frozenset(importer.functions_run)
    return importer


class Importer(MetaPathFinder, Loader):
    """One program's modules. They are importable only while it is active: the next has its own."""

    def __init__(self, backend: Backend, program: Program, local: str, more: Sequence[Sibling] = ()) -> None:
        self._backend, self._program, self._local = backend, program, local
        file = program.module
        self._own = Sibling(file.name or file.path.stem, file.path, file.source)
        self._known = {each.name: each for each in (*more, *file.siblings, self._own)}
        self._imported: dict[str, types.ModuleType] = {}
        self._allocator = _allocation._NULL_ALLOCATOR  # one that another program set must not serve this one
        self._has_begun = False
        self._failure: Exception | None = None
        self.sets_device = False
        self.functions_run: set[str] = set()  # of an input's host functions
        self.run_at_import: frozenset[str] = frozenset()
        self.module = types.ModuleType(f"m{_digest(repr(program))}_{local}")
        sys.modules[self.module.__name__] = self.module  # dataclasses and torch.compile look it up

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        # The extension ended at torch 2.8 and raises on import beside a newer one.
        sys.modules.setdefault("intel_extension_for_pytorch", types.ModuleType("intel_extension_for_pytorch"))
        names = [name for name in self._known if name.partition(".")[0] not in sys.modules]
        sys.modules.update({name: self._imported[name] for name in names if name in self._imported})
        sys.meta_path.insert(0, self)
        allocator_before = _allocation._allocator.set(self._allocator)
        device = self._backend.device.type
        means_local = device != "cuda" and (self._program.any_vendor or self._backend.setup.vendor == "cuda")
        try:
            with (
                with_block_pointers() if self._program.is_input else contextlib.nullcontext(),
                cuda_amp_for(device) if means_local else contextlib.nullcontext(),
            ):
                yield
        finally:
            sys.meta_path.remove(self)
            self._allocator = _allocation._allocator.get()
            _allocation._allocator.reset(allocator_before)
            self._imported |= {name: sys.modules.pop(name) for name in names if name in sys.modules}

    def load(self) -> None:
        """Its package goes first, as in any import, and may itself import the file."""
        if (package := self._own.name.rpartition(".")[0]) in self._known:
            importlib.import_module(package)
        if not self._has_begun:
            if self._own.is_package:
                self.module.__path__ = [str(self._own.path.parent)]
            sys.modules.setdefault(self._own.name, self.module)
            self._execute_own()
        if self._failure:
            raise self._failure

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if (sibling := self._known.get(name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=str(sibling.path), is_package=sibling.is_package)
        if sibling.is_package:
            spec.submodule_search_locations = [str(sibling.path.parent)]
        return spec

    def create_module(self, spec: ModuleSpec) -> types.ModuleType | None:
        return self.module if self.is_own(spec.origin or "") else None

    def exec_module(self, module: types.ModuleType) -> None:
        if module is self.module:
            if not self._has_begun:
                self._execute_own()
            return
        sibling = self._known[module.__name__]
        # A package may import much that the file does not need, and that is not installed here.
        with contextlib.suppress(*([Exception] if sibling.is_package else [])):
            self.execute(module, *self.parsed(module, sibling))

    def is_own(self, path: Path | str) -> bool:
        return os.path.realpath(path) == os.path.realpath(self._own.path)

    def execute(self, module: types.ModuleType, tree: ast.Module, file: str) -> None:
        if skipped := [each for each in demonstrations(tree) if not is_main_block(each)]:
            _Without(skipped).visit(tree)
        if module is self.module and self._program.is_input:
            vars(module)[_ANNOUNCE] = self.functions_run.add
            _announce_functions(tree)
        exec(compile(tree, file, "exec", dont_inherit=True), vars(module))

    def parsed(self, module: types.ModuleType, text: Sibling) -> tuple[ast.Module, str]:
        """The edited tree, and the file that holds its text. `module` gets the names that the edits use."""
        backend, program, local, source = self._backend, self._program, self._local, text.source
        if program.widened_to:
            source = ast.unparse(Widen(program.widened_to).visit(ast.parse(source)))
        # Triton reads a kernel's text from its file. Lines are reported only from the file under test.
        folder = backend.modules if module is self.module else backend.modules.with_name("siblings")
        folder.mkdir(exist_ok=True)
        file = folder / f"m{_digest(source)}.py"
        file.write_text(source, encoding="utf-8")

        target = backend.setup.vendor
        is_ported = module is self.module and not program.any_vendor
        vendors = {*([target] if is_ported else get_args(Vendor))} - {local}
        tree = ast.parse(source, str(file))
        # A file that knows the target's vendor too chooses by availability, and must not be misled.
        knows_target = any(isinstance(node, ast.Attribute) and node.attr == target for node in ast.walk(tree))
        for vendor in vendors:
            setattr(module, f"_local_{vendor}", StandIn(backend, local, vendor == target or not knows_target))
        vars(module).update(
            __file__=str(text.path),
            __package__=text.name if text.is_package else text.name.rpartition(".")[0],
            _local_cpu=StandIn(backend, local, available=True),  # a port's back end here, in the card's place
            _local_driver=driver_stand_in(backend, local),
        )
        return ast.fix_missing_locations(Localise(vendors, local).visit(tree)), str(file)

    def _execute_own(self) -> None:
        self._has_begun = True
        try:
            self.execute(self.module, *self.parsed(self.module, self._own))
        except Exception as error:
            self._failure = error
            raise


class _Without(ast.NodeTransformer):
    def __init__(self, statements: list[ast.stmt]) -> None:
        self._statements = statements

    def visit(self, node: ast.AST) -> ast.AST:
        return ast.copy_location(ast.Pass(), node) if node in self._statements else self.generic_visit(node)


def _announce_functions(tree: ast.Module) -> None:
    for name, function in host_functions(tree):
        call = ast.Expr(ast.Call(ast.Name(_ANNOUNCE, ast.Load()), [ast.Constant(name)], []))
        function.body.insert(ast.get_docstring(function) is not None, ast.copy_location(call, function))
    ast.fix_missing_locations(tree)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
