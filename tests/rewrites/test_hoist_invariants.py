import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.products import changed
from tests.rewrites.support import HEADER, assert_same_results, randn, rewritten, traced
from xeforge.rewrites.hoist_invariants import hoist_invariants

SCALE = f"""{HEADER}

@triton.jit
def scale_rows(x_ptr, gain_ptr, shift_ptr, y_ptr, rows, width, SPAN: tl.constexpr):
    for row in range(rows):
        columns = tl.arange(0, SPAN)
        # the same for every row
        gain = tl.load(gain_ptr + columns, mask=columns < width, other=1.0)
        factor = tl.exp(gain)
        x = tl.load(x_ptr + row * width + columns, mask=columns < width)
        tl.store(y_ptr + row * width + columns, x * factor + tl.load(shift_ptr), mask=columns < width)


def run(x, gain, shift):
    y = torch.zeros_like(x)
    scale_rows[(1,)](x, gain, shift, y, x.shape[0], x.shape[1], SPAN=8)
    return y
"""
ARGUMENTS = randn(3, 5), randn(5), randn(1)


def in_loop(source):
    return source[source.index("for row") : source.index("def run")]


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.integers(1, 4), st.integers(1, 8))
def test_loads_and_what_is_made_of_them_leave_the_loop(rows, width):
    after = rewritten(hoist_invariants, SCALE, traced(SCALE, *ARGUMENTS))
    assert in_loop(after).count("tl.load") == 1
    assert "tl.exp" not in in_loop(after)
    assert after.count("# the same for every row\n    gain = ") == 1
    assert_same_results(SCALE, after, randn(rows, width), randn(width), randn(1))


def test_a_loop_that_never_runs_loads_nothing():
    after = rewritten(hoist_invariants, SCALE, traced(SCALE, *ARGUMENTS))
    assert "mask=(columns < width) & tl.where(rows > 0, True, False), other=1.0" in after
    assert "tl.load(shift_ptr, mask=tl.where(rows > 0, True, False), other=0.0)" in after
    assert_same_results(SCALE, after, torch.zeros(0, 5), torch.zeros(0), torch.zeros(0))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("tl.store(y_ptr + row * width", "tl.store(gain_ptr", id="the loop writes it"),
        pytest.param("y = torch.zeros_like(x)", "y = gain", id="under another name"),
        pytest.param("other=1.0)", "other=1.0, volatile=True)", id="it is volatile"),
        pytest.param(
            "        factor =", "        gain_ptr += width\n        factor =", id="its pointer moves"
        ),
        pytest.param(
            "        gain = tl.load", "        if row > 0:\n            gain = tl.load", id="in a branch"
        ),
    ],
)
def test_a_load_that_may_change_stays(old, new):
    source = changed(SCALE, old, new)
    proposal = hoist_invariants(source, traced(source, *ARGUMENTS))
    assert "tl.load(gain_ptr" in in_loop(proposal.result if proposal else source)


def test_a_caller_may_pass_an_input_as_the_output_that_was_left_out():
    source = changed(SCALE, "shift):", "shift, out=None):")
    source = changed(source, "zeros_like(x)", "zeros_like(x) if out is None else out")
    assert hoist_invariants(source, traced(source, *ARGUMENTS)) is None
