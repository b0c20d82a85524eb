"""Looks for Intel's tools, and trusts them only once they have compiled a small kernel."""

import importlib.util
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from xeforge.facts import Config
from xeforge.knowledge import load_knowledge
from xeforge.runtime.intel.machine_code import compile_recipe, run_confined
from xeforge.runtime.intel.toolchain import Places, Toolchain

_TRIAL_DEVICE = "arc-b580"  # every ocloc that knows Xe2 knows this one
_TRIAL = {
    "functions": [
        {
            "name": "fill",
            "text": "def fill(out):\n    tl.store(out, 1.0)\n",
            "scope": {"tl": "tl"},
            "decorator": "triton.jit",
        }
    ],
    "signature": "{'out': '*fp32'}",
    "constants": "{}",
    "attributes": "{}",
}


def find_toolchain(places: Places) -> Toolchain | None:
    """The folder that the user named; else this environment, if it has them; else the usual folder."""
    ocloc = shutil.which("ocloc", path=places.tools / "bin") or shutil.which("ocloc")
    python: tuple[str, ...] = (str(places.tools / "bin" / "python"), "-I")
    is_installed = Path(python[0]).exists()
    found = []
    if not places.is_named and _has_intel_triton():
        found.append(_tried((sys.executable, "-P"), ocloc, places.cache))
    if places.is_named and not is_installed:
        return Toolchain("", "not run", "the folder has no bin/python")
    if is_installed and all(tools.fault for tools in found):
        found.append(_tried(python, ocloc, places.cache))
    return found[-1] if found else None


def _has_intel_triton() -> bool:
    triton = importlib.util.find_spec("triton")
    return bool(triton and triton.origin and (Path(triton.origin).parent / "backends" / "intel").is_dir())


def _tried(python: tuple[str, ...], ocloc: str | None, cache: Path) -> Toolchain:
    if ocloc is None:
        return Toolchain("", "not run", "ocloc is not installed")
    tools = Toolchain("", "not run", None, python, ocloc, cache)
    try:
        trial = compile_recipe(tools, load_knowledge().device(_TRIAL_DEVICE), json.dumps(_TRIAL), Config())
        with tempfile.TemporaryDirectory() as folder:
            version = run_confined([ocloc, "--version"], Path(folder)).strip()
    except Exception as error:  # tools of an unknown version must not stop a run that has the card
        return replace(tools, fault=f"Intel's tools cannot compile a small kernel: {error}")
    name = f"Intel's Triton {trial.triton_version}, ocloc {version}"
    return replace(tools, name=name, compile_check="exact" if trial.has_descriptors else "proxy")
