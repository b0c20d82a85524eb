"""The output folder. Every file appears whole or not at all, and one run at a time writes there."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from xeforge.errors import UsageError
from xeforge.outputs import KERNELS, RECORDS
from xeforge.pipeline.origin import Origin, Place
from xeforge.pipeline.results import Outcome, Row
from xeforge.pipeline.stored_files import read_versioned, set_aside
from xeforge.problem.layouts import natural_order

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Record:
    version: int
    key: str | None  # None: do not resume from this
    input_uri: str
    source_sha256: str | None
    outcome: Outcome  # without its source, which is the kernel file
    origin: Origin | None = None


_RECORD = TypeAdapter(_Record)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._partial = path / ".partial"

    def kernel_path(self, name: str) -> Path:
        return self.path / KERNELS / f"{name}.py"

    def finished_row(self, name: str, key: str, origin: Origin | None = None) -> Row | None:
        """The stored row, if it was made under this key and its kernel file is still as it was written."""
        record = self._record(name)
        if record and record.key == key and record.source_sha256 == _digest(self.kernel_path(name)):
            if origin and origin != record.origin:  # the same input has moved
                self._write_record(replace(record, origin=origin))
            return record.outcome.row
        return None

    def outcomes(self) -> Iterator[Outcome]:
        """Every stored outcome in order of name, each with the source that its kernel file holds now."""
        return filter(None, map(self.outcome, self.names()))

    def outcome(self, name: str) -> Outcome | None:
        record = self._record(name)
        if record is None:
            return None
        return replace(record.outcome, source=self._source(name) if record.source_sha256 else None)

    def names(self) -> list[str]:
        """Of every kernel that has a record, in natural order."""
        records = self.path / RECORDS
        paths = (path.relative_to(records) for path in records.rglob("*.json"))
        return sorted((path.as_posix().removesuffix(".json") for path in paths), key=natural_order)

    def origin(self, name: str) -> Origin:
        record = self._required(name)
        return record.origin or Origin(Place(record.input_uri.removeprefix("file://")))

    def input_path(self, name: str) -> Path:
        """Where a stored kernel's input is now, or failing that, where it was."""
        paths = self.origin(name).input.candidates(self.path)
        return next(filter(Path.exists, paths), paths[-1])

    def store(
        self, outcome: Outcome, key: str | None, input_path: Path, origin: Origin | None = None
    ) -> None:
        self._store(outcome, key if outcome.is_settled else None, input_path.resolve().as_uri(), origin)

    def supersede(self, outcome: Outcome) -> None:
        """A better-founded result for the same port. The key stays, so that port does not undo it."""
        record = self._required(outcome.row.kernel)
        self._store(outcome, record.key, record.input_uri, record.origin)

    def amend(self, row: Row) -> None:
        """Change a stored row, and leave its kernel file alone."""
        record = self._required(row.kernel)
        self._write_record(replace(record, outcome=replace(record.outcome, row=row)))

    def write(self, path: Path, content: bytes | Iterable[bytes]) -> None:
        partial = self._partial / uuid.uuid4().hex
        with self._writing():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with partial.open("wb") as file:
                    file.writelines([content] if isinstance(content, bytes) else content)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def _store(self, outcome: Outcome, key: str | None, input_uri: str, origin: Origin | None) -> None:
        """The record goes last, so a kernel with a record is complete."""
        name, source = outcome.row.kernel, outcome.source
        content = None if source is None else source.encode()
        digest = None if content is None else hashlib.sha256(content).hexdigest()
        with self._writing():
            self._set_aside(name, digest, input_uri)
            if content is not None:
                self.write(self.kernel_path(name), content)
        self._write_record(
            _Record(FORMAT_VERSION, key, input_uri, digest, replace(outcome, source=None), origin)
        )

    def _write_record(self, record: _Record) -> None:
        self.write(self._record_path(record.outcome.row.kernel), _RECORD.dump_json(record, indent=1))

    def _required(self, name: str) -> _Record:
        if record := self._record(name):
            return record
        raise UsageError(f"{self._record_path(name)}: it cannot be read. Port that kernel again.")

    def _source(self, name: str) -> str | None:
        try:
            return self.kernel_path(name).read_bytes().decode(errors="replace")
        except OSError:
            return None

    def _record_path(self, name: str) -> Path:
        return self.path / RECORDS / f"{name}.json"

    def _record(self, name: str) -> _Record | None:
        return read_versioned(self._record_path(name), _RECORD, FORMAT_VERSION)

    def _set_aside(self, name: str, new_digest: str | None, uri: str) -> None:
        """Only a new result for the same input overwrites an old one, and only if nobody edited that."""
        path, record = self.kernel_path(name), self._record(name)
        replaceable = record.source_sha256 if record and new_digest and record.input_uri == uri else None
        if _digest(path) not in (None, new_digest, replaceable):
            set_aside(path)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            mend = "Free some space or choose another --out; the same command then resumes."
            raise UsageError(f"{self.path}: it cannot be written ({error.strerror}). {mend}") from None


@contextlib.contextmanager
def open_folder(path: Path) -> Iterator[RunFolder]:
    folder = RunFolder(path)
    with contextlib.ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            handle = os.open(path, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder._partial, ignore_errors=True)
            folder._partial.mkdir()
            stack.callback(shutil.rmtree, folder._partial, ignore_errors=True)
            for part in (KERNELS, RECORDS):
                (path / part).mkdir(exist_ok=True)
        except BlockingIOError:
            raise UsageError(
                f"{path}: another run is writing there. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise UsageError(
                f"{path}: it cannot be written ({error.strerror}). Choose another --out."
            ) from None
        folder.write(folder._partial / "trial", b"\n")
        yield folder


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None
