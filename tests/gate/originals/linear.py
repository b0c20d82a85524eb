import torch
import triton
import triton.language as tl


@triton.jit
def linear_kernel(x_ptr, w_ptr, b_ptr, s_ptr, y_ptr, M, N, K, stride_m, stride_k, BLOCK: tl.constexpr):
    tile = tl.program_id(0)
    tiles_n = tl.cdiv(N, BLOCK)
    rows = tile // tiles_n * BLOCK + tl.arange(0, BLOCK)
    cols = tile % tiles_n * BLOCK + tl.arange(0, BLOCK)
    acc = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        ks = start + tl.arange(0, BLOCK)
        x_ptrs = x_ptr + rows[:, None] * stride_m + ks[None, :] * stride_k
        x = tl.load(x_ptrs, (rows[:, None] < M) & (ks[None, :] < K), 0.0)
        w = tl.load(w_ptr + cols[None, :] * K + ks[:, None], (cols[None, :] < N) & (ks[:, None] < K), 0.0)
        acc = tl.dot(x, w, acc)
    acc += tl.load(b_ptr + cols, cols < N, 0.0)[None, :]
    acc *= tl.load(s_ptr + cols, cols < N, 0.0)[None, :]
    y = tl.where(acc > 0, acc, 0.1 * acc)
    tl.store(y_ptr + rows[:, None] * N + cols[None, :], y, (rows[:, None] < M) & (cols[None, :] < N))


def linear(x, weight, bias, scale):
    (M, K), N = x.shape, len(weight)
    y = torch.empty((M, N), device=x.device, dtype=x.dtype)
    tiles = triton.cdiv(M, 64) * triton.cdiv(N, 64)
    linear_kernel[(tiles,)](x, weight, bias, scale, y, M, N, K, *x.stride(), BLOCK=64)
    return y


class Model(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(outputs, inputs))
        self.bias = torch.nn.Parameter(torch.zeros(outputs))
        self.scale = torch.nn.Parameter(torch.ones(outputs))

    def forward(self, x):
        return linear(x, self.weight, self.bias, self.scale)
