"""Ports random chains of operators at odd shapes, and compares each result with PyTorch.

python -m benchmarks.random_chains [--seed S] [--count N]

The chains have the seeds S, S + 1 and so on. It needs no GPU.
It exits with 1 if a chain is wrong or cannot be ported.
"""

import argparse
import copy
import random
import sys
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch

import xeforge
from xeforge.notebook.loading import local_device

# The generator's tests draw from these too, so a change here changes their chains.
ANY_SHAPE = (
    *("y * self.s", "y - 0.5", "y / 3", "-y", "y + y", "y.relu() + 0.1", "y.tanh()", "F.gelu(y)"),
    *("F.mish(y)", "y * y.sigmoid()", "y.clamp(-1, 1)", "F.leaky_relu(y, self.s)", "y.softmax(1)"),
    *("y.softmax(0)", "y - y.amax(1, keepdim=True) / 2", "y + y.mean(0)", "y.t().contiguous().t()"),
)
FULL_WIDTH = ("y + self.v", "y * self.v", "self.bn(y)", "self.gn(y)", "self.ln(y)", "y + z", "z * y")
NARROWING = (
    *(f"y.{name}(1, keepdim=True)" for name in ("sum", "mean", "amax", "amin", "logsumexp")),
    *(f"F.{name}_pool1d(y.unsqueeze(1), self.k).squeeze(1)" for name in ("max", "avg")),
    "F.avg_pool1d(y, 3, 2, 1)",
    "F.max_pool1d(y, 3, 2, 1)",
    "y.view(y.size(0), -1, self.k).sum(2)",
)
KEEPING = (
    *("y.tanh()", "y * self.v", "self.bn(y)", "self.gn(y)", "y.softmax(1)", "y.softmax(3)"),
    *("y + self.next(y)", "y - y.mean((2, 3), keepdim=True) / 2", "y * y.amax(1, keepdim=True)"),
    *("y.transpose(2, 3)", "y.cumsum(2)", "F.max_pool2d(y, self.k)", "F.avg_pool2d(y, 3, 2, 1)"),
    "F.max_pool2d(y, (1, 2)) + F.avg_pool2d(y, (1, 2))",
)
ENDS = (
    *("y", "y", "y.sum(1)", "y.amax(2)", "y.mean((1, 2, 3))", "y.logsumexp((2, 3))", "y.mean(0)"),
    "y.flatten(1)",
)

_SOURCE = """\
import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        {members}

    def forward(self, {inputs}):
        y = self.layer(x)
        {steps}
"""
_NEW_LINE = "\n        "
_TOLERANCE = 1e-4  # of the largest output


@dataclass(frozen=True)
class Chain:
    layer: str
    shapes: dict[str, tuple[int, ...]]  # of the inputs, by name
    members: dict[str, str]  # what a step may use
    steps: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "; ".join([f"{self.layer} on {self.shapes['x']}", *self.steps])

    @property
    def source(self) -> str:
        used = {name: value for name, value in self.members.items() if f"self.{name}" in " ".join(self.steps)}
        return _SOURCE.format(
            members=_NEW_LINE.join(f"self.{k} = {v}" for k, v in ({"layer": self.layer} | used).items()),
            inputs=", ".join(self.shapes),
            steps=_NEW_LINE.join([*(f"y = {step}" for step in self.steps), "return y"]),
        )

    def inputs(self) -> list[torch.Tensor]:
        return [torch.randn(shape) for shape in self.shapes.values()]

    def model(self) -> torch.nn.Module:
        namespace: dict[str, Any] = {}
        exec(self.source, namespace)
        model: torch.nn.Module = namespace["Model"]().eval().requires_grad_(False)
        # A new norm scales by one and shifts by zero, which would hide a result that forgets either.
        for name, value in model.state_dict().items():
            if value.is_floating_point() and not name.startswith("layer."):
                value.uniform_(0.5 if "running_var" in name else -1.5, 1.5)
        return model

    def output_shape(self) -> tuple[int, ...] | None:
        """None where PyTorch refuses the chain, as it does a window that is wider than what is left."""
        try:
            return tuple(self.model()(*self.inputs()).shape)
        except (RuntimeError, IndexError, ValueError):
            return None


def draw_chain(seed: int) -> Chain:
    draw, shape = random.Random(seed), None
    rank = draw.randint(0, 3)  # of the image; 0 is a linear layer
    while not shape:
        layer, given = _convolution(draw, rank) if rank else _linear(draw)
        shape = Chain(layer, {"x": given}, {}).output_shape()
    chain = Chain(layer, {"x": given, "z": shape}, _members(draw, shape))
    kinds = [_steps(draw, rank) for _ in range(draw.randint(2, 4))]
    for kind in [*kinds, ENDS]:
        longer = (replace(chain, steps=(*chain.steps, step)) for step in draw.sample(kind, len(kind)))
        chain = next((each for each in longer if each.output_shape()), chain)
    return replace(chain, steps=tuple(step for step in chain.steps if step != "y"))


def _linear(draw: random.Random) -> tuple[str, tuple[int, ...]]:
    rows, inner, columns = (draw.randrange(3, most, 2) for most in (40, 80, 80))
    return f"nn.Linear({inner}, {columns}, bias={draw.random() < 0.8})", (rows, inner)


def _convolution(draw: random.Random, rank: int) -> tuple[str, tuple[int, ...]]:
    def each(*choices: int) -> tuple[int, ...]:
        return tuple(draw.choices(choices, k=rank))

    groups, is_transposed = draw.choice((1, 1, 2, 3)), draw.random() < 0.5
    channels, filters = groups * draw.choice((1, 3, 5)), groups * draw.choice((3, 5, 7))
    stride = each(1, 1, 2, 3)
    options = {
        "stride": stride,
        "padding": each(0, 1, 2),
        "dilation": each(1, 2) if draw.random() < 0.4 else 1,
        "groups": groups,
        "bias": draw.random() < 0.8,
    }
    if is_transposed:
        options["output_padding"] = tuple(map(draw.randrange, stride))
    # A transposed convolution enlarges the image, and the interpreter's time goes by the output.
    image = each(*range(3, (40, 16, 10)[rank - 1] // (1 + is_transposed) + 1, 2))
    arguments = [channels, filters, each(*range(1, 7 - rank)), *(f"{k}={v}" for k, v in options.items())]
    layer = f"nn.Conv{'Transpose' * is_transposed}{rank}d({', '.join(map(str, arguments))})"
    return layer, (draw.randint(1, 3), channels, *image)


def _members(draw: random.Random, shape: tuple[int, ...]) -> dict[str, str]:
    channels, rank = shape[1], len(shape) - 2
    groups = draw.choice([count for count in range(1, channels) if channels % count == 0])
    return {
        "s": str(draw.choice((0.25, 1.5, -0.75))),
        "k": str(draw.randint(2, 3)),
        "v": f"nn.Parameter(torch.randn({(channels, *[1] * rank)}))",
        "bn": f"nn.BatchNorm{max(rank, 1)}d({channels})",
        "gn": f"nn.GroupNorm({groups}, {channels})",
        "ln": f"nn.LayerNorm({shape[-1]})",
        "next": f"nn.Conv{rank}d({channels}, {channels}, 1)" if rank else f"nn.Linear{channels, channels}",
    }


def _steps(draw: random.Random, rank: int) -> tuple[str, ...]:
    """The steps of one kind. The kind is drawn first, so that the long lists do not crowd out the short."""
    pools = tuple(
        f"F.{name}_pool{max(rank, 1)}d(y, {window})"
        for name in ("max", "avg")
        for window in ("self.k", "3, 2, 1", "2, 1")
    )
    softmaxes = tuple(f"y.{name}({dim})" for name in ("softmax", "log_softmax") for dim in (1, -1))
    return draw.choice((ANY_SHAPE, ANY_SHAPE, FULL_WIDTH, FULL_WIDTH, KEEPING, NARROWING, pools, softmaxes))


def mismatch(got: torch.Tensor, eager: torch.Tensor, exact: torch.Tensor) -> str | None:
    """A norm of near-equal values magnifies roundings, so PyTorch's own error widens the bound."""
    if (got.shape, got.dtype) != (eager.shape, eager.dtype):
        return f"{got.dtype} {tuple(got.shape)} where PyTorch gives {eager.dtype} {tuple(eager.shape)}"
    error = float((got - exact).abs().max())
    bound = float(_TOLERANCE * exact.abs().max() + 10 * (eager - exact).abs().max()) + 1e-6
    return None if error <= bound else f"off by {error:.3g}, where {bound:.3g} is allowed"


def port_and_compare(chain: Chain) -> tuple[str | None, str]:
    """What is wrong with the result, if anything, and what computed it."""
    result = xeforge.refine(chain.source, *chain.inputs(), device="arc-b70")
    reference, ported, inputs = chain.model(), result.load(), chain.inputs()
    ported.load_state_dict(reference.state_dict())
    # A result that hands the call back to PyTorch would agree with it whatever its kernels do.
    ported._original_forward = fallback = mock.Mock(wraps=getattr(ported, "_original_forward", None))
    with torch.no_grad():
        got = ported(*(each.to(local_device()) for each in inputs)).cpu()
    exact = copy.deepcopy(reference).double()(*(each.double() for each in inputs))
    means = (
        "no Triton" if "@triton.jit" not in result.source else "fell back" if fallback.called else "Triton"
    )
    return mismatch(got, reference(*inputs), exact), means


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0, help="the first chain's seed")
    parser.add_argument("--count", type=int, default=10, help="how many chains")
    given = parser.parse_args(argv)
    if given.count < 1:
        parser.error("--count must be 1 or more")
    wrong = in_triton = 0
    for seed in range(given.seed, given.seed + given.count):
        torch.manual_seed(seed)
        chain = draw_chain(seed)
        try:
            fault, means = port_and_compare(chain)
        except Exception as error:  # a crash is a finding too, and the other chains still run
            fault, means = f"{type(error).__name__}: {error}", "no result"
        print(f"seed {seed}: {'WRONG' if fault else 'agrees'}, {means}: {chain}", flush=True)
        if fault:
            print(f"{fault}\n{chain.source}", file=sys.stderr, flush=True)
        wrong += fault is not None
        in_triton += means == "Triton"
    print(f"{given.count - wrong} of {given.count} agree with PyTorch, and {in_triton} ran in Triton.")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
