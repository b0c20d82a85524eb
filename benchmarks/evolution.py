"""Evolution against the stages alone and against random search, at equal budget, on the GPU that is present.

    python benchmarks/evolution.py [KERNEL...] [--seconds 20 | --generations N] [--repeats 3] [--csv FILE]

Every search starts from the same staged result, and its winner meets that result in a fresh race. The order
of the methods rotates, since a later search finds more kernels in Triton's cache.
"""

import argparse
import contextlib
import copy
import csv
import dataclasses
import functools
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from xeforge.gate import duel
from xeforge.pipeline.evolution.checkpoint import Checkpoint
from xeforge.pipeline.evolution.evolving import EVOLUTION, Method, evolve
from xeforge.pipeline.evolution.population import Population
from xeforge.pipeline.evolution.search import Landscape, breed
from xeforge.pipeline.evolution.settings import SearchSettings
from xeforge.pipeline.finishing import finish
from xeforge.pipeline.opening import load, open_trials
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.pipeline.snapshots import Snapshot
from xeforge.pipeline.stages import run_stages
from xeforge.problem import Problem, discover
from xeforge.runtime.lab import Lab

SUITE = Path(__file__).resolve().parents[1] / "kernels_in"
NUMBERS = (1, 22, 25, 37, 56, 67)  # three GEMM chains and three convolution chains


@dataclass(frozen=True)
class Result:
    kernel: str
    method: str
    seed: int
    candidates: int
    gain: float  # over the staged result


def random_search(
    population: Population[Snapshot], landscape: Landscape[Snapshot], seed: int
) -> Iterator[None]:
    """The same mutations with no selection: whatever has passed is as likely a parent as any other."""
    random, passed = Random(seed), population.elites
    while True:
        if child := breed(population, landscape, 0, random.choice(passed), True, random):
            passed.append(child)
        yield


METHODS = {
    "random search": Method(1, random_search),
    "evolution, one island": Method(1),
    "evolution": EVOLUTION,
}


def compare(
    problem: Problem, run: Run, lab: Lab, repeats: int, seconds: float, generations: int | None
) -> Iterator[Result]:
    opening = open_trials(problem, run, lab)
    beam = run_stages(run.stages, opening.trials, opening.generated, None, lambda step: None)
    staged = finish(opening.trials, beam, time_peers=False).winner
    for seed in range(repeats):
        names = [*METHODS, *METHODS][seed % len(METHODS) :][: len(METHODS)]
        for name in names:
            method, search = METHODS[name], SearchSettings(seconds, seed)
            if generations is not None:  # the clock is read once at the start, and before each generation
                method = replace(method, clock=functools.partial(next, itertools.count()))
                search = SearchSettings(generations + 1, seed)
            trials = copy.copy(opening.trials)
            trials.passed, trials.refusals = list(trials.passed), defaultdict(list)
            chosen = replace(run, settings=replace(run.settings, search=search, time_peers=False))
            unstored = Checkpoint(None, problem.name, "")
            evolved = evolve(replace(opening, trials=trials), chosen, beam, None, unstored, method)
            programs = (staged.screened.program, evolved.finish.winner.screened.program)
            yield Result(problem.name, name, seed, evolved.tried, duel(trials.gate, *programs, "final").ratio)


def summary(results: Sequence[Result]) -> str:
    lines = [
        "| Method | Gain over the stages | Worst and best repeat | Candidates a search |",
        "|---|---|---|---|",
    ]
    for name in METHODS:
        own = [each for each in results if each.method == name]
        seeds = {each.seed for each in own}
        means = [statistics.geometric_mean(each.gain for each in own if each.seed == seed) for seed in seeds]
        spread, tried = (
            f"{min(means):.3f} to {max(means):.3f}",
            statistics.fmean(each.candidates for each in own),
        )
        lines.append(f"| {name} | {statistics.geometric_mean(means):.3f} | {spread} | {tried:.0f} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kernels", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--generations", type=int, help="a budget that Triton's cache cannot stretch")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--csv", type=Path, default=Path("evolution.csv"))
    options = parser.parse_args()
    inputs = discover(options.kernels or [SUITE])
    if not options.kernels:
        inputs = [each for each in inputs if int(each.name.partition("_")[0]) in NUMBERS]
    results = []
    with open_run(Settings()) as run:
        if not run.target.present:
            sys.exit("This benchmark times kernels, and there is no GPU with a profile here.")
        with options.csv.open("w", newline="", buffering=1) as file:
            table = csv.writer(file)
            table.writerow(field.name for field in dataclasses.fields(Result))
            for item in inputs:
                with contextlib.closing(run.lab()) as lab:
                    budget = (options.repeats, options.seconds, options.generations)
                    for result in compare(load(item, run), run, lab, *budget):
                        table.writerow(dataclasses.astuple(result))
                        results.append(result)
        print(f"{run.target.device.title}, {len(inputs)} kernels\n{summary(results)}")


if __name__ == "__main__":
    main()
