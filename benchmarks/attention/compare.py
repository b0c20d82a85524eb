"""Ports the attention problems, and times each result beside its input and PyTorch's kernels.

python -m benchmarks.attention.compare OUT [PROBLEM[:VARIANT] ...] [--small]
"""

import argparse
import csv
import importlib.util
import os
import statistics
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import torch
import yaml

from benchmarks.attention.peers import DENSE, LAYER, SPARSE, peers_of

PROBLEMS = Path(__file__).parent / "problems"
FAMILIES = {
    "dense": DENSE,
    **dict.fromkeys(("window", "longformer", "bigbird"), SPARSE),
    **dict.fromkeys(("bert_layer", "gpt2_layer", "llama_layer"), LAYER),
}
AGREEMENT = 0.02  # of the largest output: enough to tell one mask from another


def read_spec(problem: str) -> dict:
    return yaml.safe_load((PROBLEMS / f"{problem}.yaml").read_text())


def cases(names: list[str], small: bool) -> list[tuple[str, str]]:
    found = []
    for problem, _, variant in (name.partition(":") for name in names or FAMILIES):
        groups = [key for key in read_spec(problem) if key not in ("version", "inputs", "inits", "ci")]
        every = ["ci"] if small else [key for key in groups if key != "default_variant"]
        found += [(problem, each) for each in ([variant] if variant else every)]
    return found


def ported(problem: str, variant: str, out: Path, small: bool) -> Path:
    """A result that is there already is not ported again."""
    result = out / variant / "kernels" / f"{problem}.py"
    if not result.exists():
        options = ["--variant", variant, "--device", "h100" if small else "auto", "--out", str(out / variant)]
        subprocess.run(
            [sys.executable, "-m", "xeforge", "port", PROBLEMS / f"{problem}.py", *options], check=True
        )
    return result


def load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"contender_{len(sys.modules)}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def contenders(problem: str, variant: str, result: Path, device: str) -> dict:
    """Calls without arguments, all on the same inputs, weights and mask."""
    spec = read_spec(problem)
    dims = spec[variant][0]["dims"]
    settings = [dims[item["dim"]] for item in spec["inits"]]
    shapes = [[dims[name] for name in tensor["shape"]] for tensor in spec["inputs"].values()]
    inputs = [torch.randn(shape, dtype=torch.half, device=device) for shape in shapes]
    paths = (result, PROBLEMS / f"{problem}.py", PROBLEMS / f"{problem}_pytorch.py")
    ours, original, reference = (load(path).Model(*settings).to(device, torch.half).eval() for path in paths)
    for model in (ours, original):
        model.load_state_dict(reference.state_dict())
    own = {"ported": lambda: ours(*inputs), "input": lambda: original(*inputs)}
    return own | peers_of(FAMILIES[problem], problem, reference, inputs)


def measure(calls: dict, small: bool) -> dict[str, float | None]:
    """Milliseconds, for those that run here. With `small` they are only compared."""
    from triton.testing import do_bench

    expected, times = calls["input"]().float(), {}
    for name, call in calls.items():
        try:
            error = (call().float() - expected).abs().max()
        except RuntimeError as refusal:
            if name == "ported":
                raise
            print(f"  {name} cannot run: {str(refusal).splitlines()[0]}")
            continue
        if not error <= AGREEMENT * expected.abs().max():
            raise SystemExit(f"{name} computes something else than the input: they differ by {error:.3g}.")
        times[name] = None if small else do_bench(call, warmup=25, rep=200, return_mode="median")
    return times


def summarise(results: dict[tuple[str, str], dict[str, float]]) -> list[str]:
    """The geometric mean over each peer, with every case that is lost to it."""
    lines = []
    for family in (DENSE, SPARSE, LAYER):
        chosen = {case: times for case, times in results.items() if FAMILIES[case[0]] is family}
        for title, names in {"the input": ("input",), **family.rivals}.items():
            ratios = {
                ":".join(case): min(times[name] for name in names if name in times) / times["ported"]
                for case, times in chosen.items()
                if times.keys() & set(names)
            }
            if ratios:
                losses = ", ".join(f"{case} {ratio:.2f}x" for case, ratio in ratios.items() if ratio < 1)
                mean = statistics.geometric_mean(ratios.values())
                lines.append(
                    f"{family.name}: {mean:.2f}x {title} over {len(ratios)} cases; losses: {losses or 'none'}"
                )
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--small", action="store_true", help="no GPU: compare outputs at the `ci` sizes")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name.partition(":")[0] not in FAMILIES]:
        parser.error(f"there is no problem {unknown[0]}")
    if options.small:
        os.environ["TRITON_INTERPRET"] = "1"
    elif not torch.accelerator.is_available():
        parser.error("timing needs a GPU; --small checks the contenders without one")
    device = "cpu" if options.small else torch.accelerator.current_accelerator().type
    # Every port comes first, so that this process holds no GPU memory while one is timing.
    paths = {case: ported(*case, options.out, options.small) for case in cases(options.cases, options.small)}
    torch.set_grad_enabled(False)
    results = {}
    with (options.out / "attention.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["problem", "variant", "contender", "ms"])
        for case, path in paths.items():
            torch.compiler.reset()
            results[case] = measure(contenders(*case, path, device), options.small)
            writer.writerows([*case, name, ms] for name, ms in results[case].items())
            file.flush()
            print(f"{':'.join(case)}: these agree: {', '.join(results[case])}", flush=True)
    print("Nothing was timed." if options.small else "\n".join(summarise(results)))


if __name__ == "__main__":
    main()
