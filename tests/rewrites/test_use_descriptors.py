import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.products import (
    BATCHED,
    STYLES,
    Style,
    assert_same_product,
    changed,
    operands,
    product,
    seen,
    whole_numbers,
)
from tests.rewrites.support import assert_same_results, context, rewritten, trace_of, traced
from xeforge.rewrites.use_descriptors import use_descriptors

STORE_MASK = ", mask=(r[:, None] < R) & (c[None, :] < C))"


def takes_descriptors(source, *arguments):
    return trace_of(source, *arguments).launches[0].scalars["USE_DESCRIPTORS"]


@settings(derandomize=True, deadline=None, max_examples=6)
@given(STYLES, st.sampled_from(["depth", "columns"]))
def test_both_branches_give_the_product_in_any_style(style, dense):
    before = product(style)
    after = rewritten(use_descriptors, before, seen(before, dense))
    assert after.count("_desc.load(") == 2
    assert "while" not in after
    for sizes, fits in [((17, 36, 20), True), ((5, 33, 19), False)]:
        assert takes_descriptors(after, *operands(*sizes, dense)) is fits
        assert_same_product(before, after, *sizes, dense=dense)


def test_it_describes_the_real_layout_and_keeps_the_comments():
    before = product()
    after = rewritten(use_descriptors, before, seen(before))
    assert '"""Y = X @ W"""\n    if USE_DESCRIPTORS:\n' in after
    assert "tl.make_tensor_descriptor(W, [C, D], [w_c, 1], [TC, TD])" in after
    assert "b = W_desc.load([j * TC, at]).T" in after
    assert after.count("# one slice of the depth") == after.count("# left") == 1
    assert "# the product\n    multiply[" in after


def test_another_layout_or_a_misaligned_tensor_takes_the_masked_loads():
    after = rewritten(use_descriptors, product(), seen(product()))
    x, w = operands(16, 32, 32)
    assert takes_descriptors(after, x, w)
    assert not takes_descriptors(after, x, w.contiguous())
    assert not takes_descriptors(after, torch.zeros(16, 36)[:, 1:33], w)


def test_rows_that_overlap_take_the_masked_loads():
    after = rewritten(use_descriptors, product(), seen(product()))
    _, w = operands(16, 32, 32)
    assert takes_descriptors(after, torch.zeros(512).unfold(0, 32, 32), w)
    assert not takes_descriptors(after, torch.zeros(272).unfold(0, 32, 16), w)


def test_a_batch_is_part_of_the_base_and_its_stride_is_checked():
    a, b = whole_numbers(2, 17, 20), whole_numbers(2, 9, 20)
    after = rewritten(use_descriptors, BATCHED, traced(BATCHED, a, b))
    assert after.count("_desc.load(") == 2
    assert after.count("b.contiguous()") == 1
    for gap, fits in [(4, True), (1, False)]:
        assert takes_descriptors(after, a, b, gap) is fits
        assert_same_results(BATCHED, after, a, b, gap, rtol=0, atol=0)


def test_batches_may_lie_any_aligned_distance_apart():
    a, b = whole_numbers(2, 17, 20), whole_numbers(2, 9, 20)
    after = rewritten(use_descriptors, BATCHED, traced(BATCHED, a, b))
    assert takes_descriptors(after, a.to("meta"), b, 2**24)


def test_strides_may_be_passed_as_a_slice():
    before = changed(BATCHED, "a.stride(0)", "*a.stride()[:-1]")
    a, b = whole_numbers(2, 17, 20), whole_numbers(2, 9, 20)
    assert "_keeps_alignment(a, a.stride(0))" in rewritten(use_descriptors, before, traced(before, a, b))


def test_loads_without_masks_read_what_the_grid_and_the_loop_reach():
    before = product(Style(edges="wrapped")).replace("(r % R)", "r").replace("(c % C)", "c")
    before = changed(before, STORE_MASK, ")")
    before = changed(before, ", mask=(d[None, :] < D - at), other=0.0", "")
    after = rewritten(use_descriptors, before, seen(before))
    assert "[tl.cdiv(R, TR) * TR, tl.cdiv(D, TD) * TD]" in after
    assert_same_product(before, after, 32, 32, 32)


def test_branches_that_differ_only_in_a_mask_share_one_descriptor_load():
    before = product(Style(edges="wrapped"))
    [line] = [each for each in before.splitlines() if each.endswith("# left")]
    bare = line.partition(", mask")[0] + ")"
    before = changed(before, line, f"        if D % TD == 0:\n    {bare}\n        else:\n    {line}")
    after = rewritten(use_descriptors, before, seen(before))
    assert after.count("X_desc.load(") == 1
    assert_same_product(before, after, 17, 32, 20)


@pytest.mark.parametrize(
    ("style", "old", "new"),
    [
        pytest.param(Style(), "other=0.0", "other=1.0", id="a fill that is not zero"),
        pytest.param(Style(), "(r[:, None] < R), other", "(r[:, None] > 0), other", id="a lower bound"),
        pytest.param(Style(), "X + r[:, None]", "X + (r * r)[:, None]", id="not affine"),
        pytest.param(Style(), "r = i * TR +", "r = i * TR - 1 +", id="a start that may be negative"),
        pytest.param(Style(), "tl.store(Y +", "tl.store(X +", id="the operand is written"),
        pytest.param(
            Style(edges="wrapped"), STORE_MASK, ", mask=c[None, :] < C)", id="wrapped rows are stored"
        ),
        pytest.param(
            Style(edges="wrapped"),
            ", total, mask",
            ", total - tl.max(total, 0)[None, :], mask",
            id="or reduced",
        ),
    ],
)
def test_a_load_that_a_descriptor_would_change_is_left(style, old, new):
    before = changed(product(style), old, new)
    proposal = use_descriptors(before, seen(before))
    assert proposal is None or "X_desc" not in proposal.result


def test_it_needs_block_hardware_and_a_launch_that_would_gain():
    source = product()
    assert use_descriptors(source, seen(source, device="arc-b70")).certain
    assert use_descriptors(source, seen(source, device="arc-a770")) is None
    assert use_descriptors(source, context()) is None
    assert use_descriptors(source, traced(source, *operands(64, 64, 67))) is None
    assert use_descriptors(source + "alias = multiply\n", seen(source)) is None


def test_each_share_of_a_split_product_ends_at_its_own_depth():
    before = changed(
        product(), "    d = tl.arange", "    first = tl.program_id(2) * share\n    d = tl.arange"
    )
    before = changed(before, "range(0, D, TD)", "range(first, tl.minimum(D, first + share), TD)")
    before = changed(before, "d[None, :] < D - at", "at + d[None, :] < tl.minimum(D, first + share)")
    before = changed(before, "    d = tl.arange", "    if first >= D:\n        return\n    d = tl.arange")
    before = changed(changed(before, "w_c, TR", "w_c, share, TR"), "TR=16", "share=(depth + 1) // 2, TR=16")
    before = changed(changed(before, "// 32))", "// 32), 2)"), "tl.store", "tl.atomic_add")
    before = changed(before, 'float("nan")', "0")
    after = rewritten(use_descriptors, before, seen(before))
    assert after.count("_desc.load(") == 2
    for depth, fits in [(40, True), (36, False)]:  # a share of 18 starts between two 16-byte boundaries
        assert takes_descriptors(after, *operands(5, 7, depth)) is fits
        assert_same_product(before, after, 5, 7, depth)
