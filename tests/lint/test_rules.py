"""Each rule finds its hazard, and spares the nearest code that is right."""

from typing import NamedTuple

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider

from tests.lint.support import computing, findings, fixed, host, kernel
from tests.rewrites.support import KNOWLEDGE
from tests.support import ROOT
from xeforge.lint.places import start_of
from xeforge.source.file import SourceFile

ROW = "i = tl.arange(0, B)\n"
TILE = "i = tl.program_id(0) * B + tl.arange(0, B)\n"
DOT = (
    "m, j, r = tl.arange(0, 16), tl.arange(0, B), tl.arange(0, {k})\n"
    "a, b = tl.load(A + m[:, None] * s + r[None, :]), tl.load(A + r[:, None] * s + j[None, :])\n"
    "tl.store(C + m[:, None] * s + j[None, :], tl.dot(a{cast}, b{cast}{more}))"
)
DESCRIBED = "tl.make_tensor_descriptor(A, {}, {}, {})"
MATRIX = DESCRIBED.format("[n, n]", "[s, 1]", "[B, B]")
GUARDED = "assert s * a.element_size() % 16 == 0\nk[(1,)](a, b, n, s, B=64)"
TARGET = "triton.runtime.driver.active.get_current_target()"
PROPERTIES = "triton.runtime.driver.active.utils.get_device_properties(0)"
IS_CUDA = f"def is_cuda():\n    return {TARGET}.backend == 'cuda'"
ASM = 'y = tl.inline_asm_elementwise("{}", "=f,f", [x], dtype=tl.float32, is_pure=True, pack=1)'


def dot(columns="64", k=16, cast="", more="", options="", decorator=""):
    tile = "" if decorator else f", B={columns}"
    body = DOT.format(k=k, cast=cast, more=more)
    return kernel(body, f"k[(1,)](a, b, n, s{tile}{options})", decorator)


def tuned(configs):
    return dot(decorator=f"@triton.autotune({configs}, key=[])")


def intel(options):
    return f", **_only_on(torch.xpu, {options})"


def row(block):
    return kernel(ROW + "tl.store(C + i, tl.load(A + i, i < n), i < n)", f"k[(1,)](a, b, n, s, B={block})")


class Case(NamedTuple):
    rule: str
    broken: str
    right: str | None = None  # None where --fix makes it
    device: str = "arc-b70"


CASES = [
    Case("invalid-python", "def f(:\n", "import torch\n"),
    Case("vendor-device", host("z = torch.ones(1, device='cuda:0')")),
    Case("vendor-device", host("x = x.cuda()")),
    Case("vendor-device", host(top="DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'")),
    Case("vendor-device", host(top="SETTINGS = {'device': 'cuda'}")),
    Case("vendor-device", host("x = x.to('xpu')"), device="h100"),
    Case("vendor-guard", host("assert x.is_cuda")),
    Case("vendor-guard", host("if not x.is_cuda:\n    return x.relu()")),
    Case("vendor-guard", host("assert is_cuda()", top=IS_CUDA)),
    Case("vendor-guard", host("if is_cuda():\n    n = 1\nelif torch.version.hip:\n    n = 2", top=IS_CUDA)),
    Case("vendor-guard", host(top="import pytest\nmark = pytest.mark.skipif(not torch.cuda.is_available())")),
    Case("vendor-call", host("torch.cuda.synchronize()")),
    Case("vendor-device", host("backend.synchronize('cuda')")),
    Case("vendor-call", host("graph = torch.cuda.CUDAGraph()")),
    Case("vendor-call", host("queue = x.stream.cuda_stream"), host("queue = x.stream")),
    Case("vendor-call", host("z = torch.cuda.FloatTensor(3)")),
    Case("vendor-call", host("z = isinstance(x, torch.cuda.FloatTensor)"), host()),
    Case("vendor-property", host("n = torch.cuda.get_device_properties(0).L2_cache_size")),
    Case("vendor-property", host(f"n = {PROPERTIES}['max_num_regs']")),
    Case(
        "vendor-property",
        host("n = torch.cuda.get_device_properties(0).gcnArchName"),
        host(f"n = {PROPERTIES}['multiprocessor_count']"),
    ),
    Case("vendor-guard", host("assert x.device.type in ('cuda', 'hip')")),
    Case("vendor-call", host(top="guard = torch.cuda.device\nnow = torch.cuda.current_device")),
    Case("vendor-call", host("torch.cuda.random.manual_seed(0)\ntorch.cuda.cudart().cudaProfilerStart()")),
    Case("vendor-call", tuned("[triton.Config({'B': 64})], use_cuda_graph=True")),
    Case("vendor-call", host("triton.testing.do_bench_cudagraph(x)"), host("triton.testing.do_bench(x)")),
    Case(
        "kernel-globals-are-constexpr",
        computing("y = x * T[0] if NEW else x", "T = 2, max(3, 4)\nNEW = V > 3"),
    ),
    Case("kernel-globals-are-constexpr", computing("y = x * LOW + HIGH", "LOW, HIGH = -1.0, 6.0")),
    Case("kernel-globals-are-constexpr", computing("y = x * ROWS", "ROWS = COLUMNS = 64")),
    Case("kernel-globals-are-constexpr", computing("y = x * LN2", "import numpy as np\nLN2 = np.log(2)")),
    Case("capability-check", host("new = torch.cuda.get_device_capability() >= (9, 0)")),
    Case("capability-check", host(f"new = {TARGET}.arch >= 90")),
    Case("vendor-autocast", host("with torch.cuda.amp.autocast():\n    pass")),
    Case("vendor-autocast", host("on = torch.is_autocast_enabled()")),
    Case("visible-devices", host("os.environ['CUDA_VISIBLE_DEVICES'] = '1'"), host("os.environ['A'] = '1'")),
    Case("no-fork-after-start", host("mp.set_start_method('fork')"), host("mp.set_start_method('spawn')")),
    Case("no-ipex", host(top="import intel_extension_for_pytorch")),
    Case("no-ipex", host("ipex.optimize(x)", top="import intel_extension_for_pytorch as ipex"), host()),
    Case("no-cuda-libdevice", computing("y = tl.extra.cuda.libdevice.pow(x, x)")),
    Case("no-cuda-libdevice", computing("y = d.erfc(x)", "import triton.language.extra.cuda.libdevice as d")),
    Case(
        "moved-maths",
        computing(
            "y = erfc(x)",
            "try:\n    from triton.language.math import erfc\n"
            "except ImportError:\n    from triton.language.libdevice import erfc",
        ),
    ),
    Case("libdevice-gaps", computing("y = tl.extra.cuda.libdevice.fma_rn(x, x, x)")),
    Case("libdevice-gaps", computing("y = tl.extra.cuda.libdevice.fma_rd(x, x, x)"), computing("y = x")),
    Case(
        "no-cuda-extras",
        computing("y = x + tl.extra.cuda.smid()"),
        computing("y = x\nif tl.target_info.is_cuda():\n    y += tl.extra.cuda.smid()"),
    ),
    Case("moved-maths", computing("y = tl.libdevice.llrint(x)")),
    Case("moved-maths", computing("y = pow(x, x)", "from triton.language.math import exp2, pow")),
    Case("moved-maths", host(top="if triton.__version__ >= '2.1.0':\n    power = tl.math.pow")),
    Case("vendor-guard", host("kind = x.device.type\nif kind != 'cuda':\n    return x.relu()")),
    Case("removed-triton-api", dot(more=", trans_b=True")),
    Case("removed-triton-api", host(options=", stream=None, device_type='a'")),
    Case("removed-triton-api", host(options=", stream=side.handle"), host()),
    Case("removed-triton-api", host(options=intel("threads_per_warp=16"))),
    Case("removed-triton-api", host("triton.ops.matmul(x, x)"), host()),
    Case("removed-triton-api", kernel("tl.store(A, meta['B'])", parameters="A, **meta")),
    Case("removed-triton-api", kernel("tl.store(A, meta['A'])", parameters="A, **meta"), kernel("pass")),
    Case("kernel-globals-are-constexpr", computing("y = x * SCALE", "SCALE: tl.constexpr = 2")),
    Case("no-inline-ptx", computing(ASM.format("ex2.approx.f32 $0, $1;"))),
    Case("no-inline-ptx", computing(ASM.format("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;")), computing("y = x")),
    Case("block-pointers-removed", kernel("tl.load(tl.make_block_ptr(A, (n,), (1,), (0,), (B,), (0,)))")),
    Case("foreign-options-on-xpu", host(options=", maxnreg=128")),
    Case("foreign-options-on-xpu", host("more = {}\nmore['waves_per_eu'] = 2", options=", **more")),
    Case("foreign-options-on-cuda", host(options=", grf_mode='256'"), device="h100"),
    Case("single-cta", tuned("[triton.Config({'B': 64}, num_ctas=2)]")),
    Case("no-warp-specialisation", kernel("for i in tl.range(n, warp_specialize=True):\n    pass")),
    Case(
        "grf-mode-values", host("more = {}\nif x.is_xpu:\n    more['grf_mode'] = 'large'", options=", **more")
    ),
    Case("grf-mode-values", host(options=intel("grf_mode='512'")), host(options=intel("grf_mode='auto'"))),
    Case("warps-power-of-two", host(options=", num_warps=6"), host(options=", num_warps=8")),
    Case("warp-limit", host(options=", num_warps=64"), host(options=", num_warps=32"), "h100"),
    Case("sub-group-width", host(options=intel("warp_size=8")), host(options=intel("warp_size=16"))),
    Case(
        "work-group-limit",
        host(options=", num_warps=64" + intel("grf_mode='128'")),
        host(options=", num_warps=64" + intel("grf_mode='128', warp_size=16")),
    ),
    Case("pin-small-grf-at-64-warps", dot(options=", num_warps=64"), dot(options=", num_warps=64, **more")),
    Case(
        "large-grf-warp-limit",
        tuned("[triton.Config({'B': 64, 'grf_mode': '256'}, num_warps=w) for w in (32, 64)]"),
        tuned("[triton.Config({'B': 64, 'grf_mode': '128'}, num_warps=w) for w in (32, 64)]"),
    ),
    Case("dot-minimum-n", dot("8"), dot("16")),
    Case(
        "dot-minimum-n",
        tuned("[triton.Config({'B': b}) for b in [8, 16]]"),
        tuned("[triton.Config({'B': b}) for b in [8, 16] if b > 8]"),
    ),
    Case("dot-minimum-k", dot(k=4), dot(k=8)),
    Case("dot-sides-power-of-two", dot("48"), dot("32")),
    Case(
        "dot-tile-follows-size", dot("triton.next_power_of_2(n)"), dot("max(triton.next_power_of_2(n), 16)")
    ),
    Case("dots-without-dpas", dot(), dot(options=", num_warps=8"), "arc-a770"),
    Case(
        "ieee-dot-disables-dpas",
        dot(more=", input_precision='ieee'"),
        dot(more=", allow_tf32=False", cast=".to(tl.float16)"),
    ),
    Case("oversized-row-block", row("2**17"), row("2**16")),
    Case("block-element-limit", row("1 << 21"), row("1 << 16"), "h100"),
    Case("uncapped-row-block", row("triton.next_power_of_2(n)"), row("min(triton.next_power_of_2(n), 4096)")),
    Case("masked-load-needs-fill", kernel(ROW + "tl.store(C, tl.sum(tl.load(A + i, i < n)))")),
    Case(
        "masked-load-needs-fill", kernel(ROW + "tl.store(C + i, tl.load(A + tl.load(C + i, i < n)), i < n)")
    ),
    Case(
        "mask-every-store",
        kernel(TILE + "tl.store(C + i, tl.load(A + i, i < n))"),
        kernel(TILE + "tl.store(C + i, tl.load(A + i))"),
    ),
    Case(
        "mask-every-store",
        kernel(TILE + "tl.store(C + i, 0)", "k[(triton.cdiv(n, 64),)](a, b, n, s, B=64)"),
        kernel(TILE + "tl.store(C + i, 0)", "assert n % 64 == 0\nk[(triton.cdiv(n, 64),)](a, b, n, s, B=64)"),
    ),
    Case(
        "offsets-wrap-at-32-bits",
        kernel("tl.store(C + (tl.program_id(0) * s).to(tl.int64), 0)"),
        kernel("tl.store(C + tl.program_id(0).to(tl.int64) * s, 0)"),
    ),
    Case(
        "offsets-wrap-at-32-bits",
        kernel("tl.store(C + tl.program_id(0) * B, 0)") + "BIG = torch.empty(2**16, 2**16)\n",
        kernel("tl.store(C + tl.program_id(0) * B, 0)") + "BIG = torch.empty(2**16, 2**14)\n",
    ),
    Case(
        "narrow-offsets",
        kernel("tl.store(C + tl.program_id(0) * s, 0)"),
        kernel("tl.store(C + tl.program_id(0).to(tl.int64) * s, 0)"),
    ),
    Case("strides-are-assumed", host().replace(".contiguous()", ""), host()),
    Case(
        "addresses-are-unsigned", kernel("pass", "t = torch.tensor([a.data_ptr()])\nk[(1,)](t, b, n, s, 1)")
    ),
    Case(
        "addresses-are-unsigned",
        host("p = []\np.append(x.data_ptr())\nt = torch.tensor(p) + 1"),
        host("t = torch.tensor([x.data_ptr() - x.data_ptr()]) + 1"),
    ),
    Case("descriptor-pitch-alignment", kernel(MATRIX), kernel(MATRIX, GUARDED)),
    Case(
        "descriptor-layout",
        kernel(DESCRIBED.format("[n]", "[s]", "[B]"), parameters="A, C, n, s: tl.int64, B: tl.constexpr"),
        kernel(DESCRIBED.format("[n]", "[s]", "[B]")),
    ),
    Case(
        "one-matrix-a-descriptor",
        kernel(DESCRIBED.format("[5, 3, 13]", "[3 * B, B, 1]", "[1, 4, 16]"), GUARDED),
        kernel(DESCRIBED.format("[5, 3, 13]", "[3 * s, s, 1]", "[1, 4, 16]"), GUARDED),
    ),
    Case(
        "no-16-bit-bitwise-atomics", kernel("tl.atomic_or(C, n.to(tl.int16))"), kernel("tl.atomic_or(C, n)")
    ),
    Case(
        "no-fp64",
        computing("y = x.to(tl.float64)"),
        computing("y = x * 2 if x.dtype == tl.float64 else x"),
        "arc-a770",
    ),
]
NOTES = {each.id for each in KNOWLEDGE.constraints if each.lint == "note"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_a_rule_finds_its_hazard_and_no_more(case):
    found = findings(case.broken, case.device, notes=case.rule in NOTES)
    assert {(each.rule, each.fixable) for each in found} == {(case.rule, case.right is None)}
    assert findings(case.right or fixed(case.broken, case.device), case.device, case.rule in NOTES) == ()


def test_every_rule_has_a_case_and_a_place_in_the_manual():
    rules = {each.id for each in KNOWLEDGE.constraints if each.lint}
    manual = (ROOT / "docs" / "intel-porting.md").read_text()
    assert {case.rule for case in CASES} == rules
    assert {rule for rule in rules if f"`{rule}`" not in manual} == set()


@pytest.mark.parametrize(
    "source",
    [
        host("z = torch.ones(1, device='xpu')\nassert x.is_cuda or x.is_xpu"),
        host(top="DEVICE = 'xpu' if torch.xpu.is_available() else 'cuda'"),
        host(top="DEVICE = triton.runtime.driver.active.get_active_torch_device()"),
        host("if x.is_xpu:\n    torch.xpu.synchronize()\nelse:\n    torch.cuda.synchronize()"),
        host("if x.is_cuda:\n    torch.cuda.nvtx.mark('a')"),
        host("new = is_cuda() and torch.cuda.get_device_capability()[0] >= 9", top=IS_CUDA),
        host(
            "n = count() if is_cuda() else 1",
            top=f"{IS_CUDA}\ndef count():\n    return torch.cuda.device_count()",
        ),
        host("more = {'kpack': 2} if torch.version.hip else {}", options=", **more"),
        host("mode = '256' if triton.__version__ >= '3.6' else 'large'", options=intel("grf_mode=mode")),
        host("kind = device_kind()\nif kind == 'cuda':\n    n = torch.cuda.device_count()"),
        host("if x.is_cuda and torch.cuda.get_device_capability()[0] > 7:\n    return x.to(torch.half)"),
        host(top="def product(a):\n    if a.is_cuda:\n        return torch.mm(a, a, out_dtype=a.dtype)"),
        host(
            top="def amp():\n    if torch.__version__ >= '2.4':\n        return 1\n"
            "    return torch.cuda.amp.custom_fwd"
        ),
        host("if x.is_cuda and torch.cuda.get_device_capability()[0] > 8:\n    return run(x)"),
        host("for provider in ('triton', 'cuda'):\n    pass"),
        host("MAKERS['ones'](3, stream=None, **dict(device=x.device))"),
        host("print('cuda', {'cuda': 1})\ntorch.backends.cuda.matmul.allow_tf32 = True"),
        host(top="try:\n    import intel_extension_for_pytorch\nexcept ImportError:\n    pass"),
        host(top="raise SystemExit('this file is never run')"),
        computing("y = libdevice.tanh(tl.math.exp2(x))", "from triton.language.extra import libdevice"),
        computing(
            "y = tanh(x)",
            "try:\n    from triton.language.extra.libdevice import tanh\n"
            "except ImportError:\n    from triton.language.extra.cuda.libdevice import tanh",
        ),
        computing("y = tl.sum(tl.where(live, x, 0.0))"),
        computing("y = x.to(tl.float64)"),
        kernel("row = (tl.program_id(0) * n).to(tl.int64)\ntl.store(C + row * s, 1)"),
        computing("y = x * TWO", "TWO = 2\nTWO = tl.constexpr(TWO)"),
        computing("SCALE = 3\ny = x * SCALE * TWO", "SCALE = 2\nTWO = tl.constexpr(2)"),
    ],
    ids=len,
)
def test_portable_code_is_clean(source):
    assert findings(source) == ()


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/codegen/golden").glob("*.py.txt"))[:2], ids=lambda path: path.name
)
def test_generated_kernels_are_clean(path):
    assert findings(path.read_text()) == ()


def test_a_comment_silences_a_line_and_keeps_the_fix_from_it():
    lines = ["a = x.cuda()  # xeforge: ignore[vendor-device]", "b = x.cuda()  # xeforge: ignore[no-fp64]"]
    source = host(*lines, "c = x.cuda()  # xeforge: ignore")
    [finding] = findings(source)
    assert source.splitlines()[finding.line - 1][finding.column - 1 :].startswith(
        "x.cuda()  # xeforge: ignore[no"
    )
    assert fixed(source).count("x.cuda()") == 2


@pytest.mark.parametrize(
    "source", ["torch\0", "torch = " + "(" * 500, "torch = " + "-" * 9000 + "1"], ids=len
)
def test_what_cannot_be_parsed_is_a_finding(source):
    assert [each.rule for each in findings(source)] == ["invalid-python"]


def test_a_place_is_the_one_that_libcst_gives_for_the_whole_file():
    source = """# é
@mark(a,
      b)
class A:
\tx = 1; y = f(
  z, '''
    text''', w)
\tif a: b = "é" + c
\telif d:
\t\tpass
\ttry:
\t\tfor i in j:
\t\t\t@mark
\t\t\tdef g(k=m): return n \\
   + p
\texcept q:
\t\tmatch r:
\t\t\tcase 1 if s:
\t\t\t\tpass
"""
    file = SourceFile(source.replace("\n", "\r\n"))
    whole = MetadataWrapper(file.module, unsafe_skip_copy=True).resolve(PositionProvider)
    for node in file.find_any(cst.Name, cst.Call, cst.If, cst.Assign):
        assert start_of(file, node) == (whole[node].start.line, whole[node].start.column + 1)
