"""Times two finished runs of the suite beside their inputs and PyTorch, all in one race for each kernel.

python benchmarks/suite.py WITH_REFERENCES WITHOUT_REFERENCES OUT.csv [--jobs N]
"""

import argparse
import contextlib
import csv
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xeforge.gate import probe
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, discover, load_module, load_problem
from xeforge.runtime.lab import RACE, Lab
from xeforge.runtime.messages import Contender, Program, Race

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


def by_kernel(path: Path) -> dict[str, dict[str, str]]:
    with path.open(newline="") as file:
        return {row["kernel"]: row for row in csv.DictReader(file)}


def measure(item: Input, run: Run, lab: Lab, ported: Path, unreferenced: Path) -> dict[str, object]:
    probed = probe(load_problem(item), lab, "keep")
    setups = list(
        dict.fromkeys(["eager", "compile", by_kernel(HERE / "fastest_pytorch.csv")[item.name]["setup"]])
    )
    reference = probed.oracle.reference
    assert reference
    results = [
        Program(load_module(folder / "kernels" / f"{item.name}.py")) for folder in (ported, unreferenced)
    ]
    programs = [probed.oracle.original, *results]
    contenders = (*map(Contender, programs), *(Contender(reference, SETUPS[name]) for name in setups))
    times = lab.runner.call(RACE, Race(contenders, probed.timed[0], ROUNDS), patience=4)
    original, ours, without, *peers = (statistics.median(samples) for samples in times.samples)
    row = by_kernel(ported / "speedups.csv")[item.name]
    return {
        "kernel": item.name,
        "status": row["status"],
        "no_reference_status": by_kernel(unreferenced / "speedups.csv")[item.name]["status"],
        "original_ms": original,
        "ported_ms": ours,
        "no_reference_ms": without,
        "eager_ms": peers[0],
        "compile_ms": peers[1],
        "best_pytorch_ms": min(peers),
        "best_pytorch": setups[peers.index(min(peers))],
        "uses_library": row["uses_library"],
        "algebraic": row["algebraic"],
        "stages": row["stages"],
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
        ratios = {row["kernel"]: float(row[peer]) / float(row[ours]) for row in chosen}
        worst = min(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        print(f"{title}: {mean:.3f}x over {len(ratios)} kernels; least {ratios[worst]:.3f}x ({worst})")
    print(f"results that call a library GEMM: {sum(row['uses_library'] == 'true' for row in rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("ported", "unreferenced", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    names = by_kernel(options.ported / "speedups.csv")
    inputs = [item for item in discover([HERE.parent / "kernels_in"]) if item.name in names]
    labs: dict[int, Lab] = {}

    def job(item: Input) -> dict[str, object]:
        thread = threading.get_ident()
        lab = labs.setdefault(thread, run.lab(str(thread)))
        lab.start()
        row = measure(item, run, lab, options.ported, options.unreferenced)
        row = {name: f"{value:.5g}" if isinstance(value, float) else value for name, value in row.items()}
        print(*row.values(), flush=True)
        return row

    with open_run(Settings(device="auto")) as run, contextlib.ExitStack() as stack:
        print(run.target.machine)
        stack.callback(lambda: [lab.close() for lab in labs.values()])
        rows = list(stack.enter_context(ThreadPoolExecutor(options.jobs)).map(job, inputs))
    with options.out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    summarise(options.out)


if __name__ == "__main__":
    main()
