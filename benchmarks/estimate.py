"""Tests the estimate: how often is the choice made without a card within 10% of the best finalist on it?

python benchmarks/estimate.py RUN_FOLDER OUT.csv

RUN_FOLDER was ported with no GPU in sight, and this runs on the card. It holds the contest that
`xeforge confirm` would, so run it first; it leaves the folder as it is.
"""

import argparse
import contextlib
import csv
import sys
from pathlib import Path

from xeforge.errors import InputError, XeforgeError
from xeforge.gate import RejectedError, duel
from xeforge.pipeline.confirming import open_card, rematch, waiting
from xeforge.pipeline.run import Run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.report.table import cell
from xeforge.runtime.lab import Lab, Limits

NEAR = 1.1
COLUMNS = ("kernel", "is_near", "choice_ms", "best_ms", "note")


def judge(folder: RunFolder, name: str, run: Run, lab: Lab) -> dict[str, object]:
    """A choice that the card refuses, or that cannot be timed, counts as a miss."""
    row: dict[str, object] = {"kernel": name, "is_near": False}
    try:
        match = rematch(folder, name, run, lab)
        choice, best = match.estimated_choice, match.finish.winner
        if choice is None:
            return row | {"note": "the card refused the estimate's choice"}
        match.trials.gate.verify(choice.screened)
        race = duel(match.trials.gate, choice.screened.program, best.screened.program, "long")
    except (InputError, RejectedError) as error:
        return row | {"note": str(error)}
    is_near = choice is best or race.ratio <= NEAR
    return row | {"is_near": is_near, "choice_ms": race.incumbent_ms, "best_ms": race.candidate_ms}


def judge_all(folder: RunFolder, names: list[str], run: Run, out: Path) -> str:
    near = 0
    with out.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for name in names:
            with contextlib.closing(run.lab()) as lab:
                row = judge(folder, name, run, lab)
            writer.writerow({column: cell(value) for column, value in row.items()})
            file.flush()
            near += bool(row["is_near"])
    return f"The estimate's choice is within 10% of the best for {near} of {len(names)} kernels."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ported", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    folder = RunFolder(options.ported)
    rows = [row for row in waiting(folder) if row.evidence == "estimated"]
    if not rows:
        sys.exit(f"{folder.path}: it holds no estimated result. Port without the card first.")
    try:
        with open_card(folder, rows, Limits()) as run:
            print(judge_all(folder, [row.kernel for row in rows], run, options.out))
    except XeforgeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
