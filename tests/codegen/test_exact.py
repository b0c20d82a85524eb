"""Where PyTorch's result is exact, a generated one is the same to the bit."""

import math

import pytest
import torch

from tests.graph.support import FellBackError, fused, module_source, plain_subject

LARGE = 2**40 + 1


def pair(forward, args, inputs="x, y", settings=()):
    """The reference and its result, which holds at least one kernel and cannot fall back."""
    source = module_source(f"{forward}, x * 2", *(("self.k = k", "k") if settings else ()), inputs=inputs)
    subject = plain_subject(source, settings, [a.to("meta") if torch.is_tensor(a) else a for a in args])
    return subject, *subject.models(fused(subject.plan), settings)


def assert_same(forward, *args, in_pytorch=()):
    subject, reference, result = pair(forward, args)
    assert set(subject.plan.torch_calls) == set(in_pytorch)
    torch.testing.assert_close(result(*args)[0], reference(*args)[0], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("forward", "in_pytorch"),
    [
        ("torch.where(x > 0, y, torch.zeros_like(y))", ()),
        ("y + torch.ones_like(y)", ()),
        (f"y - torch.full_like(y, {LARGE})", ()),
        ("torch.add(y, y, alpha=3)", ()),
        ("y + y.new_ones(y.shape[1])", ()),
        ("y.masked_fill(x > 0, 2.7) * 2", ("masked_fill",)),
        ("y + torch.full_like(y, -1.5)", ("full_like",)),
        (f"y.masked_fill(x > 0, {2**63 - 1}) - 1", ("masked_fill",)),
    ],
)
def test_large_integers_stay_whole(forward, in_pytorch):
    assert_same(forward, torch.randn(5, 37), LARGE + torch.randint(99, (5, 37)), in_pytorch=in_pytorch)


def test_a_setting_that_meets_integers_must_be_one():
    args = torch.randn(5, 37), torch.randint(99, (5, 37))
    subject, _, _ = pair("y + self.k", args, settings=(3,))
    with pytest.raises(FellBackError):
        subject.models(fused(subject.plan), (0.5,))[1](*args)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "forward",
    [
        "x >= 0.1",
        "x > 0.3",
        "0.1 < x.abs()",
        "x <= y",
        "x > y",
        "x == 2049",
        "x.clamp(min=y) > y",
        "x.clamp(max=0.3) >= 0.3",
        "x >= torch.full_like(x, 0.1)",
        "F.hardshrink(x, 0.3)",
    ],
)
def test_a_number_is_rounded_before_it_is_compared(forward, dtype):
    assert_same(forward, torch.tensor([[0.1, 0.3, 0.7, 2049, -0.1]], dtype=dtype), 0.7)


@pytest.mark.parametrize(
    ("forward", "y", "call"),
    [
        ("y != -1", torch.tensor([255, 1], dtype=torch.uint8), "ne"),
        (f"y > {2**60 + 1}", torch.tensor([2**60 + 1, 1]), "gt"),
        ("y > 16777216.0", torch.tensor([2**24 + 1, 1]), "gt"),
        ("x >= y", torch.tensor(0.1), "ge"),
        ("x >= y", torch.tensor([1, 2049]), "ge"),
    ],
)
def test_other_lossy_comparisons_stay_in_pytorch(forward, y, call):
    assert_same(forward, torch.tensor([0.1, 2048]).half(), y, in_pytorch=[call])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rounding_is_pytorchs(dtype):
    torch.manual_seed(0)
    drawn = torch.randn(300) * 10.0 ** torch.randint(-9, 9, (300,))
    y = torch.cat([drawn, torch.tensor([257, 259, 3.4e38, math.inf, -math.inf, math.nan])])
    assert_same("(y.to(x.dtype) >= x) & (y.to(x.dtype) <= x)", y.to(dtype), y)


@pytest.mark.parametrize(
    ("forward", "call"), [("x[[0, 1]].abs()", "getitem"), ("F.pad(x, (1, 1), value=-math.inf).abs()", "pad")]
)
def test_a_list_of_rows_and_an_infinite_filling_are_left_to_pytorch(forward, call):
    assert_same(forward, torch.randn(2, 2, 2), 0.5, in_pytorch=[call])


def test_an_infinite_setting_is_spelt_so_that_it_runs():
    x = torch.randn(5, 37)
    _, reference, result = pair("F.pad(x, (1, 1), value=self.k).abs()", [x], "x", (-math.inf,))
    assert torch.equal(result(x)[0], reference(x)[0])
