"""W8A8 inference: activations are quantised per token, and the product is rescaled as it is stored."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import libdevice


@triton.jit
def _quantize_rows(x_ptr, q_ptr, scale_ptr, stride_x, stride_q, N, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride_x + cols, mask=cols < N).to(tl.float32)
    absmax = tl.maximum(tl.max(tl.abs(x)), 1e-10)
    q = libdevice.rint(x * (127 / absmax)).to(tl.int8)
    tl.store(q_ptr + row * stride_q + cols, q, mask=cols < N)
    tl.store(scale_ptr + row, absmax / 127)


def matmul_configs():
    return [
        triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_warps=warps, num_stages=stages)
        for m, n, k, warps, stages in [(128, 128, 128, 8, 3), (128, 64, 64, 4, 4), (32, 64, 128, 2, 5)]
    ]


@triton.autotune(configs=matmul_configs(), key=["M", "N", "K"])
@triton.jit
def _scaled_matmul(
    A,
    B,
    C,
    a_scale,
    b_scale,
    bias,
    M,
    N,
    K,
    stride_am,
    stride_ak,
    stride_bk,
    stride_bn,
    stride_cm,
    stride_cn,
    HAS_BIAS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    pid = tl.program_id(0)
    rm = pid // tl.cdiv(N, BLOCK_N) * BLOCK_M + tl.arange(0, BLOCK_M)
    rn = pid % tl.cdiv(N, BLOCK_N) * BLOCK_N + tl.arange(0, BLOCK_N)
    rk = tl.arange(0, BLOCK_K)
    A += rm[:, None] * stride_am + rk[None, :] * stride_ak
    B += rk[:, None] * stride_bk + rn[None, :] * stride_bn
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.int32)
    for k in range(0, K, BLOCK_K):
        a = tl.load(A, mask=(rm[:, None] < M) & (rk[None, :] < K - k), other=0)
        b = tl.load(B, mask=(rk[:, None] < K - k) & (rn[None, :] < N), other=0)
        acc += tl.dot(a, b)
        A += BLOCK_K * stride_ak
        B += BLOCK_K * stride_bk

    out = acc * tl.load(a_scale + rm, mask=rm < M)[:, None] * tl.load(b_scale + rn, mask=rn < N)[None, :]
    if HAS_BIAS:
        out += tl.load(bias + rn, mask=rn < N)[None, :]
    mask = (rm[:, None] < M) & (rn[None, :] < N)
    tl.store(C + rm[:, None] * stride_cm + rn[None, :] * stride_cn, out.to(C.dtype.element_ty), mask=mask)


def quantize_rows(x):
    M, N = x.shape
    q = torch.empty_like(x, dtype=torch.int8)
    scale = torch.empty(M, device=x.device, dtype=torch.float32)
    BLOCK = triton.next_power_of_2(N)
    _quantize_rows[(M,)](
        x,
        q,
        scale,
        x.stride(0),
        q.stride(0),
        N,
        BLOCK=BLOCK,
        num_warps=min(max(BLOCK // 256, 1), 8),
        num_stages=1,
    )
    return q, scale


class Int8Linear(torch.nn.Module):
    def __init__(self, weight, bias=None):
        super().__init__()
        q, scale = quantize_rows(weight)
        self.register_buffer("weight", q)
        self.register_buffer("scale", scale)
        self.bias = bias

    def forward(self, x):
        a, a_scale = quantize_rows(x)
        b = self.weight.t()
        (M, K), N = a.shape, b.shape[1]
        out = torch.empty((M, N), device=x.device, dtype=x.dtype)
        _scaled_matmul[lambda META: (triton.cdiv(M, META["BLOCK_M"]) * triton.cdiv(N, META["BLOCK_N"]),)](
            a,
            b,
            out,
            a_scale,
            self.scale,
            self.bias,
            M,
            N,
            K,
            a.stride(0),
            a.stride(1),
            b.stride(0),
            b.stride(1),
            out.stride(0),
            out.stride(1),
            HAS_BIAS=self.bias is not None,
        )
        return out


def test_int8_linear():
    results = {}
    for M, N, K, has_bias in [(7, 45, 150, True), (2048, 4096, 4096, False)]:
        weight = torch.randn(N, K, device="cuda", dtype=torch.float16) * K**-0.5
        bias = torch.randn(N, device="cuda", dtype=torch.float16) if has_bias else None
        results[f"{M}x{N}x{K}"] = Int8Linear(weight, bias)(
            torch.randn(M, K, device="cuda", dtype=torch.float16)
        )
    return results


results = test_int8_linear()
