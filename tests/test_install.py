"""Installed away from the checkout, from a wheel or from a git URL, xeforge ports a kernel."""

import os
import site
import subprocess
import sys
import venv

import pytest

from tests.pipeline import samples
from tests.support import ROOT

pytestmark = pytest.mark.system


def run(*command, cwd):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT, cwd=folder)
    return next(folder.glob("xeforge-*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_xeforge_ports_a_kernel(origin, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        origin(tmp_path),
        cwd=tmp_path,
    )
    # Dependencies are lent, to save gigabytes. Python reads no .pth file there, so the checkout stays hidden.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    assert run(python, "-c", "import xeforge; print(xeforge.__file__)", cwd=tmp_path).startswith(
        str(packages)
    )

    samples.write(tmp_path / "k.py", samples.TWO_STEPS)
    run(
        python.with_name("xeforge"), "port", "k.py", "--device", "arc-b70", "--stages", "fusion", cwd=tmp_path
    )
    assert samples.rows(tmp_path / "xeforge_out")["k"]["status"] == "ported"
    assert (tmp_path / "xeforge_out" / "report.html").is_file()
