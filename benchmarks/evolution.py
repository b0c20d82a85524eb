"""Evolution against the stages alone and against random search, at equal budget, on the GPU that is present.

    python -m benchmarks.evolution TABLE.csv [--run FOLDER] [--only NAME...] [--seconds 20] [--repeats 3]

The searches start from the results in FOLDER, which was ported on this card, and each winner meets its
staged result in a fresh race. All kernels and repeats run at once, and share the card and Triton's cache.
The order of the methods rotates with the repeat, so that each meets a cold cache and a busy card as often
as the others. Without --run, the table is only summarised.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from benchmarks.harness import Cells, read_table, tabulate
from xeforge.gate import duel
from xeforge.pipeline.candidates import Candidate
from xeforge.pipeline.confirming import open_card, reopened
from xeforge.pipeline.evolution.evolving import ISLANDS, challengers, founders
from xeforge.pipeline.evolution.kernels import Kernels
from xeforge.pipeline.evolution.population import Population
from xeforge.pipeline.evolution.search import Landscape, breed, generations
from xeforge.pipeline.evolution.settings import EVOLVE
from xeforge.pipeline.opening import Opening, open_trials
from xeforge.pipeline.results import Outcome, Snapshot
from xeforge.pipeline.run import Run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.snapshots import revived, snapshot
from xeforge.runtime.lab import Lab, Limits

# Three GEMM chains and three convolution chains. Small outputs keep the checks at full size short.
KERNELS = ("22_", "62_", "84_", "6_", "25_", "67_")
RUNNERS_UP = 2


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
    "random search": (random_search, 1),
    "evolution, one island": (generations, 1),
    "evolution": (generations, ISLANDS),
}


def compare(
    folder: RunFolder, stored: Outcome, repeat: int, seconds: float, run: Run, lab: Lab
) -> Iterator[Cells]:
    opening = open_trials(*reopened(folder, stored.row, run), lab)
    staged, gate = _staged(opening, stored), opening.trials.gate
    for turn in range(len(METHODS)):
        name = list(METHODS)[(repeat + turn) % len(METHODS)]
        search, islands = METHODS[name]
        kernels = Kernels(opening, run.stages, None, snapshot(staged))
        population = Population.founded(list(map(kernels.member, founders(opening.trials, staged))), islands)
        began = time.monotonic()
        for _ in search(population, kernels, repeat):
            if (spent := time.monotonic() - began) >= seconds:
                break
        winner = _winner(opening, kernels, staged)
        programs = (staged.screened.program, (winner or staged).screened.program)
        yield {
            "kernel": stored.row.kernel,
            "method": name,
            "repeat": repeat,
            "turn": turn,
            "seconds": spent,
            "candidates": len(population.births),
            "refused": sum(birth.failure is not None for birth in population.births),
            "gain": duel(gate, *programs, "long").ratio if winner else 1.0,
            "change": winner.draft.changes[-1].reason if winner else "",
        }


def _staged(opening: Opening, stored: Outcome) -> Candidate:
    """The stored result. It and the finalists next behind it are kept, as the stages would have left them."""
    trials, chosen = opening.trials, stored.chosen
    if chosen is None:
        return trials.baseline
    staged = trials.keep(revived(trials, chosen, opening.generated))
    if chosen.plan_configs is not None and staged.draft.plan is None:
        print(f"{stored.row.kernel}: its plan cannot be made again, so it is searched as text")
    for each in [each for each in stored.finalists if each.speedup < chosen.speedup][:RUNNERS_UP]:
        with trials.noting(EVOLVE, "resume"):
            trials.keep(revived(trials, each, opening.generated))
    return staged


def _winner(opening: Opening, kernels: Kernels, staged: Candidate) -> Candidate | None:
    for challenger in challengers(opening.trials, kernels, staged):
        with opening.trials.noting(EVOLVE, "challenge"):
            opening.trials.gate.verify(challenger.screened)
            return challenger
    return None


def summary(rows: Sequence[dict[str, str]]) -> str:
    lines = [
        "| Method | Searches | Won | Gain over the stages | Worst and best repeat | Candidates | Seconds |",
        "|---|---|---|---|---|---|---|",
    ]
    for name in METHODS:
        if own := [row for row in rows if row["method"] == name]:
            repeats = _means(own, "repeat")
            cells = (
                name,
                len(own),
                sum(bool(row["change"]) for row in own),
                f"{statistics.geometric_mean(_means(own, 'kernel')):.3f}x",
                f"{min(repeats):.3f}x to {max(repeats):.3f}x",
                *(
                    f"{statistics.fmean(float(row[key]) for row in own):.0f}"
                    for key in ("candidates", "seconds")
                ),
            )
            lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def _means(rows: Sequence[dict[str, str]], column: str) -> list[float]:
    gains = defaultdict(list)
    for row in rows:
        gains[row[column]].append(float(row["gain"]))
    return list(map(statistics.geometric_mean, gains.values()))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--only", nargs="+", default=KERNELS, help="kernels whose names start so")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--jobs", type=int, help="all at once by default")
    options = parser.parse_args(arguments)
    if options.run:
        folder = RunFolder(options.run)
        named = (each for each in folder.outcomes() if each.row.kernel.startswith(tuple(options.only)))
        staged = [each for each in named if each.row.evidence == "measured"]
        if not staged:
            parser.error(f"{folder.path} holds no measured result for {', '.join(options.only)}")
        items = [(stored, repeat) for stored in staged for repeat in range(options.repeats)]
        with open_card(folder, [each.row for each in staged], Limits()) as run:
            tabulate(
                options.table,
                items,
                lambda item, lab: compare(folder, *item, options.seconds, run, lab),
                run,
                options.jobs or len(items),
                lambda item: f"{item[0].row.kernel}, repeat {item[1]}",
            )
    print(summary(read_table(options.table)))


if __name__ == "__main__":
    main()
