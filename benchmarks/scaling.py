"""Ports N and 10 N copies of a small kernel, and compares the time and the parent's peak memory.

python benchmarks/scaling.py [N]
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + offsets, {factor} * tl.load(x + offsets, offsets < n, other=0.0), offsets < n)


class Model(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        scale[(triton.cdiv(x.numel(), 4096),)](x, y, x.numel(), BLOCK=4096)
        return y


def get_inputs():
    return [torch.randn(1 << 20)]
"""


def port(count: int) -> tuple[float, int]:
    """Seconds, and the parent's peak resident memory in kB."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            Path(folder, f"k{number}.py").write_text(KERNEL.format(factor=number + 2))
        options = ["--out", f"{folder}/out", "--device", "arc-b70", "--stages", "dtype"]
        began, peak = time.monotonic(), 0
        parent = subprocess.Popen(
            [sys.executable, "-m", "xeforge", "port", folder, *options], stdout=subprocess.DEVNULL
        )
        while parent.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{parent.pid}/status").read_text()):
                peak = int(found[1])
            time.sleep(0.1)
        if parent.returncode:
            sys.exit(f"xeforge exited with {parent.returncode}")
        return time.monotonic() - began, peak


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 97
    for files in (count, 10 * count):
        seconds, peak = port(files)
        print(f"{files} files: {seconds:.0f} s, parent at most {peak / 1024:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
