"""From the change in a reply, be it search/replace blocks or a whole file, to the new source."""

import ast
import contextlib
import difflib
import re
from collections.abc import Iterator

from xeforge.errors import XeforgeError

_SEARCH = re.compile(r"^[ \t]*<{5,9} ?SEARCH[ \t]*$", re.MULTILINE)
_DIVIDER = re.compile(r"[ \t]*={5,9}[ \t]*")
_REPLACE = re.compile(r"[ \t]*>{5,9} ?REPLACE[ \t]*")
_FENCE = re.compile(r"[ \t]*`{3,}[\w+-]*[ \t]*")
_FENCED = re.compile(r"^(`{3,})[\w+-]*[ \t]*\n(.*?)^\1[ \t]*$", re.MULTILINE | re.DOTALL)
_NOTHING = re.compile(r"\W*(none|nothing|no changes?( needed)?)\W*", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_DEEPEST = 150  # levels of a syntax tree; the checks walk it by recursion

Lines = list[str]


class EditError(XeforgeError):
    """Worded for the model, which gets it back."""


def has_edits(change: str) -> bool:
    return bool(_SEARCH.search(change.replace("\r\n", "\n")))


def apply_change(source: str, change: str, *entries: str) -> str | None:
    """The new source, or None when the change says there is nothing to do. `entries` must stay defined."""
    change = change.replace("\r\n", "\n")
    if _NOTHING.fullmatch(change.strip()[:100]):
        return None
    if found := _SURROGATE.search(change):  # no file or record could hold it
        line = change.count("\n", 0, found.start()) + 1
        raise EditError(f"Line {line} of the change is not valid UTF-8. Remove the stray character.")
    kept = [entry for entry in entries if _defines(source, entry)]
    changed = _with_edits(source, change) if has_edits(change) else _whole_file(change, kept)
    if _is_too_deep(changed) and not _is_too_deep(source):
        raise EditError("The code nests too deeply to be checked. Split its longest expression or chain.")
    return changed


def _is_too_deep(source: str) -> bool:
    try:
        level: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):  # the gate names the line
        return False
    except (RecursionError, MemoryError):
        return True
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _is_python(text: str) -> bool:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(ast.parse(text).body)
    return False


def _with_edits(source: str, change: str) -> str:
    lines = source.split("\n")
    for number, (search, replacement) in enumerate(_blocks(change), 1):
        try:
            lines = _edited(lines, search, replacement)
        except EditError as error:
            raise EditError(
                f"No edit was applied, because the SEARCH text of edit {number} {error}"
            ) from None
    return "\n".join(lines)


def _defines(source: str, name: str) -> bool:
    return bool(re.search(rf"^[ \t]*((class|def) {re.escape(name)}\b|{re.escape(name)} =)", source, re.M))


def _whole_file(change: str, entries: list[str]) -> str:
    imports = re.compile(r"^(import|from) \w", re.MULTILINE)
    fenced = [match[2] for match in _FENCED.finditer(change)]
    # A bare file may quote code in a docstring. If it does not parse, imports ahead of the fence tell.
    bare = not fenced or _is_python(change) or imports.search(change.partition("```")[0])
    files = [
        text
        for text in ([change] if bare else fenced)
        if imports.search(text) and all(_defines(text, entry) for entry in entries)
    ]
    if not files:
        needs = " and ".join(["its imports", *(f"`{entry}`" for entry in entries)])
        raise EditError(f"The change is neither SEARCH/REPLACE blocks nor a whole file with {needs}.")
    return files[-1].strip("\n") + "\n"


def _blocks(change: str) -> Iterator[tuple[Lines, Lines]]:
    for number, block in enumerate(_SEARCH.split(change)[1:], 1):
        lines = block.split("\n")[1:]
        end = next((index for index, line in enumerate(lines) if _REPLACE.fullmatch(line)), 0)
        dividers = [index for index, line in enumerate(lines[:end]) if _DIVIDER.fullmatch(line)]
        if len(dividers) != 1:
            raise EditError(
                f"No edit was applied, because edit {number} is malformed. After `<<<<<<< SEARCH` it needs "
                "one `=======` line, then a `>>>>>>> REPLACE` line."
            )
        yield _unfenced(lines[: dividers[0]]), _unfenced(lines[dividers[0] + 1 : end])


def _unfenced(lines: Lines) -> Lines:
    fenced = len(lines) > 1 and _FENCE.fullmatch(lines[0]) and _FENCE.fullmatch(lines[-1])
    return lines[1:-1] if fenced else lines


def _edited(lines: Lines, search: Lines, replacement: Lines) -> Lines:
    """Whole lines are looked for first, then the same lines indented otherwise, then part of a line."""
    if not "".join(search).strip():
        raise EditError("is empty. To add code, search for the line before it, and repeat that line.")
    windows = [lines[start : start + len(search)] for start in range(len(lines) - len(search) + 1)]
    for normalise in (_trimmed, _dedented):
        wanted = normalise(search)
        if starts := [start for start, window in enumerate(windows) if normalise(window) == wanted]:
            start = _only(starts, search)
            shifted = _shifted(replacement, _margin(windows[start]) - _margin(search))
            return [*lines[:start], *shifted, *lines[start + len(search) :]]
    text, part = "\n".join(lines), "\n".join(search).strip()
    # Not within a longer word or number: `BLOCK = 64` is not in `BLOCK = 640`.
    pattern = rf"(?<!\w(?=\w))(?={re.escape(part)}(?!(?<=\w)\w))"
    if offsets := [match.start() for match in re.finditer(pattern, text)]:
        _only([text.count("\n", 0, offset) for offset in offsets], search)
        return (text[: offsets[0]] + "\n".join(replacement).strip() + text[offsets[0] + len(part) :]).split(
            "\n"
        )
    raise EditError(f"is not in the file:\n{_quoted(search)}\n{_nearest(windows, search)}")


def _only(starts: list[int], search: Lines) -> int:
    if len(starts) > 1:
        places = ", ".join(str(start + 1) for start in starts[:8])
        raise EditError(
            f"occurs {len(starts)} times (lines {places}):\n{_quoted(search)}\n"
            "Add neighbouring lines until it occurs once."
        )
    return starts[0]


def _nearest(windows: list[Lines], search: Lines) -> str:
    words = " ".join(search).split()
    near = max(
        windows,
        key=lambda window: difflib.SequenceMatcher(None, " ".join(window).split(), words).quick_ratio(),
        default=[],
    )
    advice = "Copy the lines exactly, as they stand after the edits before it."
    return f"The nearest text is:\n{_quoted(near)}\n{advice}" if near else advice


def _quoted(lines: Lines) -> str:
    return "\n".join(["```", *lines[:30], *(["..."] if lines[30:] else []), "```"])


def _margin(lines: Lines) -> int:
    return min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)


def _trimmed(lines: Lines) -> Lines:
    return [line.rstrip() for line in lines]


def _dedented(lines: Lines) -> Lines:
    return _trimmed(_shifted(lines, -_margin(lines)))


def _shifted(lines: Lines, columns: int) -> Lines:
    if columns >= 0:
        return [" " * columns + line if line.strip() else line for line in lines]
    return [line[min(-columns, _margin([line])) :] for line in lines]
