"""Ports many kernels side by side. One that fails costs one row."""

import contextlib
import functools
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace

from xeforge.errors import InputError, UsageError
from xeforge.gate import WrongInputError
from xeforge.pipeline.opening import load
from xeforge.pipeline.origin import origin_of
from xeforge.pipeline.parallel import ITEMS_PER_WORKER, side_by_side
from xeforge.pipeline.porting import port_problem
from xeforge.pipeline.results import Outcome, Row
from xeforge.pipeline.run import Run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.problem import Input, Problem
from xeforge.runtime.lab import Lab
from xeforge.runtime.worker import LostError, StoppedError

_TRIES = 3  # for a kernel whose host goes away


@dataclass(frozen=True)
class Ported:
    row: Row
    resumed: bool = False
    card_seconds: float = 0.0  # for which it had a GPU to itself


def port_all(
    inputs: Sequence[Input],
    run: Run,
    folder: RunFolder,
    jobs: int,
    watch: Callable[[str, str], None] = lambda kernel, step: None,
) -> Generator[Ported, None, None]:
    """Each kernel as it finishes. `watch` hears of each step, from any thread.

    Closing this stops every worker.
    """

    def port(item: Input, lab: Lab) -> Ported:
        return _port_one(item, run, folder, lab, functools.partial(watch, item.name))

    # A model's code may have left something behind in the worker.
    return side_by_side(inputs, port, run, jobs, renew_after=1 if run.proposer else ITEMS_PER_WORKER)


def _port_one(item: Input, run: Run, folder: RunFolder, lab: Lab, begin: Callable[[str], None]) -> Ported:
    began, key, origin, card_seconds = time.monotonic(), None, None, lab.card_seconds
    try:
        problem = load(item, run)
        key, origin = run.key(problem), origin_of(problem, run.settings, folder.path)
        if row := folder.finished_row(item.name, key, origin):
            return Ported(row, resumed=True)
        outcome = _outcome(problem, run, lab, begin, folder)
    except (StoppedError, UsageError):
        raise
    except Exception as error:
        note = str(error) if isinstance(error, InputError) else f"{item.path}: a fault in xeforge: {error!r}"
        note = note.encode(errors="backslashreplace").decode()  # a path need not be valid UTF-8
        failed = Row(item.name, run.target.device.name, "failed", note=note)
        outcome = Outcome(failed, is_settled=isinstance(error, WrongInputError))
    outcome = replace(outcome, row=replace(outcome.row, seconds=time.monotonic() - began))
    folder.store(outcome, key, item.path, origin)
    return Ported(outcome.row, card_seconds=max(lab.card_seconds - card_seconds, 0))


def _outcome(
    problem: Problem, run: Run, lab: Lab, begin: Callable[[str], None], folder: RunFolder
) -> Outcome:
    for _ in range(_TRIES):
        with contextlib.suppress(LostError):
            lab.start()
            return port_problem(problem, run, lab, begin, folder)
        lab.close()
    cause = f"the cluster lost its workers {_TRIES} times"
    raise InputError(problem.kernel.path, cause, "Look at Ray's logs; the same command tries it again.")
