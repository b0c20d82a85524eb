"""`xeforge port`: finds the inputs, runs the batch, shows its progress, and writes the reports."""

import contextlib
import re
import statistics
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.live import Live

from xeforge.errors import UsageError
from xeforge.outputs import CSV, KERNELS
from xeforge.pipeline.batch import Ported, port_all
from xeforge.pipeline.finishing import FINAL
from xeforge.pipeline.results import Row
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.run_folder import RunFolder, open_folder
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, discover
from xeforge.report import terminal, writing
from xeforge.report.figures import busy_share, printable
from xeforge.report.live import Board

_CSV_EVERY_SECONDS = 5

Voice = Literal["quiet", "usual", "verbose"]


@dataclass(frozen=True)
class Batch:
    paths: tuple[Path, ...]
    out: Path
    jobs: int | None = None
    shard: str | None = None
    fail_under: float | None = None  # 0 is off too, so that a flag can undo a setting
    patch: bool = False
    voice: Voice = "usual"
    fail_under_origin: str | None = None  # None: the flag


def port_paths(batch: Batch, settings: Settings) -> bool:
    """Whether every kernel was ported, and fast enough."""
    inputs = in_shard(discover(batch.paths, batch.out, settings.driver), batch.shard)
    for item in inputs:
        if item.path.resolve().is_relative_to((batch.out / KERNELS).resolve()):
            raise UsageError(f"{item.path}: results would overwrite this input. Choose another --out.")
    out = terminal.console(quiet=batch.voice == "quiet")
    with open_run(settings) as run:
        if batch.fail_under and not run.target.present:
            setting, device = batch.fail_under_origin or "--fail-under", run.target.device.title
            mend = "Pass --fail-under 0 to turn it off."
            raise UsageError(f"{setting} needs measured times, and there is no {device} here. {mend}")
        with open_folder(batch.out) as folder:
            out.print(terminal.opening(run.target, len(inputs)))
            rows = _port(inputs, run, folder, batch, out)
            terminal.show_summary(rows, out)
            places = (batch.out / name for name in (KERNELS, CSV, writing.PAGE))
            out.print(printable(f"Results: {', '.join(map(str, places))}"))
            if batch.patch:
                terminal.show_patch(writing.write_patch(folder, [row.kernel for row in rows]), out)
    if out.quiet:
        terminal.show_failures(rows, terminal.console())
    is_fast = is_fast_enough(rows, batch.fail_under)
    if not is_fast:
        terminal.console().print(f"The measured geometric mean is under {batch.fail_under:g}.")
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
    if not least or not rows:
        return True
    speedups = [row.speedup for row in rows if row.speedup]
    return bool(speedups) and statistics.geometric_mean(speedups) >= least


def _port(inputs: list[Input], run: Run, folder: RunFolder, batch: Batch, out: Console) -> list[Row]:
    rows: dict[str, Row | None] = dict.fromkeys(item.name for item in inputs)
    began, written, card_seconds = time.monotonic(), 0.0, 0.0
    try:
        with contextlib.closing(_watched(inputs, run, folder, batch, out)) as results:
            for ported in results:
                rows[ported.row.kernel] = ported.row
                card_seconds += ported.card_seconds
                if not ported.resumed and time.monotonic() - written > _CSV_EVERY_SECONDS:
                    writing.write_table(folder, filter(None, rows.values()))
                    written = time.monotonic()
    except KeyboardInterrupt:
        if written:
            writing.write_reports(folder, [name for name, row in rows.items() if row])
        out.print("Stopped. The same command resumes.")
        raise
    if card_seconds and (cards := run.site.card_count(run.target)):
        out.print(busy_share(card_seconds, time.monotonic() - began, cards))
    return writing.write_reports(folder, list(rows))


def _watched(
    inputs: list[Input], run: Run, folder: RunFolder, batch: Batch, out: Console
) -> Generator[Ported, None, None]:
    """Each kernel as it finishes, with a line for each and, on a terminal, the live view below them."""
    board = Board(len(inputs), ["probe", *(stage.name for stage in run.stages), FINAL])
    is_live, is_verbose = out.is_interactive and not out.quiet, batch.voice == "verbose"

    def watch(kernel: str, step: str) -> None:
        board.begin(kernel, step)
        if is_verbose and not is_live:
            out.print(printable(f"{kernel}: {step}"))

    jobs = batch.jobs or run.site.default_jobs(run.target)
    with (
        Live(board, console=out, refresh_per_second=2, transient=True)
        if is_live
        else contextlib.nullcontext(),
        contextlib.closing(port_all(inputs, run, folder, jobs, watch)) as results,
    ):
        for place, ported in enumerate(results, start=1):
            board.finish(ported.row.kernel, sets_pace=not ported.resumed and ported.row.evidence is not None)
            yield ported
            out.print(terminal.progress(ported.row, place, len(inputs), ported.resumed))
            if is_verbose and (outcome := folder.outcome(ported.row.kernel)):
                for line in terminal.details(outcome):
                    out.print(line)
