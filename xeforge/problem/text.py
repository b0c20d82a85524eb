"""Text files, however an editor saved them."""

import codecs
import re
import sys
from pathlib import Path

from xeforge.errors import InputError

MAX_SOURCE_BYTES = 2 * 1024 * 1024

# UTF-32 goes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_CODING_LINE = re.compile(r"\A((?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)


def read_text(path: Path, limit: int) -> str:
    """The file's text with `\\n` line ends, fit to be written back as UTF-8."""
    return _decoded(_read_bytes(path, limit), path, limit)


def read_standard_input(limit: int) -> str:
    """As `read_text`, whatever encoding the locale gives the stream."""
    place = Path("standard input")
    try:
        data = sys.stdin.buffer.read(limit + 1)
    except (OSError, AttributeError):  # a closed stream is None
        raise InputError(place, "it cannot be read", "Pipe the text in, or give a file.") from None
    return _decoded(data, place, limit)


def _decoded(data: bytes, path: Path, limit: int) -> str:
    if len(data) > limit:
        cause = f"it is larger than the limit of {limit // 1024} KiB"
        raise InputError(path, cause, "Remove embedded data, or split the file.")
    for encoding in _encodings(data):
        try:
            text = data.decode(encoding)
            text.encode()  # a few codecs let lone surrogates through
        except (ValueError, LookupError):
            continue
        if "\0" not in text:
            return _declare_utf8(_unix_lines(text.lstrip("\ufeff").rstrip("\x1a")))
    raise InputError(path, "it is not text in a known encoding", "Save it as UTF-8.")


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():  # reading a pipe could wait for ever
            raise InputError(path, "it is not a regular file", "Give the path of a file.")
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise InputError(path, cause, "Check the path and its permissions.") from None


def _encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    if 8 * data.count(0) > len(data):  # UTF-16 with no mark: each ASCII character has a zero byte on one side
        return ["utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le"]
    declared = _CODING_LINE.match(_unix_lines(data[:1024].decode("latin-1")))
    return [*([declared[2]] if declared else []), "utf-8", "cp1252"]


def _unix_lines(text: str) -> str:
    return re.sub(r"\r\r?\n|\r", "\n", text)


def _declare_utf8(text: str) -> str:
    """A coding line is corrected and not dropped, so that line numbers stay the user's."""
    return _CODING_LINE.sub(r"\g<1>utf-8", text)
