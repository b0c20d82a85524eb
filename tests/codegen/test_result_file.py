"""The result as a drop-in: its guards, its kept terms, and what stays of the user's file."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.graph.attention_support import Attending, written_out
from tests.graph.support import (
    ALGEBRA,
    FellBackError,
    Subject,
    after,
    assert_agree,
    captured,
    context,
    fused,
    module_source,
    plain_subject,
    with_triton_conv,
    with_triton_gemm,
)
from tests.support import ROOT, load_source
from xeforge.codegen import cached_kernels, render
from xeforge.graph import start_plan
from xeforge.problem import WeightPair

GOLDEN = Path(__file__).parent / "golden"
LARGE = [(1024, 4096)]
HEADS = [(8, 12, 4096, 64)] * 3
CONV = (16, 32, 2), [(64, 16, 64, 64)]


def chain(forward, members="", dtype=torch.half):
    source = module_source(
        f"y = self.fc(x); {forward}", f"self.fc = nn.Linear(a, b); {members}", "a, b, setting"
    )
    return plain_subject(source, (4096, 8192, 256), LARGE, dtype)


def examples():
    normed = chain("F.silu(self.norm(y))", "self.norm = nn.GroupNorm(setting, b)")
    pooled = module_source(
        "F.max_pool2d(self.conv(x), 2).softmax(1)",
        "self.conv = nn.ConvTranspose2d(a, b, 3, setting, 1)",
        "a, b, setting",
    )
    longformer = written_out("((i - j).abs() <= self.width) | (i < self.width) | (j < self.width)")
    return {
        "longformer": Attending.of(
            longformer, HEADS, "self.width = width", {"width": 64}, device="h100"
        ).plans[0],
        "conv_pool_softmax": with_triton_conv(plain_subject(pooled, *CONV, torch.half).plan),
        "library_softmax": fused(chain("(F.gelu(y) / self.scale).softmax(1)", "self.scale = setting").plan),
        "gemm_group_norm": with_triton_gemm(normed.plan),
        "kept_column_sums": fused(after(chain("y.mean(1, keepdim=True).tanh() + x").plan, *ALGEBRA)),
    }


def test_results_match_their_golden_files():
    """XEFORGE_UPDATE_GOLDEN=1 rewrites them."""
    for name, plan in examples().items():
        path, text = GOLDEN / f"{name}.py.txt", render(plan, context())
        if os.environ.get("XEFORGE_UPDATE_GOLDEN"):
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8")


def test_rows_that_overlap_fit_no_descriptor():
    result = load_source((GOLDEN / "longformer.py.txt").read_text())
    apart, overlapping = (torch.zeros(2, 1, 512).unfold(2, 64, step) for step in (64, 32))
    assert result._heads_fit_descriptors(apart)
    assert not result._heads_fit_descriptors(overlapping)
    assert not result._matrix_fits_descriptor(overlapping[0, 0])


def test_results_compile_for_a_gpu_within_its_shared_memory():
    """The interpreter accepts code that the compiler refuses. Sizes of one become constants there."""
    pooled = with_triton_gemm(chain("F.max_pool1d(F.elu(y), 3, 2, 1).logsumexp(1)").plan)
    attention, conv, *products = examples().values()
    jobs = [[render(plan, context()), (4096, 8192, 256), LARGE, "float16"] for plan in (*products, pooled)]
    jobs += [[job[0], (1, 2, 1), [(1, 1)], "float16"] for job in jobs[1:]]
    jobs.append([render(conv, context()), *CONV, "float16"])
    source = module_source("F.relu(self.c(x)).var((2, 3))", "self.c = nn.Conv2d(a, 16, 3)", "a")
    cells = with_triton_conv(plain_subject(source, (3,), [(64, 3, 64, 64)], torch.half).plan)
    jobs.append([render(cells, context()), [8], [(2, 8, 64, 64)], "float16"])  # Deeper than what it holds.
    source = module_source("self.c(x).logsumexp(1)", "self.c = nn.Conv1d(4, b, 3)", "b")
    lanes = with_triton_conv(plain_subject(source, (16,), [(64, 4, 4096)], torch.half).plan)
    jobs.append([render(lanes, context()), [128], [(2, 4, 64)], "float16"])  # Its cells shrink.
    jobs.append([render(attention, context()), [64], HEADS, "float16"])
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.codegen.offline"]
    run = subprocess.run(
        command, input=json.dumps(jobs), text=True, capture_output=True, cwd=ROOT, env=environment
    )
    assert run.returncode == 0, run.stderr
    built = json.loads(run.stdout)
    assert [len(kernels) for kernels in built] == [1, 1, 2, 2, 1, 2, 2, 2, 3, 2, 3]
    assert all(is_sound for kernels in built for *_, is_sound in kernels)
    assert max(shared for kernels in built for _, shared, _ in kernels) <= context().device.shared_bytes


@pytest.fixture(scope="module")
def summed():
    subject = chain("y.sum(1) * self.scale", "self.scale = setting", torch.float32)
    return subject, fused(after(subject.plan, *ALGEBRA))


@pytest.mark.parametrize(
    "edit",
    [
        lambda fc: fc.weight[3, 5].add_(9),
        lambda fc: fc.weight.data.mul_(-2),
        lambda fc: fc.weight.data[7].add_(1),
        lambda fc: fc.bias.data[2].add_(9),
        lambda fc: setattr(fc, "weight", torch.nn.Parameter(fc.weight.flip(1))),
        lambda fc: setattr(fc.weight, "data", fc.weight.flip(1).t().contiguous().t()),
    ],
)
def test_a_kept_term_follows_its_weight(summed, edit):
    subject, plan = summed
    models = subject.models(plan, (90, 70, 2))
    x = [torch.randn(3, 90)]
    assert_agree(*models, x)
    with torch.no_grad():
        for model in models:
            edit(model.fc)
    assert_agree(*models, x)
    assert list(models[1].state_dict()) == ["fc.weight", "fc.bias"]
    assert_agree(*copy.deepcopy(models), x)


def test_a_term_really_is_kept_until_refresh(summed):
    subject, plan = summed
    reference, result = subject.models(plan, (90, 70, 2))
    x = torch.randn(3, 90)
    assert_agree(reference, result, [x])
    ((_, term, _),) = result._weight_terms.values()
    term.zero_()
    with pytest.raises(AssertionError):
        assert_agree(reference, result, [x])
    result.refresh()
    assert_agree(reference, result, [x])
    (name,) = cached_kernels(plan)
    assert f"def {name}(" in render(plan, context())


def test_inference_tensors_and_changed_attributes_are_honoured(summed):
    subject, plan = summed
    with torch.inference_mode():
        models = subject.models(plan, (20, 30, 2))
        for _ in range(2):
            assert_agree(*models, [torch.randn(3, 20)])
            for model in models:
                model.fc.weight.neg_()
                model.scale = -0.25


def test_guards_fall_back_on_what_was_not_captured():
    source = module_source(
        "F.dropout(self.fc(x), 0.5, self.training).softmax(self.dim) * gain",
        "self.fc = nn.Linear(a, 8, bias); self.dim = dim",
        "a, dim, bias, extra=None",
        "x, gain=1.0",
    )
    subject = plain_subject(source, (4096, 1, True), LARGE)
    plan, x = fused(subject.plan), torch.randn(3, 5)
    owner = load_source(
        render(plan, context()).replace("return self._original_forward(x, gain)", "return None")
    ).Model
    model = owner(5, 1, True).eval()
    assert model(x) is None  # Gradients are wanted.
    with torch.no_grad():
        assert model(x) is not None
        assert [model(x[None]), model(x[:0]), model(x.double()), model(x, 2.0), model.train()(x)] == [
            None
        ] * 5
        assert [owner(*other).eval()(x) for other in [(5, 0, True), (5, 1, False), (5, 1, True, 1)]] == [
            None
        ] * 3


def test_the_fallback_is_the_original_with_its_gradients():
    subject = chain("y.relu() * 2", dtype=torch.float32)
    model = load_source(render(subject.plan, context())).Model(5, 4, 0)
    model(torch.randn(3, 5)).sum().backward()
    assert model.fc.weight.grad is not None


def test_outputs_have_the_strides_that_pytorch_gives():
    subject = plain_subject(module_source("x.t().exp(), x.relu()"), (), LARGE)
    reference, result = subject.models(fused(subject.plan), ())
    x = torch.randn(6, 10)[:, ::2]
    assert [y.stride() for y in result(x)] == [y.stride() for y in reference(x)]
    with pytest.raises(FellBackError):
        result(x.t())


def test_offsets_are_wide_for_large_tensors_and_guarded_for_small_ones():
    source = module_source("x.softmax(1)")
    large, small = (plain_subject(source, (), [shape]) for shape in ((2**16, 2**14), (64, 2**14)))
    assert "tl.program_id(0).to(tl.int64)" in render(large.plan, context())
    large.check(large.plan, (), [(3, 50)])
    with pytest.raises(FellBackError), torch.no_grad():
        small.models(small.plan, ())[1](torch.empty(2**18, 2**14, device="meta"))


ODD_FILE = '''\
"""Two spaces, other names, other layouts, and names that ours must avoid."""
import torch as th, triton

_tuned_for = _linear_mul_kernel = _maximum = "the user's"


@triton.jit
def unused():
  pass


# About the class.
class Model(th.nn.Module):
  def __init__(self, rows, device, mask):  # A comment that stays.
    super().__init__()
    mask = None
    self.flat = th.nn.Parameter(th.empty(rows * device))
    self.turned = th.nn.Parameter(th.empty(device, 6))
    self.parts = th.nn.ParameterList([th.empty(1, device, 1)])

  @th.no_grad()
  def forward(self, meta):
    return unused[(1,)]()
'''


def test_a_kernel_file_keeps_its_text_names_layouts_and_output_type():
    reference = module_source(
        "self.two(self.one(x) * self.s).relu()",
        "self.one = nn.Linear(a, b); self.two = nn.Linear(b, 6, bias=False); self.s = s",
        "a, b, s",
    )
    pairs = [
        WeightPair("flat", "one.weight"),
        WeightPair("parts.0", "one.bias"),
        WeightPair("turned", "two.weight", True),
    ]
    shapes = {"flat": (512 * 512,), "parts.0": (1, 512, 1), "turned": (512, 6)}
    graph = captured(reference, (512, 512, 0.5), [(512, 512)], torch.half)
    plan = start_plan(graph, ODD_FILE, "Model", pairs, ["float32"], context(), shapes)
    for each in (plan, with_triton_gemm(plan)):
        text = render(each, context())
        assert set(ODD_FILE.splitlines()) - set(text.splitlines()) == set()
        assert load_source(text)._maximum == "the user's"
        expected, result = Subject(reference, plan, pairs, torch.half).models(each, (40, 33, -2.0))
        x = torch.randn(5, 40).half()
        torch.testing.assert_close(result(x), expected(x.double()).float(), rtol=0, atol=1e-2)


def test_a_result_can_be_ported_again():
    subject = chain("y.sum(1).tanh()", dtype=torch.float32)
    first = render(after(subject.plan, *ALGEBRA), context())
    graph = captured(subject.reference, (4096, 8192, 256), LARGE)
    again = start_plan(graph, first, "Model", subject.pairs, ["float32"], context())
    subject.check(fused(after(again, *ALGEBRA)), (9, 8, 0), [(3, 9)])
