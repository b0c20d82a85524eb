"""The rules for kernels that take one row to a program."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.chains import indented, program
from tests.rewrites.support import assert_same_results, randn, rewritten, trace_of, traced
from xeforge.rewrites.cap_chunks import cap_chunks
from xeforge.rewrites.prefetch_loops import prefetch_loops
from xeforge.rewrites.rules import tunables
from xeforge.rewrites.scale_warps import scale_warps
from xeforge.rewrites.stack_rows import stack_rows

NORM = """
x = tl.load(X + row * N + cols, mask=cols < N, other=0.0)
scale = tl.rsqrt(tl.sum(x * x, axis=0) + 1.0)
tl.store(S + row, scale)
tl.store(Y + row * N + cols, x * scale * tl.load(X + cols, cols < N, 0.0), cols < N)
"""


def rows(body=NORM, row="tl.program_id(0)", options="", grid="(M,)", before=""):
    body = f"row = {row}\ncols = tl.arange(0, BLOCK)\n{body.strip()}"
    kernel = f"\n\n@triton.jit\ndef work(X, Y, S, N, BLOCK: tl.constexpr):\n{indented(body)}\n"
    run = [
        "M, N = a.shape\ny, s, block = torch.zeros_like(a), a.new_zeros(M + 40), triton.next_power_of_2(N)",
        f"{before}\nwork[{grid}](a, y, s, N, block{options})\nreturn y, s",
    ]
    return program(kernel, run=run, parameters="a")


def sized(source, *shape, device="arc-b70"):
    return traced(source, torch.empty(shape, device="meta"), device=device)


STACKABLE = {
    "a norm": rows(),
    "a wide row number and a named grid": rows(
        row="tl.program_id(0).to(tl.int64)", grid="grid", before="grid = (M,)"
    ),
    "moved pointers, in place": rows(
        "X += row * N\nx = tl.load(X + cols, cols < N, -9.0)\ntl.store(X + cols, x - tl.max(x), cols < N)"
    ),
    "a row chosen by an index": rows(
        "best = tl.argmax(tl.load(X + row * N + cols, cols < N, -9.0), 0)\n"
        "if N > 1:\n    tl.store(S + row, tl.load(X + best))"
    ),
    "an unrolled loop": rows(
        "x, s = tl.load(X + row * N + cols, cols < N, -9.0), 0.0\nfor i in tl.static_range(2):\n"
        "    s += tl.max(x)\n    x = tl.where(cols == tl.argmax(x, 0), -9.0, x)\ntl.store(S + row, s)"
    ),
    "a loop that carries nothing": rows(
        "for i in range(2):\n    tl.store(Y + row * N + cols, i + row, cols < N)"
    ),
    "a second axis": rows(NORM.replace("S + row", "S + row + 0 * tl.program_id(1)"), grid="(M, 2)"),
}


@pytest.mark.parametrize("case", STACKABLE)
@settings(derandomize=True, deadline=None, max_examples=3)
@given(height=st.integers(1, 20), width=st.integers(60, 300))
def test_stacked_rows_give_the_same(case, height, width):
    source = STACKABLE[case]
    result = rewritten(stack_rows, source, sized(source, 65536, 100))
    assert trace_of(result, torch.empty(65536, 100, device="meta")).launches[0].grid[0] == 8192
    assert_same_results(source, result, randn(height, width))


@pytest.mark.parametrize(
    "body",
    [
        "if row > 3:\n    tl.store(S + row, 1.0)",
        "tl.store(Y + row * N + cols, row > 3 and row < N, cols < N)",
        "tl.store(Y + row * N + cols, not row > 3, cols < N)",
        "tl.store(Y + row * N + cols, min(row, N), cols < N)",
        "tl.store(S, tl.load(X + row))",
        "tl.atomic_add(S + row, tl.sum(tl.load(X + cols, cols < N)))",
        "tl.store(Y + row * N + cols, tl.cumsum(tl.load(X + cols, cols < N), 0), cols < N)",
        "tl.store(S + row, tl.load(X + row * N + cols, cols < N).sum(0))",
        "tl.store(Y + row * N + cols, tl.load(X + cols, cols < row), cols < N)",
        "tl.store(Y + row * N + cols, tl.num_programs(0), cols < N)",
        "for i in range(row):\n    tl.store(Y + row * N + cols, i, cols < N)",
        "s = cols * 0.0\nfor i in range(N):\n    s += tl.load(X + row)\ntl.store(S + row, tl.sum(s))",
    ],
)
def test_what_would_not_broadcast_is_not_stacked(body):
    assert stack_rows(rows(body), sized(rows(body), 65536, 100)) is None


def test_nothing_is_worked_out_above_the_test_that_guards_a_launch():
    source = rows().replace("    work[", "    if N: work[")
    assert stack_rows(source, sized(source, 65536, 100)) is None


@pytest.mark.parametrize("shape", [(65536, 1000), (40, 100)], ids=["long rows", "a unit test"])
def test_rows_are_stacked_only_where_they_are_seen_to_be_short_and_many(shape):
    assert stack_rows(rows(), sized(rows(), *shape)) is None


@pytest.mark.parametrize(("device", "expected"), [("arc-b70", [1, 8, 32]), ("h100", [1, 4, 32])])
def test_warps_follow_the_row(device, expected):
    result = rewritten(scale_warps, rows(), sized(rows(), 64, 16384, device=device))
    launches = [
        trace_of(result, torch.empty(2, width, device="meta")).launches[0] for width in (9, 2000, 60000)
    ]
    assert [launch.config.num_warps for launch in launches] == expected
    assert_same_results(rows(), result, randn(3, 21))


@pytest.mark.parametrize(
    ("options", "shape", "changes"),
    [
        ("", (64, 2048), False),
        ("", (4, 10), True),
        (", num_warps=8", (4, 10), False),
        (", num_warps=8", (65536, 10), True),
        (", num_warps=1", (4, 8192), True),
    ],
)
def test_the_authors_warps_change_only_when_they_are_amiss(options, shape, changes):
    source = rows(options=options)
    assert bool(scale_warps(source, sized(source, *shape))) == changes


@pytest.mark.parametrize(
    ("warps", "is_searched"), [("block // 512", False), ("block // 64", True), ("4", True)]
)
def test_a_sound_formula_for_the_warps_is_not_tuned_into_one_number(warps, is_searched):
    source = rows(options=f", num_warps={warps}")
    [tunable] = tunables(source, sized(source, 4096, 2048, device="h100"))
    assert (tunable.space != (tunable.current,)) == is_searched


LOOPED = """
total = 0.0
for start in range(0, N, BLOCK):
    total += tl.sum(tl.load(X + row * N + start + cols, start + cols < N, 0.0))
tl.store(S + row, total)
"""


@pytest.mark.parametrize(("on_intel", "block"), [(True, 4096), (False, 16384)])
def test_a_looped_block_is_capped_on_intel_alone(on_intel, block, monkeypatch):
    result = rewritten(cap_chunks, rows(LOOPED), sized(rows(LOOPED), 8, 9000))
    monkeypatch.setattr(torch.xpu, "is_available", lambda: on_intel)
    assert trace_of(result, randn(1, 9000)).launches[0].scalars["BLOCK"] == block
    assert_same_results(rows(LOOPED), result, randn(1, 9000), atol=1e-3, rtol=1e-5)


def test_a_long_loop_is_prefetched_while_its_block_is_small():
    source = rows(LOOPED).replace("triton.next_power_of_2(N)", "64")
    result = rewritten(prefetch_loops, source, sized(source, 64, 9000, device="h100"))
    assert "in tl.range(0, N, BLOCK, num_stages=3 if BLOCK <= 8192 else 1):" in result
    assert_same_results(source, result, randn(2, 150))


def test_a_loop_that_may_read_its_own_stores_is_not_prefetched():
    body = "for i in range(N):\n    tl.store(X + i + 1 + cols, tl.load(X + i + cols))"
    assert prefetch_loops(rows(body), sized(rows(body), 4096, 100, device="h100")) is None


def test_a_block_that_holds_its_row_is_not_capped():
    assert cap_chunks(rows(), sized(rows(), 8, 9000)) is None


def test_a_fill_that_the_host_may_make_does_not_stop_prefetching():
    body = "for i in range(N):\n    tl.store(Y + i * N + cols, tl.load(X + i * N + cols))"
    source = rows(body, before="if N > block:\n    y.zero_()")
    assert prefetch_loops(source, sized(source, 4096, 100, device="h100"))
