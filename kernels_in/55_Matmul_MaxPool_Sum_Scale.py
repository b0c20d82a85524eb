import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def dense(X, W, B, Y, M, N, K, sxm, sxk, swn, swk, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(1) * BM + tl.arange(0, BM)
    # 64-bit, as the weight can have more than 2**31 elements
    n = tl.program_id(0).to(tl.int64) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    xp = X + m[:, None] * sxm + k[None, :] * sxk
    wp = W + n[None, :] * swn + k[:, None] * swk
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for kk in range(0, K, BK):
        left = K - kk
        x = tl.load(xp, mask=(m[:, None] < M) & (k[None, :] < left), other=0.0)
        w = tl.load(wp, mask=(n[None, :] < N) & (k[:, None] < left), other=0.0)
        acc = tl.dot(x, w, acc)
        xp += BK * sxk
        wp += BK * swk
    acc = acc + tl.load(B + n, mask=n < N, other=0.0)[None, :]
    tl.store(Y + m[:, None] * N + n[None, :], acc, mask=(m[:, None] < M) & (n[None, :] < N))


@triton.jit
def maxpool1d(Y, P, N, L, WINDOW: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    j = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    for t in tl.static_range(WINDOW):
        v = tl.load(Y + row * N + j * WINDOW + t, mask=j < L, other=float("-inf"))
        best = tl.maximum(best, v.to(tl.float32))
    tl.store(P + row * L + j, best, mask=j < L)


@triton.jit
def rowsum_scale(P, Out, L, scale, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    s = 0.0
    for j0 in range(0, L, BLOCK):
        j = j0 + tl.arange(0, BLOCK)
        s += tl.sum(tl.load(P + row * L + j, mask=j < L, other=0.0).to(tl.float32))
    tl.store(Out + row, s * scale)


class Model(nn.Module):
    def __init__(self, in_features, out_features, kernel_size, scale_factor):
        super().__init__()
        self.fc = nn.Linear(in_features, out_features)
        self.window = kernel_size
        self.scale = scale_factor

    def forward(self, x):
        assert x.device.type == "cuda"
        w, b = self.fc.weight, self.fc.bias
        M, K = x.shape
        N = w.shape[0]
        L = N // self.window  # an incomplete last window is dropped
        BM, BN, BK = 64, 64, 64

        y = torch.empty((M, N), dtype=x.dtype, device=x.device)
        dense[(triton.cdiv(N, BN), triton.cdiv(M, BM))](
            x, w, b, y, M, N, K, *x.stride(), *w.stride(), BM=BM, BN=BN, BK=BK
        )

        pooled = torch.empty((M, L), dtype=x.dtype, device=x.device)
        maxpool1d[(M, triton.cdiv(L, 512))](y, pooled, N, L, WINDOW=self.window, BLOCK=512)

        out = torch.empty((M,), dtype=x.dtype, device=x.device)
        rowsum_scale[(M,)](pooled, out, L, self.scale, BLOCK=2048)
        return out


batch_size = 128
in_features = 32768
out_features = 32768
kernel_size = 2
scale_factor = 0.5


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, kernel_size, scale_factor]
