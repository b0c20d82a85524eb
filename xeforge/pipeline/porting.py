"""The path of one kernel: the opening, the stages, the finish."""

from collections.abc import Callable

from xeforge.errors import InputError
from xeforge.gate import RejectedError, TooLargeError
from xeforge.pipeline.describing import describe
from xeforge.pipeline.finishing import FINAL, finalists, finish
from xeforge.pipeline.opening import open_trials, unverified
from xeforge.pipeline.refining import Refiner
from xeforge.pipeline.results import Outcome
from xeforge.pipeline.run import Run
from xeforge.pipeline.stages import run_stages
from xeforge.problem import Problem
from xeforge.runtime.lab import Lab


def port_problem(
    problem: Problem, run: Run, lab: Lab, begin: Callable[[str], None] = lambda step: None
) -> Outcome:
    """`begin` hears the name of each step as it starts.

    Raises InputError if the input is wrong, cannot be run, or cannot be made right for the target.
    """
    try:
        begin("probe")
        opening = open_trials(problem, run, lab)
        trials = opening.trials
        refiner = Refiner(run.proposer, trials) if run.proposer else None
        stages = () if trials.gate.probe.ignores_input else run.stages
        beam = run_stages(stages, trials, opening.generated, refiner, begin)
        begin(FINAL)
        finished = finish(trials, beam, run.settings.time_peers)
    except TooLargeError as error:
        return unverified(problem, run, lab, error)
    except RejectedError as rejected:
        cause = f"it cannot be made to run on the {run.target.device.title}: {rejected.rejection.reason}"
        raise InputError(problem.kernel.path, cause, "Mend that, and port it again.") from None
    return describe(trials, finished, finalists(trials, beam), stages, refiner, opening.notes)
