"""Dropout and a residual sum. The mask is never stored: the backward pass draws it again from the seed."""

import torch
import triton
import triton.language as tl

BLOCK_SIZE = 128


@triton.jit
def _dropout_kernel(
    x_ptr, residual_ptr, out_ptr, n, p, seed, HAS_RESIDUAL: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    block_start = tl.program_id(axis=0) * BLOCK_SIZE
    offsets = block_start + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    out = tl.where(tl.rand(seed, offsets) > p, x / (1 - p), 0.0)
    if HAS_RESIDUAL:
        out += tl.load(residual_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, out, mask=mask)


def _launch(x, residual, p, seed):
    x = x.contiguous()
    out = torch.empty_like(x)
    n = x.numel()
    _dropout_kernel[(triton.cdiv(n, BLOCK_SIZE),)](
        x, residual, out, n, p, seed, residual is not None, BLOCK_SIZE
    )
    return out


class DropoutAdd(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, residual, p, seed):
        ctx.p, ctx.seed = p, seed
        return _launch(x, residual.contiguous(), p, seed)

    @staticmethod
    def backward(ctx, grad):
        return _launch(grad, None, ctx.p, ctx.seed), grad, None, None


def dropout_add(x, residual, p=0.1, seed=None):
    if seed is None:
        seed = int(torch.randint(2**31 - 1, ()))
    return DropoutAdd.apply(x, residual, p, seed)


def test_dropout_add():
    results = {}
    for shape, p in [((7, 53), 0.5), ((8, 1024, 1024), 0.1)]:
        x = torch.randn(shape, device="cuda", requires_grad=True)
        out = dropout_add(x, torch.randn(shape, device="cuda"), p, seed=123)
        out.backward(torch.ones_like(out))
        results[f"p_{p}"] = (out, x.grad)
    return results


results = test_dropout_add()
