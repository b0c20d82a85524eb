"""Times a run's results beside their inputs and PyTorch, all in one race for each kernel.

python benchmarks/suite.py RUN_FOLDER OUT.csv [--no-reference RUN_FOLDER] [--jobs N]
"""

import argparse
import contextlib
import csv
import itertools
import json
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

from xeforge.errors import XeforgeError
from xeforge.gate import probe
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, discover, load_module, load_problem
from xeforge.runtime.lab import Lab
from xeforge.runtime.messages import Contender, Draw, Program, Race, RaceTimes
from xeforge.runtime.worker import Task

HERE = Path(__file__).parent
ROUNDS = 100
MAX_AUTOTUNE = ("max_autotune", "coordinate_descent_tuning")
SETUPS = {
    "eager": None,
    "compile": (),
    "max-autotune": MAX_AUTOTUNE,
    "frozen": ("freezing",),
    "frozen-max-autotune": ("freezing", *MAX_AUTOTUNE),
}
# The frozen set-ups also run channels-last inside, and give back the reference's layout.
CHANNELS_LAST = """

class {entry}({entry}):
    def __init__(self, *args):
        super().__init__(*args)
        for weight in self.parameters():
            weight.data = _channels_last(weight.data)

    def forward(self, *args):
        return super().forward(*map(_channels_last, args)).contiguous()


def _channels_last(tensor):
    layout = {{4: torch.channels_last, 5: torch.channels_last_3d}}.get(tensor.dim())
    return tensor.contiguous(memory_format=layout) if layout else tensor
"""
RACE: Task[Race, RaceTimes] = Task("benchmarks.in_worker:race_with_cudnn_search", RaceTimes)
FOOTPRINT: Task[tuple[Program, Draw], tuple[float, int]] = Task(
    "benchmarks.in_worker:footprint", tuple[float, int]
)


def by_kernel(path: Path) -> dict[str, dict[str, str]]:
    with path.open(newline="") as file:
        return {row["kernel"]: row for row in csv.DictReader(file)}


def stored_row(folder: Path, name: str) -> dict[str, Any]:
    """From the records, since the CSV of a folder that was filled in shards holds only the last."""
    return json.loads((folder / "records" / f"{name}.json").read_text())["outcome"]["row"]


def peer(reference: Program, setup: str, family: str) -> Contender:
    if setup.startswith("frozen") and family != "gemm":
        module = reference.module
        source = module.source + CHANNELS_LAST.format(entry=module.entry)
        reference = replace(reference, module=replace(module, source=source))
    return Contender(reference, SETUPS[setup])


def measure(item: Input, lab: Lab, folders: dict[str, Path]) -> dict[str, object]:
    probed = probe(load_problem(item), lab, "keep")
    reference = probed.oracle.reference
    assert reference
    known = by_kernel(HERE / "fastest_pytorch.csv")[item.name]
    peers = {name: peer(reference, name, known["family"]) for name in ("eager", "compile", known["setup"])}
    contenders = {"original": Contender(probed.oracle.original), **peers}
    for name, folder in folders.items():
        contenders[name] = Contender(Program(load_module(folder / "kernels" / f"{item.name}.py")))
    (first_call, ported_bytes), (_, original_bytes) = (
        lab.runner.call(FOOTPRINT, (contenders[name].program, probed.timed[0]))
        for name in ("ported", "original")
    )
    lab.runner.stop()  # cuDNN would keep the algorithms that it chose without its search
    times = lab.runner.call(RACE, Race(tuple(contenders.values()), probed.timed[0], ROUNDS), patience=4)
    ms = dict(zip(contenders, map(statistics.median, times.samples), strict=True))
    best = min(peers, key=ms.__getitem__)
    row = stored_row(folders["ported"], item.name)
    return {
        "kernel": item.name,
        **{f"{name}_status": stored_row(folder, item.name)["status"] for name, folder in folders.items()},
        **{f"{name}_ms": f"{ms[name]:.5g}" for name in ("original", *folders, "eager", "compile")},
        "best_pytorch_ms": f"{ms[best]:.5g}",
        "best_pytorch": best,
        "family": known["family"],
        "floor_ms": known["floor_ms"],
        "first_call_s": f"{first_call:.3g}",
        "memory_ratio": f"{ported_bytes / original_bytes:.3g}",
        **{name: str(row[name]).lower() for name in ("uses_library", "algebraic")},
        "stages": ";".join(row["stages"]),
    }


def summarise(path: Path) -> None:
    rows = list(by_kernel(path).values())
    plain = [row for row in rows if row["algebraic"] != "true"]
    for title, chosen, peer, ours in (
        ("over the input", rows, "original_ms", "ported_ms"),
        ("over eager", rows, "eager_ms", "ported_ms"),
        ("over torch.compile", rows, "compile_ms", "ported_ms"),
        ("over the best PyTorch", rows, "best_pytorch_ms", "ported_ms"),
        ("the same without algebra", plain, "best_pytorch_ms", "ported_ms"),
        ("no reference, over the input", rows, "original_ms", "no_reference_ms"),
        ("no reference, over eager", rows, "eager_ms", "no_reference_ms"),
    ):
        if not chosen or ours not in chosen[0]:
            continue
        ratios = {row["kernel"]: float(row[peer]) / float(row[ours]) for row in chosen}
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        print(f"{title}: {mean:.3f}x over {len(ratios)} kernels; least {ratios[worst]:.3f}x ({worst})")
    for family in sorted({row["family"] for row in rows}):
        chosen = [row for row in rows if row["family"] == family]
        gain, share = (
            statistics.geometric_mean(float(row[column]) / float(row["ported_ms"]) for row in chosen)
            for column in ("best_pytorch_ms", "floor_ms")
        )
        print(f"{family}: {gain:.3f}x the best PyTorch, at {share:.0%} of the floor's speed")
    for column in ("first_call_s", "memory_ratio"):
        worst = max(rows, key=lambda row: float(row[column]))
        print(f"largest {column}: {worst[column]} ({worst['kernel']})")
    print(f"results that call the library: {sum(row['uses_library'] == 'true' for row in rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ported", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--no-reference", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    folders = {name: path for name in ("ported", "no_reference") if (path := getattr(options, name))}
    suite = discover([HERE.parent / "kernels_in"])
    inputs = [item for item in suite if (options.ported / "kernels" / f"{item.name}.py").exists()]
    labs: dict[int, Lab] = {}
    numbers = itertools.count()
    rows: dict[str, dict[str, object] | None] = dict.fromkeys(item.name for item in inputs)

    def job(item: Input, run: Run) -> dict[str, object]:
        thread = threading.get_ident()
        lab = labs[thread] = labs.get(thread) or run.lab(next(numbers))
        lab.start()
        return measure(item, lab, folders)

    with open_run(Settings(device="auto")) as run, contextlib.ExitStack() as stack:
        print(run.target.machine)
        pool = stack.enter_context(ThreadPoolExecutor(options.jobs))
        stack.callback(lambda: [lab.interrupt() for lab in labs.values()])
        jobs = {pool.submit(job, item, run): item.name for item in inputs}
        for done in as_completed(jobs):
            try:
                row = rows[jobs[done]] = done.result()
            except XeforgeError as error:
                print(f"{jobs[done]} was not timed: {error}", flush=True)
                continue
            with options.out.open("w", newline="") as file:
                writer = csv.DictWriter(file, list(row), lineterminator="\n")
                writer.writeheader()
                writer.writerows(filter(None, rows.values()))
    summarise(options.out)


if __name__ == "__main__":
    main()
