"""Measures many kernels side by side on one card, and keeps a CSV of the rows so far."""

import csv
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from xeforge.pipeline.parallel import side_by_side
from xeforge.pipeline.run import Run
from xeforge.report.figures import busy_share
from xeforge.report.table import cell
from xeforge.runtime.lab import Lab
from xeforge.runtime.worker import StoppedError

Item = TypeVar("Item")
Cells = Mapping[str, object]


def tabulate(
    out: Path,
    items: Sequence[Item],
    measure: Callable[[Item, Lab], Iterable[Cells]],
    run: Run,
    jobs: int,
    name: Callable[[Item], str] = str,
) -> None:
    """`out` holds every row so far, in the items' order. An item that fails costs only its own rows."""
    rows: list[list[Cells]] = [[] for _ in items]
    writing, began = threading.Lock(), time.monotonic()

    def work(place: int, lab: Lab) -> float:
        card_seconds, verdict = lab.card_seconds, "done"
        try:
            lab.start()
            for row in measure(items[place], lab):
                with writing:
                    rows[place].append(row)
                    write_table(out, [each for own in rows for each in own])
        except StoppedError:
            raise
        except Exception as error:
            verdict = f"failed: {error!r}"
            lab.close()
        print(f"{time.monotonic() - began:.0f} s, {name(items[place])}: {verdict}", flush=True)
        return lab.card_seconds - card_seconds

    write_table(out, [])
    if held := sum(side_by_side(range(len(items)), work, run, jobs)):
        print(busy_share(held, time.monotonic() - began, run.site.card_count(run.target)))


def write_table(out: Path, rows: Sequence[Cells]) -> None:
    partial = out.with_name(f"{out.name}.partial")
    out.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("w", newline="", encoding="utf-8") as file:
        columns = dict.fromkeys(column for row in rows for column in row)
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({column: cell(value) for column, value in row.items()} for row in rows)
    partial.replace(out)


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
