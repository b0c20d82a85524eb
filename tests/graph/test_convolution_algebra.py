"""The algebra of convolution chains against PyTorch at drawn sizes, and where it must not fire."""

import functools

import pytest
import torch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.graph.support import (
    FellBackError,
    after,
    assert_agree,
    context,
    module_source,
    plain_subject,
)
from tests.support import load_source
from xeforge.graph import GRAPH_RULES

PUSH = "push_through_convolutions"
PARAMETERS = "a, b, k, s, p, e, g, m, q, scale"
# What follows each rule's name: the convolution, and the steps after it.
FIRES = {
    PUSH: [
        ("T2", "(self.bn(y) * self.scale).mean((2, 3))"),
        ("T2 bare", "F.adaptive_avg_pool2d(self.v - y, 1)"),
        ("T3", "y.mean(2, keepdim=True).tanh()"),
        ("T3 bare", "y.sum((2, 4))"),
        ("T1", "(y * self.v).sum()"),
        ("C2", "(y / self.v).flatten(2).mean(-1)"),
        ("C2", "y.sum(3)"),
        ("C3 bare", "(y + y * self.scale).mean((0, 3))"),
        ("T2", "r = self.bn(y); r - r.mean((2, 3), keepdim=True)"),
        ("C2 bare", "y.mean(1).relu()"),
        ("T1 bare", "(y + 1).sum(1)"),
        ("C2", "F.avg_pool2d(self.bn(y), self.m, self.q).sigmoid()"),
        ("T1", "F.avg_pool1d(y * self.v, self.m, self.q * self.s)"),
        ("T2", "F.avg_pool2d(y, self.m * self.s) + self.v"),
    ],
    "average_before_norms": [
        ("C2", "self.gn(F.hardswish(y)).mean((2, 3))"),
        ("C1", "(self.gn(y) * self.v).sum((1, 2))"),
        ("C1", "F.avg_pool1d(F.instance_norm(y) + self.v, self.m)"),
    ],
    "merge_pools": [
        ("C2", "F.max_pool2d(F.max_pool2d(y, self.m), self.q)"),
        ("T1", "F.avg_pool1d(F.avg_pool1d(F.avg_pool1d(y.relu(), self.m), 2), self.q)"),
    ],
    "pool_before_monotone": [
        ("C2", "F.max_pool2d(y.tanh() * self.scale + self.v, self.m)"),
        ("T1", "torch.minimum(y, self.v).amin(2)"),
        ("C1", "F.max_pool1d(y, self.m)"),
    ],
    "fold_norms": [
        ("C2", "self.bn(y) * self.scale"),
        ("T1", "(self.v * (y - 2) / self.scale).relu()"),
    ],
}
HOLDS_BACK = {
    PUSH: [
        ("C2", "y.relu().mean((2, 3))"),
        ("C2", "(y * y).mean((2, 3))"),
        ("C2", "(1 / y).mean((2, 3))"),
        ("C2", "(y + y.tanh()).mean((2, 3))"),
        ("C2", "y.amax((2, 3))"),
        ("C2", "y.mean(1)"),
        ("C2 bare", "(y * self.v).mean(1)"),
        ("C2", "y.view(-1, 2).mean(1)"),
        ("C2", "F.avg_pool2d(y, 4, padding=1)"),
        ("C2", "F.avg_pool2d(y, 4, ceil_mode=True) * 2"),
        ("C2", "F.avg_pool2d(y, 4, divisor_override=3) * 2"),
        ("C2", "F.avg_pool2d(y, 3, 1)"),
        ("C2", "F.avg_pool3d(y, 2)"),
        ("T2", "F.avg_pool2d(y, 3)"),
        ("C2", "F.avg_pool2d(y, 4), y"),
        ("T2", "F.instance_norm(y)"),
        ("C2", "y - y.mean((2, 3), keepdim=True)"),
        ("C2", "F.batch_norm(y, None, None, training=True).mean((2, 3))"),
    ],
    "average_before_norms": [
        ("C2", "self.gn(y).relu().mean((2, 3))"),
        ("C2", "self.gn(y).mean(1)"),
        ("C2", "F.layer_norm(y, y.shape[3:]).mean(2)"),
        ("C2", "F.avg_pool2d(self.gn(y), 2, padding=1)"),
    ],
    "merge_pools": [
        ("C2", "F.max_pool2d(F.avg_pool2d(y, 2), 2)"),
        ("C2", "F.max_pool2d(F.max_pool2d(y, 2, padding=1), 2)"),
        ("C2", "F.max_pool2d(F.max_pool2d(y, 2), 2, dilation=2)"),
        ("C2", "F.max_pool2d(F.max_pool2d(y, 2, ceil_mode=True), 2)"),
        ("C2", "F.avg_pool2d(F.avg_pool2d(y, 3, 2), 2)"),
        ("C2", "F.max_pool2d(F.max_pool2d(y, 2) / -2, 2)"),
        ("C2", "r = F.max_pool2d(y, 2); r, F.max_pool2d(r, 2)"),
    ],
    "pool_before_monotone": [
        ("C2", "F.max_pool2d(y * -2, 2)"),
        ("C2", "F.max_pool2d(y * self.v, 2)"),
        ("C2", "F.max_pool2d(self.v - y, 2)"),
        ("C2", "(y + self.v).amax(1)"),
        ("C2", "y.amax(1)"),
        ("C2", "F.max_pool2d(y, 2), y"),
    ],
    "fold_norms": [
        ("C2", "y * self.v"),
        ("C2", "self.v / (y * 2)"),
        ("C2", "self.bn(y), y"),
        ("C2", "y * 2 * x.mean()"),
        ("C2", "F.batch_norm(y, None, None, training=True) * 2"),
    ],
}


def cases(table):
    return [(rule, *case) for rule, listed in table.items() for case in listed]


@functools.cache
def subject_for(kind, forward, dtype=torch.float32, channels=8):
    """`kind` is C or T (transposed), the rank, and `bare` for no padding, groups or bias."""
    rank, transposed = int(kind[1]), kind[0] == "T"
    options = "bias=False" if "bare" in kind else "p, groups=g"
    options += ", output_padding=e" if transposed else ", dilation=e + 1"
    members = (
        f"self.conv = nn.Conv{'Transpose' * transposed}{rank}d(a, b, k, s, {options}); "
        f"self.bn = nn.BatchNorm{rank}d(b); self.gn = nn.GroupNorm(g, b); "
        f"self.v = nn.Parameter(torch.randn(b{', 1' * rank})); "
        "self.s = s; self.m = m; self.q = q; self.scale = scale"
    )
    source = module_source(f"y = self.conv(x); {forward}", members, PARAMETERS)
    init_args = (channels, 2 * channels, 3, 2, 1, 1, 2, 4, 4, 1.5)
    return plain_subject(source, init_args, [(64, channels, *(160, 176, 24)[:rank])], dtype)


@st.composite
def calls(draw, rank):
    groups, stride = draw(st.integers(1, 2)), draw(st.integers(1, 3))
    a, b, k, p, e, m, q = (
        draw(st.integers(low, high))
        for low, high in ((1, 3), (2, 3), (1, 4), (0, 3), (0, stride - 1), (1, 3), (1, 2))
    )
    lengths = [draw(st.integers(1, (30, 10, 4)[rank - 1])) for _ in range(rank)]
    scale = draw(st.sampled_from([0.75, -1.5]))
    return (a * groups, b * groups, k, stride, p, e, groups, m, q, scale), (
        2 - rank // 3,
        a * groups,
        *lengths,
    )


def is_accepted(subject, init_args, shape):
    try:
        model = load_reference(subject.reference)(*init_args).eval()
        return model.conv(torch.ones(shape))[0, 0].numel() > 1 and model(torch.ones(shape)).numel() > 0
    except (RuntimeError, ValueError):
        return False


@functools.cache
def load_reference(source):
    return load_source(source).Model


@pytest.mark.parametrize(("rule", "kind", "forward"), cases(FIRES))
@settings(
    max_examples=3,
    phases=["generate"],
    database=None,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_a_rule_keeps_the_result(rule, kind, forward, data):
    subject, (init_args, shape) = subject_for(kind, forward), data.draw(calls(int(kind[1])))
    assume(is_accepted(subject, init_args, shape) and (init_args[-1] > 0 or rule != "pool_before_monotone"))
    (proposal,) = GRAPH_RULES[rule](subject.plan, context())
    assert not GRAPH_RULES[rule](proposal.result, context())
    rivals = [each.result for each in GRAPH_RULES["choose_segments"](proposal.result, context())]
    subject.check(data.draw(st.sampled_from([*reversed(rivals), proposal.result])), init_args, [shape])


@pytest.mark.parametrize(("rule", "kind", "forward"), cases(HOLDS_BACK))
def test_a_rule_holds_back_where_its_conditions_fail(rule, kind, forward):
    assert not GRAPH_RULES[rule](subject_for(kind, forward).plan, context())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("forward", ["y.mean(2)", "y.mean((2, 3))", "F.avg_pool2d(y, 4)"])
def test_operands_of_16_bits_hold_means_that_sums_would_overflow(forward, dtype):
    subject = subject_for("T2", forward, dtype)
    reference, result = subject.models(after(subject.plan, PUSH), (2, 4, 3, 2, 1, 1, 2, 4, 4, 1.5))
    assert_agree(reference, result, [(torch.rand(1, 2, 40, 5) * 8000).to(dtype)])


def test_a_large_product_of_tap_means_goes_to_the_library():
    subject = subject_for("C2 bare", "y.mean((2, 3))", channels=256)
    plan = after(subject.plan, PUSH)
    assert (plan.torch_calls, plan.flops) == (("linear",), 2 * 64 * 512 * 256 * 9)
    subject.check(plan, (3, 5, 3, 2, 0, 1, 1, 4, 4, 1.5), [(2, 3, 9, 12)])


def test_a_plan_is_algebraic_only_if_matrix_work_went():
    def pushed(kind, forward):
        plan = subject_for(kind, forward).plan
        result = after(plan, "merge_pools", PUSH)
        return result.algebraic, pytest.approx(result.flops / plan.flops, rel=0.05)

    assert pushed("T2", "y.mean((2, 3))") == (True, 0)
    assert pushed("T2", "y.mean(2)") == (True, 1 / 160)
    assert pushed("T2", "F.avg_pool2d(F.avg_pool2d(y, 2), 2)") == (True, 4 / 9)
    assert pushed("T2", "y - y.mean((2, 3), keepdim=True)") == (False, 1)


def test_a_pool_that_no_longer_follows_the_stride_falls_back():
    subject = subject_for("T2", "F.avg_pool2d(y, self.m)")
    with pytest.raises(FellBackError):
        subject.check(after(subject.plan, PUSH), (2, 4, 3, 2, 1, 1, 2, 3, 4, 1.5), [(1, 2, 5, 5)])


def test_a_folded_batch_norm_falls_back_in_training_mode():
    subject = subject_for("C2", "self.bn(y) * self.scale")
    _, result = subject.models(after(subject.plan, "fold_norms"), (2, 4, 3, 2, 1, 1, 2, 3, 4, 1.5))
    with pytest.raises(FellBackError), torch.no_grad():
        result.train()(torch.ones(2, 2, 9, 9))


@pytest.mark.parametrize("kind", ["C1", "T1"])
def test_an_input_that_no_tap_meets_may_hold_anything(kind):
    subject = subject_for(kind, "y.mean(2)")
    reference, result = subject.models(after(subject.plan, PUSH), (1, 2, 1, 2, 1, 0, 1, 4, 4, 1.5))
    x = torch.randn(2, 1, 9)
    x[:, :, 0] = float("nan")
    assert not reference(x.double()).isnan().any()
    assert_agree(reference, result, [x])
