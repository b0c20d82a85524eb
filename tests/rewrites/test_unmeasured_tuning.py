"""What the tuner changes when nothing can be timed, and which kernels no rule may touch."""

import dataclasses

import pytest
import torch

from tests.rewrites.chains import MULTIPLY, PRODUCT, flat, program
from tests.rewrites.support import context, trace_of, traced
from xeforge.facts import Config, Trace
from xeforge.rewrites.rules import SOURCE_RULES, tunables

COLUMN_SUMS = """

@triton.jit
def work(X, Y, M, N, BM: tl.constexpr, BN: tl.constexpr):
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, M, BM):
        rows = start + tl.arange(0, BM)
        inside = (rows[:, None] < M) & (cols[None, :] < N)
        total += tl.load(X + rows[:, None] * N + cols[None, :], inside, 0.0)
    tl.store(Y + cols, tl.sum(total, axis=0), mask=cols < N)
"""
TWO_DOTS = """

@triton.jit
def work(X, T, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    own = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D + tl.arange(0, D)[None, :]
    q, acc = tl.load(X + own), tl.zeros((BM, D), dtype=tl.float32)
    for start in range(0, T, BN):
        k = tl.load(X + (start + tl.arange(0, BN))[:, None] * D + tl.arange(0, D)[None, :])
        acc += tl.dot(tl.exp(tl.dot(q, tl.trans(k))).to(k.dtype), k)
    tl.store(X + own, acc)
"""


def meta(*shape):
    return torch.empty(shape, dtype=torch.half, device="meta")


def only(source, *arguments, device="arc-b70"):
    [tunable] = tunables(source, traced(source, *arguments, device=device))
    return tunable


def elementwise(block, decorator=""):
    launch = f"n = a.numel()\nblock = {block}\nflat[(triton.cdiv(n, block),)](a, a, n, block)"
    return program(flat().replace("@triton.jit", f"{decorator}\n@triton.jit"), run=launch, parameters="a")


@pytest.mark.parametrize(
    ("block", "size", "expected"),
    [(128, 2**24, (Config({"BLOCK": 2048}, 8),)), (1024, 2**24, ()), (128, 1000, ())],
    ids=["too small", "sound", "a unit test"],
)
def test_an_elementwise_block_changes_only_for_a_reason(block, size, expected):
    assert only(elementwise(block), meta(size)).unmeasured == expected


def test_a_block_that_the_host_fits_to_its_axis_is_no_knob():
    source = elementwise("min(32768, triton.next_power_of_2(n))")
    assert only(source, meta(3000)).current.tiles == {}
    assert only(source, meta(2**24)).current.tiles == {"BLOCK": 32768}


def test_a_looping_kernel_keeps_enough_programs():
    launch = 'M, N = a.shape\nwork[lambda meta: (triton.cdiv(N, meta["BN"]),)](a, a, M, N, BM=32, BN=128)'
    [config] = only(program(COLUMN_SUMS, run=launch, parameters="a"), meta(4096, 2048)).unmeasured
    assert config.tiles == {"BM": 64, "BN": 32}


@pytest.mark.parametrize(("head", "warps"), [(64, 8), (128, 16)])
def test_attention_keeps_its_tiles_and_gets_warps_for_its_accumulators(head, warps):
    launch = "T, D = a.shape\nwork[(T // 128,)](a, T, D, BM=128, BN=64, num_warps=4, num_stages=1)"
    source = program(TWO_DOTS, run=launch, parameters="a")
    assert only(source, meta(8192, head)).unmeasured == (Config({}, warps, 3, {"grf_mode": "256"}),)
    assert only(source, meta(8192, head), device="h100").unmeasured == ()


def test_many_small_products_get_whole_tiles_in_plain_order():
    batched = MULTIPLY.replace("16))]", "16), 4096)]").replace("16", "64")
    source = program(PRODUCT, run=batched)
    operands = meta(128, 4096), meta(4096, 128)
    assert only(source, *operands).unmeasured[0].tiles == {"BM": 128, "BN": 128, "BK": 32}
    for rule in ("group_tiles", "loop_over_tiles"):
        assert SOURCE_RULES[rule](source, traced(source, *operands)) is None


def test_a_recurrence_with_a_dot_keeps_its_tiles():
    inside = "(rows[:, None] < M) & (cols[None, :] < N)"
    stores = f"        tl.store(C + rows[:, None] * N + cols[None, :], acc, {inside})\n"
    source = program(PRODUCT.replace("    # Write", f"{stores}    # Write"), run=MULTIPLY)
    assert only(source, meta(128, 4096), meta(4096, 128)).unmeasured == ()


def test_a_product_is_not_shrunk_to_the_size_of_a_unit_test():
    source = program(PRODUCT, run=MULTIPLY.replace("16", "128"))
    [config] = only(source, meta(20, 20), meta(20, 20)).unmeasured
    assert (config.tiles, config.num_warps) == ({"BM": 128, "BN": 128, "BK": 128}, 8)


@pytest.mark.parametrize(
    "decorator", ['@triton.heuristics({"num_warps": lambda args: 2})', "@(lambda kernel: kernel)"]
)
def test_other_decorators_that_decide_a_launch_are_respected(decorator):
    source = elementwise(128, decorator)
    assert tunables(source, traced(source, meta(2**24))) == ()


@pytest.mark.parametrize(
    "change", [{"kernel": "another"}, {"line": 0}], ids=["unreached", "launched by a test"]
)
def test_kernels_that_no_wrapper_was_seen_to_launch_stay(change):
    launch = "y = torch.zeros_like(a)\nflat[(triton.cdiv(a.numel(), 64),)](a, y, a.numel(), 64)\nreturn y"
    source = program(flat("y = tl.exp(x) + tl.exp(x)"), run=launch, parameters="a")
    [seen] = trace_of(source, meta(2**24)).launches

    def fired(launch, frozen=()):
        given = dataclasses.replace(context(traces=[Trace((launch,))]), frozen=frozenset(frozen))
        return {name for name, rule in {**SOURCE_RULES, "tuner": tunables}.items() if rule(source, given)}

    assert fired(seen) == {"share_repeated_work", "drop_needless_fills", "tuner"}
    assert fired(dataclasses.replace(seen, **change)) == fired(seen, {"flat"}) == set()


def test_tiles_suit_both_layouts_that_were_seen():
    kernel = COLUMN_SUMS.replace("M, N, BM", "M, N, down, across, BM")
    kernel = kernel.replace("* N + cols[None, :]", "* down + cols[None, :] * across")
    launch = "M, N = a.shape\nwork[(triton.cdiv(N, 8),)](a, a.new_empty(N), M, N, *a.stride(), 8, 8)"
    source = program(kernel, run=launch, parameters="a")
    traces = [trace_of(source, each) for each in (meta(1024, 700).T, meta(33, 40))]
    [tunable] = tunables(source, context("arc-b70", traces))
    assert min(tunable.space[0].tiles.values()) >= 16
