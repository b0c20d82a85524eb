"""A sampler's work on logits: repetition penalties in place, then log-probabilities over the vocabulary."""

import torch
import triton
import triton.language as tl


@triton.jit
def _penalty_kernel(
    Logits, Presence, Frequency, TokenIds, TokenCounts, CuLens, stride, BLOCK_P: tl.constexpr
):
    request = tl.program_id(0)
    begin = tl.load(CuLens + request)
    end = tl.load(CuLens + request + 1)
    seen = begin + tl.arange(0, BLOCK_P)
    ids = tl.load(TokenIds + seen, mask=seen < end, other=0)
    counts = tl.load(TokenCounts + seen, mask=seen < end, other=0)
    pointers = Logits + request * stride + ids
    logits = tl.load(pointers, mask=seen < end, other=0.0)
    logits = logits - counts * tl.load(Frequency + request) - tl.load(Presence + request)
    tl.store(pointers, logits, mask=seen < end)


@triton.jit
def _log_softmax_kernel(Logits, Out, Temperature, stride, vocab, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    Logits += row * stride
    Out += row * vocab
    temperature = tl.load(Temperature + row)

    peak = -float("inf")
    for start in range(0, vocab, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(Logits + cols, mask=cols < vocab, other=-float("inf")) / temperature
        peak = tl.maximum(peak, tl.max(x, axis=0))
    total = 0.0
    for start in range(0, vocab, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(Logits + cols, mask=cols < vocab, other=-float("inf")) / temperature
        total += tl.sum(tl.exp(x - peak), axis=0)
    for start in range(0, vocab, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(Logits + cols, mask=cols < vocab) / temperature
        tl.store(Out + cols, x - peak - tl.log(total), mask=cols < vocab)


def apply_penalties(logits, presence, frequency, token_ids, token_counts, cu_lens, max_seen):
    assert logits.is_contiguous()
    BLOCK = max(triton.next_power_of_2(max_seen), 512)
    _penalty_kernel[(logits.shape[0],)](
        logits,
        presence,
        frequency,
        token_ids,
        token_counts,
        cu_lens,
        logits.stride(0),
        num_warps=8,
        BLOCK_P=BLOCK,
    )


def log_probabilities(logits, temperature):
    requests, vocab = logits.shape
    out = torch.zeros(requests, vocab, dtype=torch.float32, device=logits.device)
    _log_softmax_kernel[(requests,)](logits, out, temperature, logits.stride(0), vocab, BLOCK=1024)
    torch.cuda.synchronize()
    return out


def test_sampler():
    results = {}
    for requests, vocab, seen in [(3, 1100, 7), (128, 32000, 400)]:
        logits = torch.randn(requests, vocab, device="cuda")
        presence, frequency, temperature = torch.rand(3, requests, device="cuda") + 0.5
        token_ids = torch.cat([torch.randperm(vocab)[:seen] for _ in range(requests)]).int().to("cuda")
        token_counts = torch.randint_like(token_ids, 1, 5)
        cu_lens = torch.arange(requests + 1, dtype=torch.int32, device="cuda") * seen
        apply_penalties(logits, presence, frequency, token_ids, token_counts, cu_lens, seen)
        results[f"vocab_{vocab}"] = log_probabilities(logits, temperature)
    return results


results = test_sampler()
