"""Changes to a parsed file, gathered first and applied together, so that nodes keep their identity."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import SourceFile, parsed
from xeforge.source.snippets import Snippet

Statements = str | cst.BaseStatement | Sequence[cst.BaseStatement]

_CUSTOMARY_ALIASES = {"triton.language": "tl"}


class Edits(cst.CSTTransformer):
    """Every method takes nodes of `file.module`. It is true once it holds a change."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self._changes: dict[cst.CSTNode, list[Callable[[Any], Any]]] = defaultdict(list)
        self._before: dict[cst.CSTNode, list[cst.BaseStatement]] = defaultdict(list)
        self._after: dict[cst.CSTNode, list[cst.BaseStatement]] = defaultdict(list)
        self._instead: dict[cst.CSTNode, list[cst.BaseStatement]] = {}
        self._imports: dict[str, None] = {}
        self._snippets: dict[Snippet, None] = {}

    def __bool__(self) -> bool:
        return bool(self._changes or self._before or self._after or self._instead)

    def update(self, node: syntax.Node, change: Callable[[syntax.Node], cst.CSTNode]) -> None:
        """Pass a node through `change`, after the edits below it were made."""
        self._changes[node].append(change)

    def replace(self, node: cst.CSTNode, new: cst.CSTNode | Statements) -> None:
        """Exchange an expression, or a statement for one or several. A statement's comments stay."""
        if isinstance(node, cst.BaseStatement):
            self._instead[node] = _as_statements(new)
        else:
            value: Any = syntax.expression(new) if isinstance(new, str) else new
            self.update(node, lambda _: value)

    def remove(self, statement: cst.BaseStatement) -> None:
        """Delete a statement. Comments above it go too, unless they head a paragraph that continues."""
        self._instead[statement] = []

    def insert_before(self, statement: cst.BaseStatement, new: Statements) -> None:
        self._before[statement] += _as_statements(new)

    def insert_after(self, statement: cst.BaseStatement, new: Statements) -> None:
        self._after[statement] += _as_statements(new)

    def spell(self, qualified: str) -> str:
        """How this file writes a name such as `triton.language.load`, importing its module if need be."""
        known = sorted(self.file.imports.items(), key=lambda entry: -len(entry[1]))
        for local, origin in known:
            if f"{qualified}.".startswith(f"{origin}."):
                return local + qualified.removeprefix(origin)
        for module, alias in _CUSTOMARY_ALIASES.items():
            if f"{qualified}.".startswith(f"{module}."):
                self._imports[f"import {module} as {alias}"] = None
                return alias + qualified.removeprefix(module)
        self.need_import(qualified.partition(".")[0])
        return qualified

    def spell_import(self, qualified: str) -> str:
        """The local name of a module that has to be imported itself, as a package's attribute will not do."""
        package, _, name = qualified.rpartition(".")
        for local, origin in self.file.imports.items():
            if origin == qualified:
                return local
        local = syntax.fresh_name(name, self.file.names)
        self._imports[f"from {package} import {name}" + ("" if local == name else f" as {local}")] = None
        return local

    def need_import(self, module: str) -> None:
        """Make a top-level module available under its own name."""
        opening = itertools.takewhile(lambda line: not _is_definition(line), self.file.module.body)
        in_time = module in syntax.names_written(*filter(_is_import, opening))
        if self.file.imports.get(module) != module or not in_time:
            self._imports[f"import {module}"] = None

    def need(self, snippet: Snippet) -> str:
        """Define a snippet below the imports, once. Returns the name that it defines."""
        if not self.file.writes(snippet.name):
            self._snippets[snippet] = None
            for module in snippet.imports:
                self.need_import(module)
        return snippet.name

    def apply(self) -> str:
        module = self.file.module.visit(self)
        return module.with_changes(body=self._with_preamble(list(module.body))).code

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(original_node, cst.IndentedBlock | cst.Module):
            body = self._block(original_node.body, updated_node.body)
            updated_node = updated_node.with_changes(body=body)
        for change in self._changes.get(original_node, ()):
            updated_node = change(updated_node)
        return updated_node

    def _block(self, originals: Sequence[Any], updates: Sequence[Any]) -> list[Any]:
        body: list[Any] = []
        orphaned: list[cst.EmptyLine] = []  # the lines above statements that were just removed
        for original, updated in zip(originals, updates, strict=True):
            above = list(updated.leading_lines)
            if not above:
                ends = isinstance(syntax.simple(updated), cst.Return)
                above = [line for line in orphaned if not (ends and line.comment)]
            new = [updated.with_changes(leading_lines=())]
            if original in self._instead:
                new = _with_trailing_comment(self._instead[original], updated)
            new = [*self._before.get(original, ()), *new, *self._after.get(original, ())]
            if not new:
                whole = not isinstance(original, cst.SimpleStatementLine)
                orphaned = [line for line in above if not (whole and line.comment)]
                continue
            if not body and updated is not updates[0]:
                above = above[next((i for i, line in enumerate(above) if line.comment), len(above)) :]
            body += [new[0].with_changes(leading_lines=[*above, *new[0].leading_lines]), *new[1:]]
            orphaned = []
        return body

    def _with_preamble(self, body: list[Any]) -> list[Any]:
        """New imports join the file's first run of imports, and snippets follow it."""
        start = int(self.file.module.get_docstring() is not None)
        start = next((index for index, line in enumerate(body) if _is_import(line)), start)
        imports = list(itertools.takewhile(_is_import, body[start:]))
        rest = body[start + len(imports) :]
        for text in self._imports:
            imports = _with_import(imports, syntax.statements(text)[0])
        # Set-up code may stand between imports, and a snippet's decorator may need the later ones.
        new = {each.name for each in self._snippets}
        setup = itertools.takewhile(
            lambda line: not _is_definition(line) and new.isdisjoint(syntax.names_read(line)), rest
        )
        end = max((place for place, line in enumerate(setup, 1) if _is_import(line)), default=0)
        imports, rest = [*imports, *rest[:end]], rest[end:]
        if self._snippets and rest:
            blank, comments = cst.EmptyLine(), [line for line in rest[0].leading_lines if line.comment]
            rest[0] = rest[0].with_changes(leading_lines=[blank, blank, *comments])
        snippets = [line for each in self._snippets for line in syntax.statements("\n\n" + each.code)]
        return [*body[:start], *imports, *snippets, *rest]


def until_settled(source: str, step: Callable[[SourceFile], Edits | None]) -> str:
    """Apply `step` to the file, parsed afresh each time, until it has no more edits."""
    while (edits := step(parsed(source))) and (changed := edits.apply()) != source:
        source = changed
    return source


def _as_statements(new: Any) -> list[cst.BaseStatement]:
    if isinstance(new, str):
        return syntax.statements(new)
    return [new] if isinstance(new, cst.CSTNode) else list(new)  # type: ignore[list-item]


def _with_trailing_comment(new: list[Any], old: Any) -> list[Any]:
    """A replacement takes the old line's comments, so it must not bring copies of them."""
    if not new:
        return new
    new = list(new)
    if [syntax.code(line) for line in new[0].leading_lines] == [
        syntax.code(line) for line in old.leading_lines
    ]:
        new[0] = new[0].with_changes(leading_lines=())
    lines = [each for each in (*new, old) if isinstance(each, cst.SimpleStatementLine)]
    if len(lines) == len(new) + 1 and not any(line.trailing_whitespace.comment for line in lines[:-1]):
        new[-1] = new[-1].with_changes(trailing_whitespace=old.trailing_whitespace)
    return new


def _is_import(statement: cst.CSTNode) -> bool:
    return isinstance(syntax.simple(statement), cst.Import | cst.ImportFrom)


def _is_definition(statement: cst.CSTNode) -> bool:
    return isinstance(statement, cst.FunctionDef | cst.ClassDef)


def _with_import(imports: list[Any], new: Any) -> list[Any]:
    """The standard library comes first, in a paragraph of its own and in order."""
    if not _is_standard(new) or not imports:
        return [*imports, new]
    earlier = itertools.takewhile(lambda line: _is_standard(line) and _package(line) < _package(new), imports)
    place = len(list(earlier))
    if place == len(imports):
        return [*imports, new]
    following = imports[place]
    if place == 0 or _package(imports[place - 1]) == "__future__":
        new = new.with_changes(leading_lines=following.leading_lines)
        following = following.with_changes(leading_lines=[] if _is_standard(following) else [cst.EmptyLine()])
    return [*imports[:place], new, following, *imports[place + 1 :]]


def _package(line: cst.CSTNode) -> str:
    return next((name.value for name in syntax.find(line, cst.Name)), "")


def _is_standard(line: cst.CSTNode) -> bool:
    return _package(line) in sys.stdlib_module_names
