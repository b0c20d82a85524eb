import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.products import STYLES, Style, assert_same_product, changed, product, seen
from tests.rewrites.support import HEADER, assert_same_results, randn, rewritten, trace_of, traced
from xeforge.rewrites.coalesce_accesses import coalesce_accesses

ADD_BIAS = f"""{HEADER}

@triton.jit
def add_bias(x, bias, y, width, x_row, x_column, SPAN: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * SPAN + tl.arange(0, SPAN)
    inside = columns < width
    value = tl.load(x + row * x_row + columns * x_column, inside) + tl.load(bias + columns, inside)
    tl.store(y + row * width + columns, value, inside)


def run(x, bias):
    y = x.new_zeros(x.shape)
    add_bias[x.shape[0], triton.cdiv(x.size(1), 8)](x, bias, y, x.shape[1], x.stride(0), x.stride(1), 8)
    return y
"""


@settings(derandomize=True, deadline=None, max_examples=4)
@given(STYLES.filter(lambda style: style.edges != "masked"))
def test_a_wrap_on_the_dense_axis_becomes_a_mask(style):
    before = product(style)
    after = rewritten(coalesce_accesses, before, seen(before, "columns"))
    assert "c % C" not in after
    assert "tl.where" not in after
    assert "r % R" in after or "tl.minimum(r" in after  # rows are not dense, so their wrap costs nothing
    assert_same_product(before, after, 5, 35, 17, dense="columns")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(" & (c[None, :] < C))", ")", id="the wrapped lanes are stored"),
        pytest.param(", total, mask", ", total / tl.sum(total, 1)[:, None], mask", id="or summed"),
        pytest.param("* C + c[None, :], total", "* C + (c % C)[None, :], total", id="or address a store"),
    ],
)
def test_a_wrap_that_matters_stays(old, new):
    source = changed(product(Style(edges="wrapped")), old, new)
    assert coalesce_accesses(source, seen(source, "columns")) is None


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.integers(1, 4), st.integers(1, 25))
def test_consecutive_programs_walk_along_a_row(rows, width):
    x, bias = randn(rows, width), randn(width)
    after = rewritten(coalesce_accesses, ADD_BIAS, traced(ADD_BIAS, randn(4, 16), randn(16)))
    assert "row = tl.program_id(0) // blocks_per_row" in after
    assert trace_of(after, x, bias).launches[0].grid == (rows * -(-width // 8),)
    assert_same_results(ADD_BIAS, after, x, bias)


def test_programs_that_already_walk_along_memory_are_left():
    assert coalesce_accesses(ADD_BIAS, traced(ADD_BIAS, randn(16, 4).T, randn(16))) is None
