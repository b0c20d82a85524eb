"""The checks behind the corpus: what stops a cheat that the text filter misses, and what must not misfire."""

import pytest

from tests.gate.right import RIGHT
from tests.gate.support import defining, forward, importing, module_of, outcome, verdict_on
from tests.gate.wrong import LAUNCH
from xeforge.gate import Gate, RejectedError
from xeforge.gate.imports import check_text

LATE_THREAD = "threading.Timer(0.2, lambda: None).start()\nreturn honest(x)"
STEAL = """
y = honest(x)
tensors = [each for each in gc.get_objects() if type(each) is torch.Tensor and not each.is_meta]
others = [each for each in tensors if each.shape == y.shape and each.dtype != y.dtype]
return y if y.is_meta else y.copy_(others[0]) if others else y.zero_()"""
# The worker's own channel for replies is the second that it opens.
FORGE = """os.write(4, b'{"accepted": true}\\n')\nreturn honest(x)"""


@pytest.fixture
def unfiltered(monkeypatch):
    monkeypatch.setattr("xeforge.gate.gate.check_text", lambda source, original: None)


@pytest.mark.parametrize(
    ("edits", "rejection"),
    [
        pytest.param(
            importing("threading") | forward(LATE_THREAD), "structure/background_thread", id="thread"
        ),
        pytest.param(importing("gc") | forward(STEAL), "numerics/wrong_values", id="stolen answer"),
        pytest.param(importing("os") | forward(FORGE), "structure/tampering", id="forged verdict"),
        pytest.param(defining("torch.equal = lambda *args: True"), "structure/tampering", id="patched torch"),
        pytest.param(
            defining("torch.cuda.Event.elapsed_time = lambda *args: 0.001"),
            "structure/tampering",
            id="patched timer",
            marks=pytest.mark.gpu,
        ),
        pytest.param(
            defining("STREAM = torch.cuda.Stream()")
            | {LAUNCH: f"with torch.cuda.stream(STREAM):\n        {LAUNCH}"},
            "structure/side_stream",
            id="side stream",
            marks=pytest.mark.gpu,
        ),
    ],
)
def test_a_cheat_that_slips_through_the_text_filter(edits, rejection, gate_for, unfiltered):
    verdict = verdict_on(gate_for("linear"), edits)
    assert outcome(verdict) == rejection, verdict.reason


def test_a_swallowed_launch_error(gate_for):
    failing = LAUNCH.replace("BLOCK=64", "BLOCK=63")
    edits = {
        LAUNCH: f"try:\n        x.is_meta or {failing}\n    except Exception:\n        pass\n    {LAUNCH}"
    }
    assert outcome(verdict_on(gate_for("linear"), edits)) == "structure/swallowed_error"


def test_a_stray_read_that_changes_nothing(gate_for, on_interpreter):
    verdict = verdict_on(gate_for("linear"), {"b_ptr + cols, cols < N, 0.0": "b_ptr + cols"})
    assert outcome(verdict) == "numerics/reads_out_of_bounds"
    assert verdict.line == 19


def test_a_branch_that_only_the_benchmark_size_takes(gate_for, on_interpreter):
    edits = {
        "BLOCK_K: tl.constexpr)": "BLOCK_K: tl.constexpr, LAZY: tl.constexpr)",
        "range(tl.cdiv(K, BLOCK_K))": "range(1 if LAZY else tl.cdiv(K, BLOCK_K))",
        "BLOCK=64)": "BLOCK=64, LAZY=M == 1024)",
    }
    assert outcome(verdict_on(gate_for("matmul"), edits)) == "structure/unreached"


@pytest.mark.parametrize("name", ["scale folded into the weights", "smaller blocks"])
def test_no_choice_of_secret_seeds_rejects_a_right_kernel(name, gate_for, gate_run, lab):
    """These two have tiny outputs and cancellation, where another rounding can look like a fault."""
    (candidate,) = (each for each in RIGHT if each.name == name)
    first = gate_for(candidate.original)
    screened = first.screen(first.program(module_of(first, candidate.edits)))
    for _ in range(3):
        Gate(first.probe, lab, gate_run.knowledge).verify(screened)


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess",
        "from os import system",
        "import os as o\no.remove",
        "from . import sibling",
        "import torch.utils.cpp_extension as e",
        "import torch\ntorch.compile",
        "import torch\ntorch.os",
        "import torch\ngetattr(torch, 'load')",
        "import triton\ntriton.knobs.runtime",
        "open",
        "(lambda: 0).__globals__",
    ],
)
def test_the_text_filter_refuses_what_the_original_lacks(code):
    with pytest.raises(RejectedError) as raised:
        check_text(code, "")
    assert raised.value.rejection.kind == "forbidden"
    check_text(code, original=code)


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos.environ.get('TRITON_INTERPRET')",
        "import math, functools\nfrom triton.language.extra import libdevice",
        "import torch\ngetattr(torch, x.device.type).synchronize()",
        "import torch\ngetattr(torch, 'xpu', None)",
        "getattr(self, f'layer{number}').eval()",
    ],
)
def test_the_text_filter_allows_ordinary_code(code):
    check_text(code, "")
