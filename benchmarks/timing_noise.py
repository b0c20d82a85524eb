"""How often the speed check errs, on the GPU that is present.

    python benchmarks/timing_noise.py [--trials 100]

A kernel races a copy of itself, which should win at most 1 trial in 100. Then it races a twin that does 5%
more work, and should win at least 95.
"""

import argparse
import contextlib
import statistics
import sys

from xeforge.gate import Gate, duel, probe
from xeforge.pipeline.run import open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, load_problem

ROUNDS = 4480  # with or without 5% more, a multiple of 16, so that Triton builds one kernel for both
KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def settle_kernel(x_ptr, y_ptr, count, rounds, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, offsets < count, 0.0)
    # This settles on 2x within 30 rounds, which no compiler knows: more rounds change only the time.
    y = x
    for _ in range(rounds):
        y = y * 0.5 + x
    tl.store(y_ptr + offsets, y, offsets < count)


class Model(torch.nn.Module):
    def forward(self, x):
        y, count = x.new_empty(len(x)), len(x)
        settle_kernel[(triton.cdiv(count, 2048),)](x.contiguous(), y, count, {rounds}, BLOCK=2048)
        return y


def get_inputs():
    return [torch.rand({elements})]
"""


def wins(gate: Gate, title: str, incumbent: str, candidate: str, trials: int) -> int:
    duels = [duel(gate, gate.program(incumbent), gate.program(candidate), "final") for _ in range(trials)]
    ratios, count = [each.ratio for each in duels], sum(each.is_win for each in duels)
    print(
        f"{title}: called faster in {count} of {trials} trials;"
        f" median ratio {statistics.median(ratios):.4f} ({min(ratios):.4f} to {max(ratios):.4f}),"
        f" median time {statistics.median(each.candidate_ms for each in duels):.4f} ms",
        flush=True,
    )
    return count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--elements", type=int, default=1 << 20, help="1 Mi take about 0.15 ms on an H100")
    options = parser.parse_args()
    kernel, slower = (
        KERNEL.format(rounds=rounds, elements=options.elements) for rounds in (ROUNDS, ROUNDS * 105 // 100)
    )
    with open_run(Settings(device="auto")) as run, contextlib.closing(run.lab()) as lab:
        lab.start()
        path = lab.judge.setup.scratch / "settle.py"
        path.write_text(kernel, encoding="utf-8")
        gate = Gate(probe(load_problem(Input(path.stem, path)), lab, "keep"), lab, run.knowledge)
        print(run.target.device.title)
        false_wins = wins(gate, "against itself", kernel, f"{kernel}\n# A copy.\n", options.trials)
        true_wins = wins(gate, "against 5% more work", slower, kernel, options.trials)
    return 0 if false_wins <= 0.01 * options.trials and true_wins >= 0.95 * options.trials else 1


if __name__ == "__main__":
    sys.exit(main())
