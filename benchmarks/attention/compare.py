"""Ports the attention problems, and times each result beside its input and PyTorch's kernels.

python -m benchmarks.attention.compare OUT [PROBLEM:VARIANT ...] [--jobs N] [--small]

Run again, it goes on with the cases that OUT/attention.csv lacks.
"""

import argparse
import contextlib
import csv
import os
import queue
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, fields, replace
from pathlib import Path

from benchmarks.attention.cases import CASES, FAMILIES, PROBLEMS, RIVALS, Contest, Figure
from xeforge.errors import XeforgeError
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
COLUMNS = ["case", *(field.name for field in fields(Figure))]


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


def measure(case: str, run: Run, lab: Lab, out: Path) -> tuple[Figure, ...]:
    name, variant = case.split(":")
    run = replace(run, settings=replace(run.settings, variant=variant))
    problem = load(discover([PROBLEMS / f"{name}.py"])[0], run)
    assert problem.reference
    result = replace(problem.kernel, source=ported(problem, run, lab, out / f"{name}-{variant}.py"))
    programs = Program(result), Program(problem.kernel), Program(problem.reference)
    draw = draw_for(lab, programs[1], next(call for call in problem.calls if call.timed), builds_inputs=False)
    return lab.runner.call(CONTEST, Contest(name, *programs, draw), patience=4)


def read_table(path: Path) -> dict[str, dict[str, dict[str, str]]]:
    """The rows by case, then by contender."""
    table: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            table[row["case"]][row["contender"]] = row
    return dict(table)


def summarise(path: Path) -> None:
    """The geometric mean over each rival, with every case that is lost to it."""
    for family, rivals in RIVALS.items():
        timed = {
            case: {name: row for name, row in rows.items() if row["ms"]}
            for case, rows in read_table(path).items()
            if FAMILIES[case.split(":")[0]] == family and rows["ported"]["ms"]
        }
        for title, names in {"the input": ("input",), **rivals}.items():
            ratios = {
                case: min(float(rows[name]["ms"]) for name in names if name in rows)
                / float(rows["ported"]["ms"])
                for case, rows in timed.items()
                if rows.keys() & set(names)
            }
            if ratios:
                losses = ", ".join(f"{case} {ratio:.2f}x" for case, ratio in ratios.items() if ratio < 1)
                mean = statistics.geometric_mean(ratios.values())
                print(f"{family}: {mean:.2f}x {title} over {len(ratios)} cases; losses: {losses or 'none'}")


def compare(cases: list[str], run: Run, jobs: int, table: Path) -> None:
    idle: queue.SimpleQueue[Lab] = queue.SimpleQueue()

    def job(case: str) -> tuple[Figure, ...]:
        lab = idle.get()
        try:
            lab.start()
            return measure(case, run, lab, table.parent)
        finally:
            idle.put(lab)

    with ThreadPoolExecutor(jobs) as pool, contextlib.ExitStack() as stack:
        for lab in map(run.lab, range(jobs)):
            idle.put(lab)
            stack.callback(lab.interrupt)
        file = stack.enter_context(table.open("a", newline=""))
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        started = {pool.submit(job, case): case for case in cases}
        for done in as_completed(started):
            case = started[done]
            try:
                figures = done.result()
            except XeforgeError as error:
                print(f"{case} was not timed: {error}", flush=True)
                continue
            writer.writerows({"case": case, **asdict(figure)} for figure in figures)
            file.flush()
            shown = (f"{each.contender} {each.ms or each.fault or 'agrees'}" for each in figures)
            print(f"{case}: {', '.join(shown)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES, help="such as bigbird:8x512")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--small", action="store_true", help="no GPU: compare outputs at the `ci` sizes")
    parser.add_argument("--source-rules", action="store_true", help="try them too, as `xeforge port` does")
    options = parser.parse_args()
    for case in options.cases:
        if case.count(":") != 1 or case.split(":")[0] not in FAMILIES:
            parser.error(f"{case} is not PROBLEM:VARIANT for one of {', '.join(FAMILIES)}")
    cases = [f"{case.split(':')[0]}:ci" if options.small else case for case in options.cases]
    table = options.out.resolve() / "attention.csv"
    table.parent.mkdir(parents=True, exist_ok=True)
    if not table.exists():
        table.write_text(",".join(COLUMNS) + "\n")
    if cases := [case for case in dict.fromkeys(cases) if case not in read_table(table)]:
        with open_run(Settings(device="h100" if options.small else "auto", time_peers=False)) as run:
            print(run.target.machine, flush=True)
            if not options.source_rules:
                stages = tuple(stage.model_copy(update={"source_rules": ()}) for stage in run.stages)
                run = replace(run, stages=stages)
            compare(cases, run, min(options.jobs, len(cases)), table)
    summarise(table)


if __name__ == "__main__":
    main()
