import functools

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.rewrites.products import changed
from tests.rewrites.support import HEADER, assert_same_results, context, randn, rewritten
from tests.support import load_source
from xeforge.rewrites.online_softmax import online_softmax

FILE = f"""{HEADER}

@triton.jit
def log_sum(x, y, n, B: tl.constexpr):
    x += tl.program_id(0) * n
    BODY


def run(x):
    y = x.new_zeros(x.shape[0])
    log_sum[(x.shape[0],)](x, y, x.shape[1], B=4)
    return y
"""
BY_ROW = FILE.replace(
    "BODY",
    """top = -float("inf")
    for at in range(0, n, B):
        i = at + tl.arange(0, B)
        v = tl.load(x + i, mask=i < n, other=-float("inf"))
        top = tl.maximum(top, tl.max(v, axis=0))
    mass = 0.0
    for at in range(0, n, B):
        i = at + tl.arange(0, B)
        v = tl.load(x + i, mask=i < n, other=-float("inf"))
        mass += tl.sum(tl.exp(v - top), axis=0)
    tl.store(y + tl.program_id(0), top + tl.log(mass))""",
)
BY_LANE = FILE.replace(
    "BODY",
    """lanes = tl.arange(0, B)
    tops = tl.full((B,), float("-inf"), tl.float32)
    for a in range(tl.cdiv(n, B)):
        tops = tl.maximum(tl.load(x + a * B + lanes, a * B + lanes < n, float("-inf")) * 0.5, tops)
    top = tl.max(tops)
    masses = tl.zeros((B,), tl.float32)
    for b in range(tl.cdiv(n, B)):
        inside = lanes < n - b * B
        w = 0.5 * tl.load(x + lanes + B * b, inside, 0.0)
        masses = masses + tl.where(inside, tl.exp2(w - top), 0.0)
    tl.store(y + tl.program_id(0), top + tl.log2(tl.sum(masses)))""",
)


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about infinities


@functools.cache
def merged(source):
    return rewritten(online_softmax, source)


@pytest.mark.parametrize("before", [BY_ROW, BY_LANE], ids=["by row", "by lane"])
@settings(derandomize=True, deadline=None, max_examples=5)
@given(st.integers(1, 14), st.integers(0, 13), st.sampled_from([1.0, 300.0]))
@example(14, 9, 300.0)
def test_one_pass_gives_the_same(before, width, hidden, scale):
    x = randn(2, width) * scale - scale
    x[0, : min(hidden, width - 1)] = -torch.inf  # whole blocks may come before the first finite value
    assert merged(before).count(" in range(") == 1
    assert_same_results(before, merged(before), x)


def test_the_row_is_loaded_once():
    assert merged(BY_ROW).count("tl.load") == 1


def test_a_nan_still_shows_and_an_empty_sum_is_zero():
    x = torch.full((2, 9), -torch.inf)
    x[0, 0], x[0, 8] = torch.nan, 1.0
    torch.testing.assert_close(load_source(merged(BY_ROW)).run(x), x.logsumexp(1), equal_nan=True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("tl.exp(v - top)", "tl.exp(2 * v - top)", id="other values than were maximised"),
        pytest.param("tl.exp(v - top)", "tl.exp(v - top) + 1", id="not only exponentials"),
        pytest.param("tl.exp(v - top)", "tl.exp(v - 2 * top)", id="another shift"),
        pytest.param("mass = 0.0", "mass = 1.0", id="a sum that starts elsewhere"),
        pytest.param("mass = 0.0", "mass = 0.0\n    top += 1", id="the maximum changes in between"),
        pytest.param("mass = 0.0", "mass = 0.0\n    tl.store(x, 0.0)", id="the row changes in between"),
        pytest.param(
            "0.0\n    for at in range(0, n,", "0.0\n    for at in range(0, n - 1,", id="another range"
        ),
        pytest.param(
            "        mass +=", "        tl.store(y, top)\n        mass +=", id="the second pass writes"
        ),
    ],
)
def test_other_pairs_of_loops_are_left(old, new):
    assert online_softmax(changed(BY_ROW, old, new), context()) is None
