"""speedups.csv."""

import csv
import dataclasses
import io
from collections.abc import Iterable

from xeforge.pipeline.results import Row

COLUMNS = tuple(field.name for field in dataclasses.fields(Row))


def csv_text(rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([cell(getattr(row, column)) for column in COLUMNS] for row in rows)
    return text.getvalue()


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
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    # A spreadsheet would run a cell that starts like a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
