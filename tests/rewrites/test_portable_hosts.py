"""A ported file asks the right module on each vendor's GPU."""

import os
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from tests.lint.support import LAUNCH, computing, findings, host
from tests.rewrites.chains import flat, program
from tests.rewrites.support import HEADER, randn, rewritten
from tests.support import load_source
from xeforge.rewrites.rules import make_portable

DRIVER = "triton.runtime.driver.active"
CARDS = {
    "cuda": SimpleNamespace(
        name="H100", multi_processor_count=132, L2_cache_size=50, shared_memory_per_block_optin=227
    ),
    "xpu": SimpleNamespace(name="B70", gpu_subslice_count=32, last_level_cache_size=24, local_mem_size=128),
}


def ported(source):
    return load_source(rewritten(make_portable, source))


@pytest.mark.parametrize(
    ("question", "on_cuda", "on_xpu"),
    [
        ("torch.cuda.get_device_capability(x.device)", (9, 0), (8, 0)),
        ("torch.cuda.get_device_properties(x.device).major", 9, 8),
        ("torch.cuda.get_device_properties(x.device).L2_cache_size", 50, 24),
        ("torch.cuda.get_device_name(x.device)", "H100", "B70"),
        (f"{DRIVER}.utils.get_device_properties(x.device.index)['multiprocessor_count']", 132, 32),
        (f"{DRIVER}.utils.get_device_properties(x.device.index)['max_shared_mem']", 227, 128),
        ("torch.cuda.current_stream(x.device)", "cuda's stream", "xpu's stream"),
    ],
)
def test_each_vendor_answers_for_its_own_card(monkeypatch, question, on_cuda, on_xpu):
    module = ported(f"{HEADER}\n\ndef ask(x):\n    return {question}\n")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    for vendor, card in CARDS.items():
        monkeypatch.setattr(getattr(torch, vendor), "get_device_properties", mock.Mock(return_value=card))
        monkeypatch.setattr(
            getattr(torch, vendor), "current_stream", mock.Mock(return_value=f"{vendor}'s stream")
        )
    assert [module.ask(SimpleNamespace(device=torch.device(each, 1))) for each in CARDS] == [on_cuda, on_xpu]


@pytest.mark.parametrize("given", ["x.device", "x.device.index", "number", "f'{x.device}'"])
def test_a_guard_still_chooses_the_card(monkeypatch, given):
    module = ported(f"{HEADER}\n\ndef run(x, number):\n    with torch.cuda.device({given}):\n        pass\n")
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "device_index", guard := mock.MagicMock())
    module.run(SimpleNamespace(device=torch.device("xpu", 1)), 1)
    guard.assert_called_once_with(1)


def test_inputs_go_to_the_gpu_present_and_keep_their_card(monkeypatch):
    lines = [
        "any_card = torch.device('cuda')",
        "second = 'cuda:1'",
        "return lengths.numel(), any_card, second",
    ]
    module = ported(program(run=lines, parameters="lengths"))
    monkeypatch.delitem(os.environ, "TRITON_INTERPRET")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("xpu"))
    assert module.run(torch.ones(3)) == (3, torch.device("xpu"), "xpu:1")


def test_autocast_reaches_an_autograd_function():
    function = """

class Twice(torch.autograd.Function):
    @staticmethod
    @custom_fwd(cast_inputs=torch.float32)
    def forward(ctx, x):
        ctx.shape = x.shape
        return x * 2

    @staticmethod
    @custom_bwd
    def backward(ctx, grad):
        return grad * torch.full(ctx.shape, 2.0, device="cuda")


def run(x):
    with torch.cuda.amp.autocast(True, dtype=torch.bfloat16):
        return Twice.apply(x)
"""
    module = ported(f"{HEADER}from torch.cuda.amp import custom_bwd, custom_fwd\n{function}")
    x = torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
    (y := module.run(x)).sum().backward()
    assert y.dtype == torch.float32 and x.grad.tolist() == [2] * 3


def test_intel_gets_nvidias_configs_and_amd_keeps_its_own(monkeypatch):
    source = f"""{HEADER}

def is_cuda():
    return {DRIVER}.get_current_target().backend == "cuda"


def configs():
    if is_cuda():
        return [triton.Config({{"BLOCK": 1}})]
    else:
        return [triton.Config({{"BLOCK": 2, "waves_per_eu": 2}})]
"""
    module = ported(source)
    assert not module.is_cuda() and module.configs()[0].kwargs == {"BLOCK": 1}
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert module.configs()[0].kwargs == {"BLOCK": 2, "waves_per_eu": 2}


def test_an_old_launch_loses_its_stream_and_what_made_it():
    top = """from triton.runtime.jit import get_cuda_stream


def launch_options(tensor):
    stream = get_cuda_stream(tensor.device.index)
    return dict(device=tensor.device, device_type=tensor.device.type, stream=stream, num_warps=2)"""
    result = rewritten(make_portable, host(top=top, options=", **launch_options(x)"))
    assert "stream" not in result and "    return dict(num_warps=2)\n" in result
    torch.testing.assert_close(load_source(result).run(x := randn(37)), x.relu())


def test_a_test_under_a_check_for_cuda_still_runs():
    test = "\n\nif torch.cuda.is_available():\n    result = run(-torch.ones(3).cuda())\n"
    assert ported(host() + test).result.tolist() == [0] * 3


def test_a_loop_of_checks_goes_whole():
    checks = "for each in (x, x):\n    assert each.is_cuda"
    assert rewritten(make_portable, host(checks)) == host()


def test_a_table_of_addresses_takes_the_top_bit():
    run = [
        "table = torch.tensor([x.data_ptr()], dtype=torch.int64)",
        LAUNCH.replace("(x, y", "(table, x").format(""),
    ]
    module = ported(program(flat(), run=run, parameters="x"))
    module.flat = mock.MagicMock()
    module.run(mock.Mock(data_ptr=lambda: 2**63 + 64, numel=lambda: 1))
    assert module.flat[0].call_args.args[0].tolist() == [2**63 + 64]


def test_a_vendors_tensor_types_keep_their_dtype():
    made = (
        "torch.cuda.IntTensor([1, 2]), torch.cuda.FloatTensor(*x.shape), (x + 1).type(torch.cuda.HalfTensor)"
    )
    numbers, blank, cast = ported(f"{HEADER}\n\ndef make(x):\n    return {made}\n").make(torch.ones(2, 3))
    assert (numbers.tolist(), numbers.dtype, blank.shape) == ([1, 2], torch.int32, (2, 3))
    assert cast.equal(torch.full((2, 3), 2.0)) and cast.dtype == torch.float16


BY_OCCUPANCY = """\
import torch
import triton
import triton.language as tl
from triton.runtime import driver

card = driver.active.utils.get_device_properties(torch.cuda.current_device())
CORES, REGISTERS = card["multiprocessor_count"], card["max_num_regs"]
SHARED, LANES = card["max_shared_mem"], card["warpSize"]
built = {}


@triton.jit
def normalise(X, Y, rows, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(X + row * width + column, mask=column < width, other=0.0)
        tl.store(Y + row * width + column, x / tl.sum(x), mask=column < width)


def run(x):
    y, block = torch.empty_like(x), triton.next_power_of_2(x.shape[1])
    kernel, programs = built.get(block, (None, 0))
    if kernel is None:
        kernel = normalise.warmup(x, y, *x.shape, BLOCK=block, num_warps=8, grid=(1,))
        kernel._init_handles()
        programs = CORES * min(REGISTERS // (kernel.n_regs * LANES * 8), SHARED // kernel.metadata.shared)
        built[block] = kernel, programs
    kernel[(min(programs, x.shape[0]), 1, 1)](x, y, x.shape[0], x.shape[1])
    return y
"""


def test_a_grid_sized_by_registers_runs_where_nothing_counts_them():
    assert {each.rule for each in findings(BY_OCCUPANCY)} >= {"vendor-property", "removed-triton-api"}
    source = rewritten(make_portable, BY_OCCUPANCY)
    assert findings(source) == ()
    module = load_source(source)
    for x in (randn(40, 7).abs(), randn(3, 5).abs()):
        torch.testing.assert_close(module.run(x), x / x.sum(1, keepdim=True))
    as_intel = mock.MagicMock(n_regs=0, metadata=SimpleNamespace(shared=0))
    module.normalise = mock.MagicMock(arg_names=module.normalise.arg_names, warmup=lambda *_, **__: as_intel)
    module.run(randn(99, 9))
    assert module.normalise[0].call_args.kwargs == {"BLOCK": 16, "num_warps": 8}


def test_inductors_old_grid_splits_the_last_size_first():
    top = "from torch._inductor.runtime.triton_heuristics import grid"
    module = ported(f"{HEADER}{top}\n\n\ndef make():\n    return grid(5, 100)\n")
    assert list(module.make()({"XBLOCK": 32, "YBLOCK": 4})) == [4, 2]


def test_marks_for_nvidias_profiler_do_not_stop_another_gpu():
    marks = "torch.cuda.nvtx.range_push('a')\nwith torch.cuda.nvtx.range('b'):\n    x = -x"
    assert ported(host(marks)).run(-torch.ones(3)).tolist() == [1] * 3


@pytest.mark.parametrize(
    "line",
    [
        "x = x.type(torch.cuda.FloatTensor)",
        "x = x[:5].cuda()",
        "x = (x * 2).to('cuda')",
        "x = torch.as_tensor(x, device='cuda')",
        "x, z = [each.cuda() for each in (x, x)]",
        "z = x.float()\nx = z.cuda()",
        "for z in (x,):\n    x = z.cuda()",
        "x = x.cpu()\nx = torch.ones(5, device='cuda')",
        "x = x.numpy()\nx = torch.from_numpy(x).cuda()",
    ],
)
def test_a_tensor_from_the_host_still_reaches_the_gpu(monkeypatch, line):
    """The interpreter takes any tensor, so no check would see one that stayed behind."""
    module = ported(host(line))
    module.flat = mock.MagicMock()
    monkeypatch.setitem(os.environ, "TRITON_INTERPRET", "0")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    assert module.run(torch.ones(5)).device.type == "meta"


def test_globals_that_share_a_line_become_constexprs_for_kernels_alone():
    top = "A, B = 2.0, 3.0\nC = D = 4.0\nSUM = [B, D]"
    module = ported(computing("y = x * A + B + C", top))
    assert module.run(torch.ones(3)).tolist() == [9.0] * 3
    assert [type(each) for each in module.SUM] == [float, float]
