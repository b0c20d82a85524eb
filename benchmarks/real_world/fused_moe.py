"""A mixture-of-experts MLP. Tokens are sorted by expert and padded, so that each tile has one expert."""

from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def expert_matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    routing_weights_ptr,
    sorted_ids_ptr,
    expert_ids_ptr,
    N,
    K,
    num_slots,
    num_valid,
    stride_am,
    stride_ak,
    stride_be,
    stride_bn,
    stride_bk,
    stride_cm,
    stride_cn,
    BLOCK_SIZE_M: tl.constexpr,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr,
    GROUP_SIZE_M: tl.constexpr,
    APPLY_WEIGHT: tl.constexpr,
    top_k: tl.constexpr,
    compute_type: tl.constexpr,
):
    pid = tl.program_id(axis=0)
    tiles_m = tl.cdiv(num_slots, BLOCK_SIZE_M)
    tiles_n = tl.cdiv(N, BLOCK_SIZE_N)
    first_m = pid // (GROUP_SIZE_M * tiles_n) * GROUP_SIZE_M
    height = min(tiles_m - first_m, GROUP_SIZE_M)
    pid_m = first_m + pid % (GROUP_SIZE_M * tiles_n) % height
    pid_n = pid % (GROUP_SIZE_M * tiles_n) // height

    tokens = tl.load(sorted_ids_ptr + pid_m * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M))
    token_mask = tokens < num_valid
    expert = tl.load(expert_ids_ptr + pid_m).to(tl.int64)
    offs_bn = (pid_n * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)) % N
    offs_k = tl.arange(0, BLOCK_SIZE_K)
    a_ptrs = a_ptr + tokens[:, None] // top_k * stride_am + offs_k[None, :] * stride_ak
    b_ptrs = b_ptr + expert * stride_be + offs_k[:, None] * stride_bk + offs_bn[None, :] * stride_bn

    acc = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), dtype=tl.float32)
    for k in range(0, tl.cdiv(K, BLOCK_SIZE_K)):
        left = K - k * BLOCK_SIZE_K
        a = tl.load(a_ptrs, mask=token_mask[:, None] & (offs_k[None, :] < left), other=0.0)
        b = tl.load(b_ptrs, mask=offs_k[:, None] < left, other=0.0)
        acc += tl.dot(a, b)
        a_ptrs += BLOCK_SIZE_K * stride_ak
        b_ptrs += BLOCK_SIZE_K * stride_bk

    if APPLY_WEIGHT:
        acc = acc * tl.load(routing_weights_ptr + tokens, mask=token_mask, other=0)[:, None]
    offs_cn = pid_n * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)
    c_ptrs = c_ptr + tokens[:, None] * stride_cm + offs_cn[None, :] * stride_cn
    tl.store(c_ptrs, acc.to(compute_type), mask=token_mask[:, None] & (offs_cn[None, :] < N))


@triton.jit
def silu_and_mul_kernel(out_ptr, in_ptr, d, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    gate = tl.load(in_ptr + row * 2 * d + cols, mask=cols < d).to(tl.float32)
    up = tl.load(in_ptr + row * 2 * d + d + cols, mask=cols < d).to(tl.float32)
    tl.store(out_ptr + row * d + cols, gate * tl.sigmoid(gate) * up, mask=cols < d)


def default_config(num_tokens: int, num_experts: int) -> dict[str, Any]:
    if num_tokens <= num_experts:
        return {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}
    return {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 8}


def sort_by_expert(topk_ids: torch.Tensor, block: int, num_experts: int):
    flat = topk_ids.flatten().long()
    counts = torch.bincount(flat, minlength=num_experts)
    tiles = (counts + block - 1) // block
    order = flat.argsort(stable=True)
    padding_before = (tiles * block - counts).cumsum(0) - (tiles * block - counts)
    places = torch.arange(flat.numel(), device=flat.device) + padding_before[flat[order]]
    sorted_ids = torch.full((int(tiles.sum()) * block,), flat.numel(), dtype=torch.int32, device=flat.device)
    sorted_ids[places] = order.int()
    return sorted_ids, torch.repeat_interleave(tiles).int()


def expert_matmul(A, B, C, routing_weights, sorted_ids, expert_ids, apply_weight, top_k, config) -> None:
    def grid(META):
        return (
            triton.cdiv(sorted_ids.shape[0], META["BLOCK_SIZE_M"])
            * triton.cdiv(B.shape[1], META["BLOCK_SIZE_N"]),
        )

    expert_matmul_kernel[grid](
        A,
        B,
        C,
        routing_weights,
        sorted_ids,
        expert_ids,
        B.shape[1],
        B.shape[2],
        sorted_ids.shape[0],
        routing_weights.numel(),
        A.stride(0),
        A.stride(1),
        B.stride(0),
        B.stride(1),
        B.stride(2),
        C.stride(0),
        C.stride(1),
        APPLY_WEIGHT=apply_weight,
        top_k=top_k,
        compute_type=tl.bfloat16 if A.dtype == torch.bfloat16 else tl.float16,
        **config,
    )


def fused_experts(hidden, w1, w2, topk_weights, topk_ids):
    num_tokens, top_k = topk_ids.shape
    num_experts, hidden_size, d = w2.shape
    config = default_config(num_tokens, num_experts)
    sorted_ids, expert_ids = sort_by_expert(topk_ids, config["BLOCK_SIZE_M"], num_experts)
    gate_up = torch.empty((num_tokens * top_k, 2 * d), device=hidden.device, dtype=hidden.dtype)
    activated = torch.empty((num_tokens * top_k, d), device=hidden.device, dtype=hidden.dtype)
    down = torch.empty((num_tokens * top_k, hidden_size), device=hidden.device, dtype=hidden.dtype)

    expert_matmul(hidden, w1, gate_up, topk_weights, sorted_ids, expert_ids, False, top_k, config)
    silu_and_mul_kernel[(num_tokens * top_k, triton.cdiv(d, 1024))](activated, gate_up, d, BLOCK_SIZE=1024)
    expert_matmul(activated, w2, down, topk_weights, sorted_ids, expert_ids, True, 1, config)
    return down.view(num_tokens, top_k, hidden_size).sum(dim=1)
