import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(
    input_ptr,
    weight_ptr,
    output_ptr,
    M,
    N,
    K,
    input_row_stride,
    input_col_stride,
    weight_row_stride,
    weight_col_stride,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    # Which tile of the output is ours?
    row_offsets = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    col_offsets = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)

    # Accumulate in float32 along K.
    accumulator = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(0, K, BLOCK_K):
        k_offsets = k + tl.arange(0, BLOCK_K)

        input_offsets = row_offsets[:, None] * input_row_stride + k_offsets[None, :] * input_col_stride
        input_mask = (row_offsets[:, None] < M) & (k_offsets[None, :] < K)
        input_tile = tl.load(input_ptr + input_offsets, mask=input_mask, other=0.0)

        weight_offsets = col_offsets[:, None] * weight_row_stride + k_offsets[None, :] * weight_col_stride
        weight_mask = (col_offsets[:, None] < N) & (k_offsets[None, :] < K)
        weight_tile = tl.load(weight_ptr + weight_offsets, mask=weight_mask, other=0.0)

        accumulator += tl.dot(input_tile, tl.trans(weight_tile))

    # Write the tile back.
    output_offsets = row_offsets[:, None] * N + col_offsets[None, :]
    output_mask = (row_offsets[:, None] < M) & (col_offsets[None, :] < N)
    tl.store(output_ptr + output_offsets, accumulator, mask=output_mask)


@triton.jit
def add_bias_kernel(data_ptr, bias_ptr, n_elements, n_cols, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    data = tl.load(data_ptr + offsets, mask=mask).to(tl.float32)
    bias = tl.load(bias_ptr + offsets % n_cols, mask=mask).to(tl.float32)
    tl.store(data_ptr + offsets, data + bias, mask=mask)


@triton.jit
def sigmoid_residual_kernel(input_ptr, output_ptr, n_elements, scaling_factor, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    x = tl.load(input_ptr + offsets, mask=mask).to(tl.float32)
    tl.store(output_ptr + offsets, tl.sigmoid(x) * scaling_factor + x, mask=mask)


def kernel_function(x, weight, bias, scaling_factor):
    """Return sigmoid(h) * scaling_factor + h, where h = x @ weight.T + bias."""
    device = torch.device("cuda")
    x = x.to(device)
    M, K = x.shape
    N = weight.shape[0]

    # 1. Matrix product
    hidden = torch.zeros((M, N), device=device, dtype=x.dtype)
    matmul_grid = (triton.cdiv(M, 128), triton.cdiv(N, 128))
    matmul_kernel[matmul_grid](
        x,
        weight,
        hidden,
        M,
        N,
        K,
        x.stride(0),
        x.stride(1),
        weight.stride(0),
        weight.stride(1),
        BLOCK_M=128,
        BLOCK_N=128,
        BLOCK_K=32,
    )

    # 2. Bias
    n_elements = M * N
    flat_grid = (triton.cdiv(n_elements, 1024),)
    add_bias_kernel[flat_grid](hidden, bias, n_elements, N, BLOCK_SIZE=1024)

    # 3. Sigmoid, scaling and residual
    output = torch.empty_like(hidden)
    sigmoid_residual_kernel[flat_grid](hidden, output, n_elements, scaling_factor, BLOCK_SIZE=1024)
    return output


class Model(nn.Module):
    def __init__(self, input_size, hidden_size, scaling_factor):
        super().__init__()
        self.gemm = nn.Linear(input_size, hidden_size)
        self.scaling_factor = scaling_factor

    def forward(self, x):
        return kernel_function(x, self.gemm.weight, self.gemm.bias, self.scaling_factor)


batch_size = 1024
input_size = 8192
hidden_size = 8192
scaling_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, hidden_size, scaling_factor]
