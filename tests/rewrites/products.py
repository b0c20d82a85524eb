"""Matrix products in the styles of different authors, for the rules that work on tiles."""

import textwrap
from dataclasses import dataclass

import torch
from hypothesis import strategies as st

from tests.rewrites.support import HEADER, assert_same_results, traced

ORDERS = {
    "plane": ("i = tl.program_id(0)\nj = tl.program_id(1)", "({down}, {across})"),
    "turned": ("j, i = tl.program_id(axis=0), tl.program_id(axis=1)", "({across}, {down})"),
    "by rows": (
        "me = tl.program_id(0)\nper_row = (C + TC - 1) // TC\ni = me // per_row\nj = me - i * per_row",
        "({down} * {across},)",
    ),
    "by columns": (
        "i = tl.program_id(0) % tl.cdiv(R, TR)\nj = tl.program_id(0) // tl.cdiv(R, TR)",
        "({across} * {down},)",
    ),
}
LOOPS = {  # the head, how far the round has got, and the tail
    "stepped": ("for at in range(0, D, TD):", "at", ""),
    "counted": ("for turn in range(tl.cdiv(D, TD)):", "turn * TD", ""),
    "descending": ("for left in range(D, 0, -TD):", "(D - left)", ""),
    "while": ("at = 0\nwhile at < D:", "at", "at += TD"),
    "while left": ("left = D\nwhile left > 0:", "(D - left)", "left -= TD"),
}
EDGES = {  # the indices of the loads, and what their masks need besides the depth
    "masked": ("r", "c", " & (r[:, None] < R)", " & (C > c[None, :])"),
    "wrapped": ("(r % R)", "(c % C)", "", ""),
    "clamped": ("tl.minimum(r, R - 1)", "tl.where(c < C, c, 0)", "", ""),
}
GRIDS = {
    "tuple": ("triton.cdiv(rows, 16)", "(columns + 32 - 1) // 32", "{}"),
    "lambda": ('triton.cdiv(rows, meta["TR"])', 'triton.cdiv(meta["C"], meta["TC"])', "lambda meta: {}"),
}


@dataclass(frozen=True)
class Style:
    order: str = "plane"
    loop: str = "stepped"
    edges: str = "masked"
    grid: str = "tuple"
    bumped: bool = False  # pointers move along, in the parameters themselves
    wide: bool = False


STYLES = st.builds(
    Style,
    *(st.sampled_from(list(each)) for each in (ORDERS, LOOPS, EDGES, GRIDS)),
    st.booleans(),
    st.booleans(),
)


def product(style=None):
    """A file whose `run(x, w)` gives `x @ w`."""
    style = style or Style()
    (ids, shape), (head, done, tail) = ORDERS[style.order], LOOPS[style.loop]
    (r, c, rows_ok, columns_ok), (down, across, grid) = EDGES[style.edges], GRIDS[style.grid]
    left, right = f"{r}[:, None] * x_r + d[None, :] * x_d", f"d[:, None] * w_d + {c}[None, :] * w_c"
    x, w = ("X", "W") if style.bumped else (f"X + {left} + {done} * x_d", f"W + {right} + {done} * w_d")
    rounds = [
        "# one slice of the depth",
        f"a = tl.load({x}, mask=(d[None, :] < D - {done}){rows_ok}, other=0.0)  # left",
        f"b = tl.load({w}, ({done} + d[:, None] <= D - 1){columns_ok}, 0.0)",
        "total += tl.dot(a, b)",
        *(["X += TD * x_d", "W = W + w_d * TD"] if style.bumped else []),
        *([tail] if tail else []),
    ]
    body = [
        ids,
        f"r = i{'.to(tl.int64)' if style.wide else ''} * TR + tl.arange(0, TR)",
        "c = tl.multiple_of(j * TC, TC) + tl.arange(0, TC)",
        "d = tl.arange(0, TD)",
        *([f"X += {left}", f"W = W + ({right})"] if style.bumped else []),
        "total = tl.zeros((TR, TC), dtype=tl.float32)",
        head,
        textwrap.indent("\n".join(rounds), "    "),
        "tl.store(Y + r[:, None] * C + c[None, :], total, mask=(r[:, None] < R) & (c[None, :] < C))",
    ]
    return f"""{HEADER}

@triton.jit
def multiply(X, W, Y, R, C, D, x_r, x_d, w_d, w_c, TR: tl.constexpr, TC: tl.constexpr, TD: tl.constexpr):
    \"\"\"Y = X @ W\"\"\"
{textwrap.indent(chr(10).join(body), "    ")}


def run(x, w):
    rows, depth = x.shape
    columns = w.shape[1]
    y = torch.full((rows, columns), float("nan"), dtype=x.dtype, device=x.device)
    grid = {grid.format(shape.format(down=down, across=f"({across})"))}
    # the product
    multiply[grid](x, w, y, rows, columns, depth, *x.stride(), *w.stride(), TR=16, TC=32, TD=16)
    return y
"""


BATCHED = f"""{HEADER}

@triton.jit
def batched(a, b, out, M, N, K, a_jump, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    entry = tl.program_id(2).to(tl.int64)
    a += entry * a_jump
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = a + m[:, None] * K + k[None, :]
        right = b + entry * N * K + n[:, None] * K + k[None, :]
        acc += tl.dot(
            tl.load(left, (m[:, None] < M) & (k[None, :] < K), 0.0),
            tl.trans(tl.load(right, (n[:, None] < N) & (k[None, :] < K), 0.0)),
        )
    tl.store(out + (entry * M + m[:, None]) * N + n[None, :], acc, (m[:, None] < M) & (n[None, :] < N))


def run(a, b, gap=0):
    B, M, K = a.shape
    N = b.shape[1]
    a = torch.nn.functional.pad(a.flatten(1), (0, gap))
    out = a.new_zeros(B, M, N)
    grid = triton.cdiv(M, 16), triton.cdiv(N, 16), B
    batched[grid](a, b.contiguous(), out, M, N, K, a.stride(0), 16, 16, 16)
    return out
"""


def whole_numbers(*shape):
    """Their products and sums are exact, so any difference is a fault."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


def operands(rows, columns, depth, dense="depth"):
    w = whole_numbers(columns, depth).T if dense == "depth" else whole_numbers(depth, columns)
    return whole_numbers(rows, depth), w


def seen(source, dense="depth", **settings):
    return traced(source, *operands(64, 64, 64, dense), **settings)


def assert_same_product(before, after, *sizes, dense="depth"):
    x, w = operands(*sizes, dense)
    assert_same_results(before, after, x, w, rtol=0, atol=0)


def changed(source, old, new):
    assert old in source
    return source.replace(old, new)
