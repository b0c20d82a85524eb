"""A result runs in the user's process, whatever that has imported."""

import os
import subprocess
import sys

import pytest

from tests.conftest import HAS_GPU
from tests.pipeline.samples import write
from tests.support import ROOT

HELPERS = "import triton, triton.language as tl\n@triton.jit\ndef plus_one(x):\n    return x + 1\n"
LOADS_LATE = '''\
import pathlib, torch, triton, triton.language as tl
from xeforge.notebook.loading import imported

SOURCE = """
import triton, triton.language as tl
from triton import language as L
from triton.language.extra import libdevice
from .helpers import plus_one

@triton.jit
def square(x_ptr, N: L.constexpr):
    x = L.load(x_ptr + L.arange(0, N))
    L.store(x_ptr + L.arange(0, N), libdevice.sqrt((x * x).to(L.float32)) + x)

@triton.jit
def kernel(x_ptr):
    x = plus_one(tl.load(x_ptr + tl.arange(0, 4)))
    tl.store(x_ptr, tl.sum(x) + x.max(0))
"""
import ops.helpers
x = torch.arange(4.0)
imported(SOURCE, pathlib.Path("ops/k.py").absolute()).kernel[(1,)](x)
halves = torch.tensor([3, -2], dtype=torch.bfloat16)
imported(SOURCE, pathlib.Path("ops/k.py").absolute()).square[(1,)](halves, 2)
print(x[0].item(), halves.tolist())
'''


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_a_result_runs_as_it_was_checked_after_triton_was_imported_to_compile(tmp_path):
    write(tmp_path / "ops" / "__init__.py", "")
    write(tmp_path / "ops" / "helpers.py", HELPERS)
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": paths}
    done = subprocess.run(
        [sys.executable, "-c", LOADS_LATE], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.stdout == "14.0 [6.0, 0.0]\n", done.stderr
