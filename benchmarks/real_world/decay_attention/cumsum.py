import torch
import triton
import triton.language as tl


@triton.jit
def chunk_cumsum_kernel(s, o, T, BT: tl.constexpr):
    i_t, i_bh = tl.program_id(0), tl.program_id(1)
    p_s = tl.make_block_ptr(s + i_bh * T, (T,), (1,), (i_t * BT,), (BT,), (0,))
    p_o = tl.make_block_ptr(o + i_bh * T, (T,), (1,), (i_t * BT,), (BT,), (0,))
    b_s = tl.load(p_s, boundary_check=(0,)).to(tl.float32)
    tl.store(p_o, tl.cumsum(b_s, axis=0), boundary_check=(0,))


def chunk_cumsum(g, chunk_size):
    """Running sums that start again in each chunk."""
    B, H, T = g.shape
    out = torch.empty_like(g, dtype=torch.float32)
    chunk_cumsum_kernel[(triton.cdiv(T, chunk_size), B * H)](g, out, T, BT=chunk_size)
    return out
