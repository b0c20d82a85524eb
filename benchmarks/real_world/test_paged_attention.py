import pytest
import torch
from paged_attention import paged_attention

PAGE_SIZE = 16


def gathered_attention(query, key_cache, value_cache, block_tables, seq_lens, scale):
    group = query.shape[1] // key_cache.shape[2]
    rows = []
    for q, pages, length in zip(query.float(), block_tables.long(), seq_lens.tolist(), strict=True):
        k = key_cache[pages].flatten(0, 1)[:length].float().repeat_interleave(group, dim=1)
        v = value_cache[pages].flatten(0, 1)[:length].float().repeat_interleave(group, dim=1)
        weights = (torch.einsum("hd,thd->ht", q, k) * scale).softmax(dim=-1)
        rows.append(torch.einsum("ht,thd->hd", weights, v))
    return torch.stack(rows).to(query.dtype)


@pytest.mark.parametrize(
    ("lengths", "heads", "kv_heads", "head_dim"),
    [([1, 37, 16], 6, 2, 40), ([1024 - 29 * i for i in range(16)], 32, 8, 128)],
)
@torch.inference_mode()
def test_paged_attention(lengths, heads, kv_heads, head_dim):
    torch.manual_seed(0)
    pages_per_seq = -(-max(lengths) // PAGE_SIZE)
    pages = len(lengths) * pages_per_seq
    query = torch.randn(len(lengths), heads, head_dim, dtype=torch.float16, device="cuda")
    key_cache = torch.randn(pages, PAGE_SIZE, kv_heads, head_dim, dtype=torch.float16, device="cuda")
    value_cache = torch.randn_like(key_cache)
    block_tables = torch.randperm(pages, device="cuda").int().view(len(lengths), pages_per_seq)
    seq_lens = torch.tensor(lengths, dtype=torch.int32, device="cuda")

    out = torch.empty_like(query)
    paged_attention(out, query, key_cache, value_cache, block_tables, seq_lens, head_dim**-0.5)

    expected = gathered_attention(query, key_cache, value_cache, block_tables, seq_lens, head_dim**-0.5)
    torch.testing.assert_close(out, expected, atol=2e-3, rtol=2e-3)
