"""A patch that `git apply` takes. Lines that a port left alone keep their bytes."""

import base64
import codecs
import difflib
import hashlib
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

_WIDE_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_BINARY_LINE = 52  # bytes


def patch_root(inputs: Sequence[Path]) -> Path:
    """Where to apply it: the top of the inputs' repository, else this folder if it holds them all."""
    shared = Path(os.path.commonpath([path.resolve().parent for path in inputs]))
    top = next((folder for folder in (shared, *shared.parents) if (folder / ".git").exists()), None)
    return top or (Path.cwd() if shared.is_relative_to(Path.cwd()) else shared)


def file_patch(name: Path, before: bytes, result: str) -> bytes:
    """`name` is the file's path from the root, and `result` has `\\n` line ends."""
    after = _saved_like(before, result)
    if after == before:
        return b""
    old, new = (_quoted(side + os.fsencode(name.as_posix())) for side in (b"a/", b"b/"))
    body = _binary(before, after) if b"\0" in before else _textual(before, after, old, new)
    return b"".join([b"diff --git %s %s\n" % (old, new), *body])


def _saved_like(before: bytes, result: str) -> bytes:
    """The result with the input's byte order mark and line ends."""
    for mark, encoding in _WIDE_MARKS:
        if before.startswith(mark):
            narrow = before.removeprefix(mark).decode(encoding).encode()
            return mark + _saved_like(narrow, result).decode().encode(encoding)
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    old, new = _lines(before.removeprefix(mark)), _lines(result.encode())
    usual = b"\r\n" if 2 * before.count(b"\r\n") > before.count(b"\n") else b"\n"
    saved = [line.replace(b"\n", usual) for line in new]
    kept, wanted = ([line.rstrip(b"\r\n") for line in lines] for lines in (old, new))
    for start, place, count in difflib.SequenceMatcher(
        None, kept, wanted, autojunk=False
    ).get_matching_blocks():
        for offset, line in enumerate(old[start : start + count]):
            if line.endswith(b"\n") or place + offset == len(new) - 1:
                saved[place + offset] = line
    return mark + b"".join(saved)


def _textual(before: bytes, after: bytes, old: bytes, new: bytes) -> Iterator[bytes]:
    for line in difflib.diff_bytes(difflib.unified_diff, _lines(before), _lines(after), old, new):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _binary(before: bytes, after: bytes) -> Iterator[bytes]:
    """Git takes UTF-16 for binary. It gets the whole file both ways, so that it can be reversed."""
    ids = (hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest().encode() for data in (before, after))
    yield b"index %s..%s\nGIT binary patch\n" % tuple(ids)
    for data in (after, before):
        yield b"literal %d\n" % len(data)
        packed = zlib.compress(data)
        for start in range(0, len(packed), _BINARY_LINE):
            piece = packed[start : start + _BINARY_LINE]
            length = ord("A") + len(piece) - 1 if len(piece) <= 26 else ord("a") + len(piece) - 27
            yield b"%c%s\n" % (length, base64.b85encode(piece, pad=True))
        yield b"\n"


def _lines(data: bytes) -> list[bytes]:
    return io.BytesIO(data).readlines()  # as in git, only `\n` ends a line


def _quoted(path: bytes) -> bytes:
    escaped = b"".join(
        b"%c" % byte if 32 <= byte < 127 and byte not in b'"\\' else b"\\%03o" % byte for byte in path
    )
    return path if escaped == path and b" " not in path else b'"%s"' % escaped
