import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.chains import MODEL, MULTIPLY, PRODUCT, flat, indented, program
from tests.rewrites.support import assert_same_results, randn, rewritten, trace_of, traced
from xeforge.rewrites.fusion import fuse_elementwise_consumers

A, B = randn(19, 21), randn(21, 35)
MAP = """
out = torch.empty_like(c)
flat[(triton.cdiv(M * N, 128),)](c, out, M * N, BLOCK=128)
"""

TILED = """

@triton.jit
def tiled(Z, down, across, height, width, TH: tl.constexpr, TW: tl.constexpr):
    r = tl.program_id(1) * TH + tl.arange(0, TH)
    q = tl.program_id(0) * TW + tl.arange(0, TW)
    ok = (r[:, None] < height) & (q[None, :] < width)
    where = Z + r[:, None] * width + q[None, :]
    acc = tl.load(where, mask=ok)
    acc *= tl.load(down + r, mask=r < height)[:, None]
    acc += tl.load(across + q, mask=q < width)[None, :]
    tl.store(where, tl.where(q[None, :] > r[:, None], 0.0, acc), mask=ok)
"""

BY_ROWS = """

@triton.jit
def by_rows(X, Y, shift, width, CHUNK: tl.constexpr):
    X += tl.program_id(0) * width
    s = tl.load(shift)
    for start in range(0, width, CHUNK):
        j = start + tl.arange(0, CHUNK)
        x = tl.load(X + j, mask=j < width).to(tl.float32)
        tl.store(Y + tl.program_id(0) * width + j, x - s, mask=j < width)
"""

SOFTMAX = """

@triton.jit
def softmax(X, Y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    mask = tl.arange(0, BLOCK) < n
    e = tl.exp(tl.load(X + at, mask=mask, other=-float("inf")))
    tl.store(Y + at, e / tl.sum(e), mask=mask)
"""


def fused(source, *arguments, launches=1):
    result = rewritten(fuse_elementwise_consumers, source, traced(source, *arguments))
    assert len(trace_of(result, *arguments).launches) == launches
    assert_same_results(source, result, *arguments, atol=2e-2, rtol=2e-3)
    return result


def test_result_reads_as_one_kernel():
    kernel = flat("y = (x + tl.load(bias + i % N, mask=live, other=0.0)) * gain", "bias, N, gain, ", "shift")
    launch = """
        n = c.numel()
        out = torch.empty_like(c)
        shift[(triton.cdiv(n, 128),)](c, out, n, b[0].contiguous(), N, 0.5, BLOCK=128)
        return out
    """
    result = fused(program(PRODUCT, kernel, run=[MULTIPLY, launch]) + MODEL, A, B)
    assert "def product_shift(" in result and "def shift" not in result
    assert "    y = (acc + tl.load(bias + cols, mask=cols < N, other=0.0)) * gain\n" in result
    assert "# Write the tile." in result
    assert "empty_like" not in result and "numel" not in result


def test_tiled_consumer_with_vectors_on_both_axes_and_its_own_indices():
    launch = """
        tiled[triton.cdiv(N, 32), triton.cdiv(M, 4)](c, a[:, 0].contiguous(), b[1], M, N, TH=4, TW=32)
        return c
    """
    result = fused(program(PRODUCT, TILED, run=[MULTIPLY, launch]), A, B)
    assert "//" not in result and "%" not in result


def test_row_loop_with_another_output_type():
    launch = """
        out = torch.empty(M, N, dtype=torch.float16)
        by_rows[(M,)](c, out, b, N, 16)
        return out
    """
    fused(program(PRODUCT, BY_ROWS, run=[MULTIPLY, launch]), A, B)


def test_row_kernel_takes_a_residual():
    kernel = flat("y = x * tl.load(other + i, mask=live) + i // 7", "other, ")
    launch = """
        M, N = a.shape
        p = torch.empty(M, N)
        softmax[(M,)](a, p, N, triton.next_power_of_2(N))
        flat[(triton.cdiv(p.numel(), 64),)](p, p, p.numel(), a, 64)
        return p
    """
    fused(program(SOFTMAX, kernel, run=launch, parameters="a"), A)


def test_wrappers_are_written_out_and_a_shared_producer_is_kept():
    wrappers = (
        f"\n\ndef multiply(a, b):\n{indented(MULTIPLY)}\n    return c\n"
        f"\n\ndef relu(c):\n    M, N = c.shape\n{indented(MAP)}\n    return out\n"
    )
    source = program(
        PRODUCT, flat(), wrappers, run="return multiply(relu(multiply(a, b)), b.t().contiguous())"
    )
    result = fused(source + MODEL, A, B, launches=2)
    assert "def product(" in result and "def product_flat(" in result and "def relu" not in result


def test_a_library_keeps_what_other_files_may_import():
    source = program(PRODUCT, flat(), run=[MULTIPLY, MAP, "return out"])
    result = fused(source, A, B)
    assert "def product_flat(" in result and PRODUCT.strip() in result and flat().strip() in result


def test_consumer_in_the_stored_type_still_sees_rounded_values():
    kernel = flat("y = x").replace(
        "x = tl.load(src + i, mask=live).to(tl.float32)", "x = tl.load(src + i, mask=live)"
    )
    result = fused(program(PRODUCT, kernel, run=[MULTIPLY, MAP, "return out"]), A.half(), B.half())
    assert "acc.to(C.dtype.element_ty)" in result


def test_helpers_and_switches_come_along():
    helper = "\n\n@triton.jit\ndef square(v):\n    return v * v\n"
    kernel = flat("y = x\nif SQUARE:\n    y = square(x)", "SQUARE: tl.constexpr, ")
    source = program(
        PRODUCT, helper, kernel, run=[MULTIPLY, MAP.replace("BLOCK=", "True, BLOCK="), "return out"]
    )
    assert "SQUARE: tl.constexpr" in fused(source, A, B)


REFUSED = {
    "the intermediate is returned": (flat(), [MULTIPLY, MAP, "return out, c"]),
    "a view of it was taken": (
        flat(),
        [MULTIPLY.replace("product[", "v = c.t()\nproduct["), MAP, "return out, v"],
    ),
    "it is read in between": (flat(), [MULTIPLY, "s = c.sum()", MAP, "return out, s"]),
    "a closure reads it": (flat(), ["late = lambda: c + 1", MULTIPLY, MAP, "return out, late()"]),
    "only a part is mapped": (flat(), [MULTIPLY, MAP.replace("out, M * N", "c, M * N - 1"), "return c"]),
    "the grid is too small": (
        flat(),
        [MULTIPLY, MAP.replace("N, 128", "N, 256").replace("out,", "c,"), "return c"],
    ),
    "the launch is conditional": (flat(), [MULTIPLY, "if M > 3:\n" + indented(MAP), "return out"]),
    "the consumer reduces": (flat("y = x - tl.max(x)"), [MULTIPLY, MAP, "return out"]),
    "it reads a neighbour": (flat("y = x + tl.load(src + i // 2, mask=live)"), [MULTIPLY, MAP, "return out"]),
    "it stores twice": (flat("y = x\ntl.store(src + i, x + 1, mask=live)"), [MULTIPLY, MAP, "return out"]),
    "it uses its own block": (flat("y = x + tl.program_id(0)"), [MULTIPLY, MAP, "return out"]),
    "the intermediate truncates": (flat(), [MULTIPLY.replace("a.dtype", "torch.int32"), MAP, "return out"]),
    "an input changes in between": (
        flat("y = x + tl.load(v)", "v, "),
        [MULTIPLY, "b.add_(1)", MAP.replace("BLOCK=", "b, BLOCK="), "return out"],
    ),
    "the producer leaves zeros": (
        flat("y = x + 1"),
        [MULTIPLY.replace("empty", "zeros").replace("triton.cdiv(M, 16)", "1"), MAP, "return out"],
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refuses(case):
    kernel, run = REFUSED[case]
    source = program(PRODUCT, kernel, run=run)
    assert fuse_elementwise_consumers(source, traced(source, A, B.clone())) is None


STEPS = [
    "y = tl.sigmoid(x) * x",
    "y = x + tl.load(v + i % N, mask=live)",
    "acc = x * tl.load(v + i // N, mask=live)\ny = acc - x",
    "x += tl.load(v)\ny = tl.where(i % N < 3, -x, x)",
]


@settings(derandomize=True, deadline=None, max_examples=8)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.booleans()), min_size=1, max_size=3),
    st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(1, 20)),
)
def test_any_chain_becomes_one_launch(steps, sizes):
    kernels = [flat(body, "v, N, ", f"step{number}") for number, (body, _) in enumerate(steps)]
    launches = [
        f"d = {'c' if in_place else 'torch.empty_like(c)'}\n"
        f"step{number}[((M * N + 63) // 64,)](c, d, M * N, v, N, BLOCK=64)\nc = d"
        for number, (_, in_place) in enumerate(steps)
    ]
    source = program(PRODUCT, *kernels, run=[MULTIPLY, *launches, "return c"], parameters="a, b, v")
    m, n, k = sizes
    fused(source, randn(m, k), randn(k, n), torch.linspace(-1, 1, 20))


@pytest.mark.parametrize(
    ("middle", "end"), [("torch.empty_like(a)", "a.clone()"), ("a.clone()", "torch.empty_like(a)")]
)
def test_a_clone_neither_gains_nor_loses_its_gradient(middle, end):
    launch = "flat[(triton.cdiv(a.numel(), 64),)]({}, a.numel(), BLOCK=64)"
    run = [f"t = {middle}", launch.format("a, t"), f"y = {end}", launch.format("t, y"), "return y"]
    source = program(flat(), run=run, parameters="a")
    assert fuse_elementwise_consumers(source, traced(source, A)) is None
