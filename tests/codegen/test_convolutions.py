"""Convolutions are captured at one size with one set of arguments, and run at others."""

import ast
import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.random_chains import ENDS, KEEPING
from tests.graph.support import (
    KNOWLEDGE,
    FellBackError,
    after,
    assert_agree,
    context,
    conv_rivals,
    module_source,
    plain_subject,
    suite_subject,
    with_triton_conv,
)
from xeforge.codegen import render, tunables

ARGUMENTS = "a, b, k, s, p, d, g"


def convolution(rank, transposed, tail="y.tanh()", members=""):
    layer = (
        f"nn.ConvTranspose{rank}d(a, b, k, s, p, d, g)"
        if transposed
        else f"nn.Conv{rank}d(a, b, k, s, p, d, g)"
    )
    return module_source(f"y = self.conv(x); {tail}", f"self.conv = {layer}; {members}", ARGUMENTS)


def kernels(plan):
    return [tunable.kernel for tunable in tunables(plan, context())]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_any_arguments_agree_with_pytorch(rank, transposed):
    """`d` is the dilation, or a transposed convolution's output padding."""
    each = lambda value: (value,) * rank  # noqa: E731
    large = (8, 32, each(3), each(2), each(1), each(1), 2)
    subject = plain_subject(convolution(rank, transposed), large, [(4, 8, *each(32))])
    plan = with_triton_conv(subject.plan)
    sizes = lambda low, high: st.tuples(*each(st.integers(low, high)))  # noqa: E731

    @settings(derandomize=True, deadline=None, max_examples=4)
    @given(
        st.integers(1, 9),
        st.integers(1, 19),
        st.integers(1, 2),
        sizes(1, 5 - rank),
        sizes(1, 3),
        sizes(0, 2),
        sizes(1, 2),
    )
    def check(a, b, groups, taps, stride, padding, dilation):
        image = [d * (k - 1) + 2 + dim for dim, (k, d) in enumerate(zip(taps, dilation, strict=True))]
        if transposed:
            dilation = tuple(d % s for d, s in zip(dilation, stride, strict=True))
            image = [2 + dim + 2 * p // s for dim, (p, s) in enumerate(zip(padding, stride, strict=True))]
        shape = (2 if rank < 3 else 1, a * groups, *image)
        subject.check(plan, (a * groups, b * groups, taps, stride, padding, dilation, groups), [shape])

    check()


@pytest.mark.parametrize(
    ("layer", "large", "small"),
    [
        ("Conv2d", (3, 16, 3, 1, 0), [(5, 7, 2, 2, 1), (1, 1, 1, 1, 0)]),  # Four neighbours share a patch.
        ("Conv2d", (64, 128, 3, 1, 0), [(70, 130, 1, 1, 1)]),  # Several tiles of channels, in and out.
        ("ConvTranspose2d", (64, 64, 3, 2, 1), [(3, 7, 5, 3, 2), (4, 5, 1, 2, 0)]),
        ("ConvTranspose2d", (3, 16, 3, 1, 1), [(3, 5, 4, 2, 1)]),
    ],
)
def test_cells_of_neighbours_suit_other_arguments(layer, large, small):
    source = module_source("self.conv(x)", f"self.conv = nn.{layer}(a, b, k, s, p)", "a, b, k, s, p")
    subject = plain_subject(source, large, [(8, large[0], 64, 64)], torch.half)
    for arguments in small:
        subject.check(subject.plan, arguments, [(2, arguments[0], 5, 14)])


@pytest.mark.parametrize(
    ("layer", "large", "small"),
    [
        ("Conv1d(a, b, k, 1, p, groups=2)", (64, 64, 3, 1), (6, 4, 5, 2)),
        ("Conv3d(a, b, k, 1, p, (2, 1, 1))", (3, 16, 3, 1), (5, 3, 2, 2)),
        ("ConvTranspose2d(a, b, k, 2, p, 1)", (64, 64, 4, 1), (5, 7, 4, 1)),  # Its cells are shifted.
        ("ConvTranspose2d(a, b, k, 2, p)", (64, 64, 4, 1), (9, 3, 3, 0)),
    ],
)
def test_patches_as_rows_of_a_descriptor(layer, large, small):
    source = module_source("F.instance_norm(self.conv(x))", f"self.conv = nn.{layer}", "a, b, k, p")
    rank = int(layer.partition("d(")[0][-1])
    subject = plain_subject(source, large, [(8, large[0], *(1000, 40, 40)[-rank:][::-1])], torch.half)
    plan = after(with_triton_conv(subject.plan), "use_descriptors")
    assert "lhs_tiles" in render(plan, context())
    assert "lhs_tiles" not in render(plan, context("arc-b70"))
    subject.check(plan, small, [(2, small[0], *(3, 4, 7)[-rank:])])


def test_shifted_cells_suit_other_arguments():
    source = module_source(
        "self.conv(x)", "self.conv = nn.ConvTranspose2d(a, 4 * a, k, s, p, e)", "a, k, s, p, e"
    )
    subject = plain_subject(source, (16, 4, 2, 1, 1), [(8, 16, 64, 64)])
    for arguments in ((3, 4, 2, 1, 1), (3, 3, 3, 0, 0), (3, 2, 1, 0, 0)):
        subject.check(subject.plan, arguments, [(1, 3, 4, 9)])


@pytest.mark.parametrize(
    ("tail", "launches"),
    [
        ("F.max_pool2d(y.relu(), 2).softmax(1).amax(1)", 2),
        ("F.avg_pool2d(F.max_pool2d(y.softmax(1), 2), 2)", 2),
        ("F.max_pool2d(y, 2, 2, 1)", 2),
        ("y.amin(2).log_softmax(1)", 2),
        ("y.logsumexp(3)", 2),
        ("F.gelu(y).mean((2, 3))", 3),
        ("y.amin(1).amax((1, 2))", 3),
        ("y.flatten(2).softmax(2)", 5),
        ("F.instance_norm(y + 100).sum(1)", 5),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_an_epilogue_rides_on_the_convolution(tail, launches, transposed):
    layer = "nn.ConvTranspose2d(a, b, 3, s, 1)" if transposed else "nn.Conv2d(a, b, 3, s, 1)"
    source = module_source(f"y = self.conv(x); {tail}", f"self.conv = {layer}", "a, b, s")
    subject = plain_subject(source, (8, 32, 1 + transposed), [(128, 8, 128, 128)])
    plan = with_triton_conv(subject.plan)
    assert len(kernels(plan)) == launches
    subject.check(plan, (3, 7, 3 if transposed else 2), [(2, 3, 7, 9)])


@pytest.mark.parametrize(
    ("layer", "tail", "launches"),
    [
        ("Conv2d(a, b, 3, s, 1)", "y.softmax(3)", 2),
        ("ConvTranspose2d(a, b, 4, s, 1)", "F.layer_norm(y + x[:, :1, :1, :1], y.shape[3:]).tanh()", 2),
        ("ConvTranspose2d(a, b, 4, s, 1)", "F.avg_pool2d(y - y.amax(3, keepdim=True), 2)", 3),
        ("Conv2d(a, b, 3, s, 1)", "y.softmax(2)", 3),
    ],
)
def test_a_tile_holds_short_lines_whole(layer, tail, launches):
    source = module_source(f"y = self.conv(x); {tail}", f"self.conv = nn.{layer}", "a, b, s")
    subject = plain_subject(source, (8, 32, 2), [(128, 8, 32, 32)])
    plan = with_triton_conv(subject.plan)
    assert len(kernels(plan)) == launches
    subject.check(plan, (3, 7, 2), [(1, 3, 3, 11)])
    subject.check(plan, (3, 7, 1), [(1, 3, 2, 8)])


@pytest.mark.parametrize("channels", [8, 64])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_pools_members_share_a_product_whatever_its_size(channels, transposed):
    layer = f"self.conv = nn.Conv{'Transpose' * transposed}2d(a, 2 * a, 3, s); self.k = k"
    source = module_source("F.avg_pool2d(self.conv(x).relu(), self.k)", layer, "a, s, k")
    subject = plain_subject(source, (channels, 1, 4), [(128, channels, 64, 64)], torch.half)
    plan = with_triton_conv(subject.plan)
    for stride, size in ((1, 4), (1, 3), (2, 2)):
        subject.check(plan, (2, stride, size), [(1, 2, 7, 11)])


def test_statistics_join_over_many_tiles_far_from_zero():
    source = module_source("F.group_norm(self.conv(x) + 300, 2)", "self.conv = nn.Conv2d(2, 6, 3)")
    subject = plain_subject(source, (), [(128, 2, 128, 128)])
    for plan in conv_rivals(subject.plan):
        subject.check(plan, (), [(1, 2, 30, 41)], scale=10.0)


def test_only_a_cheap_convolution_is_offered_twice():
    source = module_source("F.instance_norm(self.conv(x))", "self.conv = nn.Conv2d(a, 64, 3)", "a")
    for channels, offered in ((8, True), (64, False)):
        plan = plain_subject(source, (channels,), [(128, channels, 128, 128)]).plan
        assert any(rival.recomputes for rival in conv_rivals(plan)) == offered


def test_more_channels_than_a_tile_can_fold_take_the_original():
    source = module_source("self.conv(x).softmax(1)", "self.conv = nn.Conv1d(2, b, 3)", "b")
    subject = plain_subject(source, (64,), [(8, 2, 4096)])
    with pytest.raises(FellBackError):
        subject.check(with_triton_conv(subject.plan), (257,), [(1, 2, 5)])


def test_sizes_that_a_convolution_ties_together_stay_variables_unless_their_formula_is_lost():
    members = "self.conv = nn.ConvTranspose1d(2, 4, k, s); self.norm = nn.LayerNorm(n)"
    free, lost = (
        plain_subject(
            module_source(f"y = self.norm(self.conv(x)); {tail}", members, "k, s, n"),
            (3, 5, 158),
            [(8, 2, 32)],
        )
        for tail in ("y * 2", "y * math.log(y.size(2))")
    )
    free.check(free.plan, (4, 3, 16), [(1, 2, 5)])
    with pytest.raises(FellBackError):
        lost.check(lost.plan, (4, 3, 16), [(1, 2, 5)])


def test_strided_inputs_and_nan():
    source = module_source("F.max_pool2d(self.conv(x), 2).amin(1)", "self.conv = nn.Conv2d(64, 64, 3, 1, 1)")
    subject = plain_subject(source, (), [(128, 64, 128, 128)], torch.bfloat16)
    reference, result = subject.models(with_triton_conv(subject.plan), ())
    x = torch.randn(1, 64, 8, 20).bfloat16()
    x[0, 3, 0, 0] = torch.nan
    assert_agree(reference, result, [x[..., ::2]])


@pytest.mark.parametrize(
    "layer", ['nn.Conv2d(2, 4, 2, padding="same")', "nn.ConvTranspose2d(2, 4, 3, dilation=2)"]
)
def test_other_convolutions_stay_in_pytorch(layer):
    subject = plain_subject(
        module_source("self.conv(x).relu()", f"self.conv = {layer}"), (), [(8, 2, 64, 64)]
    )
    assert not subject.plan.convs and subject.plan.torch_calls
    subject.check(subject.plan, (), [(1, 2, 5, 6)])


MEMBERS = (
    "self.conv = nn.{}2d(a, b, 3, s, 1); self.next = nn.Conv2d(b, b, 1); self.gn = nn.GroupNorm(g, b); "
    "self.v = nn.Parameter(torch.randn(b, 1, 1)); self.bn = nn.BatchNorm2d(b); self.k = k"
)


@pytest.mark.parametrize("seed", range(10))
def test_every_plan_for_a_random_chain_agrees_with_pytorch(seed):
    draw = random.Random(seed)
    steps = [f"y = {step}" for step in draw.sample(KEEPING, draw.randint(1, 3))]
    layer, stride, small = draw.choice((("Conv", 1, (2, 3, 13, 14)), ("ConvTranspose", 2, (2, 3, 7, 8))))
    forward = "; ".join(["y = self.conv(x)", *steps, draw.choice(ENDS)])
    source = module_source(forward, MEMBERS.format(layer), "a, b, s, g, k")
    subject = plain_subject(source, (8, 32, stride, 8, 2), [(64, 8, 128, 128)])
    for plan in conv_rivals(after(subject.plan, *KNOWLEDGE.stages[0].graph_rules)):
        subject.check(plan, (3, 6, stride, 2, 3), [small])


@pytest.mark.parametrize("number", [11, 43, 58, 72])
def test_a_suite_chain_is_right_and_leaves_nothing_in_pytorch(number):
    subject, arguments, shapes = suite_subject(number)
    plan = with_triton_conv(after(subject.plan, *KNOWLEDGE.stages[0].graph_rules))
    assert not plan.torch_calls
    subject.check(plan, arguments, shapes)


@pytest.mark.parametrize("device", ["arc-b70", "arc-a770"])
def test_intel_tiles_suit_the_matrix_units(device):
    source = module_source("self.conv(x).relu()", "self.conv = nn.Conv1d(1, 2, 1, 2)")
    plan, given = (
        with_triton_conv(plain_subject(source, (), [(8, 1, 4096)], torch.half).plan),
        context(device),
    )
    assert all(config.tiles["BLOCK_K"] >= 16 for config in tunables(plan, given)[1].space)
    assert "_tuned_for(\n        torch.xpu" in render(plan, given)


def test_a_kernel_computes_nothing_that_it_does_not_use():
    source = convolution(2, False, "nn.functional.max_pool2d(y.relu(), 2)")
    subject = plain_subject(source, (64, 64, 3, 1, 0, 1, 1), [(4, 64, 32, 32)])
    for function in ast.parse(render(with_triton_conv(subject.plan), context())).body:
        if isinstance(function, ast.FunctionDef) and function.name.endswith("_kernel"):
            names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
            read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
            assert {name.id for name in names} == read


@pytest.mark.parametrize(
    ("rank", "large", "tail"),
    [
        (1, (8, 32, 6, 4, 0, 1, 1), "y.tanh()"),
        (2, (8, 32, 4, 4, 0, 1, 2), "y.amin(2)"),
        (2, (8, 32, 4, 4, 0, 1, 1), "y.amin(3)"),
    ],
)
def test_patches_read_from_the_input_suit_other_arguments(rank, large, tail):
    subject = plain_subject(convolution(rank, False, tail), large, [(256, 8, *[256] * rank)], torch.half)
    plan = with_triton_conv(subject.plan)
    assert "packed_image" not in render(plan, context())
    for arguments in ((3, 5, 5, 4, 0, 1, 1), (6, 4, 3, 2, 2, 2, 2)):
        subject.check(plan, arguments, [(2, arguments[0], *(6, 13)[-rank:])])


@pytest.mark.parametrize(
    ("large", "width"),
    [((3, 16, 3, 1, 1), 64), ((3, 16, 3, 1, 0), 62), ((8, 16, 3, 1, 0), 64), ((64, 64, 1, 4, 0), 64)],
)
def test_an_image_is_packed_where_its_runs_would_be_ragged_or_wasteful(large, width):
    source = module_source("self.conv(x)", "self.conv = nn.Conv1d(a, b, k, s, p)", "a, b, k, s, p")
    assert "packed_image" in render(
        plain_subject(source, large, [(8, large[0], width)], torch.half).plan, context()
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_a_pools_members_share_a_patch_along_every_dimension(transposed):
    layer = f"self.conv = nn.Conv{'Transpose' * transposed}3d(4, b, 3, s, 1); self.k = k"
    source = module_source("F.max_pool3d(self.conv(x), self.k).softmax(1)", layer, "b, s, k")
    subject = plain_subject(source, (16, 1 + transposed, 2), [(128, 4, 16, 32, 32)], torch.half)
    plan = with_triton_conv(subject.plan)
    assert "member_depth" in render(plan, context())
    for arguments in ((5, 1 + transposed, 2), (17, 1, 3)):
        subject.check(plan, arguments, [(1, 4, 3, 4, 5)])


def test_programs_keep_their_phase_and_channels_over_a_batch():
    subject = plain_subject(convolution(2, True), (128, 256, 4, 2, 1, 0, 2), [(64, 128, 64, 64)], torch.half)
    plan = with_triton_conv(subject.plan)
    assert any(config.tiles["PER_CORE"] for config in tunables(plan, context())[1].space)
    subject.check(plan, (4, 130, 3, 2, 1, 1, 2), [(3, 4, 2, 3)])


def test_scales_and_shifts_become_one_multiply_add_unless_they_vary_with_the_position():
    tail = "y = (2 - (self.norm(y) * self.v - self.v) / 3 + self.v) * self.v; (y - y.sin() + 1) * y.cos()"
    members = "self.norm = nn.GroupNorm(2, b); self.v = nn.Parameter(torch.randn(b, 1, 1))"
    subject = plain_subject(
        convolution(2, False, tail, members), (8, 32, 3, 1, 0, 1, 1), [(64, 8, 64, 64)], torch.half
    )
    for plan in conv_rivals(subject.plan):
        assert " + shift" in render(plan, context())
        subject.check(plan, (3, 6, 3, 1, 0, 1, 1), [(2, 3, 5, 8)])


def test_a_size_that_pytorch_gives_sets_no_limit():
    source = module_source("self.conv(x).flip(1).softmax(1)", "self.conv = nn.Conv1d(2, b, 3)", "b")
    subject = plain_subject(source, (64,), [(8, 2, 4096)])
    subject.check(with_triton_conv(subject.plan), (300,), [(1, 2, 5)])
