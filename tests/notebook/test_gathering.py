"""From a live object to a file that stands alone."""

import pytest
import torch

from tests.notebook.support import cells
from tests.pipeline.samples import TWO_STEPS
from tests.support import load_source
from xeforge import UsageError, refine
from xeforge.notebook.loading import imported
from xeforge.notebook.objects import subject_of

IMPORTS = "import torch, triton\nimport triton.language as tl\nfrom math import log2, pi\nimport json\n"
KERNELS = """\
@triton.jit
def twice(x):
    return x * FACTOR  # a comment stays

@triton.autotune(CONFIGS, key=["n"])
@triton.jit
def kernel(x_ptr, y_ptr, n, shift, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, twice(tl.load(x_ptr + at, at < n)) + shift, at < n)

print("a cell's other work")
"""
LAUNCHER = """\
def launch(x):
    y = torch.empty_like(x, device=DEVICE)
    kernel[grid(len(x))](x, y, len(x), SHIFT + pi)
    return y
"""
CONSTANTS = """\
FACTOR = tl.constexpr(2.0)
SHIFT = 1
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CONFIGS = []
CONFIGS.append(triton.Config({"BLOCK": 16}, num_warps=2))
grid = lambda n: lambda meta: (triton.cdiv(n, meta["BLOCK"]),)
"""
NETWORK = """\
from torch import nn
class Base(nn.Module):
    gain = 3
class Net(Base):
    def __init__(self, in_features, out_features, slope=0.1):
        super().__init__()
        self.linear, self.slope = nn.Linear(in_features, out_features), slope
    def forward(self, x):
        return self.gain * nn.functional.leaky_relu(self.linear(x), self.slope)
"""


def text_of(kernel):
    return subject_of(kernel, None, has_examples=True).text


def test_a_function_brings_what_it_uses_from_other_cells_and_nothing_else():
    live = cells(IMPORTS, LAUNCHER, CONSTANTS, KERNELS, "SHIFT += 4")
    text = text_of(live["launch"])
    x = torch.randn(40)
    torch.testing.assert_close(load_source(text).launch(x), 2 * x + 5 + torch.pi)
    assert all(each in text for each in ("# a comment stays", "num_warps=2", "torch.cuda.is_available()"))
    assert not any(each in text for each in ("json", "log2", "other work"))


def test_what_a_later_cell_set_on_an_object_or_a_class_counts():
    user = "import types\nuser = types.SimpleNamespace(gain=1)"
    usual = "class Usual:\n    shift = 0\n    def get(self):\n        return Usual.shift\n"
    uses = "def f(x):\n    return x * user.gain + Usual().get()\n"
    live = cells(user, usual, uses, "user.gain = 3", "Usual.shift += 10")
    assert load_source(text_of(live["f"])).f(2) == 16


def test_the_live_definition_counts_not_the_latest_text():
    live = cells("def f(x):\n    return x + 1\n", "first = f", "def f(x):\n    return x + 2\n")
    assert load_source(text_of(live["first"])).f(0) == 1


def test_a_kernel_that_was_wrapped_later_keeps_its_wrapper():
    kernels = KERNELS.replace('@triton.autotune(CONFIGS, key=["n"])\n', "")
    live = cells(IMPORTS, CONSTANTS, kernels, LAUNCHER, 'kernel = triton.autotune(CONFIGS, ["n"])(kernel)')
    x = torch.randn(40)
    torch.testing.assert_close(load_source(text_of(live["launch"])).launch(x), 2 * x + 1 + torch.pi)


def test_a_function_inside_another_brings_its_closure():
    import operator as op

    offset, usual = float("-inf"), 4

    def helper(x):
        return op.mul(x, 2)

    def outer(x, times=usual):
        return max(helper(x) * times, offset)

    assert load_source(text_of(outer)).outer(1) == 8


def test_a_function_of_a_file_is_ported_in_that_file():
    module = load_source(TWO_STEPS)
    subject = subject_of(module.Model, None, has_examples=False)
    assert (str(subject.path), subject.text, subject.entry) == (module.__file__, None, "Model")


def test_a_model_gives_its_class_and_how_it_was_built():
    model = cells(NETWORK)["Net"](6, 5, slope=0.3)
    subject = subject_of(model, None, has_examples=True)
    twin = load_source(subject.text).Net(*subject.init_args)
    twin.load_state_dict(model.state_dict())
    x = torch.randn(4, 6)
    torch.testing.assert_close(twin(x), model(x))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("W = torch.ones(3)\ndef it(x):\n    return x * W\n", "reads `W`, a Tensor"),
        ("def it(x):\n    return x * never_defined\n", "uses `never_defined`"),
        ("it = lambda x: x", "made with `def`"),
        ("import functools\nit = functools.partial(max, 1)", "Call it from one"),
        ("S = 3\ndef it(x, s=S):\n    return x * s\nS = 5", "default s=3, but `S` is now 5"),
        ("@triton.jit\ndef it(x):\n    pass\n", "function that launches it"),
        ("it = torch.nn.Linear(2, 2)", "PyTorch's own"),
        (NETWORK.replace("out_features", "width") + "it = Net(2, 3)", "init_args"),
        (NETWORK.replace("self.slope", "self.leak") + "it = Net(2, 3, 0.5)", "init_args"),
    ],
)
def test_what_cannot_be_gathered_says_why(cell, message):
    with pytest.raises(UsageError, match=message):
        refine(cells(IMPORTS, cell)["it"], torch.ones(3))


def test_libdevice_keeps_its_names_once_a_result_has_been_loaded(tmp_path):
    imported("", tmp_path / "result.py")
    live = cells(
        "from triton.language.extra.libdevice import *", "def both(x):\n    return tanh(x) + j0(x)\n"
    )
    text = text_of(live["both"])
    assert all(f"from triton.language.extra.libdevice import {name}\n" in text for name in ("tanh", "j0"))
