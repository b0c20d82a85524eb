"""Writes a file that holds a live function or class, and the kernels, constants and imports that it uses."""

import ast
import builtins
import contextlib
import inspect
import math
import sys
from collections.abc import Iterable
from typing import Any

import torch

from xeforge.errors import UsageError
from xeforge.notebook.origins import Definition, Statement, definition_of, importable_name

_MISSING = object()
_FRAMEWORKS = ("torch", "triton")


def gather(definitions: Iterable[Statement]) -> str:
    file = _File()
    for definition in definitions:
        file.add_statement(definition)
    return file.text()


class _File:
    def __init__(self) -> None:
        self._imports: set[str] = set()
        self._parts: list[str] = []  # each after whatever it uses
        self._settings: list[str] = []  # what was set on an object after the code that made it
        self._values: dict[str, Any] = {}
        self._begun: set[str] = set()

    def text(self) -> str:
        text = "\n".join(sorted(self._imports, key=lambda line: (line.startswith("from"), line))) + "\n"
        was_block = True
        for part in (*self._parts, *self._settings):
            is_block = part.startswith(("def ", "class ", "@"))
            text += "\n\n" * (is_block or was_block) + part + "\n"
            was_block = is_block
        return text.lstrip()

    def add_statement(self, statement: Statement) -> None:
        if statement.source not in self._begun:
            self._begun.add(statement.source)
            _check_defaults(statement)
            for name in statement.names:
                self._add_name(name, statement)
            self._parts.append(statement.source)

    def _add_name(self, name: str, user: Statement) -> None:
        value = user.closure.get(name, user.namespace.get(name, _MISSING))
        if name.startswith("__") or (value is _MISSING and hasattr(builtins, name)):
            return
        if name in self._values:
            if len({id(value), id(self._values[name])} - {id(_MISSING)}) > 1:
                raise UsageError(f"`{name}` means two things in the code given to refine. Rename one.")
            return
        self._values[name] = value
        if isinstance(value, torch.Tensor | torch.nn.Module):
            cause = f"`{_title(user)}` reads `{name}`, a {type(value).__name__} from outside itself"
            raise UsageError(f"{cause}. Pass it as an argument, or keep it in an nn.Module.")
        binding = user.binding(name)
        if not (
            self._add_definition(name, value, user, binding)
            or self._add_import(name, value, binding)
            or self._add_constant(name, value, binding)
        ):
            cause = f"`{_title(user)}` uses `{name}`, and refine cannot find the code that made it"
            raise UsageError(f"{cause}. Define it with `def`, `class`, `import` or a plain assignment.")
        for attribute in () if inspect.ismodule(value) else user.attributes_set(name):
            with contextlib.suppress(AttributeError, TypeError):
                self._settings.append(f"{name}.{attribute} = {self._spelt(getattr(value, attribute))}")

    def _add_definition(self, name: str, value: Any, user: Statement, binding: Statement | None) -> bool:
        definition = definition_of(value)
        if not (definition and definition.namespace is user.namespace and _title(definition) == name):
            return False
        self.add_statement(definition)
        # As in `kernel = triton.autotune(...)(kernel)`.
        if binding and isinstance(binding.node, ast.Assign) and name in binding.names:
            self.add_statement(binding)
        return True

    def _add_import(self, name: str, value: Any, binding: Statement | None) -> bool:
        match binding and binding.node:
            case (ast.Import() | ast.ImportFrom(level=0)) as node:
                aliases = [
                    each for each in node.names if (each.asname or each.name.partition(".")[0]) == name
                ]
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                line = f"{origin}import {', '.join(map(ast.unparse, aliases))}"
            case _ if inspect.ismodule(value):
                line = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
            case None | ast.ImportFrom() if found := importable_name(value):
                line = f"from {found[0]} import {found[1]}" + f" as {name}" * (name != found[1])
            case _:
                return False
        self._imports.add(line)
        return True

    def _add_constant(self, name: str, value: Any, binding: Statement | None) -> bool:
        """Its value now, since a later cell may have changed it; but what asks the machine must ask again."""
        is_assigned = binding and not isinstance(binding.node, ast.Import | ast.ImportFrom)
        if not (binding and _asks_framework(binding) and not isinstance(value, list | dict)):
            try:
                self._parts.append(f"{name} = {self._spelt(value)}")
                return True
            except TypeError:
                pass
        if binding and is_assigned:
            self.add_statement(binding)
        return bool(is_assigned)

    def _spelt(self, value: Any) -> str:
        """Raises TypeError for a value that has no spelling."""
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if kind is float and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or kind in (bool, int, float, str):
            return repr(value)
        if kind in (list, tuple):
            items = ", ".join(map(self._spelt, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is dict:
            return (
                f"{{{', '.join(f'{self._spelt(key)}: {self._spelt(each)}' for key, each in value.items())}}}"
            )
        if library == "numpy" and getattr(value, "shape", None) == ():
            return self._spelt(value.item())
        if library in _FRAMEWORKS:
            self._imports.add(f"import {library}")
        if kind in (torch.dtype, torch.device):
            return str(value) if kind is torch.dtype else f'torch.device("{value}")'
        if library == "triton":
            return self._spelt_for_triton(value)
        raise TypeError(kind)

    def _spelt_for_triton(self, value: Any) -> str:
        triton = sys.modules["triton"]
        if isinstance(value, triton.language.constexpr):
            return f"triton.language.constexpr({self._spelt(value.value)})"
        if type(value) is triton.language.dtype:
            return repr(value)
        if not isinstance(value, triton.Config):
            raise TypeError(type(value))
        usual = vars(triton.Config({}))
        given = {key: each for key, each in vars(value).items() if key != "kwargs" and each != usual[key]}
        options = "".join(f", {key}={self._spelt(each)}" for key, each in given.items())
        return f"triton.Config({self._spelt(value.kwargs)}{options})"


def _check_defaults(statement: Statement) -> None:
    """A default keeps the value that its constant had at the `def`; a new file would give it today's."""
    for parameter, name, held in statement.defaults:
        now = statement.namespace.get(name, held)
        if isinstance(held, int | float | str) and repr(now) != repr(held):
            cause = f"`{_title(statement)}` has the default {parameter}={held!r}, but `{name}` is now {now!r}"
            raise UsageError(f"{cause}. Run its definition again, or write the value in it.")


def _asks_framework(statement: Statement) -> bool:
    """As `DEVICE = "cuda" if torch.cuda.is_available() else "cpu"` does."""
    used = [statement.namespace.get(name) for name in statement.names if not hasattr(builtins, name)]
    return bool(used) and all(
        inspect.ismodule(each) and each.__name__.partition(".")[0] in _FRAMEWORKS for each in used
    )


def _title(statement: Statement) -> str:
    return (
        statement.node.name if isinstance(statement.node, Definition) else statement.source.partition("\n")[0]
    )
