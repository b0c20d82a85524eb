import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def hidden_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    hidden_ptr,
    batch,
    n_hidden,
    n_input,
    BLOCK_B: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_I: tl.constexpr,
):
    b_offs = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    h_offs = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)
    b_valid = b_offs[:, None] < batch
    h_valid = h_offs[None, :] < n_hidden

    # The weight is huge, so index its rows in 64 bits.
    weight_rows = weight_ptr + h_offs.to(tl.int64)[None, :] * n_input
    x_rows = x_ptr + b_offs[:, None] * n_input

    hidden = tl.zeros((BLOCK_B, BLOCK_H), dtype=tl.float32)
    for i in range(0, n_input, BLOCK_I):
        i_offs = i + tl.arange(0, BLOCK_I)
        x = tl.load(x_rows + i_offs[None, :], mask=b_valid & (i_offs[None, :] < n_input), other=0.0)
        weight = tl.load(weight_rows + i_offs[:, None], mask=h_valid & (i_offs[:, None] < n_input), other=0.0)
        hidden += tl.dot(x, weight)

    hidden += tl.load(bias_ptr + h_offs[None, :], mask=h_valid, other=0.0)
    tl.store(hidden_ptr + b_offs[:, None] * n_hidden + h_offs[None, :], hidden, mask=b_valid & h_valid)


@triton.jit
def sigmoid_sum_kernel(hidden_ptr, total_ptr, n_hidden, BLOCK_H: tl.constexpr):
    # The batch is small: split each row between programs and add their parts atomically.
    b = tl.program_id(0)
    h_offs = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)
    valid = h_offs < n_hidden
    hidden = tl.load(hidden_ptr + b * n_hidden + h_offs, mask=valid, other=0.0).to(tl.float32)
    tl.atomic_add(total_ptr + b, tl.sum(tl.where(valid, tl.sigmoid(hidden), 0.0), axis=0))


def kernel_function(x, weight, bias):
    assert x.is_cuda and weight.is_cuda
    x = x.contiguous()
    batch, n_input = x.shape
    n_hidden = weight.shape[0]

    hidden = torch.empty((batch, n_hidden), device=x.device, dtype=x.dtype)
    hidden_kernel[(triton.cdiv(batch, 64), triton.cdiv(n_hidden, 128))](
        x, weight, bias, hidden, batch, n_hidden, n_input, BLOCK_B=64, BLOCK_H=128, BLOCK_I=32
    )

    total = torch.zeros((batch, 1), device=x.device, dtype=torch.float32)
    sigmoid_sum_kernel[(batch, triton.cdiv(n_hidden, 2048))](hidden, total, n_hidden, BLOCK_H=2048)
    return total.to(x.dtype)


class Model(nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.linear = nn.Linear(input_size, hidden_size)

    def forward(self, x):
        return kernel_function(x, self.linear.weight, self.linear.bias)


batch_size = 128
input_size = 32768
hidden_size = 32768


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, hidden_size]
