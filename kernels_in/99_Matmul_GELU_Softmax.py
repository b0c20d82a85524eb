import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _linear(
    x_ptr, w_ptr, b_ptr, y_ptr, M, N, K, ldx, ldw, ldy, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    xp = x_ptr + rm[:, None] * ldx + rk[None, :]
    wp = w_ptr + rn[None, :] * ldw + rk[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(tl.cdiv(K, BK)):
        km = rk < K - k * BK
        x = tl.load(xp, mask=(rm < M)[:, None] & km[None, :], other=0.0)
        w = tl.load(wp, mask=km[:, None] & (rn < N)[None, :], other=0.0)
        acc += tl.dot(x, w)
        xp += BK
        wp += BK
    acc += tl.load(b_ptr + rn, mask=rn < N, other=0.0)[None, :]
    tl.store(y_ptr + rm[:, None] * ldy + rn[None, :], acc, mask=(rm < M)[:, None] & (rn < N)[None, :])


@triton.jit
def _gelu(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n, other=0.0).to(tl.float32)
    cdf = 0.5 * (1.0 + tl.erf(x * 0.7071067811865476))
    tl.store(y_ptr + i, x * cdf, mask=i < n)


@triton.jit
def _softmax(x_ptr, y_ptr, ldx, ldy, N, BLOCK: tl.constexpr):
    # The whole row fits in one block.
    r = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + r * ldx + c, mask=c < N, other=-float("inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, axis=0))
    tl.store(y_ptr + r * ldy + c, e / tl.sum(e, axis=0), mask=c < N)


def linear(x, w, b, bm=128, bn=128, bk=32):
    (M, K), N = x.shape, w.shape[0]
    y = torch.empty(M, N, device=x.device, dtype=x.dtype)
    _linear[(triton.cdiv(M, bm), triton.cdiv(N, bn))](
        x, w, b, y, M, N, K, x.stride(0), w.stride(0), y.stride(0), BM=bm, BN=bn, BK=bk
    )
    return y


def gelu(x):
    y = torch.empty_like(x)
    _gelu[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel(), BLOCK=1024)
    return y


def softmax(x):
    M, N = x.shape
    y = torch.empty_like(x)
    block = triton.next_power_of_2(N)
    _softmax[(M,)](x, y, x.stride(0), y.stride(0), N, BLOCK=block, num_warps=8 if block >= 2048 else 4)
    return y


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)

    def forward(self, x):
        assert x.is_cuda, "expected a CUDA tensor"
        return softmax(gelu(linear(x.contiguous(), self.linear.weight, self.linear.bias)))


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
