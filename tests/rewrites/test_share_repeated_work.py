import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.chains import flat, program
from tests.rewrites.support import assert_same_results, context, randn, rewritten
from xeforge.rewrites.share_repeated_work import share_repeated_work

RUN = "y = torch.zeros_like(a)\nflat[(1,)](a, y, a.numel(), BLOCK=32)\nreturn y"
LOAD = "tl.load(src + i, mask=live)"


def kernel(body):
    return program(flat(body), run=RUN, parameters="a")


def test_a_load_and_a_function_are_shared():
    source = kernel(f"e = tl.exp(x)\ny = {LOAD} * e / (1 + tl.exp( x ))")
    result = rewritten(share_repeated_work, source)
    assert (result.count("tl.load"), result.count("tl.exp")) == (1, 1)
    assert "e / (1 + e)" in result
    assert_same_results(source, result, randn(21))


@pytest.mark.parametrize(
    "body",
    [
        "e = tl.exp(x)\nx += 1\ny = e + tl.exp(x)",
        f"tl.store(src + i, x + 1, mask=live)\ny = {LOAD}",
        "y = tl.exp(x)\nfor _ in range(2):\n    y += tl.exp(x)\n    x += 1",
        "y = x\nif n > 3:\n    y = tl.exp(x)\ny += tl.exp(x)",
        "y = tl.load(src, volatile=True) + tl.load(src, volatile=True) + x",
    ],
)
def test_values_that_may_differ_stay_apart(body):
    assert share_repeated_work(kernel(body), context()) is None


LINES = [
    "y += tl.sigmoid(x)",
    "x = tl.sigmoid(x) - y",
    f"y = y * {LOAD}",
    f"tl.store(src + i, {LOAD} + y, mask=live)",
    "for _ in range(2):\n    y += tl.sigmoid(x)",
]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=5))
def test_any_body_keeps_its_result(lines):
    source = kernel("\n".join([f"y = {LOAD}", *lines]))
    assert_same_results(source, rewritten(share_repeated_work, source), randn(21))
