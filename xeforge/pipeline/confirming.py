"""Finishes an estimated result on the real card: its finalists meet the gate and the clock."""

import contextlib
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from xeforge.errors import InputError, UsageError
from xeforge.gate import duel
from xeforge.pipeline.candidates import Candidate, Draft, ranked
from xeforge.pipeline.describing import describe
from xeforge.pipeline.evolution.briefs import STAGE
from xeforge.pipeline.finishing import FINAL, Finish, finish
from xeforge.pipeline.opening import load, open_trials
from xeforge.pipeline.origin import Origin, Place
from xeforge.pipeline.parallel import side_by_side
from xeforge.pipeline.porting import blaming_input
from xeforge.pipeline.results import Hindsight, Outcome, Row, StageReport
from xeforge.pipeline.run import Run, identify, open_run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.settings import Settings
from xeforge.pipeline.trials import Trials
from xeforge.problem import Input, Problem
from xeforge.runtime.lab import Lab, Limits
from xeforge.runtime.worker import StoppedError

_NOT_CONFIRMED = "not confirmed: "


def waiting(folder: RunFolder) -> list[Row]:
    """The results that no card has timed."""
    rows = (outcome.row for outcome in folder.outcomes())
    return [row for row in rows if row.status != "failed" and row.evidence != "measured"]


@contextlib.contextmanager
def open_card(folder: RunFolder, rows: list[Row], limits: Limits) -> Iterator[Run]:
    """A run on the card that is here. Raises UsageError unless some of the rows were ported for it."""
    places = dict.fromkeys(place for row in rows for place in folder.origin(row.kernel).knowledge)
    try:
        knowledge = tuple(dict.fromkeys(_found(place, folder) for place in places))
    except InputError as error:
        raise UsageError(str(error)) from None
    with open_run(Settings(knowledge=knowledge, limits=limits)) as run:
        require_card(folder, rows, run)
        yield run


def require_card(folder: RunFolder, rows: list[Row], run: Run) -> None:
    wanted, gpu = sorted({row.device for row in rows}), run.target.machine.gpu
    if run.target.present and run.target.device.name in wanted:
        return
    here, mend = "there is no GPU here", "Copy the folder and its inputs to a machine with that card."
    if gpu:
        here = f"the GPU here is {gpu.name}"
        mend += (
            " Or port again here, with --device auto." if identify(run.target.machine, run.knowledge) else ""
        )
    raise UsageError(f"{folder.path}: it was ported for {' and '.join(wanted)}, and {here}. {mend}")


def confirm_all(folder: RunFolder, rows: list[Row], run: Run, jobs: int) -> Generator[Row, None, None]:
    """Each as it finishes. Each gets new workers, since a finalist may be a model's code."""
    return side_by_side(rows, lambda row, lab: confirm_one(folder, row.kernel, run, lab), run, jobs, 1)


def confirm_one(folder: RunFolder, name: str, run: Run, lab: Lab) -> Row:
    """If it cannot be confirmed, its files stay as they are, and its note says why."""
    stored, began = folder.outcome(name), time.monotonic()
    assert stored
    try:
        outcome = _rematch(stored, *reopened(folder, stored.row, run), lab)
    except (StoppedError, UsageError):
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"a fault in xeforge: {error!r}"
        cause = cause.encode(errors="backslashreplace").decode()  # a path need not be valid UTF-8
        earlier = stored.row.note.partition(_NOT_CONFIRMED)[0].removesuffix("; ")
        row = replace(stored.row, note="; ".join(filter(None, (earlier, _NOT_CONFIRMED + cause))))
        folder.amend(row)
        return row
    row = replace(outcome.row, seconds=stored.row.seconds + time.monotonic() - began)
    folder.supersede(replace(outcome, row=row))
    return row


def reopened(folder: RunFolder, row: Row, run: Run) -> tuple[Problem, Run]:
    """A stored kernel's input, and the run with the settings that it was ported under."""
    origin = folder.origin(row.kernel)
    run = replace(run, settings=_settings(origin, folder, run.settings))
    return _problem(row, origin, folder, run), run


def _rematch(stored: Outcome, problem: Problem, run: Run, lab: Lab) -> Outcome:
    """Checks and times the stored finalists against their input."""
    lab.start()
    with blaming_input(problem, run):
        opening = open_trials(problem, run, lab)
        trials = opening.trials
        choice = None if stored.chosen else trials.baseline
        for finalist in stored.finalists:
            like = replace(
                trials.baseline,
                flops=finalist.flops or trials.baseline.flops,
                is_algebraic=finalist.is_algebraic,
                idle_kernels=frozenset(finalist.idle_kernels),
            )
            candidate = trials.submit(Draft(finalist.source, finalist.changes), like, times_first=True)
            choice = candidate if finalist is stored.chosen else choice
        finished = finish(trials, ranked(trials.passed), run.settings.time_peers)
    notes, hindsight = list(opening.notes), None
    if stored.row.evidence == "estimated":
        hindsight = Hindsight(_lag(trials, choice, finished.winner))
        if choice is not finished.winner:
            why = f"took {hindsight.lag:.2f}x as long" if hindsight.lag else "failed the gate there"
            notes.append(f"the card overturned the estimate's choice, which {why}")
    return replace(_described(stored, trials, finished, run, notes), hindsight=hindsight)


def _lag(trials: Trials, choice: Candidate | None, winner: Candidate) -> float | None:
    if choice is winner:
        return 1.0
    if choice:
        with trials.noting(FINAL, "estimate"):
            if choice is not trials.baseline:
                trials.gate.verify(choice.screened)
            return duel(trials.gate, choice.screened.program, winner.screened.program, "long").ratio
    return None


def _settings(origin: Origin, folder: RunFolder, settings: Settings) -> Settings:
    return replace(
        settings,
        spec=_found(origin.spec, folder) if origin.spec else None,
        driver=_found(origin.driver, folder) if origin.driver else None,
        variant=origin.variant,
        use_reference=origin.use_reference,
        precision=origin.precision,
        weight_cache=origin.weight_cache,
        time_peers=origin.time_peers,
    )


def _problem(row: Row, origin: Origin, folder: RunFolder, run: Run) -> Problem:
    path = _found(origin.input, folder)
    if row.device != run.target.device.name:
        raise InputError(path, f"it was ported for {row.device}", "Confirm it on that card.")
    problem = load(Input(row.kernel, path), run)
    if origin.digest not in (None, problem.digest):
        cause = "it, or a file that it was read with, has changed or gone since it was ported"
        raise InputError(path, cause, "Put that back, or port it again.")
    return problem


def _found(place: Place, folder: RunFolder) -> Path:
    paths = place.candidates(folder.path)
    for path in filter(Path.exists, paths):
        return path
    mend = f"Put it back there{f' or at {paths[-1]}' * (len(paths) > 1)}, or port it again."
    raise InputError(paths[0], "it is no longer there", mend)


def _described(stored: Outcome, trials: Trials, finished: Finish, run: Run, notes: list[str]) -> Outcome:
    names = {stage.name for stage in stored.stages}
    stages = [stage for stage in (*run.stages, STAGE) if stage.name in names]
    outcome = describe(trials, finished, (), stages, None, notes)
    row = replace(
        outcome.row,
        model_calls=stored.row.model_calls,
        model_tokens=stored.row.model_tokens,
        cost_usd=stored.row.cost_usd,
    )
    earlier = {stage.name: stage.refusals for stage in stored.stages if stage.name != FINAL}

    def with_earlier_refusals(stage: StageReport) -> StageReport:
        return replace(stage, refusals=(*earlier.get(stage.name, ()), *stage.refusals))

    return replace(
        outcome, row=row, stages=tuple(map(with_earlier_refusals, outcome.stages)), finalists=stored.finalists
    )
