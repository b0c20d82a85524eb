"""The gain of a model's answers over the rules alone, from two measured runs of the same kernels.

    python -m benchmarks.model_gain TABLE.csv [--runs RULES_FOLDER MODEL_FOLDER]

Each run raced its result against the input, so the gain is the ratio of their speedups.
Without --runs, the table is only summarised.
"""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import Cells, read_table, write_table
from xeforge.pipeline.results import Outcome
from xeforge.pipeline.run_folder import RunFolder


def rows_of(rules: RunFolder, model: RunFolder) -> Iterator[Cells]:
    for helped in model.outcomes():
        alone = rules.outcome(helped.row.kernel)
        without, speedup = alone and alone.row.speedup, helped.row.speedup
        yield {
            "kernel": helped.row.kernel,
            "rules_speedup": without,
            "model_speedup": speedup,
            "gain": speedup / without if speedup and without else None,
            "is_answer_kept": any(change.rule == "model" for change in helped.changes),
            "refusals": _refusals(helped),
        }


def _refusals(outcome: Outcome) -> str:
    refusals = (each for stage in outcome.stages for each in stage.refusals)
    return "; ".join(each.reason for each in refusals if each.rule == "model" and each.kind != "no_reply")


def summary(rows: Sequence[dict[str, str]]) -> str:
    gains = [float(row["gain"]) for row in rows if row["gain"]]
    if not gains:
        return "No kernel was timed in both runs."
    kept = sum(row["is_answer_kept"] == "true" for row in rows)
    mean, spread = statistics.geometric_mean(gains), f"{min(gains):.2f}x to {max(gains):.2f}x"
    return (
        f"The result holds an answer for {kept} of {len(rows)} kernels.\n"
        f"Over the {len(gains)} timed in both runs, the gain is {mean:.2f}x, from {spread}."
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--runs", type=Path, nargs=2)
    options = parser.parse_args(arguments)
    if options.runs:
        rows = list(rows_of(*map(RunFolder, options.runs)))
        if not rows:
            parser.error(f"{options.runs[1]} holds no results")
        write_table(options.table, rows)
    print(summary(read_table(options.table)))


if __name__ == "__main__":
    main()
