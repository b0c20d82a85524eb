"""`xeforge port`: finds the inputs, runs the batch, and keeps the CSV up to date."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from xeforge.errors import UsageError
from xeforge.pipeline.batch import default_jobs, port_all
from xeforge.pipeline.results import Row
from xeforge.pipeline.run import open_run
from xeforge.pipeline.run_folder import open_folder
from xeforge.pipeline.settings import Settings
from xeforge.problem import discover
from xeforge.report import terminal
from xeforge.report.table import csv_text

_CSV_EVERY_SECONDS = 5


def port_paths(
    paths: Sequence[Path], out: Path, settings: Settings, jobs: int | None, say: Callable[[str], None]
) -> list[Row]:
    inputs = discover(paths, exclude=out)
    for item in inputs:
        if item.path.resolve().is_relative_to((out / "kernels").resolve()):
            raise UsageError(f"{item.path}: results would overwrite this input. Choose another --out.")
    rows: dict[str, Row | None] = dict.fromkeys(item.name for item in inputs)
    table = out / "speedups.csv"

    with open_run(settings) as run, open_folder(out) as folder:

        def write_table() -> None:
            folder.write(table, csv_text(filter(None, rows.values())).encode(errors="replace"))

        say(terminal.opening(run.target, len(inputs)))
        written = 0.0
        try:
            with contextlib.closing(port_all(inputs, run, folder, jobs or default_jobs())) as results:
                for place, (row, resumed) in enumerate(results, start=1):
                    rows[row.kernel] = row
                    say(terminal.progress(row, place, len(inputs), resumed))
                    if not resumed and time.monotonic() - written > _CSV_EVERY_SECONDS:
                        write_table()
                        written = time.monotonic()
        except KeyboardInterrupt:
            if written:
                write_table()
            say("Stopped. The same command resumes.")
            raise
        write_table()
    finished = list(filter(None, rows.values()))
    say(f"{terminal.summary(finished)}\nResults: {out / 'kernels'}, {table}")
    return finished
