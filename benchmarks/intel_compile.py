"""Compiles a run's results and their inputs for an Intel card, without the card.

python benchmarks/intel_compile.py RUN_FOLDER OUT.csv [--shard I/N]

It needs Intel's tools (`xeforge setup-intel`). Run again, it resumes, and shards may share one OUT.csv.
Every config of a result is compiled. The other columns are about each launch's first config.
"""

import argparse
import contextlib
import csv
import fcntl
import hashlib
import io
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from xeforge.cli.batch import in_shard
from xeforge.errors import UsageError, XeforgeError
from xeforge.facts import Build
from xeforge.gate import probe
from xeforge.gate.original import draw_for
from xeforge.pipeline.compile_check import kind_of
from xeforge.pipeline.run import open_run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, Problem, load_problem
from xeforge.problem.layouts import natural_order
from xeforge.report.table import cell
from xeforge.runtime.lab import DRY_RUN, Lab
from xeforge.runtime.messages import Draw, DryRun, Program

SIDES = ("result", "input")
FACTS = ("compiles", "configs", "dot_kernels", "dpas_kernels", "block_loads", "spill_bytes", "slm_bytes")
COLUMNS = (
    "kernel",
    *(f"{side}_{fact}" for side in SIDES for fact in FACTS),
    *("device", "compile_check", "toolchain", "note", "digest"),
)

Table = dict[str, dict[str, str]]


def benchmark_draw(problem: Problem, lab: Lab) -> Draw:
    """Only shapes matter here, so a spec that gives them spares the probe."""
    call = next((call for call in problem.calls if call.timed), None)
    if call and not call.args_from_file:
        return draw_for(lab, Program(problem.kernel, any_vendor=True), call, False, 0)
    return probe(problem, lab, "keep").timed[0]


def compiled(program: Program, draw: Draw, lab: Lab, every_config: bool) -> tuple[list[Build], list[Build]]:
    """All the builds that were asked for, and those of the first configs."""
    trace = lab.compiler.call(DRY_RUN, DryRun(program, draw), patience=3)
    firsts = [(launch.kernel, launch.config) for launch in trace.launches]
    builds = lab.to_machine_code(
        build for build in trace.builds if every_config or (build.kernel, build.config) in firsts
    )
    return list(builds), [build for build in builds if (build.kernel, build.config) in firsts]


def facts(builds: list[Build], firsts: list[Build]) -> Iterator[object]:
    """In the order of FACTS. A figure that some kernel lacks is left empty."""
    with_dots = [build for build in firsts if build.dots]
    is_known = all(build.spill_bytes is not None for build in firsts)
    yield all(build.spill_bytes is not None for build in builds)
    yield from (len(builds), len(with_dots), sum(bool(build.dpas) for build in with_dots))
    yield sum(build.block_loads or 0 for build in firsts) if is_known else None
    yield max((build.spill_bytes or 0 for build in firsts), default=0) if is_known else None
    yield max((build.shared_bytes or 0 for build in firsts), default=0) if is_known else None


def measure(problem: Problem, source: str, lab: Lab) -> dict[str, object]:
    row: dict[str, object] = {}
    notes = []
    modules = {"result": replace(problem.kernel, source=source), "input": problem.kernel}
    draw = benchmark_draw(problem, lab)
    for side, module in modules.items():
        try:
            builds, firsts = compiled(
                Program(module, any_vendor=side == "input"), draw, lab, side == "result"
            )
        except UsageError:
            raise
        except XeforgeError as error:
            row[f"{side}_compiles"] = False
            notes.append(f"{side}: {error}")
            continue
        row |= {f"{side}_{name}": value for name, value in zip(FACTS, facts(builds, firsts), strict=True)}
        notes += [
            f"{side}: {each.kernel}: {why}" for each in builds if (why := each.error or each.not_compiled)
        ]
        if side == "result":
            row["compile_check"] = kind_of(builds, lab.target)
    return row | {"note": "; ".join(dict.fromkeys(notes))}


@contextlib.contextmanager
def locked_table(path: Path) -> Iterator[Table]:
    """The rows by kernel, written back on leaving. Other shards wait meanwhile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", newline="", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        table = {row["kernel"]: row for row in csv.DictReader(file)}
        yield table
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(table[name] for name in sorted(table, key=natural_order))
        file.truncate(0)
        file.write(text.getvalue())


def summary(table: Table) -> Iterator[str]:
    for side in SIDES:
        built = [row for row in table.values() if row[f"{side}_compiles"] == "true"]
        dots, dpas = (sum(int(row[f"{side}_{name}_kernels"]) for row in built) for name in ("dot", "dpas"))
        clean = sum(row[f"{side}_spill_bytes"] == "0" for row in built)
        yield (
            f"{side}s: {len(built)} of {len(table)} compile, {clean} with no spill in the first configs; "
            f"DPAS in {dpas} of their {dots} kernels with a product"
        )


def compile_folder(folder: RunFolder, out: Path, shard: str | None) -> None:
    stored = {each.row.kernel: each for each in folder.outcomes() if each.source}
    devices = {each.row.device for each in stored.values()}
    if len(devices) != 1:
        raise UsageError(f"{folder.path}: give the --out folder of a run for one device.")
    inputs = in_shard([Input(name, folder.input_path(name)) for name in stored], shard)
    with open_run(Settings(device=devices.pop())) as run, contextlib.closing(run.lab()) as lab:
        tools = run.target.intel_tools
        if tools is None:
            raise UsageError("It needs Intel's offline tools, and an Intel target. Run `xeforge doctor`.")
        for item in inputs:
            problem, source = load_problem(item), str(stored[item.name].source)
            digest = hashlib.sha256(repr((problem.digest, source, tools)).encode()).hexdigest()[:12]
            with locked_table(out) as table:
                if table.get(cell(item.name), {}).get("digest") == digest:
                    continue
            row = {
                "kernel": item.name,
                "device": run.target.device.name,
                "toolchain": tools.name,
                "digest": digest,
            }
            cells = {name: cell(value) for name, value in (row | measure(problem, source, lab)).items()}
            with locked_table(out) as table:
                table[cells["kernel"]] = cells
            print(item.name, cells["note"], flush=True)
    with locked_table(out) as table:
        print(*summary(table), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ported", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--shard")
    options = parser.parse_args()
    try:
        compile_folder(RunFolder(options.ported), options.out, options.shard)
    except XeforgeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
