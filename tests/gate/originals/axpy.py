import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 1024}), triton.Config({"BLOCK": 512})], [], restore_value=["y_ptr"])
@triton.jit
def axpy_kernel(x_ptr, y_ptr, alpha, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < count
    y = tl.load(y_ptr + offsets, mask) + alpha * tl.load(x_ptr + offsets, mask)
    tl.store(y_ptr + offsets, y, mask)


def axpy(x, y, alpha):
    count = y.numel()
    axpy_kernel[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](x, y, alpha, count)
    return y


def get_inputs():
    return [torch.rand(4096), torch.rand(4096), 0.3]
