"""A small call on each real-world file, with what PyTorch gives for it.

Each function is named after a file, takes its module, and returns (result, expected).
"""

import torch
import torch.nn.functional as F
from torch import rand, randn

CALLS = {}


def call(function):
    CALLS[function.__name__] = function
    return function


def halves(count, *shape):
    return [randn(shape).half() for _ in range(count)]


def with_gradients(ours, theirs, *inputs):
    outcomes = []
    for function in (ours, theirs):
        leaves = [each.clone().requires_grad_() for each in inputs]
        out = function(*leaves)
        upstream = randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out.dtype)
        outcomes.append([out, *torch.autograd.grad(out, leaves, upstream)])
    return outcomes


def attend(q, k, v, **options):
    return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), enable_gqa=True, **options)


def attend_one(q, k, v):
    """One query, of shape (heads, dim), on keys and values of shape (tokens, heads, dim)."""
    return attend(q[:, None], k.transpose(0, 1), v.transpose(0, 1))[:, 0]


@call
def rms_norm(m):
    return with_gradients(m.rms_norm, lambda x, w: F.rms_norm(x, (50,), w, 1e-6), randn(7, 50), randn(50))


@call
def layer_norm(m):
    return with_gradients(
        lambda x, w, b: m.layer_norm(x, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, (37,), w, b),
        *(randn(5, 37), randn(37), randn(37)),
    )


@call
def add_rms_norm(m):
    x, residual, w = randn(5, 40), randn(5, 40), randn(40)
    expected = [F.rms_norm(x, (40,), w, 1e-6), F.rms_norm(x + residual, (40,), w, 1e-6), x + residual]
    return [m.head_norm(x, w), *m.fused_add_rms_norm(x, residual, w)], expected


@call
def group_norm(m):
    norm, x = m.FusedGroupNorm(2, 4, "silu").requires_grad_(False), randn(1, 4, 5, 7)
    expected = F.silu(F.group_norm(x, 2, norm.weight.normal_(), norm.bias.normal_()))
    return norm(x), expected


@call
def rotary_embedding(m):
    angles = randn(3, 6)
    cos, sin = angles.cos(), angles.sin()

    def turned(q):
        low, high = q.chunk(2, dim=-1)
        return torch.cat(
            [low * cos[:, None] - high * sin[:, None], high * cos[:, None] + low * sin[:, None]], -1
        )

    return with_gradients(lambda q: m.Rotary.apply(q, cos, sin), turned, randn(1, 3, 5, 12))


@call
def cross_entropy(m):
    target = torch.tensor([4, -100, 30])
    return with_gradients(
        lambda x: m.CrossEntropy.apply(x, target, -100, 0.1),
        lambda x: F.cross_entropy(x, target, label_smoothing=0.1),
        randn(3, 31),
    )


@call
def kl_divergence(m):
    teacher = randn(3, 21).softmax(-1)
    return with_gradients(
        lambda x: m.KLDivergence.apply(x, teacher),
        lambda x: F.kl_div(x, teacher, reduction="batchmean"),
        randn(3, 21).log_softmax(-1),
    )


@call
def swiglu(m):
    return with_gradients(m.SwiGLU.apply, lambda a, b: F.silu(a) * b, randn(3, 111), randn(3, 111))


@call
def geglu(m):
    return with_gradients(
        lambda a, b: m.GeGLUFunction.apply(a.clone(), b.clone()),
        lambda a, b: F.gelu(a, approximate="tanh") * b,
        *randn(2, 3, 45),
    )


@call
def logit_softcap(m):
    x = 5 * randn(3, 211)
    return m.capped_probabilities(x, 4.0), torch.sigmoid(4 * torch.tanh(x / 4))


@call
def softmax(m):
    return with_gradients(lambda x: m.softmax(x, 1), lambda x: x.softmax(1), randn(2, 19, 2))


@call
def token_logprobs(m):
    logits, (presence, frequency, temperature) = randn(2, 1100), rand(3, 2) + 0.5
    ids, counts, rows = torch.tensor([5, 1099, 7]), torch.tensor([1, 3, 2]), torch.tensor([0, 0, 1])
    expected = logits.index_put((rows, ids), -counts * frequency[rows] - presence[rows], accumulate=True)
    m.apply_penalties(logits, presence, frequency, ids, counts, torch.tensor([0, 2, 3]), 2)
    return m.log_probabilities(logits, temperature), (expected / temperature[:, None]).log_softmax(-1)


@call
def scan_and_argmax(m):
    x = randn(1100)
    return [m.cumsum(x), m.argmax(x[:50])], [x.cumsum(0), x[:50].argmax()]


@call
def gated_recurrence(m):
    def stepwise(gates, tokens):
        states = [tokens[..., 0]]
        for t in range(1, tokens.shape[-1]):
            states.append(gates[..., t] * states[-1] + tokens[..., t])
        return torch.stack(states, -1)

    return with_gradients(m.Scan.apply, stepwise, rand(1, 2, 7), randn(1, 2, 7))


@call
def dropout(m):
    kept = m.dropout_add(torch.ones(150), torch.zeros(150), 0.25, seed=3) != 0
    assert 0.6 < kept.float().mean() < 0.9
    return with_gradients(
        lambda x, r: m.dropout_add(x, r, 0.25, seed=3), lambda x, r: x * kept / 0.75 + r, *randn(2, 150)
    )


@call
def embedding(m):
    ids = torch.randint(0, 5, (2, 9))
    return with_gradients(lambda t: m.Embedding.apply(t, ids), lambda t: F.embedding(ids, t), randn(5, 12))


@call
def adamw(m):
    param, grad = randn(2, 150)
    clipped = grad / grad.norm()
    expected = param * (1 - 0.1 * 0.01) - 0.1 * grad.sign()  # the first step has the size of the rate
    first, second = torch.zeros(2, 150)
    m.adamw_step([param], [grad], [first], [second], 1, lr=0.1)
    return [param, first * 10, second * 1000], [expected, clipped, clipped**2]


@call
def causal_conv1d(m):
    x, w, bias = randn(1, 11, 5), randn(5, 4), randn(5)
    expected = F.silu(F.conv1d(x.mT, w[:, None], bias, padding=3, groups=5)[..., :11]).mT
    state = x[:, 7:10].clone()
    last = m.causal_conv1d_update(x[:, 10], state, torch.tensor([0]), w, bias)
    return [m.causal_conv1d(x, w, bias), last, state], [expected, expected[:, 10], x[:, 8:]]


@call
def kv_cache(m):
    key, value = randn(2, 3, 3, 16)
    caches, expected = torch.zeros(2, 2, 3, 4, 3, 16)
    m.write_kv(key, value, *caches, torch.tensor([5, -1, 2]))
    m.copy_pages(*caches, torch.tensor([[1, 2]]))
    expected.flatten(1, 2)[:, [5, 2, 9]] = torch.stack([key, value])[:, [0, 2, 0]]
    return caches, expected


@call
def paged_attention(m):
    (q,), (k, v), table = halves(1, 1, 4, 24), halves(2, 3, 16, 2, 24), torch.tensor([[2, 0]])
    out = torch.empty_like(q)
    m.paged_attention(out, q, k, v, table, torch.tensor([21]), 24**-0.5)
    return out[0], attend_one(q[0], k[table[0]].flatten(0, 1)[:21], v[table[0]].flatten(0, 1)[:21])


@call
def split_decode(m):
    (q,), (k, v), table = halves(1, 1, 1, 16), halves(2, 270, 1, 16), torch.randperm(270)[None]
    return m.decode_attention(q, k, v, table, torch.tensor([270]))[0], attend_one(q[0], k, v)


@call
def flash_attention(m):
    return with_gradients(
        lambda *qkv: m.flash_attention(*qkv, True),
        lambda *qkv: attend(*qkv, is_causal=True),
        *halves(3, 1, 1, 70, 16),
    )


@call
def grouped_query_attention(m):
    (q,), (k, v) = halves(1, 1, 2, 131, 16), halves(2, 1, 1, 131, 16)
    return m.causal_attention(q, k, v, 0.25), attend(q, k, v, is_causal=True)


@call
def varlen_prefill(m):
    q, k, v, out = halves(4, 25, 1, 16)
    m.prefill_attention(q, k, v, out, torch.tensor([0, 5, 25]), 20, window=8)
    visible = torch.block_diag(torch.ones(5, 5), torch.ones(20, 20)).tril().triu(-7).bool()
    return out, attend(*(x.transpose(0, 1) for x in (q, k, v)), attn_mask=visible).transpose(0, 1)


@call
def chunk_linear_attention(m):
    (q, k, v), state = randn(3, 1, 1, 70, 24), randn(1, 1, 24, 24)
    expected = [((q @ k.mT).tril() @ v + q @ state) * 24**-0.5, state + k.mT @ v]
    return list(m.chunk_linear_attention(q, k, v, None, state, True)), expected


@call
def recurrent_delta_rule(m):
    (q, k, v), g, beta, first = randn(3, 1, 3, 2, 6), -rand(1, 3, 2), rand(1, 3, 2), randn(1, 2, 6, 6)
    state, outputs = first, []
    for t in range(3):
        query, key = (F.normalize(x[:, t], dim=-1)[..., None] for x in (q, k))
        state = state * g[:, t, :, None, None].exp()
        state = state + key * ((v[:, t] - (state * key).sum(-2)) * beta[:, t, :, None])[..., None, :]
        outputs.append((state * query).sum(-2) * 6**-0.5)
    return list(m.gated_delta_rule(q, k, v, g, beta, first)), [torch.stack(outputs, 1), state]


@call
def fused_moe(m):
    x, w1, w2 = randn(3, 20).half(), randn(2, 24, 20).half() / 4, randn(2, 20, 12).half() / 4
    weights, ids = rand(3, 2).topk(2)
    gate, up = torch.einsum("td,tknd->tkn", x.float(), w1[ids].float()).chunk(2, -1)
    expected = torch.einsum("tkn,tkdn,tk->td", F.silu(gate) * up, w2[ids].float(), weights)
    return m.fused_experts(x, w1, w2, weights, ids), expected


@call
def moe_router(m):
    logits = randn(4, 6)
    weights, ids = logits.topk(3)
    return list(m.route(logits, 3)), [weights.softmax(-1), ids, ids.flatten().bincount(minlength=6)]


@call
def lora_decode(m):
    x, y, a, b = randn(2, 300), randn(2, 20), randn(2, 6, 300) / 16, randn(2, 20, 6)
    expected = torch.stack([y[0] + 0.5 * b[1] @ a[1] @ x[0], y[1]])
    m.add_lora(y, x, a, b, torch.tensor([1, -1]), 0.5)
    return y, expected


@call
def lora_prefill(m):
    x, y, a, b = randn(38, 40), randn(38, 20), randn(2, 8, 40) / 6, randn(2, 20, 8)
    expected = y + 2 * torch.cat([x[:3] @ a[1].T @ b[1].T, x[3:] @ a[0].T @ b[0].T])
    return m.add_lora(y, x, a, b, torch.tensor([3, 35]), torch.tensor([1, 0]), 2.0), expected


@call
def int8_linear(m):
    def rounded(x):
        step = x.abs().amax(1, keepdim=True) / 127
        return (x / step).round() * step

    x, weight, bias = randn(3, 150), randn(5, 150), randn(5)
    return m.Int8Linear(weight, bias)(x), F.linear(rounded(x), rounded(weight), bias)


@call
def int4_matmul(m):
    nibbles, zeros, scales, a = (
        torch.randint(16, (96, 9)),
        torch.randint(16, (3, 9)),
        rand(3, 9),
        randn(3, 96),
    )
    packed = (nibbles.view(12, 8, 9) << 4 * torch.arange(8)[:, None]).sum(1).int()
    weight = (nibbles - zeros.repeat_interleave(32, 0)) * scales.repeat_interleave(32, 0)
    return m.int4_matmul(a, packed, scales, zeros.char(), 32), a @ weight


@call
def codebook_dequantize(m):
    codes, table, absmax = torch.randint(256, (325,)), randn(16), rand(11)
    expected = table[torch.stack([codes >> 4, codes & 15], 1)].flatten() * absmax.repeat_interleave(64)[:650]
    return m.dequantize(codes.byte(), table, absmax, (650,)), expected


@call
def linear_activation(m):
    x, weight, bias = randn(7, 40), randn(21, 40), randn(21)
    return m.linear(x, weight, bias, "gelu"), F.gelu(F.linear(x, weight, bias))


@call
def batched_matmul(m):
    return with_gradients(m.BatchedMatmul.apply, torch.bmm, randn(2, 9, 35), randn(2, 35, 7))
