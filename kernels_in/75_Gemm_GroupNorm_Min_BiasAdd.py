import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _proj(
    x_p,
    w_p,
    b_p,
    h_p,
    B,
    C,
    F,
    x_sb,
    x_sf,
    w_sc,
    w_sf,
    B_BLK: tl.constexpr,
    C_BLK: tl.constexpr,
    F_BLK: tl.constexpr,
):
    # B: batch, F: input features, C: channels
    b_ix = tl.program_id(0) * B_BLK + tl.arange(0, B_BLK)
    c_ix = tl.program_id(1) * C_BLK + tl.arange(0, C_BLK)
    f_ix = tl.arange(0, F_BLK)
    x_blk_p = x_p + (b_ix[:, None] % B) * x_sb + f_ix[None, :] * x_sf
    w_blk_p = w_p + (c_ix[None, :] % C) * w_sc + f_ix[:, None] * w_sf
    h = tl.zeros((B_BLK, C_BLK), dtype=tl.float32)
    for f in range(tl.cdiv(F, F_BLK)):
        f_in = f * F_BLK + f_ix < F
        h += tl.dot(
            tl.load(x_blk_p, mask=f_in[None, :], other=0.0), tl.load(w_blk_p, mask=f_in[:, None], other=0.0)
        )
        x_blk_p += F_BLK * x_sf
        w_blk_p += F_BLK * w_sf
    h += tl.load(b_p + c_ix % C)[None, :]
    tl.store(h_p + b_ix[:, None] * C + c_ix[None, :], h, mask=(b_ix[:, None] < B) & (c_ix[None, :] < C))


@triton.jit
def _gnorm(h_p, gamma_p, beta_p, n_p, total_groups, G, S, eps, G_BLK: tl.constexpr, S_BLK: tl.constexpr):
    # h seen as (B * G, S): each row is one group
    g_ix = tl.program_id(0) * G_BLK + tl.arange(0, G_BLK)[:, None]
    s_ix = tl.arange(0, S_BLK)[None, :]
    m = (g_ix < total_groups) & (s_ix < S)
    h = tl.load(h_p + g_ix * S + s_ix, mask=m, other=0.0).to(tl.float32)
    d = tl.where(m, h - tl.sum(h, 1)[:, None] / S, 0.0)
    std = tl.sqrt(tl.sum(d * d, 1)[:, None] / S + eps)
    c_ix = (g_ix % G) * S + s_ix
    n = d / std * tl.load(gamma_p + c_ix, mask=m, other=0.0) + tl.load(beta_p + c_ix, mask=m, other=0.0)
    tl.store(n_p + g_ix * S + s_ix, n, mask=m)


@triton.jit
def _rowmin(n_p, min_p, C, C_BLK: tl.constexpr):
    b = tl.program_id(0)
    low = tl.full((C_BLK,), float("inf"), tl.float32)
    for c in range(0, C, C_BLK):
        c_ix = c + tl.arange(0, C_BLK)
        low = tl.minimum(low, tl.load(n_p + b * C + c_ix, mask=c_ix < C, other=float("inf")).to(tl.float32))
    tl.store(min_p + b, tl.min(low, 0))


@triton.jit
def _outer_add(min_p, bias_p, out_p, B, C, C_BLK: tl.constexpr, B_BLK: tl.constexpr):
    # out[0, c, b, 0] = min[b] + bias[0, c, 0, 0]
    c_ix = tl.program_id(0) * C_BLK + tl.arange(0, C_BLK)
    b_ix = tl.program_id(1) * B_BLK + tl.arange(0, B_BLK)
    low = tl.load(min_p + b_ix, mask=b_ix < B, other=0.0).to(tl.float32)
    bias = tl.load(bias_p + c_ix, mask=c_ix < C, other=0.0).to(tl.float32)
    tl.store(
        out_p + c_ix[:, None] * B + b_ix[None, :],
        low[None, :] + bias[:, None],
        mask=(c_ix[:, None] < C) & (b_ix[None, :] < B),
    )


def kernel_function(x, w, b, gamma, beta, bias, G, eps):
    assert x.is_cuda
    B, F = x.shape
    C = w.shape[0]
    S = C // G
    assert bias.shape == (1, C, 1, 1)
    like = {"device": x.device, "dtype": x.dtype}

    h = torch.empty(B, C, **like)
    _proj[(triton.cdiv(B, 64), triton.cdiv(C, 64))](
        x, w, b, h, B, C, F, x.stride(0), x.stride(1), w.stride(0), w.stride(1), B_BLK=64, C_BLK=64, F_BLK=32
    )
    n = torch.empty(B, C, **like)
    _gnorm[(triton.cdiv(B * G, 64),)](
        h, gamma, beta, n, B * G, G, S, eps, G_BLK=64, S_BLK=triton.next_power_of_2(S)
    )
    low = torch.empty(B, **like)
    _rowmin[(B,)](n, low, C, C_BLK=1024)
    out = torch.empty(1, C, B, 1, **like)
    _outer_add[(triton.cdiv(C, 32), triton.cdiv(B, 64))](low, bias, out, B, C, C_BLK=32, B_BLK=64)
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features, num_groups, bias_shape):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.group_norm = nn.GroupNorm(num_groups, out_features)
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        gn = self.group_norm
        return kernel_function(
            x, self.gemm.weight, self.gemm.bias, gn.weight, gn.bias, self.bias, gn.num_groups, gn.eps
        )


batch_size = 1024
in_features = 8192
out_features = 8192
num_groups = 512
bias_shape = (1, 8192, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, num_groups, bias_shape]
