"""Problems of every kind are captured at one size and must be right, on the fast path, at another."""

from dataclasses import dataclass

import pytest
import torch

from tests.graph.support import (
    ALGEBRA,
    after,
    assert_agree,
    context,
    fused,
    module_source,
    plain_subject,
    with_triton_gemm,
)
from xeforge.codegen import cached_kernels, render, tunables

MATRIX = ([(256, 4096)], [(5, 37)])
EVEN = ([(256, 4096)], [(5, 38)])
PAIR = ([(256, 4096)] * 2, [(5, 37)] * 2)
CUBE = ([(64, 512, 1024)], [(3, 7, 11)])
IMAGE = ([(16, 64, 128, 128)], [(2, 6, 9, 7)])


@dataclass
class Case:
    forward: str
    shapes: tuple = MATRIX  # at capture, and at the check
    members: str = ""
    parameters: str = ""
    settings: tuple = ((), ())
    inputs: str = "x"
    kernels: int | None = 1
    torch_calls: tuple = ()

    def subject(self, dtype=torch.float32):
        source = module_source(self.forward, self.members, self.parameters, self.inputs)
        return plain_subject(source, self.settings[0], self.shapes[0], dtype)


def layer(constructor, parameters, large, small, shapes=IMAGE, **expected):
    return Case(
        "self.layer(x)", shapes, f"self.layer = nn.{constructor}", parameters, (large, small), **expected
    )


ACTIVATIONS = [
    *(f"F.{name}(x)" for name in ("relu", "silu", "mish", "gelu", "selu", "elu", "softplus")),
    *(f"F.{name}(x)" for name in ("hardswish", "hardsigmoid", "relu6")),
    *(f"torch.{name}(x)" for name in ("tanh", "sigmoid", "erf", "abs")),
    "F.gelu(x, approximate='tanh')",
    "F.leaky_relu(x, -0.3)",
    "F.softplus(x, beta=2)",
    "x / (1 + x.abs())",
    "torch.where(x > 0.5, x**2, -x)",
    "torch.min(x, torch.tensor(0.25, device=x.device))",
    "2 - x.clamp(min=-1) * (x < 1)",
    *(f"F.{name}(x)" for name in ("softsign", "logsigmoid")),
    *(f"F.{name}(x, 5e-5)" for name in ("softshrink", "hardshrink")),
    *(f"torch.{name}(x.abs())" for name in ("log1p", "log2", "log10")),
    *(f"x.abs() ** {power}" for power in (0.3, 1.5, -2)),
    "x**5 + torch.rsub(x, 1).sign()",
    "torch.special.expm1(x.clamp(max=9)) * x.clamp(max=9).exp2()",
    "F.celu(x, 0.7)",
    "F.threshold(x, 0.1, 2.0)",
    "x.where((x > 0) & (x < 1), -x).masked_fill(x == 0, 3.0)",
]
CASES = {
    "broadcast": Case(
        "x * y + z.unsqueeze(1)",
        ([(8, 9, 10), (9, 1), (8, 10)], [(3, 5, 7), (5, 1), (3, 7)]),
        inputs="x, y, z",
    ),
    "outer product": Case("x.unsqueeze(1) * y", ([(64,), (128,)], [(5,), (9,)]), inputs="x, y"),
    "tuple": Case("y = x.relu(); y, y.sum(1), x.amax(0)", kernels=3),
    "sum beside its norm": Case("h = x + y; F.rms_norm(h, h.shape[1:]), h", PAIR, inputs="x, y"),
    "long rows beside their softmax": Case(
        "h = x.tanh(); h, h.softmax(1)", ([(4096, 60000)], [(2, 90)]), kernels=2
    ),
    "a value that rows read out of order": Case("h = x.tanh(); h, h.t().contiguous().softmax(1)", kernels=2),
    "a value that rows read in part": Case("h = x.tanh(); h, F.pad(h[:, 1:], (0, 1)).softmax(1)", kernels=2),
    "in place": Case("y = x * 2; y += 1; y.clamp_(max=2); F.relu(y, inplace=True)"),
    "transposed output": Case("x.t() * 2"),
    "permuted": Case("x.permute(2, 0, 1).contiguous().softmax(1)", CUBE),
    "size as a scalar": Case("x.sum(1) / x.size(1) ** 0.5"),
    "views by size": Case(
        "b, c, h, w = x.shape; x.view(b, c, h * w).softmax(-1).view(b, c, h, w) + x", IMAGE
    ),
    "flatten": Case("x.view(x.size(0), -1).logsumexp(1)", IMAGE, kernels=2),
    "ragged reshape": Case("(x + x.mean(0)).reshape(x.size(1), x.size(0)).amin(1)", kernels=2),
    "middle sum": Case("x.sum(1, keepdim=True)", CUBE),
    "first and last": Case("x.mean((0, 2))", CUBE),
    "max values": Case("torch.max(x, dim=1)[0] + x.min(dim=1).values", CUBE),
    "everything": Case(
        "torch.mean((x - y) ** 2)", ([(1024, 4096)] * 2, [(131, 257)] * 2), inputs="x, y", kernels=2
    ),
    "frobenius": Case("x / torch.norm(x, p='fro')", IMAGE, kernels=3),
    "l2": Case("x / torch.norm(x, p=2, dim=1, keepdim=True)"),
    "variance": Case("x.var(1) + x.var(1, unbiased=False)"),
    "long softmax": Case("x.log_softmax(1)", ([(4096, 393216)], [(2, 17001)])),
    "long logsumexp": Case("x.logsumexp(1)", ([(4096, 60000)], [(2, 17001)])),
    "spread and mean": Case(
        "s, m = torch.std_mean(x, axis=1, keepdims=True); (x - m) / s + x.std(1)[:, None]"
    ),
    "lengths": Case(
        "F.normalize(x) * torch.linalg.norm(x, 1, 1, True) / torch.linalg.vector_norm(x, math.inf, 1, True)"
    ),
    "matrix norm": Case("x / torch.linalg.norm(x, 1)", torch_calls=("norm",)),
    "softmin": Case("F.softmin(x.type(torch.float32), 1)"),
    "rms norm": layer("RMSNorm(n)", "n", (4096,), (37,), MATRIX),
    "blends": Case("torch.lerp(x, y, y).addcmul(x, y, value=0.5).addcdiv(x, y.exp())", PAIR, inputs="x, y"),
    "named views": Case("x.unflatten(1, (-1, 1)).movedim(2, 0).mT.swapaxes(2, 3).exp().view_as(x)", CUBE),
    "gate by halves": Case("a, b = x.chunk(2, -1); F.silu(a) * b + F.glu(x)", EVEN),
    "rotation by halves": Case("n = x.size(1) // 2; x + torch.cat((-x[:, n:], x[:, :n]), 1) * 0.5", EVEN),
    "rotation by pairs": Case("x * torch.stack((-x[:, 1::2], x[:, ::2]), -1).flatten(1)", EVEN),
    "parts as results": Case("x.exp().chunk(2, 1)", EVEN),
    "padded": Case("F.pad(x.exp(), (1, 2, 0, 3)) - x.select(0, -1).amax().expand_as(x[:1, :1])", kernels=2),
    "filled": Case("y = torch.ones_like(x).tril(); y[:, 0] = 0; x * y"),
    "rounded equals": Case("y = x / 3; y * (y == y.amax(1, True))", kernels=None, torch_calls=("eq",)),
    "rounding": Case("(x * 4).floor() / 4", kernels=2, torch_calls=("floor",)),
    "outer": Case(
        "torch.outer(x, y) * torch.dot(y, y)", ([(64,), (128,)], [(5,), (9,)]), inputs="x, y", kernels=2
    ),
    "spelt products": Case(
        "torch.addmm(y[:, 0], x, y.T).relu() + torch.einsum('ik,jk->ij', x, y)",
        PAIR,
        inputs="x, y",
        torch_calls=("linear",),
    ),
    "prelu": Case("F.prelu(x, x.mean((0, 2, 3))) + F.prelu(x, x.amax().view(1))", IMAGE, kernels=3),
    "channel softmax": Case("x.softmax(1)", IMAGE),
    "two softmaxes": Case("x.softmax(1).softmax(2)", CUBE, kernels=2),
    "rms by hand": Case("x / torch.sqrt(torch.mean(x**2, dim=1, keepdim=True) + 1e-5)", IMAGE),
    "matrix vector": Case("x @ y", ([(64, 4096), (4096,)], [(5, 37), (37,)]), inputs="x, y"),
    "product alone": Case("x.T @ y.T", ([(512, 256), (128, 512)], [(37, 19), (70, 37)]), inputs="x, y"),
    "layer norm": layer(
        "LayerNorm(shape, eps)", "shape, eps", ((64, 32), 1e-5), ((7, 11), 0.3), ([(8, 64, 32)], CUBE[1])
    ),
    "group norm": layer("GroupNorm(groups, channels)", "groups, channels", (8, 64), (2, 6)),
    "instance norm": layer("InstanceNorm2d(channels, affine=True)", "channels", (64,), (6,)),
    "batch norm": layer("BatchNorm2d(channels)", "channels", (64,), (6,)),
    "max pool": layer("MaxPool2d(k, s, p, d)", "k, s, p, d", (4, 1, 1, 1), (3, 2, 1, 2)),
    "average pool": layer("AvgPool2d(k, s, p)", "k, s, p", (2, 2, 0), (3, 2, 1)),
    "wide pool": layer("AvgPool2d(k)", "k", (11,), (3,)),
    "3d pool": layer(
        "MaxPool3d(k)", "k", ((2, 2, 2),), ((1, 2, 3),), ([(4, 8, 16, 16, 16)], [(2, 2, 3, 5, 7)])
    ),
    "pools of pools": Case("F.avg_pool2d(F.max_pool2d(x, 3, 1, 1), 3, 2, 1)", IMAGE, kernels=2),
    "global maximum": layer("AdaptiveMaxPool2d(1)", "", (), ()),
    "global pool": layer("AdaptiveAvgPool2d((1, 1))", "", (), ()),
    "unknown operators": Case(
        "a, b = x.exp().cumsum(1).tensor_split(2, 0); "
        "torch.vstack([a.sqrt(), b[:, None, ::3].sum(2).expand_as(b)]) + x.argmax(1, keepdim=True)",
        kernels=None,
        torch_calls=("cumsum", "tensor_split", "getitem", "vstack", "argmax"),
    ),
    "indices": Case("value, index = x.tanh().max(1); value * 2, index", kernels=2, torch_calls=("max",)),
    "mlp": Case(
        "self.net(x)",
        ([(64, 128, 512)], [(2, 3, 20)]),
        "self.net = nn.Sequential(nn.Linear(a, b[0]), nn.ReLU(), "
        "nn.Linear(*b), nn.GELU(), nn.Linear(b[1], a))",
        "a, b",
        ((512, [1024, 256]), (20, [70, 9])),
        kernels=2,
        torch_calls=("linear",),
    ),
    "gated": Case(
        "self.down(F.silu(self.gate(x)) * self.up(x)) + x",
        members="self.gate = nn.Linear(a, b); self.up = nn.Linear(a, b); self.down = nn.Linear(b, a)",
        parameters="a, b",
        settings=((4096, 512), (37, 70)),
        kernels=2,
        torch_calls=("linear",),
    ),
    "convolution chain": Case(
        "y = self.norm(self.conv(x)); y = F.hardswish(y.tanh() + self.bias) * self.scale; "
        "self.pool(y).logsumexp(1, True)",
        IMAGE,
        "self.conv = nn.Conv2d(a, b, k, padding=p); self.norm = nn.GroupNorm(g, b); "
        "self.pool = nn.MaxPool2d(w); self.bias = nn.Parameter(torch.randn(shape)); self.scale = 1 / s",
        "a, b, k, p, g, w, shape, s",
        ((64, 128, 3, 1, 8, 2, (128, 1, 1), 2.0), (6, 9, 2, 2, 3, 3, (9, 1, 1), 0.7)),
        kernels=None,
        torch_calls=("conv2d",),
    ),
    "classifier": Case(
        "self.fc(F.adaptive_avg_pool2d(F.relu(self.conv(x)), 1).flatten(1)).softmax(1)",
        IMAGE,
        "self.conv = nn.ConvTranspose2d(a, b, 3, stride=2); self.fc = nn.Linear(b, 10)",
        "a, b",
        ((64, 32), (6, 5)),
        kernels=3,
        torch_calls=("conv_transpose2d", "linear"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_problem_is_right_at_other_sizes_and_settings(name):
    case = CASES[name]
    subject = case.subject()
    simplified = after(subject.plan, *ALGEBRA)
    together = fused(simplified)
    for plan in dict.fromkeys([subject.plan, together, with_triton_gemm(simplified)]):
        subject.check(plan, case.settings[1], case.shapes[1])
    assert set(together.torch_calls) == set(case.torch_calls)
    assert case.kernels in (None, len(tunables(together, context())) + len(cached_kernels(together)))


@pytest.mark.parametrize("forward", ACTIVATIONS)
def test_an_activation_is_accurate_at_every_scale_and_keeps_nan(forward):
    subject = Case(forward).subject()
    reference, result = subject.models(fused(subject.plan), ())
    ramp = torch.linspace(-1, 1, 200).reshape(4, 50)
    for scale in (1e-4, 0.3, 4, 1e3):
        assert_agree(reference, result, [ramp * scale])
    assert_agree(reference, result, [torch.tensor([[1.0, torch.nan]])])


@pytest.mark.parametrize(
    "forward", ["x.amax(1)", "x.amin(1)", "x.logsumexp(1)", "x.softmax(1)", "F.max_pool1d(x, 2)"]
)
def test_a_fold_treats_nan_and_infinity_as_pytorch_does(forward):
    subject = Case(forward).subject()
    x = torch.randn(5, 6) * 1e3
    x[0, 2], x[1, 3], x[2], x[3, 1] = torch.nan, torch.inf, -torch.inf, -torch.inf
    assert_agree(*subject.models(subject.plan, ()), [x])


@pytest.mark.parametrize("name", ["gelu", "tanh", "sigmoid", "silu", "mish"])
def test_a_cheap_activation_is_within_one_rounding_of_every_float16(name):
    subject = Case(f"F.{name}(x)").subject(torch.half)
    assert "_16bit(" in render(subject.plan, context())
    x = torch.arange(2**16).to(torch.int16).view(torch.half).reshape(16, -1).nan_to_num(torch.nan)
    actual, expected = subject.models(subject.plan, ())[1](x), getattr(torch.nn.functional, name)(x.double())
    torch.testing.assert_close(actual.double(), expected, rtol=0.6 * 2**-10, atol=2**-24, equal_nan=True)


def test_bfloat16_products_are_right_on_the_interpreter():
    case = CASES["gated"]
    subject = case.subject(torch.bfloat16)
    subject.check(with_triton_gemm(subject.plan), case.settings[1], case.shapes[1])
