import pytest
import torch

from tests.rewrites.products import assert_same_product, changed, operands, product, seen
from tests.rewrites.support import rewritten, traced
from xeforge.rewrites.accumulate_in_dot import accumulate_in_dot

SUM = "total += tl.dot(a, b)"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"{SUM}  # add", "total = tl.dot(a, b, total)  # add"),
        ("total = total + tl.dot(a, b)", "total = tl.dot(a, b, total)"),
        ("total = tl.dot(a, b, allow_tf32=False) + total", "total = tl.dot(a, b, total, allow_tf32=False)"),
        ("total += tl.dot(a, other=b)", "total = tl.dot(a, other=b, acc=total)"),
    ],
)
def test_the_sum_moves_into_the_dot(old, new):
    before = changed(product(), SUM, old)
    after = rewritten(accumulate_in_dot, before, seen(before))
    assert after == changed(before, old, new)
    assert_same_product(before, after, 5, 7, 33)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SUM, "total += tl.dot(a, b) * 2"),
        (SUM, "total -= tl.dot(a, b)"),
        (SUM, "total += tl.dot(a, b, total)"),
        ("dtype=tl.float32)", "dtype=tl.float64)"),
        ("tl.zeros((TR, TC)", "tl.zeros((2, TR, TC)"),
    ],
)
def test_a_sum_that_does_more_is_left(old, new):
    source = changed(product(), old, new)
    assert accumulate_in_dot(source, seen(source)) is None


def test_an_integer_product_cannot_take_a_float_accumulator():
    x, w = (each.to(torch.int8) for each in operands(4, 4, 4))
    source = changed(product(), 'float("nan")', "0")
    assert accumulate_in_dot(source, traced(source, x, w)) is None
    source = changed(source, "tl.float32", "tl.int32")
    assert "tl.dot(a, b, total, out_dtype=tl.int32)" in rewritten(
        accumulate_in_dot, source, traced(source, x, w)
    )
