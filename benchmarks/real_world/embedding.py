"""An embedding lookup. Its backward pass adds rows atomically, since a token can appear twice."""

import torch
import triton
import triton.language as tl


@triton.jit
def embedding_forward_kernel(
    table_ptr, ids_ptr, out_ptr, n_tokens, dim: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
):
    tokens = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    ids = tl.load(ids_ptr + tokens, mask=tokens < n_tokens, other=0)
    mask = (tokens < n_tokens)[:, None] & (cols < dim)[None, :]
    rows = tl.load(table_ptr + ids[:, None] * dim + cols[None, :], mask=mask, other=0.0)
    tl.store(out_ptr + tokens[:, None] * dim + cols[None, :], rows, mask=mask)


@triton.jit
def embedding_backward_kernel(
    grad_out_ptr,
    grad_table_ptr,
    ids_ptr,
    n_tokens,
    padding_idx,
    dim: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    tokens = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    ids = tl.load(ids_ptr + tokens, mask=tokens < n_tokens, other=0)
    mask = ((tokens < n_tokens) & (ids != padding_idx))[:, None] & (cols < dim)[None, :]
    grad = tl.load(grad_out_ptr + tokens[:, None] * dim + cols[None, :], mask=mask, other=0.0)
    tl.atomic_add(grad_table_ptr + ids[:, None] * dim + cols[None, :], grad, mask=mask)


def _tiling(n_tokens, dim):
    block = triton.next_power_of_2(min(128, dim))
    return (triton.cdiv(n_tokens, block), triton.cdiv(dim, block)), block


class Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, ids, padding_idx=-1):
        flat = ids.contiguous().view(-1)
        dim = table.shape[1]
        out = torch.empty(flat.numel(), dim, device=ids.device, dtype=table.dtype)
        grid, block = _tiling(flat.numel(), dim)
        embedding_forward_kernel[grid](table, flat, out, flat.numel(), dim=dim, BLOCK_M=block, BLOCK_N=block)
        ctx.save_for_backward(flat, table)
        ctx.padding_idx = padding_idx
        return out.view(*ids.shape, dim)

    @staticmethod
    def backward(ctx, grad_out):
        flat, table = ctx.saved_tensors
        grad_table = torch.zeros_like(table)
        grid, block = _tiling(flat.numel(), table.shape[1])
        embedding_backward_kernel[grid](
            grad_out.contiguous(),
            grad_table,
            flat,
            flat.numel(),
            ctx.padding_idx,
            dim=table.shape[1],
            BLOCK_M=block,
            BLOCK_N=block,
        )
        return grad_table, None, None


def test_embedding():
    results = {}
    for vocab, dim, shape in [(11, 20, (3, 13)), (8192, 1024, (4, 2048))]:
        table = torch.randn(vocab, dim, device="cuda", requires_grad=True)
        out = Embedding.apply(table, torch.randint(0, vocab, shape, device="cuda"), 0)
        out.backward(torch.randn_like(out))
        results[f"vocab_{vocab}"] = (out, table.grad)
    return results


results = test_embedding()
