"""Writes new keys and values into a paged cache, and copies pages when a sequence forks."""

import torch
import triton
import triton.language as tl


@triton.jit
def _write_kv_kernel(
    K,
    V,
    KCache,
    VCache,
    Slots,
    stride_k_token,
    stride_k_head,
    stride_v_token,
    stride_v_head,
    stride_slot,
    stride_cache_head,
    head_num,
    BLOCK_HEAD: tl.constexpr,
    BLOCK_DMODEL: tl.constexpr,
):
    token = tl.program_id(0)
    slot = tl.load(Slots + token)
    if slot < 0:  # a padding token
        return
    heads = tl.arange(0, BLOCK_HEAD)[:, None]
    dims = tl.arange(0, BLOCK_DMODEL)[None, :]
    k = tl.load(K + token * stride_k_token + heads * stride_k_head + dims, mask=heads < head_num)
    v = tl.load(V + token * stride_v_token + heads * stride_v_head + dims, mask=heads < head_num)
    target = slot * stride_slot + heads * stride_cache_head + dims
    tl.store(KCache + target, k, mask=heads < head_num)
    tl.store(VCache + target, v, mask=heads < head_num)


@triton.jit
def _copy_pages_kernel(Cache, Pairs, page_numel, BLOCK: tl.constexpr):
    pair = tl.program_id(0)
    source = tl.load(Pairs + 2 * pair)
    target = tl.load(Pairs + 2 * pair + 1)
    offsets = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    data = tl.load(Cache + source * page_numel + offsets, mask=offsets < page_numel)
    tl.store(Cache + target * page_numel + offsets, data, mask=offsets < page_numel)


@torch.no_grad()
def write_kv(key, value, key_cache, value_cache, slot_mapping):
    tokens, head_num, head_dim = key.shape
    assert head_dim in {16, 32, 64, 128, 256}
    _write_kv_kernel[(tokens,)](
        key,
        value,
        key_cache,
        value_cache,
        slot_mapping,
        key.stride(0),
        key.stride(1),
        value.stride(0),
        value.stride(1),
        key_cache.stride(1),
        key_cache.stride(2),
        head_num,
        BLOCK_HEAD=triton.next_power_of_2(head_num),
        BLOCK_DMODEL=head_dim,
        num_warps=1,
        num_stages=1,
    )


@torch.no_grad()
def copy_pages(key_cache, value_cache, pairs):
    page_numel = key_cache[0].numel()
    grid = (pairs.shape[0], triton.cdiv(page_numel, 512))
    for cache in (key_cache, value_cache):
        _copy_pages_kernel[grid](cache, pairs, page_numel, BLOCK=512)


if __name__ == "__main__":
    torch.manual_seed(0)
    for tokens, heads, dim, pages in [(11, 3, 16, 6), (4096, 8, 128, 512)]:
        qkv = torch.randn(tokens, 3, heads, dim, dtype=torch.float16, device="cuda")
        key, value = qkv[:, 1], qkv[:, 2]
        key_cache = torch.zeros(pages, 16, heads, dim, dtype=torch.float16, device="cuda")
        value_cache = torch.zeros_like(key_cache)
        slots = torch.randperm(pages * 16, device="cuda")[:tokens]
        slots[-1] = -1
        write_kv(key, value, key_cache, value_cache, slots)
        torch.cuda.synchronize()
        print("written:", torch.equal(key_cache.flatten(0, 1)[slots[:-1]], key[:-1]))

        pairs = torch.randperm(pages, device="cuda")[: pages // 3 * 2].view(-1, 2)
        copy_pages(key_cache, value_cache, pairs)
        print("copied:", torch.equal(value_cache[pairs[:, 0]], value_cache[pairs[:, 1]]))
