"""Writes down one specialisation of a kernel, so that another Triton can compile it without the user's file.

Values are Python expressions in the words that `intel/foreign/front_end.py` defines.
"""

import ast
import json
import math
import types
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITCallable, JITFunction

_PORTABLE_PACKAGES = ("triton", "math", "typing", "builtins")


class UnportableError(Exception):
    """The kernel uses a value that cannot be carried to another process."""


def recipe(kernel: Any, signature: dict[str, Any], constants: dict[Any, Any], hints: dict[Any, Any]) -> str:
    """The same text for the same kernel, wherever it stands in whichever file."""
    writer = _Writer()
    parts = {
        "signature": writer.expression(signature),
        "constants": writer.expression(constants),
        "attributes": writer.expression(hints),
    }
    writer.expression(kernel)
    return json.dumps({"functions": writer.functions, **parts})


class _Writer:
    def __init__(self) -> None:
        self.functions: list[dict[str, Any]] = []  # each after those that it calls
        self._places: dict[int, int | None] = {}

    def expression(self, value: Any, members: frozenset[str] = frozenset()) -> str:
        """`members` are the attributes that may be read from the value, should it be a user's module."""
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, tl.constexpr):
            return f"tl.constexpr({self.expression(value.value)})"
        if type(value) is tl.dtype:
            return f"tl.dtype({value.name!r})"
        if type(value) in (tuple, list):
            items = "".join(f"{self.expression(item)}, " for item in value)
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if isinstance(value, dict):
            pairs = (f"{self.expression(key)}: {self.expression(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        return self._named(value, members)

    def _named(self, value: Any, members: frozenset[str]) -> str:
        is_module = isinstance(value, types.ModuleType)
        home = value.__name__ if is_module else getattr(value, "__module__", None) or ""
        if home.partition(".")[0] in _PORTABLE_PACKAGES and hasattr(value, "__name__"):
            return f"imported({home!r})" if is_module else f"imported({home!r}, {value.__name__!r})"
        if is_module:
            used = {name: getattr(value, name) for name in sorted(members) if hasattr(value, name)}
            return f"module({self.expression(used)})"
        if isinstance(value, JITCallable):
            return f"functions[{self._place_of(value)}]"
        raise UnportableError(f"it uses a {type(value).__name__}, which cannot be handed to another Triton")

    def _place_of(self, function: Any) -> int:
        if id(function) not in self._places:
            self._places[id(function)] = None
            self.functions.append(self._described(function))
            self._places[id(function)] = len(self.functions) - 1
        place = self._places[id(function)]
        if place is None:
            raise UnportableError(f"`{function.__name__}` calls itself")
        return place

    def _described(self, function: Any) -> dict[str, Any]:
        tree = function.parse()
        nodes = list(ast.walk(tree))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local = {node.id for node in names if isinstance(node.ctx, ast.Store)} | set(
            function.signature.parameters
        )
        visible = function.get_capture_scope()
        scope = {}
        for name in sorted({node.id for node in names} & visible.keys() - local):
            members = (
                node.attr
                for node in nodes
                if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == name
            )
            scope[name] = self.expression(visible[name], frozenset(members))
        decorator = "triton.constexpr_function"
        if isinstance(function, JITFunction):
            decorator = f"triton.jit(noinline={bool(function.noinline)})"
        # Unparsed, so that a changed comment does not cost a compile.
        return {
            "name": tree.body[0].name,
            "text": ast.unparse(tree) + "\n",
            "scope": scope,
            "decorator": decorator,
        }
