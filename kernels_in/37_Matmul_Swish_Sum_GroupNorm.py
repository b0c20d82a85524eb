import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def fwd_linear(A, Wt, Bias, Z, M, N, K, MB: tl.constexpr, NB: tl.constexpr, KB: tl.constexpr):
    nblk, mblk = tl.program_id(0), tl.program_id(1)
    mi = mblk * MB + tl.arange(0, MB)
    ni = nblk * NB + tl.arange(0, NB)
    ki = tl.arange(0, KB)
    pa = A + mi[:, None] * K + ki[None, :]
    pw = Wt + ki[:, None] * N + ni[None, :]
    z = tl.zeros([MB, NB], dtype=tl.float32)
    for _ in range(tl.cdiv(K, KB)):
        a = tl.load(pa, mask=(mi[:, None] < M) & (ki[None, :] < K), other=0.0)
        w = tl.load(pw, mask=(ki[:, None] < K) & (ni[None, :] < N), other=0.0)
        z = tl.dot(a, w, acc=z)
        ki += KB
        pa += KB
        pw += KB * N
    z += tl.load(Bias + ni, mask=ni < N, other=0.0)[None, :]
    tl.store(Z + mi[:, None] * N + ni[None, :], z, mask=(mi[:, None] < M) & (ni[None, :] < N))


@triton.jit
def fwd_swish_shift(Z, Shift, H, N, NB: tl.constexpr):
    m = tl.program_id(0)
    ni = tl.program_id(1) * NB + tl.arange(0, NB)
    keep = ni < N
    z = tl.load(Z + m * N + ni, mask=keep, other=0.0).to(tl.float32)
    h = tl.sigmoid(z) * z + tl.load(Shift + ni, mask=keep, other=0.0).to(tl.float32)
    tl.store(H + m * N + ni, h, mask=keep)


@triton.jit
def fwd_groupnorm(H, Gain, Offset, Out, G, D, eps, GB: tl.constexpr, DB: tl.constexpr):
    # A program takes GB groups of one row as a (GB, DB) tile; D is the size of a group.
    m = tl.program_id(0)
    gi = tl.program_id(1) * GB + tl.arange(0, GB)
    di = tl.arange(0, DB)
    ch = gi[:, None] * D + di[None, :]
    keep = (gi[:, None] < G) & (di[None, :] < D)
    h = tl.load(H + m * G * D + ch, mask=keep, other=0.0).to(tl.float32)
    mu = tl.sum(h, axis=1) / D
    hc = tl.where(keep, h - mu[:, None], 0.0)
    rstd = 1 / tl.sqrt(tl.sum(hc * hc, axis=1) / D + eps)
    gain = tl.load(Gain + ch, mask=keep, other=0.0)
    offset = tl.load(Offset + ch, mask=keep, other=0.0)
    tl.store(Out + m * G * D + ch, hc * rstd[:, None] * gain + offset, mask=keep)


class Model(nn.Module):
    def __init__(self, in_features, out_features, num_groups, bias_shape):
        super().__init__()
        k = in_features**-0.5
        # kept as (in, out), so the product needs no transpose
        self.weight_t = nn.Parameter(torch.empty(in_features, out_features).uniform_(-k, k))
        self.linear_bias = nn.Parameter(torch.empty(out_features).uniform_(-k, k))
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.gn_weight = nn.Parameter(torch.ones(out_features))
        self.gn_bias = nn.Parameter(torch.zeros(out_features))
        self.num_groups = num_groups

    def forward(self, x):
        assert x.is_cuda
        x = x.contiguous()
        M = x.shape[0]
        K, N = self.weight_t.shape
        G = self.num_groups
        D = N // G
        z, h, out = (torch.empty(M, N, dtype=x.dtype, device=x.device) for _ in range(3))

        fwd_linear[triton.cdiv(N, 128), triton.cdiv(M, 128)](
            x, self.weight_t, self.linear_bias, z, M, N, K, 128, 128, 32
        )
        fwd_swish_shift[M, triton.cdiv(N, 1024)](z, self.bias, h, N, 1024)
        fwd_groupnorm[M, triton.cdiv(G, 8)](
            h, self.gn_weight, self.gn_bias, out, G, D, 1e-5, 8, triton.next_power_of_2(D)
        )
        return out


batch_size = 32768
in_features = 1024
out_features = 4096
num_groups = 64
bias_shape = (4096,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, num_groups, bias_shape]
