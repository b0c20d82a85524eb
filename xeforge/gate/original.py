"""The original at work in the judge: its draws, and which cases it handles."""

from dataclasses import replace

from xeforge.gate.questions import VET, WEIGHTS, Oracle, Vetting
from xeforge.gate.verdict import Rejection
from xeforge.problem import Call
from xeforge.runtime.lab import Lab
from xeforge.runtime.messages import Case, Draw, Program
from xeforge.runtime.worker import WorkerError

# Raised before any kernel ran, these say that the sizes do not suit, not that the code is wrong.
CANNOT_RUN = ("error", "build", "timeout", "crash", "memory")


def draw_for(lab: Lab, original: Program, call: Call, builds_inputs: bool, seed: int = 0) -> Draw:
    weights = lab.judge.call(WEIGHTS, (original, call))
    return Draw(call, weights, seed, seed, builder=original if builds_inputs else None)


def vet(lab: Lab, oracle: Oracle, *cases: Case) -> Vetting:
    try:
        return lab.judge.call(VET, (oracle, cases))
    except WorkerError as error:
        fault = error.fault
        return Vetting(Rejection("numerics", fault.kind, fault.message, fault.line, str(cases[0])))


def vet_plain(lab: Lab, oracle: Oracle, draw: Draw) -> tuple[Draw, Vetting]:
    """Signed values where the problem is defined for them, else positive ones."""
    vetting = vet(lab, oracle, Case(draw))
    if vetting.is_undefined and draw.values != "uniform":
        positive = replace(draw, values="uniform")
        if not (second := vet(lab, oracle, Case(positive))).is_undefined:
            return positive, second
    return draw, vetting
