"""Runs drivers once, in the trusted worker: scripts, pytest files, and a file's own tests."""

import ast
import contextlib
import functools
import importlib.util
import inspect
import os
import secrets
import signal
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from xeforge.problem import Call, TensorSpec
from xeforge.problem.harness import demonstrations, is_main_block, is_test, names_bound
from xeforge.problem.records import Driver, Recorded, Sibling
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.calls.choosing import Taken
from xeforge.runtime.inside.calls.leniency import Leniency
from xeforge.runtime.inside.calls.surroundings import Lookout
from xeforge.runtime.inside.calls.tap import Tap
from xeforge.runtime.inside.draws import seed_everything
from xeforge.runtime.inside.faults import explain
from xeforge.runtime.inside.loading import Importer
from xeforge.runtime.inside.recording import UNINITIALISED, dispatch
from xeforge.runtime.messages import Drive, Recording

_KEPT_BYTES = 2 << 30  # of earlier problems' calls


class _OutOfTime(KeyboardInterrupt):
    """pytest lets only this kind through."""


def drive(backend: Backend, request: Drive) -> Recording:
    folder = _new_folder(backend.setup.scratch / "calls")
    faults: list[str] = []
    doubts: list[str] = []
    calls: list[Call] = []
    for driver in request.drivers:
        if driver.is_fallback and calls:
            break
        session = _Session(backend, request, driver)
        with backend.lock.held(large=True):
            session.run(request.seconds / len(request.drivers))
        for taken in session.tap.calls:
            calls.append(_stored(taken, folder / f"{len(calls)}.pt", session.sets_device))
        faults += session.tap.faults
        doubts += session.leniency.doubts
    is_healthy = backend.is_healthy()
    return Recording(tuple(calls), tuple(dict.fromkeys(faults)), tuple(dict.fromkeys(doubts)), is_healthy)


class _Session(Importer):
    """One driver at work on a copy of the file that is loaded for it alone."""

    def __init__(self, backend: Backend, request: Drive, driver: Driver) -> None:
        super().__init__(backend, request.program, backend.device.type, driver.script.siblings)
        self._driver, self._is_own_driver = driver, self.is_own(driver.script.path)
        self._script = self.module if self._is_own_driver else types.ModuleType("xeforge_driver")
        self._locals = {self.module.__name__, self._script.__name__, "conftest"}
        self._ran: set[str] = set()
        self._lookout = Lookout(self.module, request.program.module.source, backend.device)
        self.tap = Tap(
            backend, self.module, self._lookout, lambda name: name.rpartition(".")[2] in self._locals
        )
        self.leniency = Leniency(lambda: self.tap.is_exact)

    def run(self, seconds: float) -> None:
        script = self._driver.script
        with self.active(), self.tap.listening(), self.leniency.applied(), self._as_a_script():
            try:
                with _deadline(seconds):
                    self.load()
                    if not self._is_own_driver:
                        sys.modules[self._script.__name__] = self._script
                        vars(self._script).update(EXAMPLES=self._driver.examples, KERNEL=self.module)
                        text = Sibling(script.name, script.path, script.source)
                        self._run_statements(self._script, *self.parsed(self._script, text))
                    self._run_tests()
            except _OutOfTime:
                self.tap.faults.append(f"{script.path.name} was stopped after {seconds:.0f} s")

    def execute(self, module: types.ModuleType, tree: ast.Module, file: str) -> None:
        if module is self.module:
            self._run_statements(module, tree, file)
        else:
            super().execute(module, tree, file)

    def _run_statements(self, module: types.ModuleType, tree: ast.Module, file: str) -> None:
        """One by one, so that each definition is tapped at once, and a failing test costs only itself."""
        is_script, shown = module is self._script, demonstrations(tree)
        vars(module).update(self.leniency.names)
        futures = [each for each in tree.body if getattr(each, "module", None) == "__future__"]
        for statement in tree.body:
            is_offered = module is self.module and statement not in shown
            if not (is_offered or is_script):
                continue
            # A function without parameters, such as `main`, makes its own data as a test does.
            takes_nothing = isinstance(statement, ast.FunctionDef) and not ast.unparse(statement.args)
            if not is_offered or takes_nothing or is_test(getattr(statement, "name", "")):
                statement = self.leniency.softened(statement)
            if is_main_block(statement):
                statement.test = _AsMain().visit(statement.test)  # type: ignore[attr-defined]
            code = compile(ast.Module([*futures, statement], []), file, "exec", dont_inherit=True)
            if is_offered:
                before = self._lookout.marks()
                exec(code, vars(module))
                self._lookout.credit_to_file(before)
                self.tap.attach(names_bound(statement))
            else:
                with self._noting():
                    exec(code, vars(module))
            if isinstance(statement, ast.FunctionDef) and is_test(statement.name):
                self._watch_test(module, statement.name)

    def _watch_test(self, module: types.ModuleType, name: str) -> None:
        if inspect.isfunction(test := vars(module).get(name)):

            @functools.wraps(test)
            def watched(*args: Any, **kwargs: Any) -> Any:
                self._ran.add(name)
                return test(*args, **kwargs)

            vars(module)[name] = watched

    def _run_tests(self) -> None:
        """Those that the script has not called itself. A parametrised one runs all the same."""
        members = vars(self._script)
        tests = {
            name: each
            for name, each in members.items()
            if is_test(name) and callable(each) and (name not in self._ran or hasattr(each, "pytestmark"))
        }
        suites = [
            each for each in members.values() if isinstance(each, type) and hasattr(each, "assertEqual")
        ]
        plain = [
            each
            for each in tests.values()
            if inspect.isfunction(each)
            and not hasattr(each, "pytestmark")
            and all(p.default is not p.empty for p in inspect.signature(each).parameters.values())
        ]
        needs_pytest = suites or len(plain) < len(tests) or (tests and "pytest" in members)
        if needs_pytest and importlib.util.find_spec("pytest"):
            from xeforge.runtime.inside.calls.testing import run_pytest

            self.tap.faults += run_pytest(self._script, self._driver.script.path, self._ran - tests.keys())
            return
        if needs_pytest:
            self.tap.faults.append(f"{self._driver.script.path.name} needs pytest, which is not installed")
        for test in plain:
            with self._noting():
                test()

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except _OutOfTime:
            raise
        except BaseException as error:  # it may exit, or ask pytest to skip it
            if not (isinstance(error, SystemExit) and not error.code):
                self.tap.faults.append(f"{self._driver.script.path.name} raised {explain(error)}")

    @contextlib.contextmanager
    def _as_a_script(self) -> Iterator[None]:
        """What a script expects to find. Nothing that it changes outlives it."""
        locate, set_device = importlib.util.spec_from_file_location, torch.set_default_device

        def located(name: str, location: Any = None, **options: Any) -> Any:
            spec = locate(name, location, **options)
            if spec and self.is_own(location or ""):
                spec.loader = self
            return spec

        def set_default_device(device: Any) -> None:
            self.sets_device = True
            set_device(device)

        seed_everything(0)
        torch.set_default_dtype(torch.float32)
        with (
            mock.patch.multiple(
                sys, argv=[str(self._driver.script.path)], path=[*sys.path], dont_write_bytecode=True
            ),
            mock.patch.dict(os.environ),
            mock.patch.object(importlib.util, "spec_from_file_location", located),
            mock.patch.object(torch, "set_default_device", set_default_device),
            _Zeroing(),  # type: ignore[no-untyped-call]
            contextlib.chdir(self._backend.setup.scratch),
            torch.enable_grad(),
        ):
            try:
                yield
            finally:
                set_device(None)
                torch.set_default_dtype(torch.float32)
                torch._C._set_deterministic_algorithms(False)  # the public setter imports Inductor


class _Zeroing(TorchDispatchMode):
    """Recorded bytes must not depend on what the memory held before."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = dispatch(func, args, kwargs or {})
        return result.zero_() if func.overloadpacket.__name__ in UNINITIALISED else result


class _AsMain(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.copy_location(ast.Constant("__main__"), node) if node.id == "__name__" else node


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _OutOfTime

    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)  # again and again, for a script that catches everything
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _stored(taken: Taken, file: Path, sets_device: bool) -> Call:
    torch.save(taken.parcel, file)
    # An axis is named by its recorded length, which a resized call still needs.
    tensors = tuple(
        TensorSpec(view.shape, view.dtype, axis_names=tuple(map(str, view.shape)))
        for view in taken.parcel.views
    )
    dtype = next((each.dtype for each in tensors if "float" in each.dtype), None)
    recorded = Recorded(file, taken.gradients, sets_device=sets_device)
    return Call(taken.entry, taken.entry, tensors, (), dtype, recorded=recorded)


def _new_folder(parent: Path) -> Path:
    """The latest recording stays whole, since a problem may be probed a second time and keep its first."""
    size, files = 0, sorted(parent.glob("*/*.pt"), key=lambda file: file.stat().st_mtime, reverse=True)
    latest = files[0].parent if files else None
    for file in files:
        size += file.stat().st_size
        if size > _KEPT_BYTES and file.parent != latest:
            file.unlink()
    folder = parent / secrets.token_hex(8)
    folder.mkdir(parents=True)
    return folder
