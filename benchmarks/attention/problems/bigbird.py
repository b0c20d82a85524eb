import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, queries, keys, group, scale, width, blocks_ptr, blocks,
    HEAD: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    tile = tl.program_id(0)
    head = tl.program_id(1).to(tl.int64)
    rows = tile * BLOCK_M + tl.arange(0, BLOCK_M)
    dims = tl.arange(0, BLOCK_D)
    q_offsets = head * queries * HEAD + rows[:, None] * HEAD + dims[None, :]
    q_mask = (rows[:, None] < queries) & (dims[None, :] < HEAD)
    q = tl.load(q_ptr + q_offsets, mask=q_mask, other=0.0)
    kv_start = head // group * keys * HEAD

    peak = tl.full([BLOCK_M], -1e30, tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    for start in range(0, keys, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        kv_offsets = kv_start + cols[:, None] * HEAD + dims[None, :]
        kv_mask = (cols[:, None] < keys) & (dims[None, :] < HEAD)
        k = tl.load(k_ptr + kv_offsets, mask=kv_mask, other=0.0)
        scores = tl.dot(q, tl.trans(k)) * scale
        scores = tl.where(cols[None, :] < keys, scores, float("-inf"))
        allowed = tl.abs(rows[:, None] - cols[None, :]) <= width
        allowed = allowed | (rows[:, None] < width) | (cols[None, :] < width)
        block = (rows // width)[:, None] * blocks + (cols // width)[None, :]
        inside = (rows[:, None] < queries) & (cols[None, :] < keys)
        allowed = allowed | (tl.load(blocks_ptr + block, mask=inside, other=0) != 0)
        scores = tl.where(allowed, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        v = tl.load(v_ptr + kv_offsets, mask=kv_mask, other=0.0)
        acc = acc * decay[:, None] + tl.dot(weights.to(v.dtype), v)
        peak = new_peak
    tl.store(out_ptr + q_offsets, acc / total[:, None], mask=q_mask)


def attention(q, k, v, width, blocks):
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, queries, head = q.shape
    out = torch.empty_like(q)
    attention_kernel[(triton.cdiv(queries, 64), batch * heads)](
        q, k, v, out, queries, k.shape[2], heads // k.shape[1], head**-0.5,
        width, blocks.contiguous(), blocks.shape[1],
        HEAD=head, BLOCK_D=max(triton.next_power_of_2(head), 16), BLOCK_M=64, BLOCK_N=32,
    )  # fmt: skip
    return out


def random_blocks(length, width):
    count = -(-length // width)
    return torch.rand(count, count, generator=torch.Generator().manual_seed(0), device="cpu") < 0.1


class Model(nn.Module):
    """A window, global tokens, and a tenth of all blocks at random."""

    def __init__(self, length, width):
        super().__init__()
        self.width = width
        self.register_buffer("blocks", random_blocks(length, width))

    def forward(self, q, k, v):
        return attention(q, k, v, self.width, self.blocks)
