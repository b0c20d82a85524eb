import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def gemm(
    a,
    b,
    c,
    M,
    N,
    K,
    sam,
    sak,
    sbk,
    sbn,
    scm,
    scn,
    BLK_M: tl.constexpr,
    BLK_N: tl.constexpr,
    BLK_K: tl.constexpr,
):
    tile_id = tl.program_id(0)
    m_tiles = tl.cdiv(M, BLK_M)
    tile_n = tile_id // m_tiles
    tile_m = tile_id - tile_n * m_tiles
    im = tile_m * BLK_M + tl.arange(0, BLK_M)
    jn = tile_n * BLK_N + tl.arange(0, BLK_N)
    lk = tl.arange(0, BLK_K)

    a_blk = a + im[:, None] * sam + lk[None, :] * sak
    b_blk = b + lk[:, None] * sbk + jn[None, :] * sbn
    c_blk = tl.zeros((BLK_M, BLK_N), dtype=tl.float32)
    k = 0
    while k < K:
        a_val = tl.load(a_blk + k * sak, mask=(im[:, None] < M) & (lk[None, :] + k < K), other=0.0)
        b_val = tl.load(b_blk + k * sbk, mask=(lk[:, None] + k < K) & (jn[None, :] < N), other=0.0)
        c_blk += tl.dot(a_val, b_val)
        k += BLK_K
    tl.store(c + im[:, None] * scm + jn[None, :] * scn, c_blk, mask=(im[:, None] < M) & (jn[None, :] < N))


@triton.jit
def bias_min_sub(c, bias, constant, out, N, BLK: tl.constexpr):
    # one row per program
    start = tl.program_id(0) * N
    limit = tl.load(constant).to(tl.float32)
    for j in range(0, N, BLK):
        jn = j + tl.arange(0, BLK)
        val = tl.load(c + start + jn, mask=jn < N, other=0.0).to(tl.float32)
        val += tl.load(bias + jn, mask=jn < N, other=0.0).to(tl.float32)
        tl.store(out + start + jn, tl.minimum(val, limit) - limit, mask=jn < N)


class Model(nn.Module):
    def __init__(self, in_features, out_features, constant):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.constant = nn.Parameter(torch.tensor(constant))

    def forward(self, x):
        assert x.is_cuda and self.constant.is_cuda
        wt = self.linear.weight.t()
        M, K = x.shape
        N = wt.shape[1]
        c = torch.empty((M, N), device=x.device, dtype=x.dtype)
        out = torch.empty((M, N), device=x.device, dtype=x.dtype)

        def grid(args):
            return (triton.cdiv(args["M"], args["BLK_M"]) * triton.cdiv(args["N"], args["BLK_N"]),)

        gemm[grid](
            x,
            wt,
            c,
            M,
            N,
            K,
            x.stride(0),
            x.stride(1),
            wt.stride(0),
            wt.stride(1),
            c.stride(0),
            c.stride(1),
            BLK_M=64,
            BLK_N=64,
            BLK_K=64,
        )
        bias_min_sub[(M,)](c, self.linear.bias, self.constant, out, N, BLK=2048)
        return out


batch_size = 128
in_features = 16384
out_features = 16384
constant = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, constant]
