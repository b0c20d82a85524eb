"""Kernels written for NVIDIA or an older Triton compute the same once ported."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from tests.lint.support import computing, findings, kernel
from tests.rewrites.chains import MULTIPLY, PRODUCT, program
from tests.rewrites.support import assert_same_results, context, randn, rewritten, traced
from tests.support import ROOT, load_source
from xeforge.facts import Config, Launch, TensorFacts
from xeforge.rewrites.portable import mended
from xeforge.rewrites.rules import make_portable

X = randn(37).abs() + 0.1


def ptx(text, operands="x", dtype="float32", pack=1):
    return f"tl.inline_asm_elementwise({text!r}, '=r,r', [{operands}], tl.{dtype}, True, {pack})"


SIGMOID = """{
    .reg .f32 t;
    mul.f32 t, $1, 0fBFB8AA3B;  // -log2(e)
    ex2.approx.ftz.f32 t, t;
    add.f32 t, t, 1.0;
    rcp.approx.f32 $0, t;
}"""
FORMULAS = [
    (ptx("tanh.approx.f32 $0, $1;"), X.tanh()),
    (ptx("lg2.approx.f32 $0, $1;"), X.log2()),
    ("-" + ptx("div.approx.f32 $0, $1, $2;", "x + 1, x * x"), -(X + 1) / (X * X)),
    (ptx("fma.rn.f32 $0, $1, $1, $2;", "x, x - 1"), X * X + X - 1),
    (ptx("cvt.rmi.f32.f32 $0, $1;"), X.floor()),
    (ptx(SIGMOID), X.sigmoid()),
    (
        ptx("ex2.approx.f16x2 $0, $1;", "x.to(tl.float16)", "float16", 2),
        X.half().float().exp2().half().float(),
    ),
    (
        ptx("shr.u32 $0, $1, 20; and.b32 $0, $0, 0xFF0;", "(-x).to(tl.int32, bitcast=True)", "int32"),
        ((-X).view(torch.int32) >> 20 & 0xFF0).float(),
    ),
    ("tl.math.max(x, 1.0) + tl.libdevice.exp(x)", X.clamp(min=1) + X.exp()),
    ("x * WIDTH + HALF", X * 3 + 0.5),
]
CONSTANTS = "WIDTH = 3\nHALF: tl.constexpr = 1 / 2\nSHAPE = (WIDTH, WIDTH)"


@pytest.mark.parametrize(("formula", "expected"), FORMULAS, ids=range(len(FORMULAS)))
def test_a_formula_keeps_its_values(formula, expected):
    module = load_source(rewritten(make_portable, computing(f"y = {formula}", CONSTANTS)))
    torch.testing.assert_close(module.run(X), expected)
    assert type(module.SHAPE[0]) is int


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        (ptx("prmt.b32 $0, $1, $1, 0x1032;", dtype="int32"), "prmt.b32"),
        (ptx("add.rz.f32 $0, $1, $1;"), "add.rz.f32"),
        (ptx("shr.s32 $0, $1, 4;", dtype="int32"), "shr.s32"),
        (ptx("shl.b32 $0, $1, $1;", dtype="int32"), "shl.b32"),
        (ptx("and.b32 $0, $1, $1;", dtype="int32", pack=4), "and.b32"),
        (ptx("tanh.approx.f32 $0, $1;", dtype="float16"), "tanh.approx.f32"),
        (ptx("mov.u32 $0, %smid;", "", "int32"), "%smid"),
        (ptx("@p ex2.approx.f32 $0, $1;"), "@p"),
    ],
)
def test_other_ptx_is_refused_by_name(formula, named):
    source = computing(f"y = {formula}")
    [finding] = findings(source)
    assert named in finding.reason and not finding.fixable
    assert make_portable(source, context("arc-b70")) is None


OLD_PRODUCT = PRODUCT.replace(
    "tl.dot(a, b)", "tl.dot(tl.trans(a), tl.trans(b), trans_a=True, trans_b=BK > 1)"
).replace("range(0, K, BK)", "tl.range(0, K, BK, warp_specialize=True)")


def test_an_old_dot_transposes_its_operands():
    old = program(OLD_PRODUCT, run=[MULTIPLY, "return c"])
    result, _ = mended(old, lambda file, hazard: hazard.rule == "removed-triton-api")
    a, b = randn(5, 20), randn(20, 7)
    assert "warp_specialize=True" in result
    torch.testing.assert_close(load_source(result).run(a, b), a @ b)


def test_a_narrow_tile_is_padded_where_a_launch_shows_it():
    launch = MULTIPLY.replace("cdiv(N, 16)", "cdiv(N, wide)").replace("BN=16", "BN=wide")
    source = program(PRODUCT, run=["wide = triton.next_power_of_2(b.shape[1])", launch, "return c"])
    a, b = randn(5, 20), randn(20, 7)
    result = rewritten(make_portable, source, traced(source, a, b, device="arc-b70"))
    assert "wide = max(triton.next_power_of_2(b.shape[1]), 16)" in result
    assert_same_results(source, result, a, b)
    assert make_portable(source, traced(source, a, b, device="h100")) is None
    unmasked = source.replace(" & (cols[None, :] < N)", "")
    assert make_portable(unmasked, traced(unmasked, a, b, device="arc-b70")) is None


def test_fp64_scalars_are_narrowed_only_where_there_is_no_fp64():
    source = computing("y = x / tl.sqrt(n.to(tl.float64))")
    proposal = make_portable(source, context("arc-a770"))
    assert "float64" not in proposal.result and "narrowed to fp32" in proposal.reason
    assert make_portable(source, context("arc-b70")) is None
    assert make_portable(computing("y = x.to(tl.float64)"), context("arc-a770")) is None
    assert [each.fixable for each in findings(source, "arc-a770")] == [False]


MODEL = "\n\nclass Model(torch.nn.Module):\n    def forward(self, *inputs):\n        return run(*inputs)\n"


@pytest.mark.system
@pytest.mark.skipif(torch.xpu.is_available(), reason="Intel's Triton may lack NVIDIA's back end")
def test_ported_kernels_still_compile_for_cuda():
    terms = [formula for formula, _ in FORMULAS] + [
        "tl.math.pow(x, x)",
        "tl.sum(x)",
        "tl.libdevice.fast_tanf(x)",
    ]
    files = [
        (computing("y = " + " + ".join(terms), CONSTANTS), [[37]]),
        (
            program(OLD_PRODUCT, run=[MULTIPLY.replace("a.dtype", "a.dtype, device=a.device"), "return c"]),
            [[5, 20], [20, 7]],
        ),
    ]
    jobs = [[rewritten(make_portable, source + MODEL), [], shapes, "float32"] for source, shapes in files]
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.codegen.offline"]
    done = subprocess.run(
        command, input=json.dumps(jobs), env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert [[launch[0] for launch in each] for each in json.loads(done.stdout)] == [["flat"], ["product"]]


def test_a_stale_key_and_an_unused_stream_are_dropped():
    tuner = '@triton.autotune([triton.Config({})], key=["M", "gone", "K"])\n@triton.jit'
    asks = ["from triton.runtime.jit import get_cuda_stream", "stream = get_cuda_stream(0)"]
    source = program(PRODUCT.replace("@triton.jit", tuner), run=[*asks, MULTIPLY, "return c"])
    result = make_portable(source, context("arc-b70")).result
    a, b = randn(5, 20), randn(20, 7)
    assert 'key=["M", "K"]' in result and "stream" not in result
    torch.testing.assert_close(load_source(result).run(a, b), a @ b)


def test_a_kernel_of_the_first_triton_gets_its_constexprs():
    old = kernel(
        "B = meta['B']\ntl.store(C + tl.arange(0, B), meta['FILL'])",
        "k[(1,)](a, b, B=4, FILL=7)\nreturn b",
        parameters="A, C, **meta",
    )
    assert load_source(rewritten(make_portable, old)).run(X, torch.zeros(4), 0, 0).tolist() == [7] * 4


def test_a_block_of_bools_is_still_one_of_bytes():
    body = (
        "flags = tl.load(tl.make_block_ptr(A + s, (n,), (1,), (0,), (B,), (0,)), boundary_check=(0,))\n"
        "tl.store(C + tl.arange(0, B), flags + flags)"
    )
    flags = TensorFacts((3,), (1,), "bool", 0)
    launch = Launch("k", 1, (1,), {"A": flags}, {}, Config())
    source = kernel(body, "k[(1,)](a, b, n, s, B=4)\nreturn b")
    run = load_source(
        rewritten(make_portable, source, context(traces=[SimpleNamespace(launches=[launch])]))
    ).run
    assert run(torch.tensor([True, False, True]), torch.ones(4), 3, 0).tolist() == [2, 0, 2, 0]
    assert run(torch.tensor([1.5, 0, 300]), torch.ones(4), 3, 0).tolist() == [3, 0, 600, 0]
