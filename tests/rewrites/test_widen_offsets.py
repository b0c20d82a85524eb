import pytest
import torch
from hypothesis import given, settings

from tests.rewrites.products import STYLES, assert_same_product, changed, product
from tests.rewrites.support import HEADER, assert_same_results, randn, rewritten, traced
from tests.support import load_source
from xeforge.rewrites.widen_offsets import widen_offsets

PICK = f"""{HEADER}

@triton.jit
def pick(source, target, n, step, WIDTH: tl.constexpr):
    lanes = tl.arange(0, WIDTH)
    BODY


def run(x, step):
    n = x.shape[0]
    y = torch.zeros(n, dtype=x.dtype, device=x.device)
    pick[(n,)](x, y, n, step, WIDTH=4)
    return y
"""
BODIES = {
    "by program": "tl.store(target + tl.program_id(0), tl.load(source + tl.program_id(0) * step))",
    "by lane": "tl.store(target + lanes, tl.load(source + lanes * step, lanes < n), lanes < n)",
    "by counter": "for row in range(n):\n        tl.store(target + row, tl.load(source + step * row))",
    "carried": (
        "at = 0\n    for row in range(n):\n        tl.store(target + row, tl.load(source + at))\n"
        "        at += step"
    ),
}


def meta(*shape):
    return torch.empty(*shape, device="meta")


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_each_kind_of_offset_is_widened_once(body):
    before = changed(PICK, "BODY", body)
    after = rewritten(widen_offsets, before, traced(before, meta(4, 2**28), 2**28))
    assert after.count("tl.int64") == 1
    assert_same_results(before, after, randn(3, 5), 5)
    assert widen_offsets(before, traced(before, meta(4, 2**27), 2**27)) is None


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_offset_no_longer_wraps(body):
    before = changed(PICK, "BODY", body)
    after = rewritten(widen_offsets, before, traced(before, meta(3, 2**30), 2**30))

    def offsets(source):
        """The kernel, made to store the offsets that it would load from."""
        source = source.replace("tl.load(source + ", "(0 + ").replace(", lanes < n), lanes", "), lanes")
        return load_source(source).run(torch.zeros(3, dtype=torch.int64), 2**30).tolist()

    assert offsets(after) == [0, 2**30, 2**31]
    assert offsets(before) == [0, 2**30, -(2**31)]


@settings(derandomize=True, deadline=None, max_examples=5)
@given(STYLES)
def test_only_the_large_operand_of_a_product_is_widened(style):
    before = product(style)
    after = rewritten(widen_offsets, before, traced(before, meta(16, 2**15), meta(2**15, 2**15).T))
    assert after.count("tl.int64") == before.count("tl.int64") + 1
    assert ".to(tl.int64) * w_c" in after
    assert_same_product(before, after, 3, 33, 17)
