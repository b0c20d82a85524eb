"""Ports the attention problems, and times each result beside its input and PyTorch's kernels.

python -m benchmarks.attention.compare OUT [PROBLEM:VARIANT ...] [--jobs N] [--small]

Run again, it goes on with the cases that are not in OUT yet. The table is OUT/attention.csv.
"""

import argparse
import json
import os
import statistics
import time
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.attention.cases import CASES, FAMILIES, PROBLEMS, RIVALS, Contest, Figure
from benchmarks.harness import Cells, read_table, tabulate, write_table
from xeforge.gate.original import draw_for
from xeforge.pipeline.opening import load
from xeforge.pipeline.porting import port_problem
from xeforge.pipeline.results import Outcome
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Problem, discover
from xeforge.runtime.lab import Lab
from xeforge.runtime.messages import Program
from xeforge.runtime.worker import Task

CONTEST: Task[Contest, tuple[Figure, ...]] = Task("benchmarks.attention.timing:contest", tuple[Figure, ...])
LARGE_SCORES_MB = 100  # smaller ones would hide among the outputs


def ported(problem: Problem, run: Run, lab: Lab, path: Path) -> str:
    """The result's source. Beside it goes a log of what was taken and what was refused."""
    if not path.exists():
        began, steps = time.monotonic(), []
        outcome = port_problem(
            problem, run, lab, lambda step: steps.append(f"{step} at {time.monotonic() - began:.0f} s")
        )
        path.with_suffix(".log").write_text("\n".join([", ".join(steps), *_account(outcome), ""]))
        path.write_text(outcome.source or problem.kernel.source)
    return path.read_text()


def _account(outcome: Outcome) -> list[str]:
    lines = [f"{outcome.row.status}. {outcome.row.note}"]
    for stage in outcome.stages:
        lines += [f"taken, {each.rule}: {each.reason}" for each in stage.changes]
        lines += [f"not taken at {each.speedup:.2f}x, {each.rule}: {each.reason}" for each in stage.rivals]
        lines += [f"refused, {each.rule}: {each.reason}" for each in stage.refusals]
    return lines


def measure(case: str, run: Run, lab: Lab, out: Path) -> list[Cells]:
    name, variant = case.split(":")
    kept = figures_at(case, out)
    run = replace(run, settings=replace(run.settings, variant=variant))
    problem = load(discover([PROBLEMS / f"{name}.py"])[0], run)
    assert problem.reference
    result = replace(problem.kernel, source=ported(problem, run, lab, kept.with_suffix(".py")))
    programs = Program(result), Program(problem.kernel), Program(problem.reference)
    draw = draw_for(lab, programs[1], next(call for call in problem.calls if call.timed), builds_inputs=False)
    figures = lab.runner.call(CONTEST, Contest(name, *programs, draw), patience=4)
    dims = dict(draw.call.dims)
    area = dims["LENGTH"] ** 2 if "LENGTH" in dims else dims["QUERIES"] * dims["KEYS"]
    scores_mb = round(dims["BATCH"] * dims["HEADS"] * area * 2 / 1e6, 2)
    rows = [{"case": case, **asdict(figure), "scores_mb": scores_mb} for figure in figures]
    kept.write_text(json.dumps(rows))
    return rows


def figures_at(case: str, out: Path) -> Path:
    return out / f"{case.replace(':', '-')}.json"


def summarise(path: Path) -> None:
    """The geometric mean over each rival, with every case that is lost to it."""
    rows = [row for row in read_table(path) if row["ms"]]
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        times[row["case"]][row["contender"]] = float(row["ms"])
    for family, rivals in RIVALS.items():
        for title, names in {"the input": ("input",), **rivals}.items():
            ratios = {
                case: min(ms[name] for name in names if name in ms) / ms["ported"]
                for case, ms in times.items()
                if FAMILIES[case.split(":")[0]] == family and ms.keys() & set(names)
            }
            if ratios:
                losses = ", ".join(f"{case} {ratio:.2f}x" for case, ratio in ratios.items() if ratio < 1)
                mean = statistics.geometric_mean(ratios.values())
                print(f"{family}: {mean:.2f}x {title} over {len(ratios)} cases; losses: {losses or 'none'}")
    shares = {
        row["case"]: float(row["peak_mb"]) / float(row["scores_mb"])
        for row in rows
        if row["contender"] == "ported"
        and FAMILIES[row["case"].split(":")[0]] != "layers"
        and float(row["scores_mb"]) >= LARGE_SCORES_MB
    }
    if shares:
        worst = max(shares, key=shares.__getitem__)
        print(f"memory: at most {shares[worst]:.0%} of the scores' size, the output included ({worst})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, help="such as bigbird:8x512")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--small", action="store_true", help="no GPU: compare outputs at the `ci` sizes")
    parser.add_argument("--summary", action="store_true", help="run nothing: only tabulate what is in OUT")
    parser.add_argument("--source-rules", action="store_true", help="try them too, as `xeforge port` does")
    options = parser.parse_args()
    for case in options.cases:
        if case.count(":") != 1 or case.split(":")[0] not in FAMILIES:
            parser.error(f"{case} is not PROBLEM:VARIANT for one of {', '.join(FAMILIES)}")
    small = [f"{case.split(':')[0]}:ci" for case in options.cases]
    cases, out = list(dict.fromkeys(small if options.small else options.cases)), options.out.resolve()
    table, kept = out / "attention.csv", [figures_at(case, out) for case in cases]
    missing = [case for case, path in zip(cases, kept, strict=True) if not path.exists()]
    if missing and not options.summary:
        with open_run(Settings(device="h100" if options.small else "auto", time_peers=False)) as run:
            print(run.target.machine, flush=True)
            if not options.source_rules:
                stages = tuple(stage.model_copy(update={"source_rules": ()}) for stage in run.stages)
                run = replace(run, stages=stages)
            tabulate(table, missing, lambda case, lab: measure(case, run, lab, out), run, options.jobs)
    write_table(table, [row for path in kept if path.exists() for row in json.loads(path.read_text())])
    summarise(table)


if __name__ == "__main__":
    main()
