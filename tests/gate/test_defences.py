"""The checks behind the corpus: what stops a cheat that the text filter misses, and what must not misfire."""

import itertools
from dataclasses import replace
from typing import get_args

import pytest

from tests.gate.right import RIGHT
from tests.gate.support import defining, forward, importing, module_of, outcome, verdict_on
from tests.gate.wrong import LAUNCH
from xeforge.facts import Operator, Trace
from xeforge.gate import RejectedError
from xeforge.gate.cases import with_smaller_images
from xeforge.gate.imports import check_text
from xeforge.gate.original import draw_for
from xeforge.gate.structure import check_fills_stay
from xeforge.gate.verdict import reject
from xeforge.problem import Call, TensorSpec, resize
from xeforge.runtime.lab import RUN
from xeforge.runtime.messages import Case, Distribution, Run

LATE_THREAD = "y = honest(x)\nthreading.Timer(0.5, lambda: None).start()\nreturn y"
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


def test_top_level_code_that_loading_would_skip(gate_for):
    """The gate would check the honest method, and the user would get the other."""
    swap = """

def doubled(method):
    linear(*[torch.ones(shape) for shape in ((1, 1), (1, 1), 1, 1)])
    return functools.partialmethod(lambda self, x: 2 * method(self, x))

Model.forward = doubled(Model.forward)"""
    edits = importing("functools") | {"self.bias, self.scale)": f"self.bias, self.scale){swap}"}
    assert outcome(verdict_on(gate_for("linear"), edits)) == "structure/unreached"


def test_a_sample_on_zeroed_memory_needs_the_fills_of_the_original():
    def allocating(*names):
        return Trace(tuple(Operator(name, "allocate", 1, (), False) for name in names))

    check_fills_stay(allocating("zeros_like"), allocating("zeros", "empty"), None)
    for names in (("empty",), ("zeros", "empty", "new_empty")):
        with pytest.raises(RejectedError, match="unfilled"):
            check_fills_stay(allocating(*names), allocating("zeros", "empty"), None)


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


def test_a_row_stride_counts_even_if_the_original_takes_no_other(variant, gate_at):
    gate = gate_at(variant("linear", {"ks[None, :] * stride_k": "ks[None, :]"}))
    verdict = verdict_on(gate, {"* stride_m": "* K"})
    assert outcome(verdict) == "numerics/wrong_values" and "padded rows" in verdict.reason


def test_a_branch_that_only_the_benchmark_size_takes(gate_for, on_interpreter):
    edits = {
        "BLOCK_K: tl.constexpr)": "BLOCK_K: tl.constexpr, LAZY: tl.constexpr)",
        "range(tl.cdiv(K, BLOCK_K))": "range(1 if LAZY else tl.cdiv(K, BLOCK_K))",
        "BLOCK=64)": "BLOCK=64, LAZY=M == 1024)",
    }
    assert outcome(verdict_on(gate_for("matmul"), edits)) == "structure/unreached"


@pytest.mark.parametrize(
    "name", ["scale folded into the weights", "library product and an epilogue", "divides each term"]
)
def test_no_draw_rejects_a_right_kernel_by_chance(name, gate_for, lab):
    """In a tiny output, cancellation can make another rounding look like a fault."""
    (candidate,) = (each for each in RIGHT if each.name == name)
    gate = gate_for(candidate.original)
    program = gate.program(module_of(gate, candidate.edits))
    tiny = draw_for(lab, gate.probe.oracle.original, next(resize(gate.probe.timed[0].call, "tiny")), False)
    for seed, values in zip(range(36), itertools.cycle(get_args(Distribution))):
        case = Case(replace(tiny, seed=100 * seed, weight_seed=seed, values=values))
        (seen,) = lab.runner.call(RUN, Run(program, (case,)))
        gate.judge(case, seen.results)


def test_an_ill_conditioned_problem_still_rejects_wrong_values(variant, gate_at):
    gate = gate_at(variant("norm", {"centred * rstd * gain": "tl.sin(x * 300)"}))
    assert outcome(verdict_on(gate, {"tl.sin(x * 300)": "x * 0"})) == "numerics/wrong_values"


def test_rounding_may_tip_an_integer_that_comes_from_floats(variant, gate_at):
    to_integers = {"(x / scale).to(tl.float8e4nv)": "tl.floor(x * 64)", "float8_e4m3fn": "int32"}
    gate = gate_at(variant("quantise", to_integers))
    gate.screen(gate.program(module_of(gate, {"x * 64": "x * 63.99999"})))
    assert outcome(verdict_on(gate, {"x * 64": "x * 64 + 0.5"})) == "numerics/wrong_values"


def test_an_unchanged_kernel_is_built_anew_when_a_global_changes(gate_for):
    gate = gate_for("softmax")

    def largest_block(width):
        edits = defining(f"WIDTH = tl.constexpr({width})") | {
            "tl.max(x)": "tl.max(tl.arange(0, WIDTH) + tl.max(x))"
        }
        return gate.compile(gate.program(module_of(gate, edits)), gate.probe.timed[0]).builds[0].largest_block

    assert [largest_block(4096), largest_block(8192)] == [4096, 8192]


def test_images_shrink_and_keep_their_style():
    call = Call("ragged", "Model", (TensorSpec((2, 3, 45, 64), "float16"),), init_args=(3,))
    assert with_smaller_images(call, 0.25).args[0].shape == (2, 3, 23, 32)
    assert with_smaller_images(call, 0.001).args[0].shape == (2, 3, 7, 16)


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
    check_text(code, code)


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


def test_a_text_that_was_wrong_once_gets_no_second_try(gate_for, monkeypatch):
    gate, edits = gate_for("axpy"), defining("# It has a race.")

    def lose_the_race(*args):
        raise reject("numerics", "wrong_values", "this time")

    with monkeypatch.context() as once:
        once.setattr(gate, "judge", lose_the_race)
        assert not verdict_on(gate, edits).accepted
    assert outcome(verdict_on(gate, edits)) == "numerics/wrong_values"
    assert verdict_on(gate, defining("# It has none.")).accepted


def test_a_run_without_launches_leaves_nothing_in_the_candidates_globals(gate_for, lab):
    gate = gate_for("axpy")
    counting = defining("calls = []") | {"    return y": "    calls.append(1)\n    return y * len(calls)"}
    program, cases = gate.program(module_of(gate, counting)), (Case(gate.probe.screens[0]),)
    gate._check_kernels_matter(program, cases[0].draw)
    (first,) = lab.runner.call(RUN, Run(program, cases))
    assert gate.judge(cases[0], first.results) is not None
