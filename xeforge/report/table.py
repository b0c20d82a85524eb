"""speedups.csv."""

import csv
import dataclasses
import io
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from xeforge.errors import UsageError
from xeforge.pipeline.results import Row
from xeforge.report.figures import printable

COLUMNS = tuple(field.name for field in dataclasses.fields(Row))


def csv_text(rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([cell(getattr(row, column)) for column in COLUMNS] for row in rows)
    return text.getvalue()


def read_rows(path: Path) -> list[Row]:
    """Text comes back as `cell` wrote it. Columns of later releases are left out."""
    rows, adapter = [], TypeAdapter(Row)
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            if "kernel" not in (reader.fieldnames or ()):  # or an empty file would show no regression
                raise csv.Error("no header")
            for cells in reader:
                stages = filter(None, (cells.get("stages") or "").split(";"))
                filled = {name: cells[name] for name in COLUMNS if cells.get(name)}
                rows.append(adapter.validate_python(filled | {"stages": tuple(stages)}))
    except OSError as error:
        raise UsageError(f"{path}: it cannot be read ({error.strerror}). Check the path.") from None
    except (ValueError, csv.Error):
        mend = "Give a run's folder, or its speedups.csv."
        raise UsageError(f"{path}: row {len(rows) + 1} is not one that xeforge writes. {mend}") from None
    return rows


def cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.5g}"
        case tuple():
            return ";".join(value)
    text = printable(value)
    # A spreadsheet would run a cell that starts like a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
