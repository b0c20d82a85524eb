"""Generated attention against its reference, at other sizes than it was captured at."""

from dataclasses import replace

import pytest
import torch

from tests.graph.attention_support import POSITIONS, Attending, assert_same, qkv, tensors, written_out
from tests.graph.support import context
from xeforge.graph.attention.nodes import Attention, Walk
from xeforge.graph.schedule import schedule

SDPA = "F.scaled_dot_product_attention"
LARGE = qkv(8, 12, 1024, 1024, 64)
SMALL = qkv(1, 2, 35, 45, 20)  # masked pointers
ALIGNED = qkv(1, 1, 70, 66, 32)  # descriptors
SQUARE = qkv(1, 1, 150, 150, 32)

SPELLINGS = {
    "library": f"{SDPA}(q, k, v)",
    "library, causal and scaled": f"{SDPA}(q, k, v, is_causal=True, scale=0.3)",
    "scaled queries": "s = (q * q.shape[-1] ** -0.5) @ k.transpose(2, 3); "
    "F.dropout(s.softmax(3), 0.1, self.training) @ v",
    "einsum, capped": "s = torch.einsum('bhqd,bhkd->bhqk', q, k); "
    "torch.einsum('bhqk,bhkd->bhqd', F.softmax(torch.tanh(s / 8) * 8, -1, dtype=torch.float).to(v.dtype), v)",
    "bmm, masked by head": "b, h, n, d = q.shape; "
    "s = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).transpose(1, 2)); "
    "s = s.view(b, h, n, -1) + q.new_full((n, k.size(2)), float('-inf')).triu(1); "
    "torch.bmm(s.view(b * h, n, -1).softmax(-1), v.flatten(0, 1))",
    "by hand, with distances": f"{POSITIONS}; "
    "s = q @ k.transpose(-1, -2) * 0.2 - (i - j).abs().to(q.dtype) / 16; "
    "e = torch.exp(s - s.amax(-1, keepdim=True)); (e / e.sum(-1, keepdim=True)) @ v",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    subject = Attending.of(SPELLINGS[name], LARGE)
    assert subject.plans[0].torch_calls == ()
    subject.check(SMALL, ALIGNED)


@pytest.mark.parametrize(
    "forward",
    [
        f"{SDPA}(q, k, v, is_causal=True, enable_gqa=True)",
        "n = q.size(1) // k.size(1); k = k.repeat_interleave(n, dim=1); b, h, t, d = v.shape; "
        "v = v[:, :, None].expand(b, h, n, t, d).reshape(b, h * n, t, d); "
        "(q @ k.transpose(2, 3) / 4).softmax(-1) @ v",
    ],
)
@pytest.mark.parametrize("queries", [1024, 1])
def test_grouped_queries_read_their_keys_in_place(forward, queries):
    subject = Attending.of(forward, qkv(2, 32, queries, 1024, 64, kv_heads=8), device="h100")
    assert all(arg.size.hint <= 2 * 8 * 1024 * 64 for arg in subject.plans[0].attentions[0].args[1:])
    assert (subject.plans[0].attentions[0].shape[1].hint == 8) == (queries == 1)  # A group shares a tile.
    subject.check(qkv(1, 4, 3, 70, 32, kv_heads=2))


def test_decoding_splits_the_keys():
    subject = Attending.of(f"{SDPA}(q, k, v)", qkv(1, 8, 1, 2048, 64))
    assert subject.walk.splits == 4
    subject.check(qkv(1, 2, 1, 330, 32), qkv(1, 1, 20, 5, 7))


@pytest.mark.parametrize(("head", "dtype"), [(80, torch.float16), (96, torch.bfloat16), (256, torch.float32)])
@pytest.mark.parametrize("device", ["arc-b70", "h100"])
def test_head_sizes(head, dtype, device):
    subject = Attending.of(
        f"{SDPA}(q, k, v, is_causal=True)", qkv(8, 8, 1024, 1024, head), dtype=dtype, device=device
    )
    subject.check(qkv(1, 1, 40, 40, head), qkv(1, 1, 9, 9, 11))


def test_values_of_another_width_and_a_bias():
    def shapes(batch, heads, queries, keys):
        return [
            *qkv(batch, heads, queries, keys, 32)[:2],
            (batch, heads, keys, 48),
            (1, heads, queries, keys),
        ]

    subject = Attending.of(f"{SDPA}(q, k, v, attn_mask=bias)", shapes(8, 4, 512, 768), inputs="q, k, v, bias")
    subject.check(shapes(2, 2, 30, 50))


MASKS = {
    "causal": ("torch.ones(q.size(2), k.size(2), device=q.device).tril() != 0", "band"),
    "window": ("(i - j).abs() <= self.w", "band"),
    "wide window": ("(j <= i) & (j > i - 12 * 32) & (j != 3)", "band"),
    "dilated": ("((i - j).abs() <= 4 * self.w) & ((i - j) % 3 == 0)", "tiles"),
    "longformer": ("((i - j).abs() <= self.w) | (i < self.w) | (j < self.w)", "tiles"),
    "blocks, with global tokens last": ("(i // 200 == j // 200) | (i >= q.size(2) - 9)", "tiles"),
    "scattered": ("(i * 37 - j * 11) % 1021 == 0", "rows"),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_from_positions(name):
    mask, kind = MASKS[name]
    device = "h100" if name in ("causal", "blocks, with global tokens last") else "arc-b70"
    subject = Attending.of(
        written_out(mask), qkv(1, 12, 2048, 2048, 64), "self.w = w", {"w": 32}, device=device
    )
    assert (subject.walk.kind, subject.walk.splits > 1) == (kind, name.startswith(("longformer", "blocks")))
    calls = [qkv(1, 1, 9, 300, 16)] if kind == "rows" else [qkv(1, 1, 60, 33, 9), SQUARE]
    subject.check(*calls, init_args=[5])


@pytest.mark.parametrize("device", ["arc-b70", "h100"])
def test_a_band_with_full_tiles_between_its_edges(device):
    forward = written_out("(i - j < self.w) & (j <= i + 40)")
    subject = Attending.of(forward, LARGE, "self.w = w", {"w": 500}, device=device)
    assert subject.walk.has_full_tiles
    subject.check(qkv(1, 1, 260, 260, 16), init_args=[100])
    subject.check(qkv(1, 1, 130, 70, 16), init_args=[-20])


@pytest.mark.parametrize("kind", ["dense", "tiles", "rows"])
@pytest.mark.parametrize(
    "forward", [written_out("mask"), written_out("mask", "-1e4"), f"{SDPA}(q, k, v, attn_mask=mask)"]
)
def test_a_mask_that_is_an_input_may_change_and_hide_whole_rows(forward, kind):
    subject = Attending.of(forward, [*LARGE, (bool, 8, 1, 1024, 1024)], inputs="q, k, v, mask")
    walk = {"dense": Walk(), "tiles": subject.walk, "rows": Walk("rows", (1, 32), has_full_tiles=False)}[kind]
    assert walk.kind == kind
    plan = subject.plans[0].rewritten(
        lambda n, _: replace(n, walk=walk) if isinstance(n, Attention) else None
    )
    models, queries = subject.models(plan=plan), 3 if kind == "rows" else 20
    *operands, mask = tensors([*qkv(2, 1, queries, 70, 16), (bool, 2, 1, queries, 70)], torch.half)
    mask[0, :, :, :32], mask[0, :, :, 32:64] = True, False
    assert_same(*models, [*operands, mask])
    mask.data[1, :, 2] = False
    assert_same(*models, [*operands, mask])


@pytest.mark.parametrize("weight_cache", [True, False])
def test_one_changed_element_of_a_table_is_noticed(weight_cache):
    members = "self.register_buffer('table', torch.rand(n, n) < 0.1, persistent=False)"
    chosen = "self.table.repeat_interleave(32, 0).repeat_interleave(32, 1)[: q.size(2), : k.size(2)]"
    subject = Attending.of(written_out(f"(i == j) | {chosen}"), LARGE, members, {"n": 32})
    reference, result = subject.models([4], given=context(weight_cache=weight_cache))
    inputs = tensors(qkv(1, 1, 100, 100, 16), torch.half)
    before = assert_same(reference, result, inputs)
    for model in (reference, result):
        model.table.data[2, 1] ^= True
    assert not torch.equal(before, assert_same(reference, result, inputs))
    assert hasattr(result, "_weight_terms") == weight_cache


def test_a_block_with_a_joint_projection_and_a_triangle_in_a_buffer():
    members = (
        "self.heads = heads; self.qkv = nn.Linear(width, 3 * width); "
        "self.register_buffer('bias', torch.tril(torch.ones(most, most)).view(1, 1, most, most))"
    )
    forward = (
        "b, t, c = x.size(); "
        "q, k, v = (y.view(b, t, self.heads, -1).transpose(1, 2) for y in self.qkv(x).chunk(3, -1)); "
        "s = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1))); "
        "s = s.masked_fill(self.bias[:, :, :t, :t] == 0, float('-inf')); "
        "(F.softmax(s, dim=-1) @ v).transpose(1, 2).contiguous().view(b, t, c)"
    )
    subject = Attending.of(forward, [(1, 512, 768)], members, {"width": 768, "heads": 12, "most": 1024}, "x")
    assert len(schedule(subject.plans[0])[1]) == 2  # No head is copied, before or after.
    subject.check([(2, 140, 64)], init_args=[64, 2, 150])


def test_a_mask_that_is_filled_in():
    forward = (
        f"{POSITIONS}; mask = (i - j).abs() < 9; mask[:4] = True; mask[:, -2:] = True; mask |= j == 7; "
        f"{SDPA}(q, k, v, mask)"
    )
    Attending.of(forward, LARGE).check(SMALL)


def test_sequences_of_their_own_lengths():
    forward = f"{POSITIONS}; {SDPA}(q, k, v, (j <= i) & (j < lengths[:, None, None, None]))"
    lengths = torch.empty(8, dtype=torch.long, device="meta")
    subject = Attending.of(forward, [*LARGE, lengths], inputs="q, k, v, lengths")
    assert subject.walk.kind == "band"
    subject.check([*qkv(3, 1, 70, 70, 16), torch.tensor([0, 5, 66])])


def test_heads_last_come_back_in_the_layout_that_they_had():
    forward = (
        "torch.einsum('bhqk,bkhd->bqhd', torch.einsum('bqhd,bkhd->bhqk', q, k).softmax(-1), v).contiguous()"
    )
    subject = Attending.of(forward, [(8, 1024, 12, 64)] * 3)
    assert len(schedule(subject.plans[0])[1]) == 1
    assert assert_same(*subject.models(), tensors([(1, 20, 3, 16)] * 3, torch.half)).is_contiguous()


def test_a_rotation_is_one_kernel_and_the_cache_is_joined_in_another():
    forward = (
        "h = q.size(-1) // 2; q = q * 0.8 + torch.cat((-q[..., h:], q[..., :h]), -1) * 0.6; "
        f"k, v = torch.cat([past, k], 2), torch.cat([past, v], 2); {SDPA}(q, k, v)"
    )
    subject = Attending.of(forward, [*qkv(8, 12, 1, 1, 64), (8, 12, 300, 64)], inputs="q, k, v, past")
    assert len(schedule(subject.plans[0])[1]) == 4
    subject.check([*qkv(1, 2, 3, 3, 12), (1, 2, 40, 12)])


MULTI_HEAD = {
    "self.attend(x, x, x)[0]": "batch_first=True",
    "x + self.attend(x, x, x, attn_mask=later, need_weights=False)[0]": "batch_first=True, bias=False",
    "y = x * 2; self.attend(x, y, y, key_padding_mask=x[..., 0].T > 1, need_weights=False)[0]": "dropout=0.1",
}


@pytest.mark.parametrize("forward", MULTI_HEAD)
def test_multihead_attention(forward):
    members = f"self.attend = nn.MultiheadAttention(width, heads, {MULTI_HEAD[forward]})"
    later = "i = torch.arange(x.size(1), device=x.device); later = i > i[:, None]"
    subject = Attending.of(f"{later}; {forward}", [(96, 512, 768)], members, {"width": 768, "heads": 12}, "x")
    assert subject.plans[0].torch_calls == ("linear",)
    assert subject.walk.kind == ("band" if "later" in forward else "dense")
    subject.check([(3, 5, 32)], init_args=[32, 2])
