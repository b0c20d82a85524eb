"""EVOLVE-BLOCK comments: where a file has them, only what lies between them may change."""

import ast
import io
import itertools
import tokenize
from dataclasses import dataclass

from xeforge.errors import XeforgeError

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"

_MOVABLE = (ast.Import, ast.ImportFrom, ast.FunctionDef)


class FenceError(XeforgeError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class _Parted:
    """A file's lines are numbered from 0 here. The markers belong to the outside."""

    lines: list[str]
    outside: list[range]
    blocks: list[range]
    statements: list[tuple[ast.stmt, range]]  # of the top level

    def is_outside(self, span: range) -> bool:
        return any(span[0] in part and span[-1] in part for part in self.outside)

    def text(self, numbers: range | list[int]) -> str:
        return "".join(self.lines[number] for number in numbers)

    def names(self) -> set[str]:
        return {name for node, _ in self.statements for name in _bound(node)}

    def unknown_to(self, other: "_Parted") -> set[int]:
        """The lines of outside imports and functions whose names the other file does not have."""
        known = other.names()
        return {
            number
            for node, span in self.statements
            if isinstance(node, _MOVABLE) and self.is_outside(span) and not _bound(node) <= known
            for number in span
        }

    def code(self, part: range, without: set[int]) -> list[tuple[int, str]]:
        lines = ((number, self.lines[number].rstrip()) for number in part if number not in without)
        return [(number, line) for number, line in lines if line and not line.lstrip().startswith("#")]


def is_fenced(source: str) -> bool:
    """Raises FenceError if its markers do not pair up."""
    return "EVOLVE-BLOCK" in source and bool(_parted(source).blocks)


def within_fences(original: str, changed: str) -> str:
    """The changed file's blocks amid the original's own text. Raises FenceError if other code has changed.

    New imports, functions and comments of the top level move into a block, and unused ones stay.
    """
    if not is_fenced(original):
        return changed
    old, new = _parted(original), _parted(changed)
    if len(new.blocks) != len(old.blocks):
        raise FenceError(f"it has {len(new.blocks)} EVOLVE-BLOCKs where the input has {len(old.blocks)}")
    dropped, added = old.unknown_to(new), new.unknown_to(old)
    for before, after in zip(old.outside, new.outside, strict=True):
        pairs = itertools.zip_longest(old.code(before, dropped), new.code(after, added), fillvalue=(-1, ""))
        for (_, was), (number, now) in pairs:
            if was != now:
                cause = f"it changes code outside the EVOLVE-BLOCKs: `{(was or now).strip()}`"
                raise FenceError(cause, number + 1 or None)
    _refuse_shadows(old, new)
    blocks = [new.text(block) for block in new.blocks]
    if added:
        first = next((n for n, block in enumerate(old.blocks) if _opens_at_top_level(old, block)), None)
        if first is None:
            raise FenceError("it adds an import or a function, and no EVOLVE-BLOCK is at the top level")
        blocks[first] = _additions(old, new, added) + blocks[first]
    return "".join(old.text(part) + block for part, block in zip(old.outside, [*blocks, ""], strict=True))


def _additions(old: _Parted, new: _Parted, added: set[int]) -> str:
    outside = (new.lines[number] for part in new.outside for number in part)
    text = "".join(line for line in outside if line.startswith("#") and line not in old.lines)
    for node, span in new.statements:
        if span[0] in added:
            gap = "\n\n" * isinstance(node, ast.FunctionDef)
            text += (gap if text and not text.endswith("\n\n") else "") + new.text(span) + gap
    return text


def _opens_at_top_level(file: _Parted, block: range) -> bool:
    """A block may open in the first column and still lie inside a function, or under a decorator."""
    return not any(block.start - 1 in span for _, span in file.statements) and not (
        file.lines[block.start - 1][0].isspace()
    )


def _refuse_shadows(old: _Parted, new: _Parted) -> None:
    def defined(file: _Parted, outside: bool) -> dict[str, int]:
        return {
            name: span[0] + 1
            for node, span in file.statements
            if file.is_outside(span) == outside and not isinstance(node, ast.Import | ast.ImportFrom)
            for name in _bound(node)
        }

    fixed = defined(old, outside=True).keys() - defined(old, outside=False).keys()
    for name, line in defined(new, outside=False).items():
        if name in fixed:
            raise FenceError(f"it defines `{name}` again, which lies outside the EVOLVE-BLOCKs", line)


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in node.names}
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    return {target.id for target in targets if isinstance(target, ast.Name)}


def _parted(source: str) -> _Parted:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise FenceError(f"it is not valid Python: {error}", getattr(error, "lineno", None)) from None
    lines = io.StringIO(source).readlines()
    marks: list[int] = []
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        word = token.string.lstrip("# \t") if token.type == tokenize.COMMENT else ""
        if word.startswith((START, END)):
            expected = END if len(marks) % 2 else START
            if not word.startswith(expected):
                raise FenceError(f"an {expected} comment is missing before this one", token.start[0])
            if token.line[: token.start[1]].strip():
                raise FenceError(f"{expected} shares its line with code", token.start[0])
            marks.append(token.start[0] - 1)
    if len(marks) % 2:
        raise FenceError(f"this {START} has no {END}", marks[-1] + 1)
    edges = [0, *(mark + 1 - place % 2 for place, mark in enumerate(marks)), len(lines)]
    parts = [range(start, stop) for start, stop in itertools.pairwise(edges)]
    return _Parted(lines, parts[::2], parts[1::2], [(node, _span(node)) for node in tree.body])


def _span(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first - 1, node.end_lineno or first)
