import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lint.support import findings
from tests.rewrites.chains import flat, program
from tests.rewrites.support import HEADER, context, randn, rewritten
from tests.support import load_source
from xeforge.rewrites.rules import make_portable
from xeforge.source.snippets import CORE_COUNT, TUNED_FOR

X = randn(37)
LAUNCH = "flat[(1,)](x, y, x.numel(), BLOCK=64)"
PLAIN = f"y = torch.empty_like(x)\n{LAUNCH}\nreturn y"

BEFORE_THE_LAUNCH = [
    'assert x.is_{v}, "wrong device"',
    'assert x.device.type == "{v}" and x.dim() == 1',
    "assert all(t.is_{v} for t in (x, x))",
    'assert x.device.type in ("cuda", "xpu")',
    'assert str(x.device).startswith("{v}")',
    'if not hasattr(torch, "{v}") or not torch.{v}.is_available():\n    raise RuntimeError("no GPU")',
    'if x.dim() != 1:\n    raise ValueError\nelif x.device.type != "{v}":\n    raise ValueError',
    "if not x.is_{v}:\n    raise ValueError\nelse:\n    x = x + 0",
    "if not x.is_{v}:\n    return -x",
    'if x.device.type != "{v}":\n    x = x.to("{v}")',
    "x = x.{v}(non_blocking=True).contiguous()",
    'x = x.to(device="{v}:0", dtype=x.dtype)',
    'x = x + torch.zeros(1, device=torch.device("{v}", 0))',
    'where = "{v}" if torch.{v}.is_available() else "meta"\nx = x.to(where)',
    "x = x + torch.zeros(1, device=torch.{v}.current_device())",
    'x = x + torch.zeros(1, device=f"{v}:{{torch.{v}.current_device()}}")',
    "x = x.to(triton.runtime.driver.active.get_active_torch_device())",
    "x = x if x.is_{v} else -x.{v}()",
    "on_the_gpu = x.is_{v} and x.dim() == 1\nif not on_the_gpu:\n    return -x",
    'kind, where = x.dtype, "{v}"\nx = x.to(where, kind)',
    'def new(where="{v}"):\n    assert where == "{v}"\n    return x.to(device=where)\nx = new()',
    'torch.{v}.synchronize("{v}")',
    "torch.{v}.empty_cache()",
    "with torch.{v}.device(0):\n    x = x + 0",
    "torch.{v}.synchronize()",
    "torch.{v}.synchronize(x.device)",
    "torch.{v}.current_stream().wait_stream(torch.{v}.current_stream())",
    "with torch.{v}.device(x.device.index):\n    x = x + 0",
    "assert torch.{v}.get_device_properties(0).multi_processor_count > 0",
    "card = torch.{v}.get_device_properties(x.device)\nx = x * (card.gpu_subslice_count > 0)",
]


def portable(source):
    result = rewritten(make_portable, source)
    torch.testing.assert_close(load_source(result).run(X), X.relu())
    assert findings(result) == ()
    return result


@pytest.mark.parametrize("line", BEFORE_THE_LAUNCH)
def test_runs_on_the_cpu(line):
    portable(program(flat(), run=[line.format(v="cuda"), PLAIN], parameters="x"))


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.sampled_from(BEFORE_THE_LAUNCH), min_size=2, max_size=4), st.sampled_from(["cuda", "xpu"]))
def test_any_mixture_runs_on_the_cpu(lines, vendor):
    portable(program(flat(), run=[*(line.format(v=vendor) for line in lines), PLAIN], parameters="x"))


def test_the_change_is_the_least():
    run = (
        "assert x.is_cuda and x.dim() == 1  # a vector\n\n# The result.\ny = torch.empty(37, device=DEVICE)\n"
    )
    source = program(flat(), run=[run.replace("DEVICE", '"cuda"'), LAUNCH, "return y"], parameters="x")
    expected = source.replace("x.is_cuda and ", "").replace('"cuda"', "x.device")
    assert portable(source) == expected


def test_a_model_its_parameters_and_its_inputs():
    model = """

DEVICE = torch.device("xpu")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(1, device=DEVICE))

    def forward(self, x):
        if self.scale.device.type != "xpu":
            self.scale.data = self.scale.data.to("xpu")
        return run(x) * self.scale


def get_inputs():
    return [torch.ones(5).xpu()]
"""
    source = (
        program("import intel_extension_for_pytorch as ipex\n", flat(), run=PLAIN, parameters="x") + model
    )
    module = load_source(result := portable(source))
    assert "self.scale.data.to(x.device)" in result
    assert module.Model()(*module.get_inputs()).tolist() == [1] * 5


def test_launch_options_reach_their_own_vendor_alone(monkeypatch):
    config = '\nCONFIG = triton.Config({"BLOCK": 64, "grf_mode": "large"}, num_ctas=2)\n'
    run = PLAIN.replace("BLOCK=64", "BLOCK=64, maxnreg=128, grf_mode='256', num_warps=2")
    result = portable(program(config, flat(), run=run, parameters="x"))
    assert "num_warps=2, **_only_on(torch.cuda, maxnreg=128), **_only_on(torch.xpu, grf_mode='256')" in result
    assert load_source(result).CONFIG.kwargs == {"BLOCK": 64}
    monkeypatch.setattr(torch.xpu, "is_available", lambda: True)
    on_intel = load_source(result).CONFIG
    assert (on_intel.kwargs, on_intel.num_ctas) == ({"BLOCK": 64, "grf_mode": "256"}, 1)


@pytest.mark.parametrize("spelling", ["tl.math.tanh", "tl.extra.cuda.libdevice.tanh", "libdevice.tanh"])
def test_tanh_is_accurate_without_a_vendors_library(spelling):
    imports = "from triton.language.extra.cuda import libdevice\n"
    result = rewritten(make_portable, program(imports, flat(f"y = {spelling}(x)"), run=PLAIN, parameters="x"))
    x = torch.cat([torch.logspace(-8, 1.5, 32), -torch.logspace(-3, 3, 32)])
    assert "cuda" not in result and "libdevice.tanh" not in result
    torch.testing.assert_close(load_source(result).run(x), x.tanh(), rtol=2e-6, atol=0)


def test_other_functions_come_from_the_portable_library():
    imports = "from triton.language.extra.cuda import libdevice\n"
    source = program(imports, flat("y = libdevice.log1p(x) + tl.math.pow(x, 2.0)"), run=PLAIN, parameters="x")
    result = rewritten(make_portable, source)
    assert "from triton.language.extra import libdevice\n" in result and "cuda" not in result
    assert "libdevice.log1p(x) + libdevice.pow(x, 2.0)" in result


@pytest.mark.parametrize(
    "text",
    [
        CORE_COUNT.code
        + TUNED_FOR.code
        + "C = _tuned_for(torch.xpu, [triton.Config({'grf_mode': '256'})], 0)",
        "def warps(x):\n    count = 4\n    if x.is_cuda:\n        count = 8\n    return count",
        "def new(x):\n    if x.is_cuda:\n        return torch.cuda.get_device_capability() > (9, 0)",
        'NAMES = {"cuda": "NVIDIA"}\nprint("cuda")',
    ],
)
def test_code_that_means_one_vendor_is_left(text):
    assert make_portable(f"{HEADER}{text}\n", context()) is None
