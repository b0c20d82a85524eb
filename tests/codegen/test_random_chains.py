import random
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks import random_chains
from benchmarks.random_chains import ANY_SHAPE, FULL_WIDTH, NARROWING
from tests.graph.support import (
    ALGEBRA,
    after,
    conv_rivals,
    fused,
    module_source,
    plain_subject,
    with_triton_gemm,
)
from tests.support import ROOT, load_source

MEMBERS = (
    "self.fc = nn.Linear(a, b); self.v = nn.Parameter(torch.randn(b)); self.bn = nn.BatchNorm1d(b); "
    "self.gn = nn.GroupNorm(g, b); self.ln = nn.LayerNorm(b); self.s = s; self.k = k"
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
    rows = 512 if seed % 2 else 4096  # few enough to split K, or enough to fold scales
    subject = plain_subject(source, (4096, 2048, 64, 0.5, 4), [(rows, 4096), (rows, 2048)])
    simplified = after(subject.plan, *ALGEBRA, "fold_scales")
    triton_gemm = with_triton_gemm(simplified)
    plans = (subject.plan, fused(simplified), triton_gemm, after(triton_gemm, "split_k"))
    for plan in dict.fromkeys(plans):
        subject.check(plan, (41, 90, 6, 1.25, 3), [(7, 41), (7, 90)])


def tensor_chain(seed):
    """Steps on a tensor whose sizes they never spell out."""
    draw, rank, steps = random.Random(seed), 4, ["y = x * 2"]
    for _ in range(draw.randint(2, 6)):
        a, b = draw.sample(range(rank), 2)
        fold = draw.choice(("sum", "mean", "amax", "logsumexp"))
        choices = [
            (f"y.transpose({a}, {b})", 0),
            (f"y.unsqueeze({a})", 1),
            (f"y.softmax({a})", 0),
            (f"y - y.{fold}(({a}, {b}), keepdim=True) / 3", 0),
            (f"y.{fold}({a}, keepdim=True) * y.{fold}({b}, keepdim=True).tanh()", 0),
            (f"y.reshape(y.size({a}), -1, y.size({b}))", 3 - rank),
            (f"y.cumsum({a})", 0),
            ("F.silu(y) + 0.5", 0),
            ("y.relu().clamp(min=-1).contiguous() + y", 0),
        ]
        choices += [
            (f"y.{fold}({a})", -1),
            (f"y.flatten({min(a, rank - 2)})", min(a, rank - 2) + 1 - rank),
        ] * (rank > 2 and a > 0)
        choices += [(f"F.{kind}_pool2d(y, 3, {b + 1}, 1)", 0) for kind in ("max", "avg")] * (rank in (3, 4))
        step, change = draw.choice(choices)
        steps.append(f"y = {step}")
        rank += change
    return "; ".join([*steps, "y"])


@pytest.mark.parametrize("seed", range(20))
def test_a_random_chain_of_views_and_folds_agrees_with_pytorch(seed):
    subject = plain_subject(module_source(tensor_chain(seed)), (), [(16, 32, 48, 200)])
    subject.check(fused(after(subject.plan, *ALGEBRA)), (), [(3, 5, 6, 7)])


def parts_chain(seed, rank):
    """Parts, joins and folds of the channels and what follows them. No size becomes odd or zero."""
    draw, steps = random.Random(seed), ["y = self.layer(x)"]
    for _ in range(3):
        dim = draw.randrange(1, rank)
        at, fold = ":, " * dim, draw.choice(("sum", "amax", "logsumexp", "std"))
        choices = (
            f"y[{at}1:-1]",
            f"torch.cat([F.glu(y, {dim}), y[{at}::2].tanh()], {dim})",
            f"torch.cat([y[{at}1:], y.{fold}({dim}, keepdim=True)], {dim})",
            f"torch.stack([y, y.sin()], {dim + 1}).flatten({dim}, {dim + 1})",
            f"y * y[{at}-1].unsqueeze({dim}).sigmoid()",
            f"y.{fold}({dim}, keepdim=True).expand_as(y) - y",
            f"y + torch.ones_like(y).sum({dim}, keepdim=True) / 9",
            "F.pad(y + 1, (1, 3)).tril(1)",
        )
        steps.append(f"y = {draw.choice(choices)}")
    return "; ".join([*steps, "y"])


@pytest.mark.parametrize("seed", range(8))
def test_random_parts_of_a_product_agree_with_pytorch(seed):
    source = module_source(parts_chain(seed, 2), "self.layer = nn.Linear(a, b)", "a, b")
    subject = plain_subject(source, (1024, 2048), [(4096, 1024)])
    simplified = after(subject.plan, *ALGEBRA)
    for plan in dict.fromkeys((fused(simplified), with_triton_gemm(simplified))):
        subject.check(plan, (37, 24), [(7, 37)])


@pytest.mark.parametrize("seed", range(4))
def test_random_parts_of_a_convolution_agree_with_pytorch(seed):
    members = "self.layer = nn.Conv2d(a, b, k, padding='same', dilation=(1, 2))"
    source = module_source(parts_chain(seed, 4), members, "a, b, k")
    subject = plain_subject(source, (16, 64, 3), [(32, 16, 64, 64)])
    for plan in conv_rivals(after(subject.plan, *ALGEBRA)):
        subject.check(plan, (2, 8, 5), [(1, 2, 8, 10)])


def chain_with_side_outputs(seed):
    draw = random.Random(seed)
    first = draw.choice(("x + z", "x * self.v", "z.tanh() + x.mean(0)", "x + z[:, :1]", "self.fc(x) + z"))
    steps = draw.choices((*ANY_SHAPE, *FULL_WIDTH, *("self.ln(y)", "y.softmax(1)") * 6), k=draw.randint(1, 3))
    lines = [f"y = y0 = {first}", *(f"y = y{i} = {step}" for i, step in enumerate(steps, 1))]
    outputs = ["y", *draw.sample([f"y{i}" for i in range(len(steps))], draw.randint(1, len(steps)))]
    return "; ".join([*lines, ", ".join(draw.sample(outputs, len(outputs)))])


@pytest.mark.parametrize("seed", range(12))
def test_values_returned_on_the_way_agree_with_pytorch(seed):
    source = module_source(chain_with_side_outputs(seed), MEMBERS, "a, b, g, s, k", "x, z")
    subject = plain_subject(source, (2048, 2048, 64, 0.5, 4), [(4096, 2048)] * 2)
    subject.check(fused(after(subject.plan, *ALGEBRA)), (90, 90, 6, 1.25, 3), [(7, 90)] * 2)


def test_a_sample_of_chains_is_ported_to_triton_and_agrees_with_pytorch():
    """In a process of its own, since loading a result changes Triton's interpreter for good."""
    line = [sys.executable, "-m", "benchmarks.random_chains", "--seed", "4", "--count", "3"]
    done = subprocess.run(line, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert [each.partition("(")[0] for each in done.stdout.splitlines()[:-1]] == [
        "seed 4: agrees, Triton: nn.ConvTranspose1d",
        "seed 5: agrees, Triton: nn.Conv2d",
        "seed 6: agrees, Triton: nn.Linear",
    ]


FALLING_BACK = """
    _original_forward = forward

    def forward(self, *inputs):  # @triton.jit
        return self._original_forward(*inputs)
"""


@pytest.mark.parametrize(
    ("ending", "status", "verdict"),
    [
        ("return y", 0, "agrees, no Triton"),
        (f"return y\n{FALLING_BACK}", 0, "agrees, fell back"),
        ("return y * 1.001", 1, "WRONG, no Triton"),
        ("return y * torch.nan", 1, "WRONG, no Triton"),
        ("return y[None]", 1, "WRONG, no Triton"),
        ("return missing", 1, "WRONG, no result"),
    ],
)
def test_the_sweep_tells_a_wrong_or_idle_result(monkeypatch, capsys, ending, status, verdict):
    def refine(source, *_, **__):
        result = source.replace("return y", ending)
        return SimpleNamespace(source=result, load=lambda: load_source(result).Model().eval())

    monkeypatch.setattr("xeforge.refine", refine)
    monkeypatch.setattr(random_chains, "local_device", lambda: "cpu")
    assert random_chains.main(["--seed", "5", "--count", "1"]) == status
    assert capsys.readouterr().out.startswith(f"seed 5: {verdict}: ")
