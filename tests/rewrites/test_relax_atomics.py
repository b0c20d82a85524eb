import pytest

from tests.rewrites.products import changed
from tests.rewrites.support import HEADER, assert_same_results, context, randn, rewritten
from xeforge.rewrites.relax_atomics import relax_atomics

ADD = "tl.atomic_add(total_ptr + columns, x, mask=columns < n)"
SUMS = f"""{HEADER}
@triton.jit
def add_rows(x_ptr, total_ptr, flag_ptr, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + tl.program_id(0) * n + columns, mask=columns < n)
    {ADD}

def run(x):
    total, flag = x.new_zeros(x.shape[1]), torch.zeros(1, dtype=torch.int32)
    add_rows[(len(x),)](x, total, flag, x.shape[1], BLOCK=8)
    return total
"""


def test_a_sum_needs_no_fence():
    after = rewritten(relax_atomics, SUMS)
    assert after == changed(SUMS, ADD, f'{ADD[:-1]}, sem="relaxed")')
    assert_same_results(SUMS, after, randn(3, 5))


def test_a_histogram_beside_a_sum_needs_none_either():
    source = changed(SUMS, ADD, f"{ADD}; tl.atomic_add(flag_ptr + (x > 0), 1)")
    assert rewritten(relax_atomics, source).count("relaxed") == 2


@pytest.mark.parametrize(
    "new",
    [
        f'{ADD[:-1]}, sem="release")',
        f"old = {ADD}",
        f"{ADD}; last = tl.atomic_add(flag_ptr, 1)",
        f"{ADD}; tl.atomic_xchg(flag_ptr, 0)",
        f"{ADD}; seen = tl.load(total_ptr, volatile=True)",
        "tl.store(total_ptr + columns, x, mask=columns < n); tl.atomic_add(flag_ptr, 1)",
        f"{ADD}; tl.atomic_add(flag_ptr, 1)",
        f"{ADD}; tl.atomic_or(flag_ptr, 1 << tl.program_id(0))",
        f"{ADD}; tl.atomic_add(flag_ptr + tl.arange(0, 2), 1)",
    ],
)
def test_atomics_that_may_order_other_work_keep_their_fences(new):
    assert relax_atomics(changed(SUMS, ADD, new), context()) is None
