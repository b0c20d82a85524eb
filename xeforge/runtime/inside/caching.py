"""Lets a worker on a GPU reuse what has been compiled, which is where most of a port's time goes."""

import types
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.runtime.cache import FileCacheManager
from triton.runtime.jit import JITCallable


def key_by_meaning() -> None:
    """Triton's key holds a kernel's line, which most edits move, but not its imports, types or defaults."""
    key_of = JITCallable.cache_key.fget

    def cache_key(kernel: Any) -> str:
        kernel.starting_line_number = 0
        return f"{key_of(kernel)}{_meanings(kernel.fn)}{kernel.fn.__defaults__}"

    JITCallable.cache_key = property(cache_key)


def _meanings(function: types.FunctionType) -> list[str]:
    """Of what it reads from outside, by a name or as an attribute of one."""
    names, known = function.__code__.co_names, function.__globals__
    values = [known[name] for name in names if name in known]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    owners = [getattr(value, "__dict__", {}) for value in values if not isinstance(value, JITCallable)]
    return list(map(_meaning, [*values, *(own[name] for own in owners for name in names if name in own)]))


def _meaning(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, types.FunctionType):
        return f"{value.__module__}.{value.__name__}"
    return str(value) if isinstance(value, (tl.dtype, tl.constexpr, int, float, str)) else ""


def read_through(trusted: Path) -> None:
    """What the judge compiled for the original serves a candidate too. Nothing goes the other way."""

    class Layered(FileCacheManager):  # type: ignore[misc]
        def get_file(self, filename: str) -> Any:
            return super().get_file(filename) or self._trusted().get_file(filename)

        def get_group(self, filename: str) -> Any:
            return super().get_group(filename) or self._trusted().get_group(filename)

        def _trusted(self) -> Any:
            reader = FileCacheManager(self.key)
            reader.cache_dir = str(trusted / self.key)
            return reader

    triton.knobs.cache.manager_class = Layered
