"""Kernels with block pointers, as projects write them, and a generator of random ones."""

import random

from tests.rewrites.support import HEADER

CHUNKED = (
    HEADER
    + """

@triton.jit
def chunk_state(
    k, v, g, h, lengths, T,
    H: tl.constexpr, K: tl.constexpr, BT: tl.constexpr, BK: tl.constexpr, USE_G: tl.constexpr,
):
    i_k, i_bh = tl.program_id(0), tl.program_id(1)
    i_b, i_h = i_bh // H, i_bh % H
    bos = i_b * T
    if lengths is not None:
        T = tl.load(lengths + i_b).to(tl.int32)
    b_h = tl.zeros([BK, BK], dtype=tl.float32)
    for i_t in range(tl.cdiv(T, BT) - 1, -1, -1):
        # keys arrive transposed
        p_k = tl.make_block_ptr(k + (bos*H + i_h) * K, (K, T), (1, H*K), (i_k*BK, i_t*BT), (BK, BT), (0, 1))
        p_v = tl.make_block_ptr(v + (bos*H + i_h) * K, (T, K), (H*K, 1), (i_t*BT, 0), (BT, BK), (1, 0))  # V
        b_k = tl.load(p_k, boundary_check=(0, 1))
        b_v = tl.load(p_v, boundary_check=(0, 1), padding_option="zero")
        b_g = tl.load(
            tl.make_block_ptr(g + bos, (T,), (1,), (i_t * BT - 1,), (BT,), (0,)), boundary_check=(0,)
        ) if USE_G else 1.0
        b_h += tl.dot((b_k * b_g).to(p_v.dtype.element_ty), b_v)
    p_h = tl.make_block_ptr(h + i_bh * K * K, (K, K), (K, 1), (i_k * BK, 0), (BK, BK), (1, 0))
    tl.store(p_h, b_h.to(p_h.type.element_ty), boundary_check=(0, 1))


def run(device="cpu"):
    k, v, g = torch.randn(2, 40, 2, 12), torch.randn(2, 40, 2, 12), torch.randn(2, 40)
    outputs = [torch.zeros(2, 2, 12, 12), torch.zeros(2, 2, 12, 12)]
    chunk_state[(1, 4)](k, v, None, outputs[0], None, 40, 2, 12, 16, 16, False)
    chunk_state[(1, 4)](k, v, g, outputs[1], torch.tensor([19, 33]), 40, 2, 12, 16, 16, True)
    return outputs
"""
)

WITH_HELPERS = (
    HEADER
    + """

@triton.jit
def window(base, rows, pitch, start, ROWS: tl.constexpr):
    return tl.make_block_ptr(base, (rows, 6), (pitch, 1), (start, 0), (ROWS, 8), (1, 0))


@triton.jit
def add_some(total, X_block_ptr, count, N, ROWS: tl.constexpr, bias=None):
    for _ in range(count):
        total += tl.load(X_block_ptr, None, None, (0, 1), "zero", ".ca")
        X_block_ptr = X_block_ptr.advance((ROWS, 0))
    if bias is not None:
        total += tl.load(bias, boundary_check=(1, 0))
    return total, X_block_ptr


@triton.jit
def sums(X, B, Y, N, stride_n, stride_d, ROWS: tl.constexpr, BIASED: tl.constexpr):
    X_block_ptr = tl.make_block_ptr(
        base=X,
        shape=(N, 6),  # six columns
        strides=(stride_n, stride_d),
        offsets=(0, 0),
        block_shape=(ROWS, 8),
        order=(1, 0),
    )
    bias = window(B, 3, 6, -1, ROWS) if BIASED else None
    total = tl.zeros((ROWS, 8), tl.float32)
    for _ in range(2):
        total, X_block_ptr = add_some(total, X_block_ptr, 2, N, ROWS, bias=bias)
    back = tl.advance(X_block_ptr, [-3 * ROWS, -1]); tl.advance(back, (1, 1))
    back, X_block_ptr = X_block_ptr, back
    if N > 2: total += tl.load(tl.advance(X_block_ptr, (1, 0)), boundary_check=(0, 1) if BIASED else (1,))
    window(Y, N, 6, 0, ROWS).store(total.to(back.dtype.element_ty.element_ty), boundary_check=(1,))
    tl.store(window(Y, N, 6, ROWS, ROWS), 7.0, boundary_check=(0, 1))


def run():
    x, b, outputs = torch.randn(6, 14).t(), torch.randn(3, 6), [torch.zeros(14, 6), torch.zeros(14, 6)]
    for biased, y in enumerate(outputs):
        sums[(1,)](x, b if biased else None, y, 14, *x.stride(), 4, biased)
    return outputs
"""
)


def random_kernel(seed):
    """Two block pointers are made, moved, copied and read at random, in loops, branches and a helper.

    The tensor has a margin all round, so that reading without a check is harmless, and differs from padding.
    """
    draw = random.Random(seed)
    rank = draw.choice([1, 2, 2, 3])
    sizes = [draw.choice([2, 4]) for _ in range(rank)]

    def each_axis(*choices):
        return "(" + "".join(f"{draw.choice(choices).format(axis)}, " for axis in range(rank)) + ")"

    def make(base="x"):
        given = {
            "base": draw.choice([base, f"{base} + pid"]) if base == "x" else base,
            "shape": each_axis("n", "n", "m", "n - 1", "3"),
            "strides": each_axis("s{}", "s{}", "2 * m", "1") if base == "x" else each_axis("s{}"),
            "offsets": each_axis("0", "pid * 2", "shift", "m - 4", "1 - pid", "n % 2"),
            "block_shape": str(tuple(sizes)),
            "order": str(tuple(draw.sample(range(rank), rank))),
        }
        named = draw.randrange(7)
        spelt = [
            value if place < named else f"{name}={value}" for place, (name, value) in enumerate(given.items())
        ]
        return f"tl.make_block_ptr({', '.join(spelt)})"

    def moved(name):
        steps = each_axis("0", "0", "1", "2", "-1", "shift", "pid")
        return draw.choice([f"tl.advance({name}, {steps})", f"{name}.advance({steps})"])

    def check():
        return f"boundary_check={tuple(draw.sample(range(rank), draw.randint(0, rank)))}"

    def read(name):
        load = f"tl.load({draw.choice([name, name, moved(name)])}, {check()}"
        if draw.random() < 0.7:
            return f"total = total * 0.5 + {load})"
        return f'total += 9 * (({load}, padding_option="nan") < 1e9).to(tl.float32))'

    def block(depth):
        lines = []
        for _ in range(draw.randint(2, 5 - depth)):
            a, b = draw.sample("pq", 2)
            heads = ["for i in range(2):", "if pid == 1:", "if FLAG:"] if depth < 2 else []
            line = draw.choice(
                [
                    read(a),
                    read(a),
                    f"{a} = {moved(a)}",
                    f"{a} = {moved(b)}",
                    f"{a} = {make()}",
                    f"{a} = {b}",
                    f"{a}, {b} = {b}, {moved(a)}",
                    f"total, {a} = helper(total, {b}, m)",
                    "m += 1",
                    *heads,
                ]
            )
            lines.append(line)
            if line.endswith(":"):
                lines += [f"    {each}" for each in block(depth + 1)]
                if line.startswith("if") and draw.random() < 0.5:
                    lines += ["else:", *(f"    {each}" for each in block(depth + 1))]
        return lines

    body = [f"p = {make()}", f"q = {make()}", *block(0), read("p"), read("q")]
    body += [f"tl.store({make('y + pid * 4000')}, total, {check()})"]
    inner = ["pid, shift = tl.program_id(0), 1", read("r"), f"return total, {moved('r')}"]
    if not any("helper(" in line for line in body):
        body.insert(2, "total, p = helper(total, p, m)")
    indent = "\n    ".join
    return f"""{HEADER}

@triton.jit
def helper(total, r, m):
    {indent(inner)}


@triton.jit
def kernel(x, y, n, m, shift, s0, s1, s2, FLAG: tl.constexpr):
    pid = tl.program_id(0)
    total = tl.zeros({tuple(sizes)}, tl.float32)
    {indent(body)}


def run():
    x, y = torch.randn(40000), torch.zeros(8000)
    kernel[(2,)](x[20000:], y[2000:], 5, 3, -2, 25, 5, 1, {draw.random() < 0.5})
    return y
"""
