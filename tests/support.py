"""Helpers that tests of several packages share."""

import importlib.util
import sys
import tempfile
import uuid
from pathlib import Path

ROOT = Path(__file__).parent.parent
SUITE = ROOT / "kernels_in"

_SCRATCH = tempfile.TemporaryDirectory(prefix="xeforge-tests-")


def load_source(source):
    """Import source text as a new module. Triton reads a kernel's text from its file, so it gets one."""
    path = Path(_SCRATCH.name) / f"kernel_{uuid.uuid4().hex}.py"
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
