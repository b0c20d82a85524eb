"""examples/notebook.ipynb, in a real kernel that imports Triton before xeforge does."""

import os

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "notebook.ipynb"


def test_it_stores_no_output():
    assert not any(cell.get("outputs") for cell in nbformat.read(EXAMPLE, as_version=4).cells)


@pytest.mark.system
def test_it_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])))
    notebook = nbformat.read(EXAMPLE, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    result, frame = (each.data["text/html"] for each in outputs if each.output_type == "execute_result")
    assert "What changed, and why" in result
    assert "fusion" in frame
    assert outputs[-1].text.count("[grid](") == 1
