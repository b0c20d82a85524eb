"""`refine` on text and live objects, with the pipeline's shared workers."""

import contextlib
from dataclasses import replace
from unittest import mock

import pytest
import torch

from tests.conftest import HAS_GPU
from tests.notebook.support import cells
from tests.pipeline.samples import TWO_STEPS
from tests.report.test_reports import Page
from xeforge import UsageError, refine

KERNELS = TWO_STEPS.partition("class Model")[0]
FUNCTION = """\
def scaled_relu(x, *, block):
    assert x.is_cuda
    x = x.contiguous()
    scaled = torch.empty_like(x)
    out = torch.empty_like(x)
    grid = (triton.cdiv(x.numel(), block),)
    scale_kernel[grid](x, scaled, x.numel(), BLOCK=block)
    relu_kernel[grid](scaled, out, x.numel(), BLOCK=block)
    return out
"""
MODEL = """\
class Gate(torch.nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features)

    def forward(self, x):
        return torch.relu(self.linear(x)) * 0.5
"""


@pytest.fixture(autouse=True)
def shared_workers(run, lab, monkeypatch, tmp_path):
    def opened(settings):
        site = mock.Mock(lab=lambda *_: lab)
        stages = run.knowledge.select_stages(["fusion"])
        return contextlib.nullcontext(replace(run, settings=settings, stages=stages, site=site))

    monkeypatch.setattr("xeforge.pipeline.run.open_run", opened)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "close", lambda: None)


@pytest.mark.skipif(HAS_GPU, reason="it passes tensors on the CPU")
def test_a_function_from_cells_is_ported_shown_and_loaded(tmp_path):
    x = torch.randn(6, 50)
    result = refine(cells(KERNELS, FUNCTION)["scaled_relu"], x, example_kwargs={"block": 256})
    torch.testing.assert_close(result.load()(x, block=64), torch.relu(3 * x))
    frame = result.to_frame()
    assert list(frame.stage) == ["portability", "fusion"]
    assert frame.speedup.isna().all()
    assert list(frame.estimated_speedup) == [1, result.estimated_speedup]
    shown = Page(result._repr_html_()).text
    assert all(each in shown for each in ("-    assert x.is_cuda", "cases checked", "normal values"))
    assert result.save() == tmp_path / "scaled_relu_xeforge.py"


@pytest.mark.skipif(HAS_GPU, reason="it passes tensors on the CPU")
def test_a_model_comes_back_in_triton_with_its_own_weights():
    model, x = cells("import torch", MODEL)["Gate"](40, 24), torch.randn(16, 40)
    result = refine(model, x)
    assert "@triton.jit" in result.source
    with torch.no_grad():
        torch.testing.assert_close(result.load()(x), model(x))


@pytest.mark.skipif(HAS_GPU, reason="it passes tensors on the CPU")
def test_a_function_of_pytorch_alone_comes_back_in_triton():
    cell = (
        "def loss(x, y, type):\n    return torch.nn.functional.cross_entropy(x / type, y)"  # hides a builtin
    )
    loss, x, y = cells("import torch", cell)["loss"], torch.randn(40, 24), torch.arange(40) % 24
    y[::3] = -100
    result = refine(loss, x, y, 0.5)
    assert "@triton.jit" in result.source
    torch.testing.assert_close(result.load()(x, y, 2.0), loss(x, y, 2.0))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([], {}, "Add example arguments"),
        ([], {"driver": "test_it.py"}, "Save this code"),
        ([1], {"spec": "k.yaml"}, "Give only one"),
        ([lambda: 1], {}, "cannot be sent"),
    ],
)
def test_a_wrong_call_says_what_to_do(arguments, keywords, message):
    with pytest.raises(UsageError, match=message):
        refine(cells(KERNELS, FUNCTION)["scaled_relu"], *arguments, **keywords)
