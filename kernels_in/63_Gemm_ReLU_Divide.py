import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def linear_relu_div(x_ptr, w_ptr, b_ptr, o_ptr, M, N, K, divisor):
    BM: tl.constexpr = 64
    BN: tl.constexpr = 64
    BK: tl.constexpr = 32

    om = tl.program_id(0) * BM + tl.arange(0, BM)
    on = tl.program_id(1) * BN + tl.arange(0, BN)

    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, K, BK):
        ok = k + tl.arange(0, BK)
        x = tl.load(
            x_ptr + om[:, None] * K + ok[None, :], mask=(om[:, None] < M) & (ok[None, :] < K), other=0.0
        )
        w = tl.load(
            w_ptr + on[None, :] * K + ok[:, None], mask=(on[None, :] < N) & (ok[:, None] < K), other=0.0
        )
        acc += tl.dot(x, w)

    acc += tl.load(b_ptr + on, mask=on < N, other=0.0)[None, :]
    acc = tl.maximum(acc, 0.0) / divisor
    tl.store(o_ptr + om[:, None] * N + on[None, :], acc, mask=(om[:, None] < M) & (on[None, :] < N))


class Model(nn.Module):
    def __init__(self, in_features, out_features, divisor):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)
        self.divisor = divisor

    def forward(self, x):
        x = x.contiguous()
        M, K = x.shape
        N = self.linear.out_features
        out = torch.zeros(M, N, device="cuda", dtype=x.dtype)
        # one program for each 64 x 64 tile
        linear_relu_div[((M + 63) // 64, (N + 63) // 64)](
            x, self.linear.weight, self.linear.bias, out, M, N, K, self.divisor
        )
        torch.cuda.synchronize()
        return out


batch_size = 1024
in_features = 8192
out_features = 8192
divisor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, divisor]
