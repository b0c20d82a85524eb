"""Linear + dropout + softmax, for inference: dropout passes its input through."""

import torch
import torch.nn as nn
import triton
import triton.language as tl

M_TILE = 64
N_TILE = 64
K_TILE = 64
SOFTMAX_TILE = 2048


@triton.jit
def scores_kernel(
    features,
    weights,
    biases,
    scores,
    M,
    N,
    K,
    features_stride,
    weights_stride,
    M_TILE: tl.constexpr,
    N_TILE: tl.constexpr,
    K_TILE: tl.constexpr,
):
    m_range = tl.arange(0, M_TILE) + M_TILE * tl.program_id(0)
    n_range = tl.arange(0, N_TILE) + N_TILE * tl.program_id(1)
    running = tl.full((M_TILE, N_TILE), 0.0, dtype=tl.float32)
    for k_index in range(tl.cdiv(K, K_TILE)):
        k_range = tl.arange(0, K_TILE) + K_TILE * k_index
        f = tl.load(
            features + tl.expand_dims(m_range, 1) * features_stride + tl.expand_dims(k_range, 0),
            mask=tl.expand_dims(m_range < M, 1) & tl.expand_dims(k_range < K, 0),
            other=0.0,
        )
        w = tl.load(
            weights + tl.expand_dims(n_range, 0) * weights_stride + tl.expand_dims(k_range, 1),
            mask=tl.expand_dims(n_range < N, 0) & tl.expand_dims(k_range < K, 1),
            other=0.0,
        )
        running = tl.dot(f, w, running)
    running += tl.expand_dims(tl.load(biases + n_range, mask=n_range < N, other=0.0), 0)
    tl.store(
        scores + tl.expand_dims(m_range, 1) * N + tl.expand_dims(n_range, 0),
        running,
        mask=tl.expand_dims(m_range < M, 1) & tl.expand_dims(n_range < N, 0),
    )


@triton.jit
def softmax_kernel(scores, probabilities, N, TILE: tl.constexpr):
    scores += tl.program_id(0) * N
    probabilities += tl.program_id(0) * N
    tiles = tl.cdiv(N, TILE)

    largest = tl.full((TILE,), float("-inf"), dtype=tl.float32)
    for t in range(tiles):
        n_range = t * TILE + tl.arange(0, TILE)
        s = tl.load(scores + n_range, mask=n_range < N, other=float("-inf")).to(tl.float32)
        largest = tl.maximum(largest, s)
    row_max = tl.max(largest, axis=0)

    exps = tl.zeros((TILE,), dtype=tl.float32)
    for t in range(tiles):
        n_range = t * TILE + tl.arange(0, TILE)
        s = tl.load(scores + n_range, mask=n_range < N, other=float("-inf")).to(tl.float32)
        exps += tl.exp(s - row_max)
    row_sum = tl.sum(exps, axis=0)

    for t in range(tiles):
        n_range = t * TILE + tl.arange(0, TILE)
        s = tl.load(scores + n_range, mask=n_range < N, other=float("-inf")).to(tl.float32)
        tl.store(probabilities + n_range, tl.exp(s - row_max) / row_sum, mask=n_range < N)


def kernel_function(features, weights, biases):
    assert features.is_cuda, "features must live on the GPU"
    features = features.contiguous()
    M, K = features.shape
    N = weights.shape[0]
    scores = torch.empty((M, N), dtype=features.dtype, device="cuda")
    probabilities = torch.zeros_like(scores)

    scores_kernel[(triton.cdiv(M, M_TILE), triton.cdiv(N, N_TILE))](
        features,
        weights,
        biases,
        scores,
        M,
        N,
        K,
        features.stride(0),
        weights.stride(0),
        M_TILE,
        N_TILE,
        K_TILE,
    )
    softmax_kernel[(M,)](scores, probabilities, N, SOFTMAX_TILE, num_warps=8)
    return probabilities


class Model(nn.Module):
    def __init__(self, in_features, out_features, dropout_p):
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.dropout_p = dropout_p

    def forward(self, x):
        return kernel_function(x, self.matmul.weight, self.matmul.bias)


batch_size = 128
in_features = 16384
out_features = 16384
dropout_p = 0.2


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, dropout_p]
