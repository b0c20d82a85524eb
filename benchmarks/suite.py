"""Times a run's results beside their inputs and PyTorch, all in one race for each kernel.

python -m benchmarks.suite RUN_FOLDER OUT.csv [--only NUMBER...] [--jobs N]
"""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import read_table, tabulate
from xeforge.gate.original import draw_for
from xeforge.gate.questions import WEIGHTS
from xeforge.outputs import KERNELS
from xeforge.pipeline.run import open_run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, discover, load_module, load_problem, pairings
from xeforge.runtime.lab import DRY_RUN, Lab
from xeforge.runtime.messages import Contender, Draw, DryRun, Program, Race, RaceTimes
from xeforge.runtime.worker import Task

HERE = Path(__file__).parent
ROUNDS = 40
PEERS = ("original", "eager", "compile", "best_pytorch", "floor")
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
FOOTPRINT: Task[tuple[Program, Draw], tuple[float, float, int]] = Task(
    "benchmarks.in_worker:footprint", tuple[float, float, int]
)


def peer(reference: Program, setup: str, family: str) -> Contender:
    if setup.startswith("frozen") and family != "gemm":
        module = reference.module
        source = module.source + CHANNELS_LAST.format(entry=module.entry)
        reference = replace(reference, module=replace(module, source=source))
    return Contender(reference, SETUPS[setup])


def programs(item: Input, lab: Lab) -> tuple[Program, Program, Draw]:
    """The input, its reference and the benchmark's draw. The port has checked that they agree."""
    problem = load_problem(item)
    call = next(call for call in problem.calls if call.timed)
    original = Program(problem.kernel, any_vendor=True, is_input=True)
    reference = Program(problem.reference, any_vendor=True)
    draw = draw_for(lab, original, call, builds_inputs=False)
    ours, theirs = (
        {weight.key: weight.shape for weight in weights}
        for weights in (draw.weights, lab.judge.call(WEIGHTS, (reference, call)))
    )
    return original, replace(reference, pairs=next(pairings(ours, theirs))), draw


def measure(item: Input, lab: Lab, folder: Path) -> Iterator[dict[str, object]]:
    original, reference, draw = programs(item, lab)
    (known,) = (row for row in read_table(HERE / "fastest_pytorch.csv") if row["kernel"] == item.name)
    peers = {name: peer(reference, name, known["family"]) for name in ("eager", "compile", known["setup"])}
    own = {"ported": Program(load_module(folder / KERNELS / f"{item.name}.py")), "original": original}
    # In the other worker, whose compiler cache is its own, and where cuDNN does not search.
    (first_call, host_ms, ported_bytes), (_, original_host_ms, original_bytes) = (
        lab.judge.call(FOOTPRINT, (program, draw)) for program in own.values()
    )
    for program in own.values():  # or the race would compile while it holds the card's memory
        lab.runner.call(DRY_RUN, DryRun(program, draw, build=True))
    contenders = {name: Contender(program) for name, program in own.items()} | peers
    times = lab.runner.call(RACE, Race(tuple(contenders.values()), draw, ROUNDS), patience=4)
    ms = dict(zip(contenders, map(statistics.median, times.samples), strict=True))
    best = min(peers, key=ms.__getitem__)
    port = RunFolder(folder).outcome(item.name).row
    yield {
        "kernel": item.name,
        "status": port.status,
        **{f"{name}_ms": f"{ms[name]:.5g}" for name in ("original", "ported", "eager", "compile")},
        "best_pytorch_ms": f"{ms[best]:.5g}",
        "best_pytorch": best,
        "family": known["family"],
        "floor_ms": known["floor_ms"],
        "first_call_s": f"{first_call:.3g}",
        "host_ms": f"{host_ms:.3g}",
        "original_host_ms": f"{original_host_ms:.3g}",
        "memory_ratio": f"{ported_bytes / original_bytes:.3g}",
        "port_s": f"{port.seconds:.0f}",
        **{name: getattr(port, name) for name in ("uses_library", "algebraic", "stages")},
    }


def gains(rows: list[dict[str, str]], peer: str) -> str:
    ratios = {row["kernel"]: float(row[f"{peer}_ms"]) / float(row["ported_ms"]) for row in rows}
    if not ratios:
        return "none"
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    return f"{mean:.3f}x, least {ratios[worst]:.3f}x ({worst.partition('_')[0]})"


def summarise(path: Path) -> None:
    rows = read_table(path)
    groups = {"all": rows} | {
        family: [row for row in rows if row["family"] == family]
        for family in sorted({row["family"] for row in rows})
    }
    for title, group in groups.items():
        plain = [row for row in group if row["algebraic"] != "true"]
        print(f"{title}: {len(group)} kernels, {len(plain)} of them without algebra")
        for peer in PEERS:
            print(f"  over {peer}: {gains(group, peer)}; without algebra {gains(plain, peer)}")
    for column in ("first_call_s", "host_ms", "memory_ratio"):
        worst = max(rows, key=lambda row: float(row[column]))
        print(f"largest {column}: {worst[column]} ({worst['kernel']})")
    print(f"results that call the library: {sum(row['uses_library'] == 'true' for row in rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ported", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", help="the kernels' numbers")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    inputs = [
        item
        for item in discover([HERE.parent / "kernels_in"])
        if (options.ported / KERNELS / f"{item.name}.py").exists()
        and (not options.only or item.name.partition("_")[0] in options.only)
    ]
    with open_run(Settings(device="auto")) as run:
        print(run.target.machine)
        jobs = options.jobs or run.site.default_jobs(run.target)
        tabulate(
            options.out,
            inputs,
            lambda item, lab: measure(item, lab, options.ported),
            run,
            jobs,
            lambda item: item.name,
        )
    summarise(options.out)


if __name__ == "__main__":
    main()
