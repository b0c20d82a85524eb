"""Finds Python files, and reads and rewrites them without changing a byte that no fix is about."""

import contextlib
import io
import os
import tempfile
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from xeforge.errors import UsageError
from xeforge.knowledge import Device, Knowledge
from xeforge.lint.findings import Finding, fix_source, invalid, lint_source
from xeforge.outputs import CSV, DEFAULT_OUT, KERNELS, RECORDS

_MOST_BYTES = 4 << 20
_OTHERS_CODE = ("__pycache__", "site-packages", "node_modules")
_OUTPUT_PARTS = (KERNELS, RECORDS, CSV)


@dataclass(frozen=True)
class Report:
    path: Path
    findings: tuple[Finding, ...]  # of the file as it now is
    fixed: bool = False


def python_files(paths: Sequence[Path]) -> list[Path]:
    """Each file that is named, and the `.py` files under each folder, once."""
    found: dict[str, Path] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise UsageError(f"{path}: there is no such file or folder. Check the path.")
        files = list(_under(path)) if path.is_dir() else [path]
        if not files:
            raise UsageError(f"{path}: it holds no Python files. Give a file, or a folder with some.")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not (
                name.startswith(".")
                or name in _OTHERS_CODE
                or os.path.lexists(Path(parent, name, "pyvenv.cfg"))
                or _is_output(Path(parent, name))
            )
        )
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".py") and name[0] != ".")


def _is_output(folder: Path) -> bool:
    """A port's results repeat its inputs, and a fix there would change a file that was checked as it is."""
    return folder.name == DEFAULT_OUT.name or all(os.path.lexists(folder / part) for part in _OUTPUT_PARTS)


def lint_file(path: Path, device: Device, knowledge: Knowledge, fix: bool, notes: bool) -> Report:
    try:
        content = _read(path)
        encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]  # utf-8-sig after a BOM
        source = content.decode(encoding)
    except OSError as error:
        return Report(path, (invalid(knowledge, f"It cannot be read: {error.strerror}."),))
    except (SyntaxError, ValueError, LookupError) as error:
        return Report(path, (invalid(knowledge, f"Python cannot decode it: {error}."),))
    findings = lint_source(source, device, knowledge, notes)
    if not (fix and any(each.fixable for each in findings)):
        return Report(path, findings)
    fixed = fix_source(source, device, knowledge)
    remaining = lint_source(fixed, device, knowledge, notes)
    if fixed == source or any(each.rule == "invalid-python" for each in remaining):
        return Report(path, findings)
    try:
        _replace(path, content, fixed.encode(encoding))
    except OSError as error:
        cause = f"The fixes cannot be written, so it is as it was: {error.strerror}."
        unwritten = Finding(1, 1, "unwritable-file", "error", cause, "Make the file and its folder writable.")
        return Report(path, (unwritten, *findings))
    return Report(path, remaining, fixed=True)


def _read(path: Path) -> bytes:
    if path.exists() and not path.is_file():  # reading a pipe could wait for ever
        raise OSError(0, "it is not a regular file")
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise OSError(0, f"it is larger than {_MOST_BYTES >> 20} MiB")
    return content


def _replace(path: Path, old: bytes, new: bytes) -> None:
    """All or nothing, through a link, with the file's mode and owner."""
    target = path.resolve()
    status = target.stat()
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=".xeforge-")
    try:
        with os.fdopen(handle, "wb") as draft:
            draft.write(new)
            draft.flush()
            os.fsync(handle)
            with contextlib.suppress(PermissionError):
                os.fchown(handle, status.st_uid, status.st_gid)
            os.fchmod(handle, status.st_mode & 0o7777)
        if target.read_bytes() != old:
            raise OSError(0, "something else changed it meanwhile")
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
