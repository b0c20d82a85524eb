"""Has pytest run the tests of a module that is loaded already, with its marks, fixtures and conftest."""

import os
import types
from pathlib import Path
from typing import Any

import pytest

_OPTIONS = (
    *("-c", os.devnull, "--assert=plain", "--capture=no", "--tb=no", "-q", "--import-mode=importlib"),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:logging", "-p", "no:warnings"),
)


def run_pytest(module: types.ModuleType, path: Path, done: set[str]) -> list[str]:
    """Why tests failed or were skipped. Those named in `done` are left out."""
    faults: list[str] = []

    class Loaded(pytest.Module):  # type: ignore[misc]
        def _getobj(self) -> Any:
            return module

    class Plugin:
        def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> Any:
            return Loaded.from_parent(parent, path=module_path)

        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items[:] = [item for item in items if item.name not in done]

        def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
            if call.excinfo and not call.excinfo.errisinstance(AssertionError):
                faults.append(f"{path.name}::{item.name} raised {call.excinfo.exconly()[:200]}")

        def pytest_keyboard_interrupt(self) -> None:
            faults.append(f"{path.name} was stopped before its last test")

    if not path.is_file():  # pytest collects only files
        path = Path.cwd() / path.name
        path.touch()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    places = (f"--rootdir={path.parent}", f"--confcutdir={path.parent.parent}")
    status = pytest.main([str(path), *_OPTIONS, *places], plugins=[Plugin()])
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        faults.append(f"pytest could not run {path.name}")
    return faults
