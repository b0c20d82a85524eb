import torch
import torch.nn as nn
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_warps=4),
    triton.Config({"BM": 128, "BN": 128, "BK": 32}, num_warps=4),
]


@triton.autotune(configs=CONFIGS, key=["N", "K"])
@triton.jit
def fused_linear_div_gelu(
    x_ptr,
    wt_ptr,
    bias_ptr,
    y_ptr,
    M,
    N,
    K,
    divisor,
    stride_xm,
    stride_xk,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    pid = tl.program_id(0)
    n_blocks = tl.cdiv(N, BN)
    offs_m = (pid // n_blocks) * BM + tl.arange(0, BM)
    offs_n = (pid % n_blocks) * BN + tl.arange(0, BN)
    offs_k = tl.arange(0, BK)
    in_m = offs_m[:, None] < M
    in_n = offs_n[None, :] < N

    x_ptrs = x_ptr + offs_m[:, None] * stride_xm + offs_k[None, :] * stride_xk
    wt_ptrs = wt_ptr + offs_k[:, None] * N + offs_n[None, :]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K, BK):
        x = tl.load(x_ptrs, mask=in_m & (k + offs_k[None, :] < K), other=0.0)
        wt = tl.load(wt_ptrs, mask=in_n & (k + offs_k[:, None] < K), other=0.0)
        acc += tl.dot(x, wt)
        x_ptrs += BK * stride_xk
        wt_ptrs += BK * N

    z = (acc + tl.load(bias_ptr + offs_n[None, :], mask=in_n, other=0.0)) / divisor
    y = 0.5 * z * (1.0 + tl.erf(z / tl.sqrt(2.0)))
    tl.store(y_ptr + offs_m[:, None] * N + offs_n[None, :], y.to(y_ptr.dtype.element_ty), mask=in_m & in_n)


def kernel_function(x, weight, bias, divisor):
    assert x.is_cuda and x.dtype == weight.dtype
    wt = weight.t().contiguous()  # (K, N), as the kernel expects
    M, K = x.shape
    N = wt.shape[1]
    y = torch.empty((M, N), device=x.device, dtype=x.dtype)
    fused_linear_div_gelu[lambda cfg: (triton.cdiv(M, cfg["BM"]) * triton.cdiv(N, cfg["BN"]),)](
        x, wt, bias, y, M, N, K, divisor, x.stride(0), x.stride(1)
    )
    return y


class Model(nn.Module):
    def __init__(self, input_size, output_size, divisor):
        super().__init__()
        self.linear = nn.Linear(input_size, output_size)
        self.divisor = divisor

    def forward(self, x):
        return kernel_function(x, self.linear.weight, self.linear.bias, self.divisor)


batch_size = 1024
input_size = 8192
output_size = 8192
divisor = 10.0


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, output_size, divisor]
