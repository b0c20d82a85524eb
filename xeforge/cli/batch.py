"""`xeforge port`: finds the inputs, runs the batch, and keeps the CSV up to date."""

import contextlib
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from xeforge.errors import UsageError
from xeforge.pipeline.batch import port_all
from xeforge.pipeline.results import Row
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.run_folder import RunFolder, open_folder
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, discover
from xeforge.report import terminal
from xeforge.report.table import csv_text

_CSV = "speedups.csv"
_CSV_EVERY_SECONDS = 5

Say = Callable[[str], None]


@dataclass(frozen=True)
class Batch:
    paths: tuple[Path, ...]
    out: Path
    jobs: int | None = None
    shard: str | None = None
    fail_under: float | None = None


def port_paths(batch: Batch, settings: Settings, say: Say) -> bool:
    """Whether every kernel was ported, and fast enough."""
    inputs = in_shard(discover(batch.paths, exclude=batch.out), batch.shard)
    for item in inputs:
        if item.path.resolve().is_relative_to((batch.out / "kernels").resolve()):
            raise UsageError(f"{item.path}: results would overwrite this input. Choose another --out.")
    with open_run(settings) as run:
        if batch.fail_under is not None and not run.target.present:
            device = run.target.device.title
            raise UsageError(f"--fail-under needs measured times, and there is no {device} here. Drop it.")
        with open_folder(batch.out) as folder:
            say(terminal.opening(run.target, len(inputs)))
            rows = _port(inputs, run, folder, batch.jobs or run.site.default_jobs(run.target), say)
    say(f"{terminal.summary(rows)}\nResults: {batch.out / 'kernels'}, {batch.out / _CSV}")
    is_fast = is_fast_enough(rows, batch.fail_under)
    if not is_fast:
        say(f"The measured geometric mean is under {batch.fail_under:g}.")
    return is_fast and all(row.status != "failed" for row in rows)


def in_shard(inputs: list[Input], shard: str | None) -> list[Input]:
    """Every Nth input, so that neighbours of like cost land in different shards."""
    if shard is None:
        return inputs
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard {shard}: give I/N with I from 1 to N, such as 1/4.")
    return inputs[int(match[1]) - 1 :: int(match[2])]


def is_fast_enough(rows: list[Row], least: float | None) -> bool:
    if least is None or not rows:
        return True
    speedups = [row.speedup for row in rows if row.speedup]
    return bool(speedups) and statistics.geometric_mean(speedups) >= least


def _port(inputs: list[Input], run: Run, folder: RunFolder, jobs: int, say: Say) -> list[Row]:
    rows: dict[str, Row | None] = dict.fromkeys(item.name for item in inputs)

    def write_table() -> None:
        folder.write(folder.path / _CSV, csv_text(filter(None, rows.values())).encode(errors="replace"))

    written = 0.0
    try:
        with contextlib.closing(port_all(inputs, run, folder, jobs)) as results:
            for place, ported in enumerate(results, start=1):
                row, resumed = ported.row, ported.resumed
                rows[row.kernel] = row
                if not resumed and time.monotonic() - written > _CSV_EVERY_SECONDS:
                    write_table()
                    written = time.monotonic()
                say(terminal.progress(row, place, len(inputs), resumed))
    except KeyboardInterrupt:
        if written:
            write_table()
        say("Stopped. The same command resumes.")
        raise
    write_table()
    return list(filter(None, rows.values()))
