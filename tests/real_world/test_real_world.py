"""Each real-world file, made portable and nothing more, gives what PyTorch gives."""

import pytest
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime.autotuner import Autotuner

from tests.real_world.references import CALLS
from tests.rewrites.support import context
from tests.support import ROOT, load_source
from xeforge.rewrites.rules import make_portable

FOLDER = ROOT / "benchmarks" / "real_world"


def as_floats(outcome):
    return [each.float() for each in (outcome if isinstance(outcome, list) else [outcome])]


def test_every_file_has_a_reference():
    assert {path.stem for path in FOLDER.glob("*.py") if not path.stem.startswith("test_")} == set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_the_portable_form_agrees_with_pytorch(name, monkeypatch):
    # The interpreter has no timer and no libdevice, and a file's own test is too large for it.
    monkeypatch.setattr(Autotuner, "prune_configs", lambda self, _: self.configs[:1])
    monkeypatch.setattr(Autotuner, "_bench", lambda *_, **__: [0.0])
    monkeypatch.setattr(libdevice, "rint", lambda x: tl.floor(x + 0.5))
    source = (FOLDER / f"{name}.py").read_text().partition("\nresults = test_")[0]
    proposal = make_portable(source, context("arc-b70"))
    torch.manual_seed(0)
    result, expected = CALLS[name](load_source(proposal.result if proposal else source))
    torch.testing.assert_close(as_floats(result), as_floats(expected), atol=3e-3, rtol=3e-3)
