"""A two-layer perceptron whose outputs are reduced with log-sum-exp."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def layer_kernel(
    x_ptr,
    w_ptr,
    b_ptr,
    y_ptr,
    M,
    N,
    K,
    x_stride,
    w_stride,
    y_stride,
    ACTIVATION: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    col = tl.program_id(1) * BN + tl.arange(0, BN)
    red = tl.arange(0, BK)
    x_offs = row[:, None] * x_stride + red[None, :]
    w_offs = col[None, :] * w_stride + red[:, None]

    y = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K, BK):
        x = tl.load(x_ptr + x_offs + k, mask=(row[:, None] < M) & (k + red[None, :] < K), other=0.0)
        w = tl.load(w_ptr + w_offs + k, mask=(col[None, :] < N) & (k + red[:, None] < K), other=0.0)
        y += tl.dot(x, w)
    y += tl.load(b_ptr + col, mask=col < N, other=0.0)[None, :]

    if ACTIVATION == "sigmoid":
        y = tl.sigmoid(y)
    tl.store(y_ptr + row[:, None] * y_stride + col[None, :], y, mask=(row[:, None] < M) & (col[None, :] < N))


@triton.jit
def logsumexp_kernel(x_ptr, y_ptr, N, x_stride, BN: tl.constexpr):
    row = tl.program_id(0)
    col = tl.arange(0, BN)
    x = tl.load(x_ptr + row * x_stride + col, mask=col < N, other=-float("inf")).to(tl.float32)
    shift = tl.max(x, axis=0)
    tl.store(y_ptr + row, shift + tl.log(tl.sum(tl.exp(x - shift), axis=0)))


def layer(x, linear, activation=""):
    M, K = x.shape
    N = linear.out_features
    y = torch.empty(M, N, device=x.device, dtype=x.dtype)
    layer_kernel[(triton.cdiv(M, 128), triton.cdiv(N, 64))](
        x,
        linear.weight,
        linear.bias,
        y,
        M,
        N,
        K,
        x.stride(0),
        linear.weight.stride(0),
        y.stride(0),
        ACTIVATION=activation,
        BM=128,
        BN=64,
        BK=32,
    )
    return y


def logsumexp(x):
    M, N = x.shape
    y = torch.empty(M, device=x.device, dtype=x.dtype)
    logsumexp_kernel[(M,)](x, y, N, x.stride(0), BN=triton.next_power_of_2(N))
    return y


class Model(nn.Module):
    def __init__(self, input_size, hidden_size, output_size):
        super().__init__()
        self.fc1 = nn.Linear(input_size, hidden_size)
        self.fc2 = nn.Linear(hidden_size, output_size)

    def forward(self, x):
        assert x.is_cuda, "move the input to the GPU first"
        hidden = layer(x.contiguous(), self.fc1, activation="sigmoid")
        return logsumexp(layer(hidden, self.fc2))


batch_size = 16384
input_size = 2048
hidden_size = 4096
output_size = 1024


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, hidden_size, output_size]
