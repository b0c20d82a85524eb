"""Short exercises of the card, or of the interpreter. Each returns what it saw, or raises XeforgeError."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from xeforge.errors import XeforgeError
from xeforge.gate import duel, probe
from xeforge.pipeline.opening import open_trials
from xeforge.pipeline.porting import port_problem
from xeforge.pipeline.run import Run
from xeforge.problem import Module, Problem
from xeforge.runtime.lab import Lab

Exercise = Callable[[Run, Lab], str]

_SAME_TIME_WITHIN = 1.25


def _problem(name: str) -> Problem:
    path = Path(__file__).with_name("kernels") / f"{name}.py.txt"
    kernel, reference = (Module(path, path.read_text(), entry) for entry in ("run", "reference"))
    return Problem(name, kernel, reference, (), "")


def _matches_pytorch(name: str, run: Run, lab: Lab) -> str:
    probe(_problem(name), lab, "keep")
    return f"runs rightly on the {'GPU' if run.target.present else 'interpreter'}"


def _timer(run: Run, lab: Lab) -> str:
    if not run.target.present:
        return "not tried, since there is no card"
    trials = open_trials(_problem("double"), run, lab).trials
    program = trials.baseline.screened.program
    race = duel(trials.gate, program, program, "final")
    times = f"one kernel took {race.incumbent_ms:.4f} ms, and {race.candidate_ms:.4f} ms as its own rival"
    if max(race.ratio, 1 / race.ratio) > _SAME_TIME_WITHIN:
        raise XeforgeError(f"{times}. Stop other work on the card, and try again.")
    return times


def _port(run: Run, lab: Lab) -> str:
    brief = replace(
        run,
        stages=run.knowledge.select_stages(["block_pointers", "xpu_tuning"]),
        settings=replace(run.settings, use_reference=False, time_peers=False),
    )
    outcome = port_problem(_problem("product"), brief, lab)
    refusals = (each for stage in outcome.stages for each in stage.refusals)
    if faults := [
        f"{each.rule} failed {each.check}: {each.reason}" for each in refusals if each.check != "speed"
    ]:
        raise XeforgeError("; ".join(faults))
    row = outcome.row
    return f"{row.status}, {row.evidence}; compile check: {row.compile_check}"


QUICK: Mapping[str, Exercise] = {"a small kernel": partial(_matches_pytorch, "double")}
SELF_TEST: Mapping[str, Exercise] = {
    **QUICK,
    "a bf16 reduction with libdevice": partial(_matches_pytorch, "rows"),
    "an atomic sum": partial(_matches_pytorch, "atomics"),
    "a product through pointers": partial(_matches_pytorch, "product"),
    "a product through descriptors": partial(_matches_pytorch, "descriptors"),
    "the timer": _timer,
    "a short port": _port,
}
