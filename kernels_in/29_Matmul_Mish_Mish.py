import torch
import torch.nn as nn
import triton
import triton.language as tl

BLOCK_M, BLOCK_N, BLOCK_K = 128, 64, 32
EW_BLOCK = 1024


@triton.jit
def softplus(x):
    return tl.where(x > 20.0, x, tl.log(1.0 + tl.exp(tl.minimum(x, 20.0))))


@triton.jit
def tanh(x):
    e = tl.exp(-2.0 * tl.abs(x))
    magnitude = (1.0 - e) / (1.0 + e)
    return tl.where(x < 0, -magnitude, magnitude)


@triton.jit
def mish_kernel(src, dst, count, BLOCK: tl.constexpr):
    pos = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = pos < count
    x = tl.load(src + pos, mask=live, other=0.0).to(tl.float32)
    tl.store(dst + pos, x * tanh(softplus(x)), mask=live)


@triton.jit
def linear_kernel(x, w, b, y, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    m0 = tl.program_id(0) * BLOCK_M
    n0 = tl.program_id(1) * BLOCK_N
    ms = m0 + tl.arange(0, BLOCK_M)[:, None]
    ns = n0 + tl.arange(0, BLOCK_N)[None, :]
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for k0 in range(0, K, BLOCK_K):
        ks = k0 + tl.arange(0, BLOCK_K)
        xt = tl.load(x + ms * K + ks[None, :], (ms < M) & (ks[None, :] < K), 0.0)
        wt = tl.load(w + ns * K + ks[:, None], (ns < N) & (ks[:, None] < K), 0.0)
        acc = tl.dot(xt, wt, acc)
    acc += tl.load(b + ns, ns < N, 0.0)
    tl.store(y + ms * N + ns, acc, (ms < M) & (ns < N))


def linear(x, w, b):
    M, K = x.shape
    N, _ = w.shape
    y = x.new_empty((M, N))
    grid = triton.cdiv(M, BLOCK_M), triton.cdiv(N, BLOCK_N)
    linear_kernel[grid](x, w, b, y, M, N, K, BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N, BLOCK_K=BLOCK_K)
    return y


def mish(x):
    y = torch.empty_like(x)
    mish_kernel[(triton.cdiv(x.numel(), EW_BLOCK),)](x, y, x.numel(), BLOCK=EW_BLOCK)
    return y


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)

    def forward(self, x):
        x = x.cuda().contiguous()
        return mish(mish(linear(x, self.linear.weight, self.linear.bias)))


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
