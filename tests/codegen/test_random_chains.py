import random

import pytest

from tests.graph.support import ALGEBRA, after, fused, module_source, plain_subject, with_triton_gemm

MEMBERS = (
    "self.fc = nn.Linear(a, b); self.v = nn.Parameter(torch.randn(b)); self.bn = nn.BatchNorm1d(b); "
    "self.gn = nn.GroupNorm(g, b); self.ln = nn.LayerNorm(b); self.s = s; self.k = k"
)
ANY_SHAPE = (
    *(
        "y * self.s",
        "y - 0.5",
        "y / 3",
        "-y",
        "y + y",
        "y.relu() + 0.1",
        "y.tanh()",
        "F.gelu(y)",
        "F.mish(y)",
    ),
    *("y * y.sigmoid()", "y.clamp(-1, 1)", "F.leaky_relu(y, self.s)", "y.softmax(1)", "y.softmax(0)"),
    *("y - y.amax(1, keepdim=True) / 2", "y + y.mean(0)", "y.t().contiguous().t()"),
)
FULL_WIDTH = ("y + self.v", "y * self.v", "self.bn(y)", "self.gn(y)", "self.ln(y)", "y + z", "z * y")
NARROWING = (
    *(f"y.{name}(1, keepdim=True)" for name in ("sum", "mean", "amax", "amin", "logsumexp")),
    *(f"F.{name}_pool1d(y.unsqueeze(1), self.k).squeeze(1)" for name in ("max", "avg")),
    "F.avg_pool1d(y, 3, 2, 1)",
    "F.max_pool1d(y, 3, 2, 1)",
    "y.view(y.size(0), -1, self.k).sum(2)",
)


def chain(seed):
    draw = random.Random(seed)
    steps = draw.choices(ANY_SHAPE + FULL_WIDTH * 2, k=draw.randint(0, 4)) + draw.choices(
        NARROWING, k=seed % 3 > 0
    )
    steps += draw.choices(ANY_SHAPE, k=draw.randint(1, 2)) + draw.choices(NARROWING[:5], k=seed % 2)
    return "; ".join(["y = self.fc(x)", *(f"y = {step}" for step in steps), "y"])


@pytest.mark.parametrize("seed", range(24))
def test_every_plan_for_a_random_chain_agrees_with_pytorch(seed):
    source = module_source(chain(seed), MEMBERS, "a, b, g, s, k", "x, z")
    subject = plain_subject(source, (4096, 2048, 64, 0.5, 4), [(512, 4096), (512, 2048)])
    simplified = after(subject.plan, *ALGEBRA, "fold_scales")
    triton_gemm = with_triton_gemm(simplified)
    plans = (subject.plan, fused(simplified), triton_gemm, after(triton_gemm, "split_k"))
    for plan in dict.fromkeys(plans):
        subject.check(plan, (41, 90, 6, 1.25, 3), [(7, 41), (7, 90)])
