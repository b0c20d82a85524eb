"""The path of one kernel: the opening, the stages, a search if one was asked for, the finish."""

import contextlib
from collections.abc import Callable, Iterator

from xeforge.errors import InputError
from xeforge.gate import CannotRunError, RejectedError
from xeforge.gate.original import is_wrong
from xeforge.pipeline.describing import describe
from xeforge.pipeline.evolution.briefs import STAGE
from xeforge.pipeline.evolution.evolving import evolve, open_checkpoint
from xeforge.pipeline.finishing import FINAL, finalists, finish
from xeforge.pipeline.opening import Opening, open_trials, unverified
from xeforge.pipeline.refining import Refiner
from xeforge.pipeline.results import Outcome
from xeforge.pipeline.run import Run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.stages import run_stages
from xeforge.problem import Problem
from xeforge.runtime.lab import Lab
from xeforge.source.fences import FenceError, is_fenced


def port_problem(
    problem: Problem,
    run: Run,
    lab: Lab,
    begin: Callable[[str], None] = lambda step: None,
    folder: RunFolder | None = None,
) -> Outcome:
    """`begin` hears the name of each step as it starts. A search keeps its state in `folder`.

    Raises InputError if the input is wrong, cannot be run, or cannot be made right for the target.
    """
    try:
        with blaming_input(problem, run):
            begin("probe")
            return _ported(open_trials(problem, run, lab), run, begin, folder)
    except CannotRunError as error:
        return unverified(problem, run, lab, error)


@contextlib.contextmanager
def blaming_input(problem: Problem, run: Run) -> Iterator[None]:
    """Checks the input's fences. A rejection that gets this far is of the input itself."""
    path = problem.kernel.path
    try:
        is_fenced(problem.kernel.source)
        yield
    except FenceError as error:
        mend = "Open and close each block with a comment on a line of its own."
        raise InputError(path, str(error), mend, error.line) from None
    except RejectedError as rejected:
        cause = f"it cannot be made to run on the {run.target.device.title}: {rejected.rejection.reason}"
        # A port that is known to compute something else is never handed back, not even as unverified.
        kind = CannotRunError if problem.drivers and not is_wrong(rejected.rejection) else InputError
        raise kind(path, cause, "Mend that, and port it again.") from None


def _ported(opening: Opening, run: Run, begin: Callable[[str], None], folder: RunFolder | None) -> Outcome:
    trials, notes, probe = opening.trials, list(opening.notes), opening.trials.gate.probe
    refiner = Refiner(run.proposer, trials) if run.proposer else None
    stages = () if probe.ignores_input else run.stages
    searches = run.settings.search and not probe.ignores_input
    checkpoint = open_checkpoint(probe.problem, run, folder) if searches else None
    has_asked = checkpoint and checkpoint.state and not checkpoint.state.was_cut_short
    beam = run_stages(stages, trials, opening.generated, None if has_asked else refiner, begin)
    if checkpoint:
        begin(STAGE.name)
        evolved = evolve(opening, run, beam, refiner, checkpoint)
        finished, beam, stages = evolved.finish, evolved.beam, (*stages, STAGE)
        notes.append(evolved.note)
    else:
        begin(FINAL)
        finished = finish(trials, beam, run.settings.time_peers)
    if refiner and refiner.usage.replayed:
        notes.append(f"recorded answers replayed: {refiner.usage.replayed}")
    if fenced := sum(each.kind == "fence" for refusals in trials.refusals.values() for each in refusals):
        notes.append(f"changes refused for reaching outside the EVOLVE-BLOCKs: {fenced}")
    return describe(trials, finished, finalists(trials, beam), stages, refiner, notes)
