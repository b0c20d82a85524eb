import pytest
from hypothesis import given, settings

from tests.rewrites.products import (
    BATCHED,
    STYLES,
    Style,
    assert_same_product,
    changed,
    product,
    whole_numbers,
)
from tests.rewrites.support import assert_same_results, context, rewritten
from xeforge.rewrites.group_tiles import group_tiles


@settings(derandomize=True, deadline=None, max_examples=5)
@given(STYLES)
def test_every_tile_is_computed_in_any_style(style):
    before = product(style)
    after = rewritten(group_tiles, before)
    assert "i, j = tl.swizzle2d(" in after
    assert_same_product(before, changed(after, "GROUP_M=8", "GROUP_M=2"), 33, 40, 5)  # a short last group


def test_a_batch_axis_moves_down():
    after = rewritten(group_tiles, BATCHED)
    assert "entry = tl.program_id(1)" in after
    assert_same_results(BATCHED, after, whole_numbers(2, 17, 4), whole_numbers(2, 18, 4))


def test_another_launch_keeps_the_grid_that_it_shared():
    before = changed(product(), "    return y", "    return y, torch.tensor(grid)")
    assert_same_product(before, rewritten(group_tiles, before), 17, 33, 4)


def test_program_ids_are_brought_out_of_a_helper():
    before = changed(product(), "i = tl.program_id(0)", "i = place(0)")
    before += "\n\n@triton.jit\ndef place(axis: tl.constexpr):\n    return tl.program_id(axis)\n"
    after = rewritten(group_tiles, before)
    assert after.count("place") == 1  # its definition stays, since another file may import it
    assert_same_product(before, after, 17, 33, 4)


@pytest.mark.parametrize(
    ("style", "old", "new"),
    [
        pytest.param(Style(), "triton.cdiv(rows, 16)", "triton.cdiv(rows, 32)", id="too few programs"),
        pytest.param(
            Style(), "    # the product\n", "    rows = rows - 1\n", id="a size changes after the grid"
        ),
        pytest.param(Style(order="by rows"), "tl.store(Y +", "tl.store(Y + me +", id="the raw id is used"),
        pytest.param(Style(), "total += tl.dot(a, b)", "total += tl.sum(a) * tl.sum(b)", id="no product"),
        pytest.param(Style(), "def run(", "alias = multiply\ndef run(", id="launched out of sight"),
    ],
)
def test_it_leaves_what_it_cannot_prove(style, old, new):
    assert group_tiles(changed(product(style), old, new), context()) is None
