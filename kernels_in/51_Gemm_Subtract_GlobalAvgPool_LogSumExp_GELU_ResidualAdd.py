import torch
import torch.nn as nn
import triton
import triton.language as tl

TILE = 64
DEPTH = 32
CHUNK = 1024


@triton.jit
def k_gemm(p_x, p_w, p_b, p_y, B, OUT, IN, TILE: tl.constexpr, DEPTH: tl.constexpr):
    # square output tiles
    bs = tl.program_id(0) * TILE + tl.arange(0, TILE)
    js = tl.program_id(1) * TILE + tl.arange(0, TILE)
    ds = tl.arange(0, DEPTH)
    px = p_x + bs[:, None] * IN + ds[None, :]
    pw = p_w + js[:, None] * IN + ds[None, :]
    y = tl.zeros((TILE, TILE), dtype=tl.float32)
    for d in range(0, IN, DEPTH):
        tail = ds[None, :] < IN - d
        xs = tl.load(px, mask=(bs[:, None] < B) & tail, other=0.0)
        ws = tl.load(pw, mask=(js[:, None] < OUT) & tail, other=0.0)
        y += tl.dot(xs, tl.trans(ws))
        px += DEPTH
        pw += DEPTH
    y += tl.load(p_b + js, mask=js < OUT, other=0.0)[None, :]
    tl.store(p_y + bs[:, None] * OUT + js[None, :], y, mask=(bs[:, None] < B) & (js[None, :] < OUT))


@triton.jit
def k_sub_mean(p_y, p_sub, p_mean, OUT, CHUNK: tl.constexpr):
    b = tl.program_id(0)
    run = tl.zeros((CHUNK,), dtype=tl.float32)
    for c in range(tl.cdiv(OUT, CHUNK)):
        js = c * CHUNK + tl.arange(0, CHUNK)
        y = tl.load(p_y + b * OUT + js, mask=js < OUT, other=0.0).to(tl.float32)
        s = tl.load(p_sub + js, mask=js < OUT, other=0.0).to(tl.float32)
        run += y - s
    tl.store(p_mean + b, tl.sum(run, 0) / OUT)


@triton.jit
def k_lse_gelu(p_mean, p_act, B, CHUNK: tl.constexpr):
    bs = tl.program_id(0) * CHUNK + tl.arange(0, CHUNK)
    v = tl.load(p_mean + bs[:, None], mask=bs[:, None] < B, other=0.0)
    top = tl.max(v, 1)
    lse = top + tl.log(tl.sum(tl.exp(v - top[:, None]), 1))
    tl.store(p_act + bs, lse * 0.5 * (1 + tl.erf(lse / 1.4142135623730951)), mask=bs < B)


@triton.jit
def k_residual(p_act, p_x, p_out, IN, CHUNK: tl.constexpr):
    b = tl.program_id(0)
    ds = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    x = tl.load(p_x + b * IN + ds, mask=ds < IN)
    tl.store(p_out + b * IN + ds, tl.load(p_act + b) + x, mask=ds < IN)


def kernel_function(x, w, b, sub):
    x = x.contiguous()
    original = x.clone().detach()
    B, IN = x.shape
    OUT = w.shape[0]

    y = torch.empty(B, OUT, device="cuda", dtype=x.dtype)
    mean = torch.zeros(B, 1, device="cuda", dtype=torch.float32)
    act = torch.empty_like(mean)
    out = torch.empty_like(x)

    k_gemm[(triton.cdiv(B, TILE), triton.cdiv(OUT, TILE))](x, w, b, y, B, OUT, IN, TILE, DEPTH)
    k_sub_mean[(B,)](y, sub, mean, OUT, CHUNK)
    k_lse_gelu[(triton.cdiv(B, CHUNK),)](mean, act, B, CHUNK)
    k_residual[(B, triton.cdiv(IN, CHUNK))](act, original, out, IN, CHUNK)
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.subtract = nn.Parameter(torch.randn(out_features))

    def forward(self, x):
        return kernel_function(x, self.gemm.weight, self.gemm.bias, self.subtract)


batch_size = 2048
in_features = 8192
out_features = 8192


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
