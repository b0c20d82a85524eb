"""The original at work in the judge: its draws, and which cases it handles."""

import math
from dataclasses import replace

from xeforge.gate.cases import with_fewer_rows, with_smaller_images
from xeforge.gate.questions import VET, WEIGHTS, Oracle, Vetting
from xeforge.gate.verdict import Rejection
from xeforge.problem import Call
from xeforge.runtime.lab import DRY_RUN, Lab
from xeforge.runtime.messages import Case, Draw, DryRun, Program
from xeforge.runtime.worker import WorkerError

# These say that the sizes may not suit the code, not that it computes wrong values.
CANNOT_RUN = ("error", "build", "timeout", "crash", "memory")


def is_wrong(rejection: Rejection) -> bool:
    """Whether the code ran, and computed something else."""
    return rejection.check == "numerics" and rejection.kind not in CANNOT_RUN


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


def needs_values(error: WorkerError) -> bool:
    """Whether a dry run failed only because its tensors hold nothing."""
    return error.fault.kind == "error" and "meta" in error.fault.message.lower()


def program_count(lab: Lab, original: Program, draw: Draw) -> int:
    """What a run costs on the interpreter, which takes milliseconds for each program; on a GPU, nothing."""
    if lab.target.present:
        return 0
    try:
        trace = lab.judge.call(DRY_RUN, DryRun(original, draw, build=False))
    except WorkerError:
        return 0
    return sum(math.prod(launch.grid) for launch in trace.launches)


def within_programs(lab: Lab, original: Program, draw: Draw, most: int) -> list[Draw]:
    """Versions of the draw with about so many programs, the lightest first. The original may refuse some."""
    versions = [draw]
    for shrink in (with_fewer_rows, with_smaller_images):
        count = program_count(lab, original, versions[0])
        if count > most and (call := shrink(versions[0].call, most / count)) != versions[0].call:
            versions.insert(0, replace(draw, call=call))
    return versions
