"""Each rule against PyTorch at drawn sizes and settings, and on graphs where it must not fire."""

import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graph.support import (
    FellBackError,
    after,
    context,
    fused,
    module_source,
    plain_subject,
    with_triton_gemm,
)
from xeforge.codegen import render, tunables
from xeforge.graph import GRAPH_RULES

MEMBERS = (
    "self.fc = nn.Linear(a, b); self.v = nn.Parameter(torch.randn(b)); self.bn = nn.BatchNorm1d(b); "
    "self.s = s; self.k = k"
)
FIRES = {
    "push_reductions": [
        "(y / 2).sum(1, keepdim=True) * self.s",
        "(self.v - self.bn(y) * self.s).mean(-1)",
        "(y * self.v + y + z).sum(1)",
        "(z - y).sum(1) + x.sum(1)",
        "(y + z.amax(1, keepdim=True)).sum(1)",
        "F.avg_pool1d(y.unsqueeze(1), self.k).relu()",
        "F.avg_pool1d(y + 1, 3, 2, 1)",
        "F.avg_pool1d(y, self.k).sum(1)",
        "y.view(y.size(0), self.k, -1).sum(1)",
        "self.fc(torch.stack([x, x * 2], 1)).sum(2)",
    ],
    "fold_scales": ["self.bn(y * self.v)", "y * self.s + y", "1 - y / self.s"],
    "pool_before_monotone": [
        "(y.tanh() * self.s).amax(1)",
        "F.max_pool1d(y.sigmoid().clamp(max=0.7) - 1, 3, 2, 1)",
        "F.leaky_relu(y, self.s).amin(0)",
    ],
    "drop_identities": [
        "y.amax(1, keepdim=True).logsumexp(1, keepdim=True).mean(1, keepdim=True) * 3",
        "F.dropout(y, 0.5, self.training).exp()",
        "y.tanh().clamp(-1, 1)",
        "F.relu(y.relu()) * 1.0",
    ],
}
HOLDS_BACK = {
    "push_reductions": [
        "y.relu().sum(1)",
        "y.amax(1)",
        "(y * z).sum(1)",
        "(y * y).sum(1)",
        "(1 / y).sum(1)",
        "(y + y.tanh()).sum(1)",
        "y - y.mean(1, keepdim=True)",
        "y.sum(1), y",
        "y.view(self.k, -1).sum(1)",
        "(x @ x.t()).sum(1)",
    ],
    "fold_scales": ["y + self.v", "(y * self.s).relu()", "y * z", "y * 2 + z", "y * 2, y"],
    "pool_before_monotone": [
        "F.gelu(y).amax(1)",
        "(y * -2).amax(1)",
        "(y * self.v).amax(1)",
        "(1 - y).amax(1)",
        "F.leaky_relu(y, -1).amax(1)",
        "y.relu().sum(1)",
        "F.avg_pool1d(y.relu(), 2)",
        "r = y.relu(); r - r.amax(1, keepdim=True)",
    ],
    "drop_identities": [
        "y.tanh().clamp(-0.5, 0.5)",
        "y.tanh().clamp(max=self.s)",
        "y.tanh().relu()",
        "y.sum(1, keepdim=True).sum(0, keepdim=True)",
        "x.clone(), y.exp()",
        "r = y.exp(); r, r.relu()",
        "y.half(), z.exp()",
    ],
}


def pairs(table):
    return [(rule, forward) for rule, forwards in table.items() for forward in forwards]


@functools.cache
def subject_for(forward, rows=4096, columns=2048):
    source = module_source(f"y = self.fc(x); {forward}", MEMBERS, "a, b, s, k", "x, z")
    return plain_subject(source, (4096, columns, 1.5, 4), [(rows, 4096), (rows, columns)])


@pytest.mark.parametrize(("rule", "forward"), pairs(FIRES))
@settings(max_examples=3, database=None, derandomize=True, deadline=None)
@given(
    m=st.integers(1, 9),
    k=st.integers(1, 70),
    windows=st.integers(2, 20),
    size=st.integers(1, 5),
    scale=st.floats(0.1, 3),
)
def test_a_rule_keeps_the_result(rule, forward, m, k, windows, size, scale):
    subject, n = subject_for(forward), windows * size
    (proposal,) = GRAPH_RULES[rule](subject.plan, context())
    assert not GRAPH_RULES[rule](proposal.result, context())
    subject.check(fused(proposal.result), (k, n, scale, size), [(m, k), (m, n)])


@pytest.mark.parametrize(("rule", "forward"), pairs(HOLDS_BACK))
def test_a_rule_holds_back_where_its_conditions_fail(rule, forward):
    assert not GRAPH_RULES[rule](subject_for(forward).plan, context())


def test_no_copy_of_a_weight_is_kept_that_is_larger_than_the_product():
    assert GRAPH_RULES["fold_scales"](subject_for("y * self.v", rows=4096).plan, context())
    assert not GRAPH_RULES["fold_scales"](subject_for("y * self.v", rows=4095).plan, context())


def test_a_rule_that_rests_on_a_sign_guards_it_in_its_own_plan_alone():
    subject = subject_for("(y.tanh() * self.s).amax(1)")
    with pytest.raises(FellBackError):
        subject.check(after(subject.plan, "pool_before_monotone"), (9, 8, -1.5, 4), [(3, 9), (3, 8)])
    subject.check(subject.plan, (9, 8, -1.5, 4), [(3, 9), (3, 8)])


def test_nothing_is_kept_between_calls_when_that_is_forbidden():
    given = context("arc-b70", weight_cache=False, precision="fp16")
    for forward in ("y.sum(1)", "y * self.v"):
        plan = subject_for(forward).plan
        earlier = list(GRAPH_RULES)[: list(GRAPH_RULES).index("choose_segments")]
        plan = with_triton_gemm(after(plan, *earlier, given=given), given)
        assert "_kept" not in render(after(plan, "choose_layouts", given=given), given)


def test_only_the_library_rival_is_certain_and_only_real_changes_are_proposed():
    library, triton = GRAPH_RULES["choose_segments"](subject_for("y.relu() * 2").plan, context())
    assert (library.result.family, library.certain, library.result.torch_calls) == (
        "library GEMM",
        True,
        ("linear",),
    )
    assert (triton.result.family, triton.certain, triton.result.torch_calls) == ("Triton GEMM", False, ())
    assert [name for name, rule in GRAPH_RULES.items() if rule(library.result, context())] == [
        "choose_segments"
    ]
    assert not any(rule(with_triton_gemm(library.result), context()) for rule in GRAPH_RULES.values())


@pytest.mark.parametrize("k", [20, 300])
def test_a_thin_product_is_split_along_k(k):
    subject = subject_for("y.softmax(1)", rows=128, columns=1024)
    (proposal,) = GRAPH_RULES["split_k"](with_triton_gemm(subject.plan), context())
    assert len(tunables(proposal.result, context())) == 2
    subject.check(proposal.result, (k, 70, 1.0, 1), [(5, k), (5, 70)])


def test_a_weight_is_packed_for_intel_alone():
    subject, intel = subject_for("y.relu()"), context("arc-b70")
    plan = with_triton_gemm(subject.plan, intel)
    assert not GRAPH_RULES["choose_layouts"](plan, context())
    (proposal,) = GRAPH_RULES["choose_layouts"](plan, intel)
    subject.check(proposal.result, (32, 80, 1.0, 1), [(5, 32), (5, 80)], given=intel)


def test_products_narrow_only_as_far_as_the_precision_allows():
    subject = subject_for("y.relu()")
    plan = with_triton_gemm(subject.plan)
    assert '"ieee"' in render(plan, context())
    assert '"tf32"' in render(plan, context(precision="tf32"))
    assert not GRAPH_RULES["choose_intermediate_types"](plan, context(precision="tf32"))
    (proposal,) = GRAPH_RULES["choose_intermediate_types"](plan, context(precision="fp16"))
    reference, result = subject.models(proposal.result, (40, 30, 1.0, 1))
    x = torch.randn(5, 40)
    with torch.no_grad():
        error = (result(x, torch.ones(5, 30)) - reference(x.double(), None)).abs().max()
    assert 1e-5 < error < 5e-3


@pytest.mark.parametrize(("device", "is_trusted"), [("h100", True), ("arc-b70", False)])
def test_a_generated_convolution_is_trusted_only_where_it_was_measured(device, is_trusted):
    source = module_source("self.conv(x).relu()", "self.conv = nn.Conv2d(3, 8, 3)")
    plan = plain_subject(source, (), [(2, 3, 9, 9)]).plan
    library, triton = GRAPH_RULES["choose_segments"](plan, context(device))
    assert (library.certain, triton.certain) == (True, is_trusted)
