"""The parent process stays small: torch, Triton and DSPy are imported only where they are used."""

import subprocess
import sys

from tests.support import ROOT


def test_the_command_and_the_pipeline_import_no_heavy_package():
    code = "import sys, xeforge.cli, xeforge.doctor, xeforge.cli.batch; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT
    )
    assert not {"torch", "triton", "dspy", "litellm"} & set(loaded.stdout.split())
