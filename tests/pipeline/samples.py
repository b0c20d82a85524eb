"""Small inputs, and the command as a user runs it."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.support import ROOT

# Two launches that the fusion rule can join, written for CUDA alone.
TWO_STEPS = """\
import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=0.0)
    tl.store(y_ptr + offsets, x * 3.0, mask=offsets < n)


@triton.jit
def relu_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n, other=0.0)
    tl.store(y_ptr + offsets, tl.maximum(x, 0.0), mask=offsets < n)


class Model(torch.nn.Module):
    def forward(self, x):
        assert x.is_cuda
        x = x.contiguous()
        scaled = torch.empty_like(x)
        out = torch.empty_like(x)
        grid = (triton.cdiv(x.numel(), 4096),)
        scale_kernel[grid](x, scaled, x.numel(), BLOCK=4096)
        relu_kernel[grid](scaled, out, x.numel(), BLOCK=4096)
        return out


def get_inputs():
    return [torch.randn(4096, 4096)]
"""

# It runs anywhere as it is, so a port with few stages leaves it unchanged, and quickly.
PORTABLE = TWO_STEPS.replace("        assert x.is_cuda\n", "")

PYTORCH_ONLY = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, features, width, scale):
        super().__init__()
        self.linear = nn.Linear(features, width)
        self.scale = scale

    def forward(self, x):
        return torch.relu(self.linear(x)) * self.scale


def get_inputs():
    return [torch.rand(1024, 2048)]


def get_init_inputs():
    return [2048, 4096, 0.5]
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def start(*arguments, **variables):
    command = [sys.executable, "-m", "xeforge", *map(str, arguments)]
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        # A shell's background jobs ignore Ctrl-C, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def xeforge(*arguments, **variables):
    process = start(*arguments, **variables)
    output, errors = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def rows(out):
    with (out / "speedups.csv").open(newline="", encoding="utf-8") as file:
        return {row["kernel"]: row for row in csv.DictReader(file)}


def processes_under(folder):
    """Live processes whose working folder is inside this one, as workers' are."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if str((entry / "cwd").readlink()).startswith(str(folder)):
                found.append(int(entry.name))
        except OSError:
            continue
    return found


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
