import torch
import triton
import triton.language as tl


@triton.jit
def loss_kernel(x_ptr, y_ptr, total_ptr, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gap = tl.load(x_ptr + offsets, offsets < count, 0.0) - tl.load(y_ptr + offsets, offsets < count, 0.0)
    tl.atomic_add(total_ptr, tl.sum(gap * tl.abs(gap)) / count)


class Model(torch.nn.Module):
    def forward(self, x, y):
        total, count = x.new_zeros(()), len(x)
        loss_kernel[(triton.cdiv(count, 1024),)](x.contiguous(), y.contiguous(), total, count, BLOCK=1024)
        return total


def get_inputs():
    return [torch.rand(4096), torch.rand(4096)]
