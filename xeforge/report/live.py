"""The live view of a batch: the step that each kernel has reached, and the time left."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from xeforge.report.figures import printable

_MOST_SHOWN = 16


@dataclass(frozen=True)
class _Running:
    step: str
    share: float  # of its steps that are done
    began: float


class Board:
    """Workers' threads tell it what they do, and Rich's thread draws it."""

    def __init__(self, count: int, steps: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._count, self._steps, self._clock = count, steps, clock
        self._running: dict[str, _Running] = {}
        self._ported = self._skipped = 0
        self._began = clock()
        self._finish_at: float | None = None
        self._lock = threading.Lock()

    def begin(self, kernel: str, step: str) -> None:
        with self._lock:
            last = self._running.get(kernel, _Running(step, 0, self._clock()))
            share = self._steps.index(step) / len(self._steps) if step in self._steps else last.share
            self._running[kernel] = _Running(step, share, last.began)

    def finish(self, kernel: str, sets_pace: bool) -> None:
        """Steps differ too much in length to forecast from, and a resumed or failed kernel takes no time."""
        with self._lock:
            self._running.pop(kernel, None)
            self._ported += sets_pace
            self._skipped += not sets_pace
            if self._ported:
                done = self._ported + sum(each.share for each in self._running.values())
                pace = (self._clock() - self._began) / done
                self._finish_at = self._began + pace * (self._count - self._skipped)

    def seconds_left(self) -> float | None:
        return None if self._finish_at is None else max(self._finish_at - self._clock(), 0)

    def __rich__(self) -> Group:
        with self._lock:
            running, finished = dict(self._running), self._ported + self._skipped
        now, left = self._clock(), self.seconds_left()
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True, max_width=32)
        grid.add_column(min_width=12)
        grid.add_column(justify="right", style="dim", no_wrap=True)
        grid.add_column(no_wrap=True)
        for kernel, each in list(running.items())[:_MOST_SHOWN]:
            step = Text(printable(each.step), "cyan")
            grid.add_row(Text(printable(kernel)), _bar(each.share), _span(now - each.began), step)
        done = finished + sum(each.share for each in running.values())
        forecast = f"about {_span(left)} left" if left and left >= 1 else ""
        total = Text(f"{finished} of {self._count} done", "bold")
        grid.add_row(total, _bar(done / max(self._count, 1)), _span(now - self._began), forecast)
        return Group("", grid)


def _bar(share: float) -> ProgressBar:
    return ProgressBar(1, share, width=20, complete_style="cyan")


def _span(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
