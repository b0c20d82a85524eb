import contextlib
import functools

import pytest

from tests.gate.support import ORIGINALS, edited
from xeforge.gate import Gate, probe
from xeforge.pipeline.run import open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, load_problem


@pytest.fixture(scope="session")
def gate_run():
    """On the GPU if there is one, else on the interpreter."""
    with open_run(Settings()) as run:
        yield run


@pytest.fixture(scope="session")
def lab(gate_run):
    with contextlib.closing(gate_run.lab()) as lab:
        lab.start()
        yield lab


@pytest.fixture(scope="session")
def gate_at(gate_run, lab):
    @functools.cache
    def gate_at(path):
        return Gate(probe(load_problem(Input(path.stem, path)), lab, "keep"), lab, gate_run.knowledge)

    return gate_at


@pytest.fixture(scope="session")
def gate_for(gate_at):
    return lambda name: gate_at(ORIGINALS / f"{name}.py")


@pytest.fixture
def variant(tmp_path):
    """Writes an original's files, with edits to its kernel, its reference or its spec."""

    def write(name, kernel=None, reference=None, spec=None):
        for suffix, edits in ((".py", kernel), ("_pytorch.py", reference), (".yaml", spec)):
            source = ORIGINALS / f"{name}{suffix}"
            if isinstance(edits, str):
                (tmp_path / source.name).write_text(edits)
            elif source.exists() and edits is not False:
                (tmp_path / source.name).write_text(edited(source.read_text(), edits or {}))
        return tmp_path / f"{name}.py"

    return write


@pytest.fixture
def on_interpreter(lab):
    if lab.target.present:
        pytest.skip("is about the interpreter")
