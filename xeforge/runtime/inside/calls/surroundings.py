"""What a driver has set by the time of a call, beside its arguments: globals, autocast and the like."""

import ast
import contextlib
import os
import types
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import torch
import triton
import triton.language as tl
from torch.utils._pytree import tree_flatten
from triton.runtime import _allocation

from xeforge.problem.harness import globals_behind

_VALUES = (type(None), bool, int, float, str, torch.dtype, torch.device, tl.dtype, tl.constexpr)
_ALLOCATOR = ("allocator", "")

Key = tuple[str, str]  # a kind of setting, and its name


@dataclass(frozen=True)
class Surroundings:
    globals: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    autocast_dtype: torch.dtype | None = None
    default_dtype: torch.dtype | None = None
    has_allocator: bool = False

    @contextlib.contextmanager
    def applied(self, module: types.ModuleType, device: torch.device) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(_overlaid(vars(module), self.globals))
            stack.enter_context(_overlaid(os.environ, self.environment))
            if self.default_dtype:
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(self.default_dtype)
            if self.has_allocator:
                stack.callback(triton.set_allocator, _allocation._allocator.get())
                triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))
            yield

    def autocast(self, device: torch.device) -> contextlib.AbstractContextManager[Any]:
        """For the forward pass alone. The oracle in wider types does without."""
        if self.autocast_dtype is None or self.autocast_dtype.itemsize > 2:
            return contextlib.nullcontext()
        if device.type == "meta":
            raise NotImplementedError("autocast does not act on meta tensors")  # so real ones are traced
        return torch.autocast(device.type, self.autocast_dtype, cache_enabled=False)


class Lookout:
    """Tells what the driver has set from what the file sets itself, which a candidate must still do."""

    def __init__(self, module: types.ModuleType, source: str, device: torch.device) -> None:
        tree = ast.parse(source)
        self._module, self._device, self._behind = module, device, globals_behind(tree)
        self._names = {name for names in self._behind.values() for name in names}
        self._words = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        self._as_left = self.marks()

    def marks(self) -> dict[Key, object]:
        return {key: _mark(value) for key, value in self._settings().items()}

    def credit_to_file(self, before: dict[Key, object]) -> None:
        """Whatever has changed since those marks."""
        self._as_left |= {key: mark for key, mark in self.marks().items() if mark != before.get(key)}

    def surroundings(self, entry: str) -> Surroundings:
        changed = {
            key: value for key, value in self._settings().items() if _mark(value) != self._as_left.get(key)
        }
        read, device = self._behind.get(entry.partition(".")[0], set()), self._device.type
        return Surroundings(
            {name: value for (kind, name), value in changed.items() if kind == "global" and name in read},
            {name: value for (kind, name), value in changed.items() if kind == "variable"},
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None,
            None if torch.get_default_dtype() == torch.float32 else torch.get_default_dtype(),
            _ALLOCATOR in changed,
        )

    def _settings(self) -> dict[Key, Any]:
        """The globals that the file reads and that hold data, and the environment variables that it names."""
        held = vars(self._module)
        return {
            **{
                ("global", name): held[name]
                for name in sorted(self._names & held.keys())
                if _is_data(held[name])
            },
            **{("variable", name): value for name, value in os.environ.items() if name in self._words},
            _ALLOCATOR: _allocation._allocator.get(),
        }


def _is_data(value: object) -> bool:
    return all(isinstance(leaf, (*_VALUES, torch.Tensor)) for leaf in tree_flatten(value)[0])


def _mark(value: object) -> object:
    """It changes with the value, also where a list or a dict is edited in place."""
    leaves, structure = tree_flatten(value)
    return structure, [repr(leaf) if isinstance(leaf, _VALUES) else id(leaf) for leaf in leaves]


@contextlib.contextmanager
def _overlaid(mapping: MutableMapping[str, Any], values: dict[str, Any]) -> Iterator[None]:
    """Other keys keep whatever they are given meanwhile."""
    before = {key: mapping[key] for key in values if key in mapping}
    mapping.update(values)
    try:
        yield
    finally:
        for key in values:
            mapping.pop(key, None)
        mapping.update(before)
