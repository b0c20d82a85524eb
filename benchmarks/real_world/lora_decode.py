"""LoRA while decoding: every token names its own adapter, or -1 for none."""

import torch
import triton
import triton.language as tl


@triton.jit
def _shrink_kernel(
    x_ptr,
    a_ptr,
    out_ptr,
    adapter_ptr,
    rank,
    K,
    scaling,
    x_stride,
    a_adapter_stride,
    a_rank_stride,
    out_stride,
    BLOCK_R: tl.constexpr,
    BLOCK_K: tl.constexpr,
    SPLIT_K: tl.constexpr,
):
    split = tl.program_id(axis=0)
    token = tl.program_id(axis=1)
    adapter = tl.load(adapter_ptr + token)
    if adapter == -1:
        return
    ranks = tl.arange(0, BLOCK_R)
    a_ptr += adapter * a_adapter_stride
    acc = tl.zeros((BLOCK_R,), dtype=tl.float32)
    for k in range(0, K, BLOCK_K * SPLIT_K):
        cols = k + split * BLOCK_K + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + token * x_stride + cols, mask=cols < K, other=0.0).to(tl.float32)
        a = tl.load(
            a_ptr + ranks[:, None] * a_rank_stride + cols[None, :],
            mask=(ranks[:, None] < rank) & (cols[None, :] < K),
            other=0.0,
        )
        acc += tl.sum(x[None, :] * a, 1)
    if SPLIT_K == 1:
        tl.store(out_ptr + token * out_stride + ranks, acc * scaling, mask=ranks < rank)
    else:
        tl.atomic_add(out_ptr + token * out_stride + ranks, acc * scaling, mask=ranks < rank)


@triton.jit
def _expand_kernel(
    h_ptr,
    b_ptr,
    y_ptr,
    adapter_ptr,
    N,
    rank,
    h_stride,
    b_adapter_stride,
    b_row_stride,
    y_stride,
    BLOCK_N: tl.constexpr,
    BLOCK_R: tl.constexpr,
    ADD_INPUTS: tl.constexpr,
):
    token = tl.program_id(axis=1)
    adapter = tl.load(adapter_ptr + token)
    if adapter == -1:
        return
    ranks = tl.arange(0, BLOCK_R)
    cols = tl.program_id(axis=0) * BLOCK_N + tl.arange(0, BLOCK_N)
    h = tl.load(h_ptr + token * h_stride + ranks, mask=ranks < rank, other=0)
    b = tl.load(
        b_ptr + adapter * b_adapter_stride + cols[:, None] * b_row_stride + ranks[None, :],
        mask=(cols[:, None] < N) & (ranks[None, :] < rank),
        other=0.0,
    )
    update = tl.sum(h[None, :] * b, 1)
    if ADD_INPUTS:
        update += tl.load(y_ptr + token * y_stride + cols, mask=cols < N)
    tl.store(y_ptr + token * y_stride + cols, update, mask=cols < N)


def shrink_config(batch):
    return {"BLOCK_K": 256, "SPLIT_K": 8 if batch < 128 else 1, "num_warps": 8}


@torch.inference_mode()
def add_lora(y, x, lora_a, lora_b, adapters, scaling=1.0):
    """y += scaling * x A^T B^T, with A of shape (adapters, rank, in) and B of shape (adapters, out, rank)."""
    assert x.dtype == lora_a.dtype and x.is_contiguous() and lora_a.is_contiguous() and lora_b.is_contiguous()
    batch = x.size(0)
    _, rank, K = lora_a.shape
    N = lora_b.size(1)
    BLOCK_R = triton.next_power_of_2(rank)
    hidden = torch.zeros((batch, rank), dtype=torch.float32, device=x.device)
    _shrink_kernel[lambda META: (META["SPLIT_K"], batch)](
        x,
        lora_a,
        hidden,
        adapters,
        rank,
        K,
        scaling,
        x.stride(0),
        lora_a.stride(0),
        lora_a.stride(1),
        hidden.stride(0),
        BLOCK_R=BLOCK_R,
        **shrink_config(batch),
    )
    _expand_kernel[(triton.cdiv(N, 256), batch)](
        hidden,
        lora_b,
        y,
        adapters,
        N,
        rank,
        hidden.stride(0),
        lora_b.stride(0),
        lora_b.stride(1),
        y.stride(0),
        BLOCK_N=256,
        BLOCK_R=BLOCK_R,
        ADD_INPUTS=True,
    )


def test_add_lora():
    results = {}
    for batch, K, N, rank in [(5, 300, 70, 6), (256, 4096, 4096, 16)]:
        x = torch.randn(batch, K, dtype=torch.float16, device="cuda")
        y = torch.randn(batch, N, dtype=torch.float16, device="cuda")
        lora_a = torch.randn(4, rank, K, dtype=torch.float16, device="cuda") * K**-0.5
        lora_b = torch.randn(4, N, rank, dtype=torch.float16, device="cuda")
        adapters = torch.arange(batch, device="cuda") % 5 - 1
        add_lora(y, x, lora_a, lora_b, adapters, scaling=0.5)
        results[f"batch_{batch}"] = y
    return results


results = test_add_lora()
