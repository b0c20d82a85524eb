"""FlashAttention kernels as different authors write them. Each file has a `run(q, k, v, causal)`."""

from dataclasses import dataclass

from tests.rewrites.support import HEADER

PLAIN = (
    HEADER
    + """

@triton.jit
def attend(
    Q, K, V, Out, Lse, scale, M, N, window,
    CAUSAL: tl.constexpr, D: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):
    tile, head = tl.program_id({tile}), tl.program_id({head})
    r = tile * TM + tl.arange(0, TM)
    n = tl.arange(0, TN)
    d = tl.arange(0, D)
    q = tl.load(Q + (head * M + r[:, None]) * D + d[None, :], mask=r[:, None] < M, other=0.0)
    keys = K + (head * N + n[None, :]) * D + d[:, None]
    values = V + (head * N + n[:, None]) * D + d[None, :]
    top = tl.full([TM], {start}, tl.float32)
    total = tl.zeros([TM], tl.float32)
    acc = tl.zeros([TM, D], tl.float32)
    for j in {rounds}:
        c = {at} + n
        # the scores of one tile
        k = tl.load({keys}, mask=c[None, :] < N, other=0.0)
        {scores}
        {masking}
        new = tl.maximum(top, tl.max(s, axis=1))
        {shift}
        p = tl.exp(s - shift[:, None])
        decay = tl.exp(top - shift)
        total = total * decay + tl.sum(p, axis=1)
        v = tl.load({values}, mask=c[:, None] < N, other=0.0)
        {update}
        top = new
        {advance}
    tl.store(Out + (head * M + r[:, None]) * D + d[None, :], acc / total[:, None], mask=r[:, None] < M)
    tl.store(Lse + head * M + r, top + tl.log(total), mask=r < M)


def run(q, k, v, causal, window=1 << 20):
    heads, m, d = q.shape
    out, lse = torch.empty_like(q), q.new_empty(heads, m, dtype=torch.float32)
    attend[{grid}](q, k, v, out, lse, d**-0.5, m, k.shape[1], window, causal, d, TM=32, TN=16)
    return out, lse
"""
)

MASKINGS = {
    "selects": [
        's = tl.where(c[None, :] < N, s, float("-inf"))',
        "if CAUSAL:",
        '    s = tl.where(r[:, None] + N - M >= c[None, :], s, float("-inf"))',
    ],
    "added": [
        's += tl.where(c < N, 0, float("-inf"))[None, :]',
        "if CAUSAL:",
        '    s = s + tl.where(c[None, :] > r[:, None] + N - M, -float("inf"), 0.0)',
    ],
    "joined": [
        "keep = (r[:, None] < M) & (c[None, :] < N)",
        "if CAUSAL:",
        "    keep = keep & (c[None, :] <= r[:, None] + N - M)",
        's = tl.where(keep, s, float("-inf"))',
    ],
    "window": [
        "near = tl.abs(r[:, None] - c[None, :]) <= window",
        's = tl.where(near & (c < N)[None, :], s, float("-inf"))',
    ],
}
SCORES = {
    "times": ["s = tl.dot(q, k) * scale"],
    "in steps": ["s = tl.zeros([TM, TN], tl.float32)", "s += tl.dot(q, k)", "s *= scale"],
    "divided, with a slope": ["s = tl.dot(q, k) / (1 / scale) + 0.01 * (c[None, :] - r[:, None])"],
}


@dataclass(frozen=True)
class Style:
    masking: str = "selects"
    scores: str = "times"
    counts_tiles: bool = False
    advances: bool = False
    start: str = "-inf"  # or "finite", or "guarded"
    tile_axis: int = 0


def flash(style=Style()):
    def lines(texts):
        return "\n        ".join(texts)

    at = "j * TN" if style.counts_tiles else "j"
    grid = ["heads", "heads"]
    grid[style.tile_axis] = "triton.cdiv(m, 32)"
    guard = 'tl.where(new == float("-inf"), 0.0, new)'
    update = ["acc *= decay[:, None]", "acc += tl.dot(p.to(v.dtype), v)"]
    return PLAIN.format(
        tile=style.tile_axis,
        head=1 - style.tile_axis,
        grid=f"({', '.join(grid)})",
        start="-1e30" if style.start == "finite" else 'float("-inf")',
        shift=f"shift = {guard if style.start == 'guarded' else 'new'}",
        rounds="range(tl.cdiv(N, TN))" if style.counts_tiles else "range(0, N, TN)",
        at=at,
        keys="keys" if style.advances else f"keys + {at} * D",
        values="values" if style.advances else f"values + {at} * D",
        scores=lines(SCORES[style.scores]),
        masking=lines(MASKINGS[style.masking]),
        update=lines(update if style.advances else ["acc = acc * decay[:, None] + tl.dot(p.to(v.dtype), v)"]),
        advance=lines(["keys += TN * D", "values += TN * D"] if style.advances else []),
    )


# Block pointers without checks, a helper for the loop, and the causal mask on the diagonal only.
STAGED = (
    HEADER
    + """

@triton.jit
def sweep(
    acc, total, top, q, keys, values, tile, scale, N, PART: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr
):
    if PART == 1:
        lo, hi = 0, tile * TM
    elif PART == 2:
        lo, hi = tile * TM, (tile + 1) * TM
    else:
        lo, hi = 0, N
    keys = tl.advance(keys, (0, lo))
    values = tl.advance(values, (lo, 0))
    for at in range(lo, hi, TN):
        s = tl.dot(q, tl.load(keys)) * scale
        if PART == 2:
            s += tl.where((tile * TM + tl.arange(0, TM))[:, None] >= at + tl.arange(0, TN)[None, :], 0, -1e6)
        new = tl.maximum(top, tl.max(s, 1))
        s -= new[:, None]
        p = tl.exp(s)
        decay = tl.exp(top - new)
        total = total * decay + tl.sum(p, 1)
        acc = acc * decay[:, None]
        acc += tl.dot(p.to(values.dtype.element_ty), tl.load(values))
        top = new
        keys = tl.advance(keys, (0, TN))
        values = tl.advance(values, (TN, 0))
    return acc, total, top


@triton.jit
def attend(
    Q, K, V, Out, Lse, scale, by_head, by_row, by_column, N,
    STAGE: tl.constexpr, D: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr,
):
    tile = tl.program_id(0)
    offset = tl.program_id(1).to(tl.int64) * by_head
    queries = tl.make_block_ptr(Q + offset, (N, D), (by_row, by_column), (tile * TM, 0), (TM, D), (1, 0))
    keys = tl.make_block_ptr(K + offset, (D, N), (by_column, by_row), (0, 0), (D, TN), (0, 1))
    values = tl.make_block_ptr(V + offset, (N, D), (by_row, by_column), (0, 0), (TN, D), (1, 0))
    out = tl.make_block_ptr(Out + offset, (N, D), (by_row, by_column), (tile * TM, 0), (TM, D), (1, 0))
    top = tl.zeros([TM], tl.float32) - float("inf")
    total = tl.zeros([TM], tl.float32) + 1.0
    acc = tl.zeros([TM, D], tl.float32)
    q = tl.load(queries)
    if STAGE & 1:
        acc, total, top = sweep(acc, total, top, q, keys, values, tile, scale, N, 4 - STAGE, TM, TN)
    if STAGE & 2:
        acc, total, top = sweep(acc, total, top, q, keys, values, tile, scale, N, 2, TM, TN)
    top += tl.log(total)
    tl.store(Lse + tl.program_id(1) * N + tile * TM + tl.arange(0, TM), top)
    tl.store(out, (acc / total[:, None]).to(Out.type.element_ty))


def run(q, k, v, causal):
    heads, n, d = q.shape
    out, lse = torch.empty_like(q), q.new_empty(heads, n, dtype=torch.float32)
    attend[(n // 32, heads)](q, k, v, out, lse, d**-0.5, *q.stride(), n, 3 if causal else 1, d, TM=32, TN=16)
    return out, lse
"""
)
