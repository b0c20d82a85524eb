"""out = scaling_factor * sum((x @ W^T) / 2, dim=1)"""

import math

import torch
import triton
import triton.language as tl
from torch import nn

BM = 128
BN = 64
BK = 32
SUM_BLOCK = 1024


@triton.jit
def _matmul_nt(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for i in range(tl.cdiv(K, BK)):
        rk = i * BK + tl.arange(0, BK)
        a = tl.load(A + rm[:, None] * K + rk[None, :], mask=(rm[:, None] < M) & (rk[None, :] < K), other=0.0)
        b = tl.load(B + rn[:, None] * K + rk[None, :], mask=(rn[:, None] < N) & (rk[None, :] < K), other=0.0)
        acc = tl.dot(a, tl.trans(b), acc)
    tl.store(C + rm[:, None] * N + rn[None, :], acc, mask=(rm[:, None] < M) & (rn[None, :] < N))


@triton.jit
def _halve_sum_scale(C, Out, N, scale, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    partial = tl.zeros((BLOCK,), dtype=tl.float32)
    for start in range(0, N, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        partial += tl.load(C + row * N + cols, mask=cols < N, other=0.0).to(tl.float32) / 2
    tl.store(Out + row, tl.sum(partial, axis=0) * scale)


class Model(nn.Module):
    def __init__(self, input_size, hidden_size, scaling_factor):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(hidden_size, input_size))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        self.scaling_factor = scaling_factor

    def forward(self, x):
        x = x.contiguous()
        M, K = x.shape
        N = self.weight.shape[0]

        prod = torch.empty(M, N, device="cuda", dtype=x.dtype)
        _matmul_nt[(triton.cdiv(M, BM), triton.cdiv(N, BN))](x, self.weight, prod, M, N, K, BM, BN, BK)

        out = torch.zeros(M, 1, device="cuda", dtype=x.dtype)
        _halve_sum_scale[(M,)](prod, out, N, self.scaling_factor, SUM_BLOCK)
        return out


batch_size = 1024
input_size = 8192
hidden_size = 8192
scaling_factor = 1.5


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, hidden_size, scaling_factor]
