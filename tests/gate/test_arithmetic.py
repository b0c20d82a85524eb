"""The interpreter, as a worker mends and speeds it up, against PyTorch. On a GPU, the real thing."""

import pytest
import torch

from xeforge.problem import Call, Module, TensorSpec
from xeforge.runtime.inside.storage import read
from xeforge.runtime.lab import RUN
from xeforge.runtime.messages import Case, Draw, Program, Run

# Two programs, since the first operation of a kind is Triton's own and later ones take a shortcut.
KERNEL = """
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def larger(a, b):
    return tl.where(a > b, a, b)


@triton.jit
def first(a, b):
    return a


@triton.jit
def kernel(x_ptr, y_ptr, out_ptr):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    x, y = tl.load(x_ptr + offsets), tl.load(y_ptr + offsets)
    i = offsets - 1000
    tl.store(out_ptr + offsets, ({expression}).to(tl.float32))


def entry(x, y):
    out = torch.empty_like(x, dtype=torch.float32)
    kernel[(2,)](x, y, out)
    return x, y, out
"""
INDEX = torch.arange(2048).reshape(2, 32, 32) - 1000


def tf32(values):
    return (values.view(torch.int32) & -(1 << 13)).view(torch.float32).double()


def bit_counts(n):
    return n.bit_count() + 8 * (n & -n).bit_length() + 64 * (32 - n.bit_length())


CASES = [
    ("bfloat16", "x + y", lambda x, y: x + y, 0),
    ("bfloat16", "x * y", lambda x, y: x * y, 0),
    ("bfloat16", "tl.where(x < y, x, -y)", lambda x, y: torch.where(x < y, x, -y), 0),
    (
        "bfloat16",
        "tl.maximum(x, y) + tl.max(tl.abs(x))",
        lambda x, y: x.maximum(y).float() + x.abs().amax((1, 2), True),
        4e-3,
    ),
    ("bfloat16", "tl.dot(x, y)", lambda x, y: x.double() @ y.double(), 1e-6),
    ("float32", "x.to(tl.bfloat16)", lambda x, y: x.bfloat16(), 0),
    (
        "float32",
        "(x * 300).to(tl.float8e4nv)",
        lambda x, y: (x * 300).clamp(-448, 448).to(torch.float8_e4m3fn),
        0,
    ),
    ("float32", "x.to(tl.float8e5)", lambda x, y: x.to(torch.float8_e5m2), 0),
    ("float8_e4m3fn", "tl.dot(x, y)", lambda x, y: x.double() @ y.double(), 1e-3),
    ("float32", "tl.dot(x, y, input_precision='ieee')", lambda x, y: x.double() @ y.double(), 1e-6),
    ("float32", "tl.dot(x, y)", lambda x, y: tf32(x) @ tf32(y), 1e-5),
    (
        "float32",
        "libdevice.tanh(x) + libdevice.pow(tl.abs(y), 1.5)",
        lambda x, y: x.tanh() + y.abs() ** 1.5,
        1e-6,
    ),
    (
        "float32",
        "libdevice.popc(n) + 8 * libdevice.ffs(n) + 64 * libdevice.clz(n)".replace(
            "(n)", "(tl.abs(8 * x).to(tl.int32))"
        ),
        lambda x, y: (8 * x).abs().trunc().apply_(lambda n: bit_counts(int(n))),
        0,
    ),
    ("float32", "tl.erf(x) - libdevice.rint(y)", lambda x, y: x.erf() - y.round(), 1e-6),
    (
        "float32",
        "tl.abs(libdevice.div_rz(x, y)).to(tl.float64) <= tl.abs(x.to(tl.float64) / y)",
        lambda x, y: torch.ones_like(x),
        0,
    ),
    ("float16", "x * y", lambda x, y: x * y, 0),
    ("float16", "1 / (3 - x * 0.5)", lambda x, y: 1 / (3 - x * 0.5).float(), 1e-6),
    ("float32", "i // 7 + i % 5 * 1000", lambda x, y: (INDEX / 7).trunc() + INDEX.fmod(5) * 1000, 0),
    ("float32", "i / 4 + (2 - i) * 0.5", lambda x, y: INDEX / 4 + (2 - INDEX) * 0.5, 0),
    (
        "float32",
        "(i >= 3) & (x < 0.5) | (tl.program_id(0) > 0) & (i <= x)",
        lambda x, y: (INDEX >= 3) & (x < 0.5) | (INDEX >= 24) & (x >= INDEX),
        0,
    ),
    ("float32", "x < y and not y < 0 or i == 3", lambda x, y: (x < y) & (y >= 0) | (INDEX == 3), 0),
    ("float32", "min(x, y, 0.5) + max(2, 3)", lambda x, y: x.minimum(y).clamp_max(0.5) + 3, 0),
    ("float32", "tl.sort(x)", lambda x, y: x.sort().values, 0),
    ("float32", "tl.associative_scan(x, 0, larger)", lambda x, y: x.cummax(1).values, 0),
    ("float32", "tl.associative_scan(x, 1, first)", lambda x, y: x[:, :, :1], 0),
    (
        "float32",
        "y * tl.reduce(x, 0, larger) + tl.reduce(x, None, larger)",
        lambda x, y: y * x.amax(1, True) + x.amax((1, 2), True),
        1e-6,
    ),
]


@pytest.mark.parametrize(
    ("dtype", "expression", "truth", "tolerance"), CASES, ids=[f"{c[0]} {c[1]}" for c in CASES]
)
def test_expression(dtype, expression, truth, tolerance, lab, tmp_path):
    if "tf32" in truth.__code__.co_names and lab.target.present:
        tolerance = 2e-3  # a card may round where the interpreter truncates
    program = Program(Module(tmp_path / "kernel.py", KERNEL.format(expression=expression), "entry"))
    call = Call("square", "entry", (TensorSpec((2, 32, 32), dtype),) * 2)
    (outcome,) = lab.runner.call(RUN, Run(program, (Case(Draw(call, (), 0, 0)),)))
    x, y, got = (read(lab.runner.setup.scratch, stored) for stored in outcome.results)
    wanted = truth(x, y).double()
    assert (got - wanted).abs().max() <= tolerance * wanted.abs().max()
