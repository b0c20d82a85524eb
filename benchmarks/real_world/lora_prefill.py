"""LoRA over prompts: a matrix product for each run of tokens that share an adapter."""

import torch
import triton
import triton.language as tl


@triton.jit
def _segment_matmul_kernel(
    x_ptr,
    w_ptr,
    out_ptr,
    starts_ptr,
    lengths_ptr,
    adapters_ptr,
    N,
    K,
    scaling,
    x_stride,
    w_adapter_stride,
    w_row_stride,
    out_stride,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    EVEN_K: tl.constexpr,
    ACCUMULATE: tl.constexpr,
):
    segment = tl.program_id(axis=1)
    tiles_n = tl.cdiv(N, BLOCK_N)
    pid_m = tl.program_id(axis=0) // tiles_n
    pid_n = tl.program_id(axis=0) % tiles_n
    M = tl.load(lengths_ptr + segment)
    if pid_m * BLOCK_M >= M:
        return
    start = tl.load(starts_ptr + segment)
    adapter = tl.load(adapters_ptr + segment)

    rows = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    cols = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    steps = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + (start + rows % M)[:, None] * x_stride + steps[None, :]
    w_ptrs = w_ptr + adapter * w_adapter_stride + (cols % N)[None, :] * w_row_stride + steps[:, None]
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.cdiv(K, BLOCK_K)):
        if EVEN_K:
            x = tl.load(x_ptrs)
            w = tl.load(w_ptrs)
        else:
            x = tl.load(x_ptrs, mask=steps[None, :] < K - k * BLOCK_K, other=0)
            w = tl.load(w_ptrs, mask=steps[:, None] < K - k * BLOCK_K, other=0)
        acc += tl.dot(x, w)
        x_ptrs += BLOCK_K
        w_ptrs += BLOCK_K

    out_ptrs = out_ptr + (start + rows)[:, None] * out_stride + cols[None, :]
    mask = (rows[:, None] < M) & (cols[None, :] < N)
    result = (acc * scaling).to(out_ptr.dtype.element_ty)
    if ACCUMULATE:
        result += tl.load(out_ptrs, mask=mask)
    tl.store(out_ptrs, result, mask=mask)


def segment_matmul(x, weights, out, starts, lengths, adapters, max_length, scaling=1.0, accumulate=False):
    _, N, K = weights.shape
    BLOCK_M = 32
    BLOCK_N = min(64, triton.next_power_of_2(N))
    BLOCK_K = 32
    EVEN_K = K % BLOCK_K == 0
    grid = (triton.cdiv(max_length, BLOCK_M) * triton.cdiv(N, BLOCK_N), lengths.numel())
    _segment_matmul_kernel[grid](
        x,
        weights,
        out,
        starts,
        lengths,
        adapters,
        N,
        K,
        scaling,
        x.stride(0),
        weights.stride(0),
        weights.stride(1),
        out.stride(0),
        BLOCK_M,
        BLOCK_N,
        BLOCK_K,
        EVEN_K,
        accumulate,
    )


def add_lora(y, x, lora_a, lora_b, lengths, adapters, scaling):
    starts = lengths.cumsum(0) - lengths
    max_length = lengths.max().item()
    hidden = torch.zeros(x.shape[0], lora_a.shape[1], dtype=x.dtype, device=x.device)
    segment_matmul(x, lora_a, hidden, starts, lengths, adapters, max_length, scaling)
    segment_matmul(hidden, lora_b, y, starts, lengths, adapters, max_length, accumulate=True)
    return y


def test_add_lora():
    results = {}
    for lengths, K, N, rank in [([3, 41, 10], 72, 50, 8), ([1024, 512, 300, 212], 4096, 4096, 16)]:
        x = torch.randn(sum(lengths), K, dtype=torch.float16, device="cuda")
        y = torch.randn(sum(lengths), N, dtype=torch.float16, device="cuda")
        lora_a = torch.randn(3, rank, K, dtype=torch.float16, device="cuda") * K**-0.5
        lora_b = torch.randn(3, N, rank, dtype=torch.float16, device="cuda")
        adapters = torch.randint(0, 3, (len(lengths),), device="cuda")
        results[f"rank_{rank}"] = add_lora(y, x, lora_a, lora_b, torch.tensor(lengths).cuda(), adapters, 2.0)
    return results


results = test_add_lora()
