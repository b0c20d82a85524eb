"""Tests the estimate: how often is the choice made without a card within 10% of the best finalist on it?

    python -m benchmarks.estimate TABLE.csv [--run FOLDER]

FOLDER was ported with no GPU in sight and then given to `xeforge confirm`, which did the timing.
Without --run, the table is only summarised.
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import Cells, read_table, write_table
from xeforge.pipeline.results import Outcome
from xeforge.pipeline.run_folder import RunFolder

NEAR = 1.1


def row_of(outcome: Outcome) -> Cells:
    """A choice that the card refused is a miss. So is one that was never confirmed."""
    row, hindsight = outcome.row, outcome.hindsight
    lag = hindsight.lag if hindsight else None
    return {
        "kernel": row.kernel,
        "is_confirmed": hindsight is not None,
        "is_near": lag is not None and lag <= NEAR,
        "choice_over_best": lag,
        "finalists": len(outcome.finalists),
        "original_ms": row.original_ms,
        "best_ms": row.ported_ms,
        "note": row.note,
    }


def summary(rows: Sequence[dict[str, str]]) -> str:
    near, confirmed = (sum(row[column] == "true" for row in rows) for column in ("is_near", "is_confirmed"))
    lags = {row["kernel"]: float(row["choice_over_best"]) for row in rows if row["choice_over_best"]}
    lines = [
        f"The estimate's choice is within 10% of the best for {near} of {len(rows)} kernels.",
        f"The card refused {confirmed - len(lags)}, and {len(rows) - confirmed} were not confirmed.",
    ]
    if lags:
        mean, worst = statistics.geometric_mean(lags.values()), max(lags, key=lags.__getitem__)
        lines.append(f"The choice takes {mean:.2f}x the best's time; at worst {lags[worst]:.2f}x ({worst}).")
    return "\n".join(lines)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--run", type=Path)
    options = parser.parse_args(arguments)
    if options.run:
        rows = list(map(row_of, RunFolder(options.run).outcomes()))
        if not any(row["is_confirmed"] for row in rows):
            parser.error(f"{options.run} holds no result that `xeforge confirm` has timed")
        write_table(options.table, rows)
    print(summary(read_table(options.table)))


if __name__ == "__main__":
    main()
