"""Lets a worker on a GPU reuse what has been compiled, which is where most of a port's time goes."""

import types
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import FileCacheManager
from triton.runtime.jit import JITCallable


def key_by_meaning() -> None:
    """Triton's key holds a kernel's line, which most edits move, but not its imports, types or defaults."""
    key_of = JITCallable.cache_key.fget

    def cache_key(kernel: Any) -> str:
        kernel.starting_line_number = 0
        known = kernel.fn.__globals__
        meanings = [_meaning(known[name]) for name in kernel.fn.__code__.co_names if name in known]
        return f"{key_of(kernel)}{meanings}{kernel.fn.__defaults__}"

    JITCallable.cache_key = property(cache_key)


def _meaning(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, types.FunctionType):
        return f"{value.__module__}.{value.__name__}"
    return str(value) if isinstance(value, triton.language.dtype) else ""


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
