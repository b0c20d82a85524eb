"""Losses are captured at one size and must be right, on the fast path, at another."""

import pytest
import torch

from tests.graph.support import assert_agree, context, fused, module_source, plain_subject
from xeforge.codegen import tunables

LARGE, SMALL = (4096, 1000), (7, 11)


@pytest.mark.parametrize(
    "forward",
    [
        "F.mse_loss(x, y)",
        "F.l1_loss(x, y, reduction='sum')",
        "F.huber_loss(x, y, reduction='none', delta=0.7)",
        "F.smooth_l1_loss(x, y, beta=0.4)",
        "F.binary_cross_entropy_with_logits(x * 30, y.sigmoid())",
        "F.kl_div(x.log_softmax(1), y.relu(), reduction='batchmean')",
        "F.kl_div(x, y, reduction='none', log_target=True)",
        "F.cross_entropy(x, y.softmax(1))",
        "F.cosine_similarity(x, y[:1])",
        "F.pairwise_distance(x, y, p=1)",
    ],
)
def test_a_loss_of_two_tensors_leaves_nothing_in_pytorch(forward):
    subject = plain_subject(module_source(forward, inputs="x, y"), (), [LARGE] * 2)
    subject.check(fused(subject.plan), (), [SMALL] * 2)
    assert not subject.plan.torch_calls


def classified(forward, positions=()):
    labels = torch.empty(LARGE[:1] + positions, dtype=torch.int64, device="meta")
    subject = plain_subject(module_source(forward, inputs="x, y"), (), [LARGE + positions, labels])
    plan = fused(subject.plan)
    return plan, *subject.models(plan, ())


@pytest.mark.parametrize(
    ("forward", "positions", "launches"),
    [
        ("F.cross_entropy(x, y)", (), 2),
        ("F.cross_entropy(x, y, reduction='none', label_smoothing=0.1)", (), 1),
        ("F.cross_entropy(x, y, reduction='sum')", (3,), 2),
        ("F.nll_loss(x, y)", (), 2),
    ],
)
def test_a_loss_by_class_reads_the_scores_in_one_kernel_and_skips_ignored_samples(
    forward, positions, launches
):
    plan, reference, result = classified(forward, positions)
    labels = torch.randint(SMALL[1], SMALL[:1] + positions)
    labels[2] = -100
    assert_agree(reference, result, [torch.randn(SMALL + positions), labels])
    assert len(tunables(plan, context())) == launches


def test_a_label_that_is_no_class_gives_nan():
    _, _, result = classified("F.cross_entropy(x, y, reduction='none')")
    losses = result(torch.randn(4, 5), torch.tensor([4, 5, -1, 0]))
    assert losses.isnan().tolist() == [False, True, True, False]


def test_weights_for_classes_stay_in_pytorch():
    plan, reference, result = classified("F.cross_entropy(x, y, weight=x[0].exp())")
    assert_agree(reference, result, [torch.randn(SMALL), torch.randint(SMALL[1], SMALL[:1])])
    assert plan.torch_calls == ("cross_entropy",)
