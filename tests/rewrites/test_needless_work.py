"""The rules that drop launches, fills, copies and synchronisations."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.chains import MODEL, MULTIPLY, PRODUCT, flat, program
from tests.rewrites.support import assert_same_results, context, randn, rewritten, traced
from tests.support import load_source
from xeforge.rewrites.rules import SOURCE_RULES, make_portable

A, B = randn(19, 21), randn(21, 35)
LAUNCH = "flat[(triton.cdiv(a.numel(), 64),)]({}, {}, a.numel(), BLOCK=64)"
FRESH = "y = torch.empty_like(a)\n" + LAUNCH.format("a", "y")


def host(*run, kernel=None):
    return program(kernel or flat("y = x + 1"), run=run, parameters="a")


def poisoned(source):
    """Fresh memory is often zero, which would hide an element that nobody wrote."""
    for empty in ("torch.empty_like(", "torch.empty(", "a.new_empty("):
        source = source.replace(f"= {empty}", f"= float('nan') * {empty.replace('empty', 'ones')}")
    return source


def applied(rule, source, *arguments):
    result = rewritten(SOURCE_RULES[rule], source)
    assert_same_results(source, poisoned(result), *(arguments or [A]))
    return result


def test_a_dead_chain_goes_with_its_tensors_and_kernel():
    dead = [
        "t = torch.empty_like(a)\nu = torch.empty_like(a)",
        LAUNCH.format("a", "t"),
        LAUNCH.format("t", "u"),
    ]
    source = program(
        flat(name="spare"),
        flat(),
        run=[FRESH, *(each.replace("flat", "spare") for each in dead), "return y"],
        parameters="a",
    )
    expected = program(flat(), run=[FRESH, "return y"], parameters="a")
    assert applied("drop_dead_launches", source + MODEL) == expected + MODEL
    assert "def spare" in applied("drop_dead_launches", source)  # another file may import it


@pytest.mark.parametrize(
    "run",
    [
        [LAUNCH.format("a", "a")],
        [FRESH, "return y.view(-1)"],
        [FRESH.replace("flat[", "kept = y[0]\nflat["), "return kept"],
        [FRESH.replace("y = ", "y = run.last = ")],
        ["global y", FRESH],
        [
            "y = torch.empty_like(a)",
            "for _ in range(2):\n    a = a + y\n    " + LAUNCH.format("a", "y"),
            "return a",
        ],
    ],
)
def test_launches_that_can_be_seen_stay(run):
    assert SOURCE_RULES["drop_dead_launches"](host(*run), context()) is None


@pytest.mark.parametrize(
    "fill",
    ["torch.zeros_like(a)", "a.new_ones(a.shape)", "torch.full((a.numel(),), 2, dtype=a.dtype)", "a.clone()"],
)
def test_overwritten_fills_go(fill):
    assert "empty" in applied(
        "drop_needless_fills", host(FRESH.replace("torch.empty_like(a)", fill), "return y")
    )


def test_an_overwritten_clone_still_passes_its_gradient_straight_through():
    source = host(FRESH.replace("torch.empty_like(a)", "a.clone()"), "return y")
    a = A.clone().requires_grad_()
    (a + load_source(applied("drop_needless_fills", source)).run(a)).sum().backward()
    assert (a.grad == 2).all()


ORDERS = {
    "rows first": ("pid // across", "pid % across"),
    "columns first": ("pid % down", "pid // down"),
    "swizzled": ("tl.swizzle2d(pid // across, pid % across, down, across, 2)", None),
    "grouped": (
        "pid // (2 * across) * 2 + pid % min(down - pid // (2 * across) * 2, 2)",
        "pid % (2 * across) // min(down - pid // (2 * across) * 2, 2)",
    ),
}


def tiles_in_order(row, column):
    numbering = (
        "pid, down, across = tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN)\n"
        f"    i, j = {row}{f', {column}' if column else ''}\n    rows = i"
    )
    kernel = PRODUCT.replace("tl.program_id(1)", "j").replace("rows = tl.program_id(0)", numbering)
    launch = MULTIPLY.replace("empty", "zeros").replace(
        "16), triton.cdiv(N, 16)", "16) * triton.cdiv(N, 16),"
    )
    return program(kernel, run=[launch, "return c"])


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.sampled_from(list(ORDERS)), st.integers(1, 50), st.integers(1, 50))
def test_every_order_of_tiles_covers_the_product(order, m, n):
    applied("drop_needless_fills", tiles_in_order(*ORDERS[order]), randn(m, 3), randn(3, n))


ZEROED = FRESH.replace("empty", "zeros")


@pytest.mark.parametrize(
    "source",
    [
        host(ZEROED.replace("triton.cdiv(a.numel(), 64)", "a.numel() // 64"), "return y"),
        host(ZEROED.replace("a.numel(), BLOCK", "a.numel() - 1, BLOCK"), "return y"),
        host(ZEROED.replace("(a, y,", "(y, y,"), "return y"),
        host(ZEROED.replace("(a, y,", "(y[0], y,"), "return y"),
        host(ZEROED.replace("flat[", "if a.dim():\n    flat["), "return y"),
        host(ZEROED, "return y", kernel=flat().replace("tl.store", "tl.atomic_add")),
        host(ZEROED, "return y", kernel=flat().replace("y, mask=live", "y, mask=live & (x > 0)")),
        host(ZEROED, "return y", kernel=flat().replace("dst + i", "dst + i // 2")),
        host(ZEROED, "return y", kernel=flat("y = x\nif n > 9:\n    return")),
        tiles_in_order("pid // down", "pid % down"),
        tiles_in_order("pid % down", "pid % across"),
    ],
    ids=range(11),
)
def test_fills_that_may_show_stay(source):
    assert SOURCE_RULES["drop_needless_fills"](source, context()) is None


BY_ROWS = """

@triton.jit
def work(X, Y, x_stride, y_stride, M, N, share, BLOCK: tl.constexpr):
    cols, first = tl.arange(0, BLOCK), tl.program_id(0) * share
    for row in range(first, min(first + share, M)):
        tl.store(Y + row * y_stride + cols, tl.load(X + row * x_stride + cols, cols < N), cols < N)
"""
COPY_ROWS = """
y, N = torch.zeros_like(a), a.shape[-1]
work[(3,)](a, y, a.stride(0), y.stride(0), len(a), N, triton.cdiv(len(a), 3), BLOCK=32)
return y
"""


@pytest.mark.parametrize("other", [A, B, randn(2, 3, 4), randn(1, 1)], ids=["seen", "wide", "3D", "tiny"])
def test_a_fill_that_only_some_calls_need_is_left_to_those(other):
    source = host(COPY_ROWS, kernel=BY_ROWS)
    result = rewritten(SOURCE_RULES["drop_needless_fills"], source, traced(source, A))
    assert "if 32 < N or y.stride(0) != N or y.numel() != " in result
    assert_same_results(source, poisoned(result), other)


@pytest.mark.parametrize(("share", "seen"), [("triton.cdiv(len(a), 3)", B), ("len(a) // 3", A[:18])])
def test_a_fill_stays_if_it_was_seen_to_be_needed_or_the_host_cannot_tell(share, seen):
    source = host(COPY_ROWS.replace("triton.cdiv(len(a), 3)", share), kernel=BY_ROWS)
    assert SOURCE_RULES["drop_needless_fills"](source, traced(source, seen)) is None


READS_COPY = ["copy = a.clone()", "y = torch.empty_like(a)", LAUNCH.format("copy", "y")]


@pytest.mark.parametrize(
    "run", [["a = a.contiguous()", *READS_COPY, "return y"], [FRESH, "return y.clone()"]]
)
def test_needless_clones_go(run):
    result = applied("drop_needless_copies", host(*run), A.t())
    assert "clone" not in result and "copy" not in result


@pytest.mark.parametrize(
    "run",
    [
        [*READS_COPY, "return y"],  # `a` may have gaps
        ["a = a.contiguous()", *READS_COPY, "return y, copy"],
        ["a = a.contiguous()", READS_COPY[0], "a.zero_()", *READS_COPY[1:], "return y"],
        ["a = a.contiguous()", READS_COPY[0], LAUNCH.format("copy", "a")],
        ["a = a.contiguous()", READS_COPY[0], LAUNCH.format("a", "copy")],
        [FRESH, "return y, y.clone()"],
        [FRESH, "z = y.clone()", LAUNCH.format("y", "y"), "return z"],
    ],
)
def test_clones_that_matter_stay(run):
    assert SOURCE_RULES["drop_needless_copies"](host(*run), context()) is None


@pytest.mark.parametrize("wait", ["torch.cuda.synchronize()", "if a.is_xpu:\n    torch.xpu.synchronize()"])
def test_waits_go_with_the_code_that_made_them_portable(wait):
    source = host(FRESH, wait, "return y")
    for each in (source, make_portable(source, context()).result):
        assert rewritten(SOURCE_RULES["drop_synchronisations"], each) == host(FRESH, "return y")


@pytest.mark.parametrize(
    "reason", ["import time\ntime.perf_counter()", "y.to('cpu', non_blocking=True)", "torch.cuda.Stream()"]
)
def test_waits_with_a_purpose_stay(reason):
    source = host(FRESH, reason, "torch.cuda.synchronize()")
    assert SOURCE_RULES["drop_synchronisations"](source, context()) is None


@pytest.mark.parametrize("caller", ["def test_run():", "def main():"])
def test_waits_in_a_files_own_tests_stay(caller):
    source = host(FRESH, "return y") + f"\n\n{caller}\n    run(torch.ones(3))\n    torch.cuda.synchronize()\n"
    assert SOURCE_RULES["drop_synchronisations"](source, context()) is None


@pytest.mark.parametrize(
    "line",
    ["if len(a) > 20: {}", "len(a) > 20 and {}", "z = y + 1; {}", "with torch.no_grad(): z = y + 1\n{}"],
)
def test_a_fill_stays_where_one_line_hides_a_branch_or_a_use(line):
    source = host("y = torch.zeros_like(a)", line.format(LAUNCH.format("a", "y")), "return y")
    assert SOURCE_RULES["drop_needless_fills"](source, traced(source, B)) is None


def test_clones_that_a_comprehension_makes_stay_apart():
    source = host(FRESH, "return [y.clone() for _ in range(2)]")
    assert SOURCE_RULES["drop_needless_copies"](source, context()) is None


@pytest.mark.parametrize(
    "end",
    [
        "if len(a) > 99:\n    y = a\nreturn y",
        "for y in a[:0]:\n    pass\nreturn y",
        "z = len(a) > 99 and (y := a)\nreturn y",
        "return locals()",
    ],
)
def test_a_launch_stays_while_some_path_keeps_its_result(end):
    assert SOURCE_RULES["drop_dead_launches"](host(FRESH, end), context()) is None


@pytest.mark.parametrize("between", ["z = y\nif len(a) > 99:\n    z = a\nz = z + 1", "a.resize_(2, 2)"])
def test_a_fill_stays_where_a_variable_changes_unseen(between):
    source = host("y = torch.zeros_like(a)", between, LAUNCH.format("a", "y"), "return y")
    assert SOURCE_RULES["drop_needless_fills"](source, context()) is None


@pytest.mark.parametrize("change", ["", "sizes[0] -= 9", "sizes[0], _ = 3, 4", "sizes.insert(0, 3)"])
def test_a_size_in_a_list_counts_until_the_list_changes(change):
    launch = LAUNCH.format("a", "y").replace("a.numel()", "sizes[0]")
    source = host("sizes = [a.numel()]\ny = torch.zeros(sizes[0])", f"{change}\n{launch}", "return y")
    assert (SOURCE_RULES["drop_needless_fills"](source, context()) is None) == bool(change)
