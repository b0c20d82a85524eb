"""Picks each token's experts from the router's logits, and counts the tokens that each expert gets."""

import torch
import triton
import triton.language as tl


@triton.jit
def topk_softmax_kernel(
    logits_ptr,
    weights_ptr,
    ids_ptr,
    num_experts,
    TOP_K: tl.constexpr,
    RENORMALIZE: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    token = tl.program_id(0)
    experts = tl.arange(0, BLOCK_E)
    logits = tl.load(
        logits_ptr + token * num_experts + experts, mask=experts < num_experts, other=-float("inf")
    )
    scores = tl.exp(logits - tl.max(logits, axis=0))
    scores = scores / tl.sum(scores, axis=0)

    ranks = tl.arange(0, BLOCK_K)
    weights = tl.zeros([BLOCK_K], dtype=tl.float32)
    ids = tl.zeros([BLOCK_K], dtype=tl.int32)
    for rank in tl.static_range(TOP_K):
        best = tl.argmax(scores, axis=0)
        weights = tl.where(ranks == rank, tl.max(scores, axis=0), weights)
        ids = tl.where(ranks == rank, best, ids)
        scores = tl.where(experts == best, -1.0, scores)
    if RENORMALIZE:
        weights = weights / tl.sum(weights, axis=0)
    tl.store(weights_ptr + token * TOP_K + ranks, weights, mask=ranks < TOP_K)
    tl.store(ids_ptr + token * TOP_K + ranks, ids, mask=ranks < TOP_K)


@triton.jit
def count_tokens_kernel(ids_ptr, counts_ptr, numel, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ids = tl.load(ids_ptr + offsets, mask=offsets < numel)
    tl.atomic_add(counts_ptr + ids, 1, mask=offsets < numel)


def route(logits, top_k, renormalize=True):
    num_tokens, num_experts = logits.shape
    logits = logits.float().contiguous()
    weights = torch.empty(num_tokens, top_k, dtype=torch.float32, device=logits.device)
    ids = torch.empty(num_tokens, top_k, dtype=torch.int32, device=logits.device)
    counts = torch.zeros(num_experts, dtype=torch.int32, device=logits.device)
    topk_softmax_kernel[(num_tokens,)](
        logits,
        weights,
        ids,
        num_experts,
        top_k,
        renormalize,
        triton.next_power_of_2(num_experts),
        triton.next_power_of_2(top_k),
    )
    count_tokens_kernel[(triton.cdiv(ids.numel(), 256),)](ids, counts, ids.numel(), BLOCK=256)
    return weights, ids, counts


def main():
    if not torch.cuda.is_available():
        raise SystemExit("this example needs a GPU")
    for tokens, experts, top_k in [(19, 6, 3), (16384, 64, 8)]:
        logits = torch.randn(tokens, experts, device="cuda")
        weights, _, counts = route(logits, top_k)
        expected = logits.softmax(-1).topk(top_k).values
        assert torch.allclose(weights, expected / expected.sum(-1, keepdim=True), atol=1e-5)
        print(f"{tokens} tokens: the busiest expert has {counts.max().item()}")


if __name__ == "__main__":
    main()
