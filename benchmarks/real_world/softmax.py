"""Softmax along any dimension, as an operator library would register it."""

import logging

import torch
import triton
import triton.language as tl

logger = logging.getLogger(__name__)


def block_n(args):
    return triton.next_power_of_2(args["N"])


def warps_for_row(args):
    if args["N"] <= 1024:
        return 4
    return 8 if args["N"] <= 2048 else 16


@triton.autotune(configs=[triton.Config({"BLOCK_M": m}) for m in (1, 2, 4, 8)], key=["M", "N"])
@triton.heuristics(values={"BLOCK_N": block_n, "num_warps": warps_for_row})
@triton.jit
def softmax_kernel(output_ptr, input_ptr, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    m_offset = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    n_offset = tl.arange(0, BLOCK_N)
    offset = m_offset[:, None] * N * K + n_offset[None, :] * K + tl.program_id(1)
    mask = (m_offset[:, None] < M) & (n_offset[None, :] < N)
    x = tl.load(input_ptr + offset, mask=mask, other=-float("inf")).to(tl.float32)
    numerator = tl.exp(x - tl.max(x, axis=1)[:, None])
    tl.store(output_ptr + offset, numerator / tl.sum(numerator, axis=1)[:, None], mask=mask)


@triton.heuristics(values={"BLOCK_N": block_n, "num_warps": warps_for_row})
@triton.jit
def softmax_backward_kernel(out_ptr, out_grad_ptr, in_grad_ptr, N, K, BLOCK_N: tl.constexpr):
    n_offset = tl.arange(0, BLOCK_N)
    offset = tl.program_id(0) * N * K + n_offset * K + tl.program_id(1)
    out = tl.load(out_ptr + offset, mask=n_offset < N).to(tl.float32)
    out_grad = tl.load(out_grad_ptr + offset, mask=n_offset < N).to(tl.float32)
    tl.store(in_grad_ptr + offset, out * (out_grad - tl.sum(out * out_grad, 0)), mask=n_offset < N)


def split_at(shape, dim):
    return shape[:dim].numel(), shape[dim], shape[dim + 1 :].numel()


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, dim):
        logger.debug("softmax forward")
        assert -x.ndim <= dim < x.ndim, "invalid dim"
        ctx.dim = dim % x.ndim
        M, N, K = split_at(x.shape, ctx.dim)
        x = x.contiguous()
        out = torch.empty_like(x)
        with torch.cuda.device(x.device):
            softmax_kernel[lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), K)](out, x, M, N, K)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx, out_grad):
        logger.debug("softmax backward")
        (out,) = ctx.saved_tensors
        M, N, K = split_at(out.shape, ctx.dim)
        in_grad = torch.empty_like(out)
        with torch.cuda.device(out.device):
            softmax_backward_kernel[(M, K)](out, out_grad.contiguous(), in_grad, N, K)
        return in_grad, None


def softmax(x, dim=-1):
    return Softmax.apply(x, dim)


def test_softmax():
    results = {}
    for shape, dim, dtype in [((5, 19, 3), 1, torch.float32), ((8, 1024, 1024), -1, torch.float16)]:
        x = torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)
        out = softmax(x, dim)
        out.backward(torch.randn_like(out))
        results[f"dim_{dim}"] = (out, x.grad)
    return results


results = test_softmax()
