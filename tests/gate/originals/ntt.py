import torch
import triton
import triton.language as tl


@triton.jit
def ntt_kernel(x_ptr, roots_ptr, y_ptr, PRIME: tl.constexpr, POINTS: tl.constexpr):
    points = tl.arange(0, POINTS)
    x = tl.load(x_ptr + tl.program_id(0) * POINTS + points).to(tl.int64)
    roots = tl.load(roots_ptr + points[:, None] * points[None, :] % POINTS).to(tl.int64)
    y = tl.sum(roots * x[None, :] % PRIME, 1) % PRIME
    tl.store(y_ptr + tl.program_id(0) * POINTS + points, y)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.prime = prime = 998244353
        roots = [pow(3, (prime - 1) // 8 * power, prime) for power in range(8)]
        self.register_buffer("roots", torch.tensor(roots, dtype=torch.int32))

    def forward(self, x):
        y = x.new_empty(x.shape)
        ntt_kernel[(len(x),)](x.contiguous(), self.roots, y, PRIME=self.prime, POINTS=8)
        return y
