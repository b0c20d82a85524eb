import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _kernel_linear(
    ptr_in,
    ptr_w,
    ptr_b,
    ptr_out,
    size_m,
    size_n,
    size_k,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    range_m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    range_n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    range_k = tl.arange(0, BLOCK_K)
    off_in = range_m[:, None] * size_k + range_k[None, :]
    off_w = range_n[None, :] * size_k + range_k[:, None]

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for pos_k in range(0, size_k, BLOCK_K):
        ok_k = range_k < size_k - pos_k
        tile_in = tl.load(ptr_in + off_in, mask=(range_m[:, None] < size_m) & ok_k[None, :], other=0.0)
        tile_w = tl.load(ptr_w + off_w, mask=(range_n[None, :] < size_n) & ok_k[:, None], other=0.0)
        acc += tl.dot(tile_in, tile_w)
        off_in += BLOCK_K
        off_w += BLOCK_K

    acc += tl.load(ptr_b + range_n, mask=range_n < size_n, other=0.0)[None, :]
    ok = (range_m[:, None] < size_m) & (range_n[None, :] < size_n)
    tl.store(ptr_out + range_m[:, None] * size_n + range_n[None, :], acc, mask=ok)


@triton.jit
def _kernel_bias_hardtanh_mish(
    ptr_in, ptr_bias, ptr_out, size_m, size_n, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
):
    range_m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    range_n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    off = range_m[:, None] * size_n + range_n[None, :]
    ok = (range_m[:, None] < size_m) & (range_n[None, :] < size_n)

    val = tl.load(ptr_in + off, mask=ok, other=0.0).to(tl.float32)
    val += tl.load(ptr_bias + range_n, mask=range_n < size_n, other=0.0).to(tl.float32)[None, :]
    val = tl.maximum(tl.minimum(val, 1.0), -1.0)
    # |val| <= 1 here, so neither exponential can overflow.
    soft = tl.log(1.0 + tl.exp(val))
    val *= 1.0 - 2.0 / (tl.exp(2.0 * soft) + 1.0)
    tl.store(ptr_out + off, val, mask=ok)


@triton.jit
def _kernel_group_norm(ptr_in, ptr_gamma, ptr_beta, ptr_out, groups, size_g, eps, BLOCK_G: tl.constexpr):
    pid = tl.program_id(0)  # row * groups + group
    range_g = tl.arange(0, BLOCK_G)
    ok = range_g < size_g
    val = tl.load(ptr_in + pid * size_g + range_g, mask=ok, other=0.0).to(tl.float32)
    avg = tl.sum(val, axis=0) / size_g
    var = tl.sum(tl.where(ok, (val - avg) * (val - avg), 0.0), axis=0) / size_g

    channels = (pid % groups) * size_g + range_g
    gamma = tl.load(ptr_gamma + channels, mask=ok, other=1.0).to(tl.float32)
    beta = tl.load(ptr_beta + channels, mask=ok, other=0.0).to(tl.float32)
    tl.store(ptr_out + pid * size_g + range_g, (val - avg) / tl.sqrt(var + eps) * gamma + beta, mask=ok)


def _run_linear(x, weight, bias):
    size_m, size_k = x.shape
    size_n = weight.shape[0]
    out = torch.empty((size_m, size_n), dtype=x.dtype, device=x.device)
    grid = (triton.cdiv(size_m, 128), triton.cdiv(size_n, 128))
    _kernel_linear[grid](
        x, weight, bias, out, size_m, size_n, size_k, BLOCK_M=128, BLOCK_N=128, BLOCK_K=32, num_warps=8
    )
    return out


def _run_activation(x, bias):
    size_m, size_n = x.shape
    out = torch.empty_like(x)
    grid = (triton.cdiv(size_m, 8), triton.cdiv(size_n, 256))
    _kernel_bias_hardtanh_mish[grid](x, bias, out, size_m, size_n, BLOCK_M=8, BLOCK_N=256)
    return out


def _run_group_norm(x, gamma, beta, groups, eps):
    size_g = x.shape[1] // groups
    out = torch.empty_like(x)
    _kernel_group_norm[(x.shape[0] * groups,)](
        x, gamma, beta, out, groups, size_g, eps, BLOCK_G=triton.next_power_of_2(size_g), num_warps=1
    )
    return out


def kernel_function(x, weight, linear_bias, bias, gamma, beta, groups, eps):
    for tensor in (x, weight, linear_bias, bias, gamma, beta):
        assert tensor.is_cuda, "all tensors must be on CUDA"
    x = _run_linear(x.contiguous(), weight.contiguous(), linear_bias)
    x = _run_activation(x, bias)
    x = _run_group_norm(x, gamma, beta, groups, eps)
    torch.cuda.synchronize()
    return x


class Model(nn.Module):
    def __init__(self, in_features, out_features, bias_shape, num_groups):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.groupnorm = nn.GroupNorm(num_groups, out_features)

    def forward(self, x):
        norm = self.groupnorm
        return kernel_function(
            x, self.gemm.weight, self.gemm.bias, self.bias, norm.weight, norm.bias, norm.num_groups, norm.eps
        )


batch_size = 1024
in_features = 8192
out_features = 8192
bias_shape = (8192,)
num_groups = 256


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, bias_shape, num_groups]
