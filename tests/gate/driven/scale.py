import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, w_ptr, y_ptr, n, shift, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets, mask = tl.program_id(0) * n + columns, columns < n
    x = tl.load(x_ptr + offsets, mask, 0.0)
    tl.store(y_ptr + offsets, x * tl.load(w_ptr + columns, mask, 0.0) + shift, mask)


@triton.jit
def backward_kernel(dy_ptr, x_ptr, w_ptr, dx_ptr, dw_ptr, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * n + columns, columns < n
    dy = tl.load(dy_ptr + offsets, inside, 0.0)
    tl.store(dx_ptr + offsets, dy * tl.load(w_ptr + columns, inside, 0.0), inside)
    tl.atomic_add(dw_ptr + columns, dy * tl.load(x_ptr + offsets, inside, 0.0), inside)


@triton.jit
def spare_kernel(x_ptr):
    tl.store(x_ptr, 1.0)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, shift):
        assert x.is_cuda
        y = torch.empty_like(x)
        forward_kernel[(len(x),)](x, weight, y, len(weight), shift, triton.next_power_of_2(len(weight)))
        ctx.save_for_backward(x, weight)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        dx, dw = torch.empty_like(x), torch.zeros(len(weight), device="cuda", dtype=x.dtype)
        backward_kernel[(len(x),)](dy, x, weight, dx, dw, len(dw), triton.next_power_of_2(len(dw)))
        return dx, dw, None


scale = Scale.apply


class Layer(torch.nn.Module):
    def __init__(self, width, shift=0.5):
        super().__init__()
        self.weight, self.shift = torch.nn.Parameter(torch.ones(width)), shift

    def forward(self, x):
        return {"y": scale(x, self.weight, self.shift)}


def test_layer():
    return Layer(8).cuda()(torch.randn(2, 8, device="cuda"))


result = test_layer()
print(result["y"].sum())
