import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32}, num_warps=4, num_stages=2),
        triton.Config({"BLOCK_M": 128, "BLOCK_N": 64, "BLOCK_K": 32}, num_warps=4, num_stages=3),
        triton.Config({"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 32}, num_warps=8, num_stages=3),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def _gemm_kernel(
    x_ptr,
    w_ptr,
    bias_ptr,
    out_ptr,
    M,
    N,
    K,
    stride_xm,
    stride_xk,
    stride_wn,
    stride_wk,
    stride_om,
    stride_on,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    row_idx = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    col_idx = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    row_mask = row_idx[:, None] < M
    col_mask = col_idx[None, :] < N

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    num_k_tiles = tl.cdiv(K, BLOCK_K)
    for k_tile in range(num_k_tiles):
        k_idx = k_tile * BLOCK_K + tl.arange(0, BLOCK_K)
        x_ptrs = x_ptr + row_idx[:, None] * stride_xm + k_idx[None, :] * stride_xk
        w_ptrs = w_ptr + col_idx[None, :] * stride_wn + k_idx[:, None] * stride_wk
        x_tile = tl.load(x_ptrs, mask=row_mask & (k_idx[None, :] < K), other=0.0)
        w_tile = tl.load(w_ptrs, mask=col_mask & (k_idx[:, None] < K), other=0.0)
        acc = tl.dot(x_tile, w_tile, acc)

    acc = acc + tl.load(bias_ptr + col_idx[None, :], mask=col_mask, other=0.0)
    out_ptrs = out_ptr + row_idx[:, None] * stride_om + col_idx[None, :] * stride_on
    tl.store(out_ptrs, acc.to(out_ptr.dtype.element_ty), mask=row_mask & col_mask)


@triton.jit
def _scale_leaky_relu_kernel(data_ptr, numel, multiplier, slope, BLOCK: tl.constexpr):
    idx = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    valid = idx < numel
    z = tl.load(data_ptr + idx, mask=valid, other=0.0).to(tl.float32) * multiplier
    tl.store(data_ptr + idx, tl.where(z >= 0, z, z * slope), mask=valid)


def kernel_function(x, weight, bias, multiplier, negative_slope):
    assert x.is_cuda and weight.is_cuda and bias.is_cuda
    assert x.dim() == 2 and x.size(1) == weight.size(1)
    M, K, N = x.size(0), x.size(1), weight.size(0)
    out = torch.empty((M, N), device=x.device, dtype=x.dtype)

    _gemm_kernel[lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))](
        x,
        weight,
        bias,
        out,
        M,
        N,
        K,
        x.stride(0),
        x.stride(1),
        weight.stride(0),
        weight.stride(1),
        out.stride(0),
        out.stride(1),
    )
    # The activation is applied in place.
    _scale_leaky_relu_kernel[(triton.cdiv(M * N, 2048),)](out, M * N, multiplier, negative_slope, BLOCK=2048)
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features, multiplier, negative_slope):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.multiplier = float(multiplier)
        self.negative_slope = float(negative_slope)

    def forward(self, x):
        return kernel_function(x, self.gemm.weight, self.gemm.bias, self.multiplier, self.negative_slope)


batch_size = 1024
in_features = 8192
out_features = 8192
multiplier = 2.0
negative_slope = 0.1


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, multiplier, negative_slope]
