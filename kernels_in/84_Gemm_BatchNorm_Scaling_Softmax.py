# Linear -> BatchNorm1d (inference) -> scale -> softmax

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _fc_fwd(inp, wgt, bias, out, rows, cols, depth, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    r = tl.program_id(0) * TM + tl.arange(0, TM)
    c = tl.program_id(1) * TN + tl.arange(0, TN)
    r_ok = r < rows
    c_ok = c < cols
    total = tl.zeros([TM, TN], tl.float32)
    for d0 in range(0, depth, TK):
        d = d0 + tl.arange(0, TK)
        d_ok = d < depth
        lhs = tl.load(inp + r[:, None] * depth + d[None, :], mask=r_ok[:, None] & d_ok[None, :], other=0.0)
        rhs = tl.load(wgt + c[None, :] * depth + d[:, None], mask=d_ok[:, None] & c_ok[None, :], other=0.0)
        total += tl.dot(lhs, rhs)
    total += tl.load(bias + c, mask=c_ok, other=0.0).to(tl.float32)[None, :]
    tl.store(out + r[:, None] * cols + c[None, :], total, mask=r_ok[:, None] & c_ok[None, :])


@triton.jit
def _bn_scale_fwd(inp, mean, var, gamma, beta, scale, out, numel, cols, eps, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = i < numel
    c = i % cols
    v = tl.load(inp + i, mask=ok, other=0.0).to(tl.float32)
    mu = tl.load(mean + c, mask=ok, other=0.0).to(tl.float32)
    sigma2 = tl.load(var + c, mask=ok, other=1.0).to(tl.float32)
    g = tl.load(gamma + c, mask=ok, other=0.0).to(tl.float32)
    b = tl.load(beta + c, mask=ok, other=0.0).to(tl.float32)
    v = (v - mu) / tl.sqrt(sigma2 + eps) * g + b
    tl.store(out + i, tl.load(scale).to(tl.float32) * v, mask=ok)


@triton.jit
def _softmax_fwd(inp, out, cols, TILE: tl.constexpr):
    base = tl.program_id(0) * cols

    # pass 1: row maximum
    peak = -float("inf")
    for c0 in range(0, cols, TILE):
        c = c0 + tl.arange(0, TILE)
        v = tl.load(inp + base + c, mask=c < cols, other=-float("inf")).to(tl.float32)
        peak = tl.maximum(peak, tl.max(v, axis=0))

    # pass 2: denominator
    denom = 0.0
    for c0 in range(0, cols, TILE):
        c = c0 + tl.arange(0, TILE)
        v = tl.load(inp + base + c, mask=c < cols, other=-float("inf")).to(tl.float32)
        denom += tl.sum(tl.exp(v - peak), axis=0)

    # pass 3: normalise
    for c0 in range(0, cols, TILE):
        c = c0 + tl.arange(0, TILE)
        v = tl.load(inp + base + c, mask=c < cols, other=-float("inf")).to(tl.float32)
        tl.store(out + base + c, tl.exp(v - peak) / denom, mask=c < cols)


def kernel_function(x, weight, bias, bn_weight, bn_bias, running_mean, running_var, scale, eps):
    if not x.is_cuda:
        raise RuntimeError("expected a CUDA tensor")
    assert scale.numel() == 1, "only a scalar scale is supported"
    x = x.contiguous()
    rows, depth = x.shape
    cols = weight.size(0)

    fc = x.new_empty(rows, cols)
    _fc_fwd[triton.cdiv(rows, 128), triton.cdiv(cols, 64)](
        x, weight, bias, fc, rows, cols, depth, TM=128, TN=64, TK=32, num_warps=4
    )

    logits = torch.empty_like(fc)
    _bn_scale_fwd[(triton.cdiv(rows * cols, 1024),)](
        fc, running_mean, running_var, bn_weight, bn_bias, scale, logits, rows * cols, cols, eps, TILE=1024
    )

    probs = torch.empty_like(logits)
    _softmax_fwd[(rows,)](logits, probs, cols, TILE=1024)
    torch.cuda.synchronize()
    return probs


class Model(nn.Module):
    def __init__(self, in_features, out_features, bn_eps, bn_momentum, scale_shape):
        super().__init__()
        bound = in_features**-0.5
        self.weight = nn.Parameter(torch.empty(out_features, in_features).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_features).uniform_(-bound, bound))
        self.bn_weight = nn.Parameter(torch.ones(out_features))
        self.bn_bias = nn.Parameter(torch.zeros(out_features))
        self.register_buffer("running_mean", torch.zeros(out_features))
        self.register_buffer("running_var", torch.ones(out_features))
        self.scale = nn.Parameter(torch.ones(scale_shape))
        self.eps = bn_eps  # bn_momentum only matters in training

    def forward(self, x):
        return kernel_function(
            x,
            self.weight,
            self.bias,
            self.bn_weight,
            self.bn_bias,
            self.running_mean,
            self.running_var,
            self.scale,
            self.eps,
        )


batch_size = 1024
in_features = 8192
out_features = 8192
bn_eps = 1e-05
bn_momentum = 0.1
scale_shape = (1,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, bn_eps, bn_momentum, scale_shape]
