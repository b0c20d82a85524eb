"""RMS normalisation with a backward pass, one row to a program."""

import math

import torch
import triton
import triton.language as tl

MAX_FUSED_SIZE = 65536


def launch_settings(width):
    block = triton.next_power_of_2(width)
    if block > MAX_FUSED_SIZE:
        raise RuntimeError(f"a row of {width} elements does not fit one block")
    warps = 4
    if block >= 8192:
        warps = 16
    elif block >= 2048:
        warps = 8
    return block, warps


@triton.jit
def _rms_norm_forward(Y, y_stride, X, x_stride, W, RSTD, n_cols, eps, offset, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    X += row * x_stride
    Y += row * y_stride

    x = tl.load(X + cols, mask=mask, other=0.0).to(tl.float32)
    w = tl.load(W + cols, mask=mask, other=0.0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x, axis=0) / n_cols + eps)
    tl.store(RSTD + row, rstd)  # kept for the backward pass
    tl.store(Y + cols, x * rstd * (offset + w), mask=mask)


@triton.jit
def _rms_norm_backward(
    DY, DX, X, stride, W, RSTD, DW, n_rows, n_cols, offset, rows_per_program, BLOCK_SIZE: tl.constexpr
):
    pid = tl.program_id(0)
    first = pid * rows_per_program
    last = tl.minimum(first + rows_per_program, n_rows)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols

    w = tl.load(W + cols, mask=mask, other=0.0).to(tl.float32) + offset
    dw = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for row in range(first, last):
        dy = tl.load(DY + row * stride + cols, mask=mask, other=0.0).to(tl.float32)
        x = tl.load(X + row * stride + cols, mask=mask, other=0.0).to(tl.float32)
        rstd = tl.load(RSTD + row)
        normed = x * rstd
        scaled = dy * w
        dx = rstd * (scaled - normed * tl.sum(scaled * normed, axis=0) / n_cols)
        dw += dy * normed
        tl.store(DX + row * stride + cols, dx, mask=mask)
    tl.store(DW + pid * n_cols + cols, dw, mask=mask)


class RMSNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps, offset):
        shape = x.shape
        x = x.contiguous().view(-1, shape[-1])
        n_rows, n_cols = x.shape
        BLOCK_SIZE, num_warps = launch_settings(n_cols)
        y = torch.empty((n_rows, n_cols), dtype=x.dtype, device=x.device)
        rstd = torch.empty(n_rows, dtype=torch.float32, device=x.device)
        _rms_norm_forward[(n_rows,)](
            y,
            y.stride(0),
            x,
            x.stride(0),
            weight,
            rstd,
            n_cols,
            eps,
            offset,
            BLOCK_SIZE=BLOCK_SIZE,
            num_warps=num_warps,
        )
        ctx.offset = offset
        ctx.BLOCK_SIZE = BLOCK_SIZE
        ctx.num_warps = num_warps
        ctx.save_for_backward(x, weight, rstd)
        return y.view(*shape)

    @staticmethod
    def backward(ctx, dy):
        x, weight, rstd = ctx.saved_tensors
        shape = dy.shape
        dy = dy.contiguous().view(-1, shape[-1])
        n_rows, n_cols = dy.shape
        sm_count = torch.cuda.get_device_properties(x.device).multi_processor_count
        dx = torch.zeros_like(x)
        partial_dw = torch.empty((sm_count, n_cols), dtype=torch.float32, device=x.device)
        _rms_norm_backward[(sm_count,)](
            dy,
            dx,
            x,
            x.stride(0),
            weight,
            rstd,
            partial_dw,
            n_rows,
            n_cols,
            ctx.offset,
            math.ceil(n_rows / sm_count),
            BLOCK_SIZE=ctx.BLOCK_SIZE,
            num_warps=ctx.num_warps,
        )
        return dx.view(*shape), partial_dw.sum(dim=0).to(weight.dtype), None, None


def rms_norm(x, weight, eps=1e-6, offset=0.0):
    return RMSNormFunction.apply(x, weight, eps, offset)


def test_rms_norm():
    results = {}
    cases = {"ragged": ((3, 7, 100), torch.float32, 1.0), "llama": ((2, 1024, 4096), torch.float16, 0.0)}
    for name, (shape, dtype, offset) in cases.items():
        x = torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)
        weight = torch.randn(shape[-1], dtype=dtype, device="cuda", requires_grad=True)
        y = rms_norm(x, weight, offset=offset)
        y.backward(torch.randn_like(y))
        results[name] = (y, x.grad, weight.grad)
    return results


results = test_rms_norm()
