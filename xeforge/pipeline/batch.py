"""Ports many kernels side by side. One that fails costs one row."""

import os
import queue
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import replace

from xeforge.errors import InputError, UsageError
from xeforge.gate import WrongInputError
from xeforge.pipeline.porting import port_problem
from xeforge.pipeline.results import Outcome, Row
from xeforge.pipeline.run import Run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.problem import Input, Problem, load_problem
from xeforge.runtime.lab import Lab
from xeforge.runtime.worker import StoppedError

_KERNELS_PER_WORKER = 20  # Triton and torch never let go of what they have loaded


def default_jobs() -> int:
    """A job keeps one core busy, and its workers take about 2 GB."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(min(cores, memory >> 32, 4), 1)


def load(item: Input, run: Run) -> Problem:
    chosen = run.settings
    return load_problem(item, chosen.spec, use_reference=chosen.use_reference, variant=chosen.variant)


def port_all(
    inputs: Sequence[Input], run: Run, folder: RunFolder, jobs: int
) -> Generator[tuple[Row, bool], None, None]:
    """Each kernel's row as it finishes, and whether it was resumed. Closing this stops every worker."""
    waiting: queue.SimpleQueue[Input | None] = queue.SimpleQueue()
    finished: queue.SimpleQueue[tuple[Row, bool] | BaseException] = queue.SimpleQueue()
    labs = [run.lab(f"job{number}") for number in range(min(jobs, len(inputs)))]
    for item in (*inputs, *[None] * len(labs)):
        waiting.put(item)

    def work(lab: Lab) -> None:
        try:
            for count, item in enumerate(iter(waiting.get, None), start=1):
                finished.put(_port_one(item, run, folder, lab))
                # A model's code may have left something behind in the worker.
                if run.proposer or count % _KERNELS_PER_WORKER == 0:
                    lab.close()
        except BaseException as error:
            finished.put(error)
        finally:
            lab.close()

    # Daemons, so that Ctrl-C need not wait for a model's reply.
    threads = [threading.Thread(target=work, args=(lab,), daemon=True) for lab in labs]
    try:
        for thread in threads:
            thread.start()
        for _ in inputs:
            if isinstance(result := finished.get(), BaseException):
                raise result
            yield result
    finally:
        for lab in labs:
            lab.interrupt()
        deadline = time.monotonic() + 3
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _port_one(item: Input, run: Run, folder: RunFolder, lab: Lab) -> tuple[Row, bool]:
    began, key = time.monotonic(), None
    try:
        problem = load(item, run)
        key = run.key(problem)
        if row := folder.finished_row(item.name, key):
            return row, True
        lab.start()
        outcome = port_problem(problem, run, lab)
    except (StoppedError, UsageError):
        raise
    except Exception as error:
        note = str(error) if isinstance(error, InputError) else f"{item.path}: a fault in xeforge: {error!r}"
        note = note.encode(errors="backslashreplace").decode()  # a path need not be valid UTF-8
        failed = Row(item.name, run.target.device.name, "failed", note=note)
        outcome = Outcome(failed, is_settled=isinstance(error, WrongInputError))
    outcome = replace(outcome, row=replace(outcome.row, seconds=time.monotonic() - began))
    folder.store(outcome, key, item.path)
    return outcome.row, False
