"""Finds the text that made a live object: in its file, or in a notebook's cells."""

import ast
import contextlib
import inspect
import linecache
import symtable
import sys
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Definition = ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    text: str  # of the whole file or cell
    namespace: dict[str, Any]  # the globals that it ran in
    closure: Mapping[str, Any]
    defaults: tuple[tuple[str, str, Any], ...] = ()  # a parameter, the global behind its default, that value

    @property
    def source(self) -> str:
        """With its decorators and comments, and moved to the left margin."""
        node = self.node
        if not isinstance(node, Definition):
            return ast.get_source_segment(self.text, node) or ""
        lines = self.text.split("\n")[_first_line(node) - 1 : node.end_lineno]
        margin = lines[0][: node.col_offset]
        return "\n".join(line.removeprefix(margin) for line in lines)

    @property
    def names(self) -> list[str]:
        """Those that it reads from outside itself, in order of appearance."""
        top = symtable.symtable(self.source, "<statement>", "exec")
        read = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_referenced()}
        scopes = top.get_children()
        for scope in scopes:
            scopes += scope.get_children()
            read |= {each.get_name() for each in scope.get_symbols() if each.is_global()}
        found = (node.id for node in ast.walk(self.node) if isinstance(node, ast.Name))
        return [name for name in dict.fromkeys(found) if name in read]

    def attributes_set(self, name: str) -> list[str]:
        """Those that a cell or the script assigns at its top level, as `settings.eps = 1e-3` does."""
        found = []
        for text in (*self.namespace.get("_ih", ()), self.text):
            with contextlib.suppress(SyntaxError, ValueError):
                for node in _statements(ast.parse(text), None) if f"{name}." in text else ():
                    for target in getattr(node, "targets", None) or [getattr(node, "target", None)]:
                        match target:
                            case ast.Attribute(value=ast.Name(id=owner), attr=attribute) if owner == name:
                                found.append(attribute)
        return list(dict.fromkeys(found))

    def binding(self, name: str) -> "Statement | None":
        """The last statement that bound the name: around this one, else in the latest cell that did."""
        history = self.namespace.get("_ih", ())  # IPython's list of the cells that have run
        places = [(text, None) for text in (*reversed(history), self.text)]
        for text, line in ([(self.text, self.node.lineno)] if self.node.col_offset else []) + places:
            with contextlib.suppress(SyntaxError, ValueError):
                nodes = [node for node in _statements(ast.parse(text), line) if name in _bound(node)]
                if nodes:
                    return Statement(nodes[-1], text, self.namespace, self.closure)
        return None


def plain_function(value: Any) -> types.FunctionType | None:
    """The Python function inside Triton's decorators, and others'."""
    for _ in range(16):
        if inspect.isfunction(value) and not hasattr(value, "__wrapped__"):
            return value
        if isinstance(value, type | types.ModuleType):
            break
        inner = (getattr(value, name, None) for name in ("__func__", "__wrapped__", "fn", "fget"))
        value = next((each for each in inner if each is not None), None)
    return None


def definition_of(value: Any) -> Statement | None:
    """The `def` or `class` that made it. None for a lambda, and where Python kept no text."""
    is_class = isinstance(value, type)
    functions = list(filter(None, map(plain_function, vars(value).values() if is_class else [value])))
    closure = {name: held for function in functions for name, held in _closure(function)}
    for function in functions:
        code = function.__code__
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        with contextlib.suppress(SyntaxError):
            for node in reversed(list(ast.walk(ast.parse(text)))):
                if (
                    isinstance(node, ast.ClassDef if is_class else ast.FunctionDef)
                    and node.name == (value.__name__ if is_class else code.co_name)
                    and _first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)
                ):
                    defaults = tuple(each for live in functions for each in _global_defaults(node, live))
                    return Statement(node, text, function.__globals__, closure, defaults)
    return None


def importable_name(value: Any) -> tuple[str, str] | None:
    """The module and the name under which another process would find it."""
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", None)
    is_there = isinstance(name, str) and getattr(sys.modules.get(module), name, None) is value
    return (module, str(name)) if is_there and module != "__main__" else None


def _closure(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not filled yet
            yield name, cell.cell_contents


def _global_defaults(node: ast.stmt, function: types.FunctionType) -> Iterator[tuple[str, str, Any]]:
    parameters = inspect.signature(function).parameters
    members = node.body if isinstance(node, ast.ClassDef) else [node]
    own = {name for each in members for name in _bound(each)}
    for each in () if node.col_offset else members:  # inside a function, the name may be a local
        if isinstance(each, ast.FunctionDef) and each.name == function.__name__:
            given = each.args
            last = zip(given.args[::-1], given.defaults[::-1], strict=False)
            for parameter, default in (*last, *zip(given.kwonlyargs, given.kw_defaults, strict=True)):
                if isinstance(default, ast.Name) and default.id not in own and parameter.arg in parameters:
                    yield parameter.arg, default.id, parameters[parameter.arg].default


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))


def _statements(node: ast.AST, line: int | None) -> Iterator[ast.stmt]:
    """Those at the top level and, given a line, those before it in the functions around it."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt) or (line and child.lineno >= line):
            continue
        yield child
        is_around = bool(line and line <= (child.end_lineno or 0))
        if is_around or isinstance(child, ast.With | ast.Try):
            yield from _statements(child, line)


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.Assign(targets=targets):
            parts = (part for target in targets for part in ast.walk(target))
            return [
                part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
            ]
    return []
