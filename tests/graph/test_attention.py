"""What is taken for attention, how its mask is read, and when it is replaced without a measurement."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graph.attention_support import POSITIONS, proposals, qkv, started, written_out
from tests.graph.support import context, module_source
from xeforge.graph import GRAPH_RULES
from xeforge.graph.attention.segment import attend
from xeforge.graph.attention.survey import survey

SDPA = "F.scaled_dot_product_attention(q, k, v)"
SHAPES = qkv(2, 12, 1024, 1024, 64)
WINDOW = "((i - j).abs() <= 32)"
LONGFORMER = f"{WINDOW} | (i < 32) | (j < 32)"


def plan_of(forward, members="", shapes=SHAPES, inputs="q, k, v", kernel_source=None):
    return started(module_source(forward, members, inputs=inputs), (), shapes, kernel_source=kernel_source)


def test_a_library_attention_is_given_up_only_on_a_measurement():
    plan = plan_of(SDPA)
    assert GRAPH_RULES["fuse_attention"](plan, context()) == []
    assert [each.certain for each in proposals(plan)] == [False]


def test_a_file_with_its_own_kernel_has_no_library_attention_to_lose():
    kernel_file = "import triton\n" + module_source("triton.jit(q)[1](k, v)", inputs="q, k, v")
    (proposal,) = GRAPH_RULES["fuse_attention"](plan_of(SDPA, kernel_source=kernel_file), context())
    assert proposal.certain


def test_attention_written_out_is_plainly_worth_replacing_and_leaves_no_scores():
    plan = plan_of(written_out(LONGFORMER))
    first, *rivals = GRAPH_RULES["fuse_attention"](plan, context())
    assert first.certain and not any(rival.certain for rival in rivals)
    assert max(node.size.hint for node in first.result.nodes) == 2 * 12 * 1024 * 64
    assert first.result.flops < 0.25 * plan.flops


@pytest.mark.parametrize(
    "forward",
    [
        "p = (q @ k.transpose(2, 3)).softmax(-1); p @ v, p",
        "(q @ k.transpose(2, 3)).softmax(-2) @ v",
        "((q @ k.transpose(2, 3)).softmax(-1) * 2 + 1) @ v",
        "(q @ k.transpose(2, 3)).transpose(2, 3).softmax(-1) @ v",
        "s = q @ k.transpose(2, 3); (s - s.mean(-2, keepdim=True)).softmax(-1) @ v",
    ],
)
def test_what_is_not_attention_is_left_alone(forward):
    assert proposals(plan_of(forward)) == []


@pytest.mark.parametrize(
    ("mask", "name"),
    [
        ("j <= i", "causal"),
        (WINDOW, "window"),
        (f"{WINDOW} & ((i - j) % 2 == 0)", "dilated"),
        ("(i < 32) | (j < 32)", "global"),
        (LONGFORMER, "Longformer"),
        (f"{LONGFORMER} | (torch.rand(32, 32) < 0.1)[i // 32, j // 32]", "BigBird"),
        ("torch.rand(1024, 1024) < 0.3", "irregular"),
    ],
)
def test_a_buffer_is_known_by_its_structure(mask, name):
    members = (
        f"torch.manual_seed(0); j = torch.arange(1024); i = j[:, None]; self.register_buffer('mask', {mask})"
    )
    first = proposals(plan_of("F.scaled_dot_product_attention(q, k, v, self.mask)", members))[0]
    assert survey(attend(first.result.attentions[0])).structure == name
    assert f"the {name} mask" in first.reason and "reading its 1.05 MB" in first.reason


SIDES = st.sampled_from(["i - j", "j - i", "(i - j).abs()", "j - (i + 2)", "-(i - j) + 1", "i + j"])
BOUNDS = st.builds("({} {} {})".format, SIDES, st.sampled_from(["<", "<=", ">", ">="]), st.integers(-4, 9))
MASKS = st.recursive(
    BOUNDS,
    lambda parts: (
        st.builds("~{}".format, parts) | st.builds("({} {} {})".format, parts, st.sampled_from("&&|"), parts)
    ),
    max_leaves=3,
)


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(MASKS)
def test_a_band_and_the_tests_left_over_are_the_mask(mask):
    forward = f"{POSITIONS}; F.scaled_dot_product_attention(q, k, v, {mask})"
    segment = attend(proposals(plan_of(forward, shapes=qkv(2, 3, 20, 24, 8)))[0].result.attentions[0])
    i, j = torch.arange(20)[:, None], torch.arange(24)
    found = torch.tensor(survey(replace(segment, tests=segment.band.rest)).strips[0])
    found &= (j - i >= eval(segment.band.lowest or "-99")) & (j - i <= eval(segment.band.highest or "99"))
    assert torch.equal(found, eval(mask))
