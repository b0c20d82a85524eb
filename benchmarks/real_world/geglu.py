"""GeGLU with the tanh approximation, one row to a program."""

import functools

import torch
import triton
import triton.language as tl

try:
    from triton.language.extra.cuda.libdevice import tanh
except ModuleNotFoundError:
    from triton.language.math import tanh


def ensure_contiguous(function):
    @functools.wraps(function)
    def wrapper(ctx, *args):
        return function(ctx, *(arg.contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args))

    return wrapper


def calculate_settings(n):
    BLOCK_SIZE = triton.next_power_of_2(n)
    return BLOCK_SIZE, 32 if BLOCK_SIZE >= 32768 else 16 if BLOCK_SIZE >= 8192 else 4


@triton.jit
def _geglu_forward_kernel(a, b, c, stride, n_cols: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    gate = tl.load(a + row * stride + cols, mask=mask, other=0).to(tl.float32)
    up = tl.load(b + row * stride + cols, mask=mask, other=0)
    inner = 0.7978845608028654 * (gate + 0.044715 * gate * gate * gate)
    tl.store(c + row * stride + cols, 0.5 * gate * (1 + tanh(inner)) * up, mask=mask)


@triton.jit
def _geglu_backward_kernel(dc, a, b, stride, n_cols: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    dc += row * stride
    a += row * stride
    b += row * stride
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    grad = tl.load(dc + cols, mask=mask, other=0).to(tl.float32)
    gate = tl.load(a + cols, mask=mask, other=0).to(tl.float32)
    up = tl.load(b + cols, mask=mask, other=0)

    t = tanh(0.7978845608028654 * (gate + 0.044715 * gate * gate * gate))
    slope = 0.5 * (1 + t) + 0.5 * gate * (1 - t * t) * 0.7978845608028654 * (1 + 0.134145 * gate * gate)
    # The gradients overwrite the saved inputs, to save memory.
    tl.store(a + cols, grad * up * slope, mask=mask)
    tl.store(b + cols, grad * 0.5 * gate * (1 + t), mask=mask)


class GeGLUFunction(torch.autograd.Function):
    @staticmethod
    @ensure_contiguous
    def forward(ctx, a, b):
        n_cols = a.shape[-1]
        c = torch.empty_like(a)
        BLOCK_SIZE, num_warps = calculate_settings(n_cols)
        _geglu_forward_kernel[(a.numel() // n_cols,)](
            a, b, c, n_cols, n_cols=n_cols, BLOCK_SIZE=BLOCK_SIZE, num_warps=num_warps
        )
        ctx.save_for_backward(a, b)
        return c

    @staticmethod
    @ensure_contiguous
    def backward(ctx, dc):
        a, b = ctx.saved_tensors
        n_cols = a.shape[-1]
        BLOCK_SIZE, num_warps = calculate_settings(n_cols)
        _geglu_backward_kernel[(a.numel() // n_cols,)](
            dc, a, b, n_cols, n_cols=n_cols, BLOCK_SIZE=BLOCK_SIZE, num_warps=num_warps
        )
        return a, b


def test_geglu():
    results = {}
    for shape, dtype in [((2, 3, 45), torch.float32), ((1, 512, 14336), torch.bfloat16)]:
        a = torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)
        b = torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)
        c = GeGLUFunction.apply(a.clone(), b.clone())
        results[str(dtype)] = (c, *torch.autograd.grad(c, (a, b), torch.randn_like(c)))
    return results


results = test_geglu()
