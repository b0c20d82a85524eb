"""Writes the files that sum up a run folder, from its records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from xeforge.errors import InputError
from xeforge.outputs import CSV
from xeforge.pipeline.accounting import text_digest
from xeforge.pipeline.results import Outcome, Row
from xeforge.pipeline.run_folder import RunFolder
from xeforge.problem.text import MAX_SOURCE_BYTES, read_text
from xeforge.report.comparing import Comparison
from xeforge.report.markdown import markdown_text
from xeforge.report.page import Overview, page_parts
from xeforge.report.patch import file_patch, patch_root
from xeforge.report.table import csv_text

PAGE, SUMMARY, PATCH = "report.html", "summary.md", "changes.patch"


@dataclass(frozen=True)
class Patch:
    path: Path
    root: Path  # where to apply it
    files: int
    left_out: tuple[str, ...]  # kernels whose input is no longer the one that was ported


def write_reports(
    folder: RunFolder, names: Sequence[str] | None = None, comparison: Comparison | None = None
) -> list[Row]:
    """The CSV, the page and the summary of these kernels, by default all. One record is read at a time."""
    names = folder.names() if names is None else names
    overview = Overview.of(stored(folder, names))
    write_table(folder, overview.rows)
    folder.write(folder.path / SUMMARY, markdown_text(overview.rows, comparison).encode())
    parts = page_parts(overview, stored(folder, names), comparison)
    folder.write(folder.path / PAGE, (part.encode() for part in parts))
    if (folder.path / PATCH).exists():  # it must not outlive the results that it was made from
        write_patch(folder, names)
    return overview.rows


def write_table(folder: RunFolder, rows: Iterable[Row]) -> None:
    folder.write(folder.path / CSV, csv_text(rows).encode())


def write_patch(folder: RunFolder, names: Sequence[str]) -> Patch:
    inputs = {each.row.kernel: folder.input_path(each.row.kernel).resolve() for each in stored(folder, names)}
    root = patch_root(list(inputs.values()) or [folder.path])
    patched, left_out = set(), []

    def parts() -> Iterator[bytes]:
        for outcome in stored(folder, names):
            path = inputs[outcome.row.kernel]
            if outcome.source is None or text_digest(outcome.source) == outcome.account.input_sha256:
                continue
            if path in patched:  # two links to one file
                continue
            if _is_as_ported(path, outcome):
                patched.add(path)
                yield file_patch(path.relative_to(root), path.read_bytes(), outcome.source)
            else:
                left_out.append(outcome.row.kernel)

    folder.write(folder.path / PATCH, parts())
    return Patch(folder.path / PATCH, root, len(patched), tuple(left_out))


def stored(folder: RunFolder, names: Iterable[str]) -> Iterator[Outcome]:
    return filter(None, map(folder.outcome, names))


def _is_as_ported(path: Path, outcome: Outcome) -> bool:
    """A patch against an input that was edited since would undo those edits."""
    try:
        return text_digest(read_text(path, MAX_SOURCE_BYTES)) == outcome.account.input_sha256
    except InputError:
        return False
