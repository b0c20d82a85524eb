"""Files without a spec: their calls are recorded from a driver, and the original is the oracle."""

import io
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from tests.gate.support import edited, outcome, verdict_on
from tests.rewrites.support import context
from xeforge.errors import InputError
from xeforge.gate import CannotRunError, Gate, RejectedError, duel, probe, reach
from xeforge.pipeline import opening
from xeforge.pipeline.candidates import Draft
from xeforge.problem import Input, load_problem, problem_from_examples
from xeforge.rewrites.portable import make_portable
from xeforge.runtime.lab import PROFILE, RACE
from xeforge.runtime.messages import Case, Contender, Profile, Race

DRIVEN = Path(__file__).parent / "driven"
GATHER = (DRIVEN / "gather.py").read_text().partition("if __name__")[0]
CALL = "gather(torch.randn(5).cuda(), torch.tensor([1, 4]).cuda(), out=torch.empty(2).cuda())\n"


@pytest.fixture
def probed(tmp_path, lab):
    def probed(source, driver=None, name="ops.py", others=None):
        for file, text in {
            name: source,
            **(others or {}),
            **({"drive.py": driver} if driver else {}),
        }.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(text)
        problem = load_problem(Input("ops", tmp_path / name), driver=driver and tmp_path / "drive.py")
        return probe(problem, lab, "keep")

    return probed


def recorded(found):
    draws = (*found.screens, *found.declared)
    return [(draw.call.entry, draw.call_shapes) for draw in draws if not draw.call.recorded.sizes]


@pytest.mark.parametrize(
    ("name", "edits", "rejection"),
    [
        ("scale", {"mask, 0.0) + shift": "mask, 0.0) + 0.0 + shift"}, None),
        ("scale", {"dy * tl.load(x_ptr": "-dy * tl.load(x_ptr"}, "numerics/wrong_values"),
        ("scale", {"x * tl.load(w_ptr + columns, mask, 0.0)": "x"}, "numerics/wrong_values"),  # ones hide it
        ("scale", {"shift=0.5": "shift=0.25"}, "numerics/wrong_values"),
        (
            "scale",
            {"x = tl.load(x_ptr + offsets, mask, 0.0)": "x = tl.load(x_ptr + offsets)"},
            "numerics/reads_out_of_bounds",
        ),
        ("scale", {"tl.store(x_ptr, 1.0)": "tl.store(x_ptr, 2.0)"}, "structure/unreached"),
        ("scale", {"class Layer(": "class Other("}, "structure/interface"),
        ("gather", {"block=4": "block=16"}, None),
        ("gather", {"tl.program_id(0) *": "(tl.program_id(0) + 7) % tl.num_programs(0) *"}, None),
        ("gather", {"index * stride": "index"}, "numerics/wrong_values"),
        ("gather", {"index * stride": "index * stride * (places < 30_000)"}, "numerics/wrong_values"),
        ("gather", {"stride), places": "stride) * (places < 30_000), places"}, "numerics/wrong_values"),
        (
            "gather",
            {"stride), places": "stride) + 0.0 / (places < 30_000).to(tl.float32), places"},
            "numerics/wrong_values",
        ),
        ("gather", {"block=4):\n": "block=4):\n    table.zero_()\n"}, "numerics/mutation"),
    ],
)
def test_candidates(gate_at, on_interpreter, name, edits, rejection):
    assert outcome(verdict_on(gate_at(DRIVEN / f"{name}.py"), edits)) == rejection


def test_the_outermost_call_is_taken_and_an_idle_kernel_is_named(gate_at):
    found = gate_at(DRIVEN / "scale.py").probe
    assert recorded(found) == [("Layer.forward", [(8,), (2, 8)])]
    assert found.unreached == {"spare_kernel"}
    assert "no call checks `spare_kernel`" in found.notes[0]


def test_a_port_keeps_the_files_tests(gate_at):
    gate = gate_at(DRIVEN / "scale.py")
    with pytest.raises(RejectedError, match="own tests"):
        gate.screen(gate.program(edited(gate.probe.problem.kernel.source, {"Layer(8)": "Layer(4)"})))


def test_the_largest_call_is_timed_and_sampled_and_a_repeat_is_dropped(gate_at, on_interpreter):
    found = gate_at(DRIVEN / "gather.py").probe
    assert [shapes[1] for _, shapes in recorded(found)] == [(6,), (40_000,)]
    assert [draw.call_shapes[1] for draw in found.timed] == [(40_000,)]
    assert [draw.is_patchy for draw in found.declared] == [False, True]
    assert len(found.notes) == 1
    assert "a sample of the programs" in found.notes[0]


FILLED = """
def filled(table, index):
    gather(table, index, out=(out := torch.full((len(index),), 9.0, device="cuda")))
    return out

filled(torch.randn(5).cuda(), torch.randint(0, 5, (40_000,)).cuda())
"""
RENUMBERED = {"tl.program_id(0) *": "(tl.program_id(0) + 7) % tl.num_programs(0) *"}
WRONG_WHEN_LARGE = {"index * stride": "index * stride * (places < 30_000)"}
SUMMED = {"tl.store(out_ptr + places,": "tl.atomic_add(out_ptr + places % 2,"}
CAST = {"    return out\n": "    return out.double()\n"}


@pytest.mark.parametrize(
    ("changes", "verdicts"),
    [
        (
            {},
            [
                ({"block=4": "block=16"}, "passed"),
                (RENUMBERED, "inconclusive"),
                ({"block=4": "block=16", **WRONG_WHEN_LARGE}, "refused"),
                ({"block=4": "block=16", "9.0": "8.0"}, "refused"),
                ({"stride), places < n": "stride), places < 30_000"}, "refused"),
            ],
        ),
        (SUMMED, [({}, "passed"), ({"block=4": "block=16"}, "inconclusive"), (WRONG_WHEN_LARGE, "refused")]),
        (CAST, [({"block=4": "block=16"}, "inconclusive"), (WRONG_WHEN_LARGE, "refused")]),
        ({"    return out\n": "    return out > 0\n"}, [(WRONG_WHEN_LARGE, "inconclusive")]),
    ],
    ids=["filled", "summed", "cast", "boolean"],
)
def test_a_sample_is_compared_only_where_both_did_the_same_work(
    probed, lab, gate_run, on_interpreter, changes, verdicts
):
    gate = Gate(probed(source := edited(GATHER + FILLED, changes)), lab, gate_run.knowledge)
    (case,) = (Case(draw) for draw in gate.probe.declared if draw.is_patchy)

    def verdict(edits):
        program = gate.program(edited(source, edits), any_vendor=True)
        try:
            passed = gate._run(program, (case,))
        except RejectedError as rejected:
            assert rejected.rejection.kind == "wrong_values"
            return "refused"
        assert passed.is_conclusive == (str(case) in gate.cases_passed(program))
        return "passed" if passed.is_conclusive else "inconclusive"

    assert [(edits, verdict(edits)) for edits, _ in verdicts] == verdicts


def test_a_note_names_no_helper_that_a_port_added(gate_at):
    found = gate_at(DRIVEN / "gather.py").probe
    ported = found.problem.kernel.source + "def _added():\n    pass\n"
    assert not list(reach.caveats(ported, replace(found, unrun=frozenset({"_added"})), [ported], ()))
    source = "@triton.jit\ndef _added(x): ...\n@triton.jit\ndef _kernel(x): _added(x)\n"
    assert reach.without_helpers(source, {"_added", "_kernel"}) == {"_kernel"}


@pytest.mark.parametrize(("terms", "words"), [(600, "nests too deeply.*line 14"), (9000, "nests too deeply")])
def test_a_text_that_nests_too_deeply_is_refused(gate_at, probed, terms, words):
    source = edited(GATHER, {"block=4):\n": f"block=4):\n    z = 1{'+1' * terms}\n"})
    gate = gate_at(DRIVEN / "gather.py")
    with pytest.raises(RejectedError, match=words):
        gate.screen(gate.program(source))
    with pytest.raises(InputError, match="nests too deeply"):
        probed(source)


def test_a_race_and_a_profile_take_a_recorded_call(gate_at, lab):
    gate = gate_at(DRIVEN / "scale.py")
    program, draw = gate.probe.oracle.original, replace(gate.probe.timed[0], values="similar")
    times = lab.runner.call(RACE, Race((Contender(program), Contender(program)), draw, 2, watch=1))
    last = times.outputs[-1]
    assert [each.name for each in last.results][-1] == "the gradient of argument 0.weight"
    gate.judge_timed(replace(draw, seed=last.seed), last.results)
    (launches,) = lab.runner.call(PROFILE, Profile(program, draw, rounds=1))
    assert len(launches) == 2


def test_a_pytest_file_drives_a_package(probed):
    driver = """
import pytest, torch
from package import gather

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

@pytest.mark.parametrize("n", [1, 3])
def test_gather(table, n):
    out = torch.empty(n, device="cuda")
    gather(table, torch.arange(n, device="cuda"), out=out)
    assert out.equal(table[:n] + (n == 3))
"""
    others = {
        "package/__init__.py": "from .ops import gather\n",
        "package/checks.py": "def require(x):\n    assert x.is_cuda\n",
        "conftest.py": "import pytest, torch\n@pytest.fixture\ndef table(): return torch.randn(7).cuda()",
    }
    source = edited(
        GATHER, {"block=4):\n": "block=4):\n    from .checks import require\n    require(table)\n"}
    )
    found = probed(source, driver, "package/ops.py", others)
    assert [shapes[1] for _, shapes in recorded(found)] == [(1,), (3,)]
    assert found.notes == ("the input fails checks of its driver here: line 11",)


def test_a_file_may_be_its_own_pytest_file(probed):
    tests = """
import pytest

@pytest.mark.parametrize("n", [2, 3])
def test_gather(n):
    gather(torch.randn(5).cuda(), torch.arange(n).cuda(), out=torch.empty(n).cuda())
"""
    assert [shapes[1] for _, shapes in recorded(probed(GATHER + tests))] == [(2,), (3,)]


def test_a_script_may_load_the_file_by_its_path(probed):
    driver = f"""
import importlib.util, pathlib, sys, torch
spec = importlib.util.spec_from_file_location("other", pathlib.Path(__file__).with_name("ops.py"))
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
def main():
    module.{CALL}
if __name__ == "__main__":
    sys.exit(main())
"""
    found = probed(GATHER, driver)
    assert (recorded(found), found.notes) == ([("gather", [(5,), (2,), (2,)])], ())


def test_a_direct_launch_keeps_its_grid_and_its_signature(probed, lab, gate_run):
    driver = """
import torch, triton, ops
index = torch.arange(9, device="cuda")
grid = lambda meta: (triton.cdiv(len(index), meta["BLOCK"]),)
triton.testing.do_bench(lambda: ops.gather_kernel[grid](index * 0.5, index, index * 0.0, 1, 9, BLOCK=4))
"""
    gate = Gate(probed(GATHER, driver), lab, gate_run.knowledge)
    assert gate.probe.plain.trace.launches[0].grid == (3,)
    assert outcome(verdict_on(gate, {"n, BLOCK: tl": "n, BLOCK: tl.constexpr, MORE: tl"})) == "compile/error"


def test_quirks_are_reported_and_the_rest_is_still_compared(probed, lab, gate_run, on_interpreter):
    script = """
def padded(table, index):
    out = torch.empty(len(index) + 2, device="cuda")
    gather(table, index, out=out)
    return out

def check(table):
    assert len(padded(table, torch.tensor([0, 9, 2]).cuda())) == 5

def test_padded():
    check(torch.randn(5).cuda())
    raise OSError("no disk")
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    assert recorded(gate.probe) == [("padded", [(5,), (3,)])]
    notes = "; ".join(gate.probe.notes)
    assert all(words in notes for words in ("reads outside", "part of output unwritten", "OSError: no disk"))
    assert outcome(verdict_on(gate, {"index * stride": "index * stride // 2"})) == "numerics/wrong_values"


def test_zeros_that_the_input_needs_do_not_excuse_a_candidate(probed, lab, gate_run):
    script = """
def padded(table, index):
    out = torch.zeros(len(index) + 2, device="cuda")
    gather(table, index, out=out)
    return out, torch.empty(3, device="cuda")

padded(torch.randn(5).cuda(), torch.tensor([0, 4, 2]).cuda())
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    assert "zeroed memory" in gate.probe.screens[0].allowances
    assert outcome(verdict_on(gate, {"torch.zeros": "torch.empty"})) == "numerics/unwritten"
    program = gate.probe.oracle.original
    assert duel(gate, program, program, "final").candidate_ms > 0  # a race does not zero the second result


def test_a_stray_read_of_the_input_does_not_excuse_another(probed, lab, gate_run, on_interpreter):
    source = edited(GATHER, {"places < n, 0)": "places < n, 0)\n    tl.load(index_ptr + places)"})
    gate = Gate(probed(source + CALL), lab, gate_run.knowledge)
    assert outcome(verdict_on(gate, {})) is None
    edits = {"index * stride)": "index * stride) + tl.load(table_ptr + 1000)"}
    assert outcome(verdict_on(gate, edits)).startswith("numerics/")


def test_a_new_config_meets_the_branch_for_aligned_sizes(probed, lab, gate_run):
    configs = "[triton.Config({'SKIP': 0}), triton.Config({'SKIP': 1})]"
    edits = {
        "@triton.jit": f"@triton.autotune({configs}, key=[])\n@triton.jit",
        "BLOCK: tl.constexpr": "BLOCK: tl.constexpr, EVEN: tl.constexpr, SKIP: tl.constexpr",
        "len(index), block)\n": "len(index), block, len(index) % 2 == 0)\n",
        "index * stride": "index * stride * (1 - SKIP * EVEN)",
    }
    verdict = verdict_on(Gate(probed(GATHER + CALL), lab, gate_run.knowledge), edits)
    assert outcome(verdict) == "numerics/wrong_values"


def test_a_timed_call_keeps_the_strides_of_a_slice(probed, lab, gate_run):
    script = """
def every_second(table, index):
    out = torch.empty(len(index), device="cuda")
    gather(table, index, out=out)
    return out[::2], len(index)

every_second(torch.randn(5).cuda(), torch.tensor([0, 4, 2]).cuda())
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    program, draw = gate.probe.oracle.original, gate.probe.timed[0]
    times = lab.runner.call(RACE, Race((Contender(program), Contender(program)), draw, 1, watch=1))
    assert [each.strides for each in times.outputs[0].results] == [(2,), ()]
    gate.judge_timed(draw, times.outputs[0].results)


def test_a_call_that_updates_its_argument_can_be_made_again(probed, lab):
    script = """
class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.save_for_backward(index := torch.arange(len(x), device="cuda").flip(0))
        gather(x.clone(), index, out=x)
        return x

    backward = staticmethod(lambda ctx, dy: dy[ctx.saved_tensors[0]])

Reverse.apply(torch.randn(3).cuda())
"""
    found = probed(GATHER + script)
    times = lab.runner.call(RACE, Race((Contender(found.oracle.original),), found.timed[0], 2, watch=0))
    assert "the gradient of argument 0" in [each.name for each in times.outputs[-1].results]


def test_a_launch_through_a_warmed_up_kernel_is_recorded(probed):
    launch = "gather_kernel[(triton.cdiv(len(index), block),)]"
    warm = "gather_kernel.warmup(table, index, out, table.stride(0), len(index), block, grid=(1,))"
    source = edited(GATHER, {launch: f"{warm}[(triton.cdiv(len(index), block), 1, 1)]"})
    assert [each.kernel for each in probed(source + CALL).plain.trace.launches] == ["gather_kernel"]


def test_a_wrong_portable_form_does_not_become_the_oracle(tmp_path, lab, gate_run, monkeypatch):
    source = GATHER + CALL + CALL.replace("))\n", "), block=3)\n")
    wrong = edited(source, {"block=3": "block=2", "index * stride": "index * 0"})
    monkeypatch.setattr(opening, "_portable", lambda *_: Draft(wrong))
    (path := tmp_path / "ops.py").write_text(source)
    gate, _ = opening.open_gate(load_problem(Input("ops", path)), gate_run, lab)
    assert gate.probe.faults and gate.probe.oracle.original.module.source == source


def test_a_kernel_that_another_file_launches_is_left_alone(probed):
    other = "from ops import gather_kernel as kernel\ndef more(*args):\n    kernel[(1,)](*args)\n"
    assert probed(GATHER + CALL, others={"more.py": other}).unreached == {"gather_kernel"}


def test_example_arguments_serve_as_a_driver(tmp_path, lab):
    torch.save(((torch.randn(3, 4),), {}, (4,)), examples := io.BytesIO())
    source = (DRIVEN / "scale.py").read_text()
    found = probe(
        problem_from_examples(tmp_path / "cell.py", source, "Layer", examples.getvalue()), lab, "keep"
    )
    assert recorded(found) == [("Layer.forward", [(4,), (3, 4)])]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (GATHER, "nothing calls it"),
        ("import absent_package\n" + GATHER + CALL, "No module named 'absent_package'"),
        (GATHER.replace("block=4", "block=3") + CALL, "`gather` raises .*power of 2"),
    ],
    ids=["no call", "missing package", "failing launch"],
)
def test_a_file_that_cannot_be_run_says_why(probed, source, words):
    with pytest.raises(CannotRunError, match=words):
        probed(source)


def test_a_wrapper_may_ask_for_a_storage_a_generator_and_a_card_by_number(
    probed, lab, gate_run, on_interpreter
):
    script = """
import random

def shuffled(table):
    seed, offset = torch.cuda.default_generators[torch.cuda.current_device()].get_state().view(torch.int64)
    out = torch.empty(6, device=table.get_device())
    count = out.untyped_storage().size() // out.element_size()
    index = torch.tensor([random.randrange(int(seed) % 2, 50) for _ in range(count)], device=0)
    gather(table, index, out=out)
    return out

class ForwardOnly(torch.autograd.Function):
    forward = staticmethod(lambda ctx, table: shuffled(table))

torch.cuda.nvtx.range_push("forward")
ForwardOnly.apply(torch.randn(50, device=f"cuda:{torch.cuda.current_device()}").to(0))
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    assert not gate.probe.notes
    ported = make_portable(gate.probe.problem.kernel.source, context("arc-b70")).result
    gate.adopt(ported)
    gate.verify(gate.screen(gate.program(ported)))


def test_a_program_may_wait_for_a_later_one_and_a_call_that_does_not_build_is_left_out(
    probed, on_interpreter
):
    source = """
import torch, triton, triton.language as tl

@triton.jit
def relay_kernel(x_ptr, locks_ptr, N: tl.constexpr):
    here = tl.program_id(0)
    if here + 1 < tl.num_programs(0):
        while tl.atomic_cas(locks_ptr + here + 1, 1, 1) != 1:
            pass
        tl.store(x_ptr + here, tl.load(x_ptr + here + 1, volatile=True) + tl.program_id(0))
    tl.atomic_xchg(locks_ptr + here, 1)
    if N > 4:
        for _ in range(2):
            here = here * 0.5  # only the compiler minds the change of type

def relay(x):
    built = relay_kernel[(len(x),)](x, torch.zeros(len(x), dtype=torch.int32, device="cuda"), len(x))
    print(built.n_regs)
    return x

assert relay(torch.ones(4).cuda()).tolist() == [4, 4, 3, 1]
relay(torch.ones(8).cuda())
"""
    found = probed(source)
    assert [draw.call_shapes for draw in found.timed] == [[(4,)]]
    [note] = found.notes
    assert "a call of `relay` does not build" in note


def test_what_only_a_cut_down_call_leaves_unwritten_is_not_blamed_on_the_input(probed, on_interpreter):
    script = """
def into(table, index, shape):
    out = torch.empty(shape, device="cuda")
    gather(table, index, out=out.view(-1))
    return out

into(torch.randn(5).cuda(), torch.randint(0, 5, (40_000,)).cuda(), (200, 200))
"""
    (note,) = probed(GATHER + script).notes
    assert "did not fit the interpreter" in note


def test_a_file_with_a_fallback_for_the_cpu_still_launches_once_ported(probed, lab, gate_run):
    script = """
def pick(table, index):
    if not table.is_cuda:
        return table[index]
    gather(table, index, out=(out := torch.empty(len(index), device=table.device)))
    return out

def main():
    assert pick(torch.randn(5).cuda(), torch.tensor([1, 4]).cuda()).sum() > 100

if __name__ == "__main__":
    main()
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    assert not gate.probe.faults
    portable = make_portable(GATHER + script, context()).result
    gate.adopt(portable)
    assert "_can_launch(table.device)" in portable
    assert gate.screen(gate.program(portable)).traces[0].launches


def test_a_port_leaves_alone_what_a_function_that_no_call_runs_depends_on(probed, lab, gate_run):
    spare = "def spare(x):\n    gather_kernel[(1,)](x, x, x, 1, 1, 4)\n"
    gate = Gate(probed(GATHER + spare + CALL), lab, gate_run.knowledge)
    source = gate.probe.problem.kernel.source
    for edits in ({"1, 1, 4": "1, 1, 8"}, {"index * stride": "stride * index"}):
        with pytest.raises(RejectedError, match="no call runs"):
            gate.screen(gate.program(edited(source, edits)))
    gate.verify(gate.screen(program := gate.program(edited(source, {"1, 1, 4": "1, 1, 8"}), any_vendor=True)))
    assert gate.caveats(program) == ("no call runs `spare`, so the changes there are unchecked",)


def test_a_port_leaves_alone_a_kernel_with_a_launch_in_a_branch_that_no_call_takes(probed, lab, gate_run):
    branch = "block=4):\n    if block > 64:\n        return gather_kernel[(1,)](table, index, out, 1, 1, 4)\n"
    gate = Gate(probed(edited(GATHER, {"block=4):\n": branch}) + CALL), lab, gate_run.knowledge)
    assert gate.probe.launched_unrun == {"gather_kernel"}
    changed = edited(gate.probe.problem.kernel.source, {"index * stride": "stride * index"})
    with pytest.raises(RejectedError, match="other launch no call runs"):
        gate.screen(gate.program(changed))


def test_a_switch_that_only_a_large_call_sets_is_checked_or_noted(probed, lab, gate_run, on_interpreter):
    switched = {
        "BLOCK: tl.constexpr": "BLOCK: tl.constexpr, MANY: tl.constexpr",
        "len(index), block)\n": "len(index), block, len(index) > 30_000)\n",
    }
    script = """
def twice(table, index):
    gather(table, index, out=(out := torch.empty(len(index), device=table.device)))
    return out * 2

twice(torch.randn(5).cuda(), torch.randint(0, 5, (40_000,)).cuda())
"""
    gate = Gate(probed(edited(GATHER, switched) + script), lab, gate_run.knowledge)
    assert gate.probe.large_only == {("gather_kernel", "MANY", True)}
    # With another grid, its sample cannot be held against the input's.
    wrong = edited(gate.probe.problem.kernel.source, {"block=4": "block=64", "* stride": "* (stride - MANY)"})
    with pytest.raises(RejectedError, match="MANY=True"):
        gate.verify(gate.screen(gate.program(wrong)))
    gate.verify(gate.screen(program := gate.program(wrong, any_vendor=True)))
    assert "MANY=True runs at the benchmark size, but in no case" in gate.caveats(program)[-1]


def test_what_the_driver_has_set_is_replayed(probed, lab, gate_run):
    script = """
import os
from torch.cuda.amp import custom_fwd
from triton.runtime._allocation import _allocator

SHIFT, OPTIONS, calls = 0, {}, 0

class Picked(torch.autograd.Function):
    @staticmethod
    @custom_fwd(cast_inputs=torch.float16)
    def forward(ctx, index):
        global calls
        calls += 1
        _allocator.get()(16, 16, 0)
        out = torch.empty(len(index) * OPTIONS["times"], dtype=torch.get_autocast_gpu_dtype(), device="cuda")
        gather(TABLE, index.long().repeat(OPTIONS["times"]), out=out)
        return out + SHIFT * int(os.environ["SCALE"]), index * 1

if __name__ == "__main__":
    TABLE, SHIFT, OPTIONS["times"], os.environ["SCALE"] = torch.randn(5).cuda(), 3, 2, "2"
    triton.set_allocator(lambda *_: None)
    with torch.autocast("cuda", torch.bfloat16):
        for _ in range(2):
            Picked.apply(torch.tensor([1.0, 1.0]).cuda())
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    assert (recorded(gate.probe), gate.probe.notes) == ([("Picked.apply", [(2,), (5,)])], ())
    assert gate.probe.plain.output_dtypes == ("bfloat16", "float16")
    assert outcome(verdict_on(gate, {"out + SHIFT": "out + 0"})) == "numerics/wrong_values"
    portable = make_portable(GATHER + script, context()).result
    gate.adopt(portable)
    gate.screen(gate.program(portable))


def test_a_candidate_cannot_borrow_an_allocator(probed, lab, gate_run):
    setting = "    triton.set_allocator(lambda *_: None)\n"
    needing = "    triton.runtime._allocation._allocator.get()(16, 16, 0)\n"
    source = edited(GATHER, {"block=4):\n": f"block=4):\n{setting}{needing}"}) + CALL
    gate = Gate(probed(source), lab, gate_run.knowledge)
    gate.screen(gate.program(source))
    with pytest.raises(RejectedError, match="no allocator was set"):
        gate.screen(gate.program(edited(source, {setting: ""})))


def test_an_input_that_does_not_repeat_a_result_passes_and_no_other_does(probed, lab, gate_run):
    script = """
import secrets

def claimed(table, index):
    gather(table, index, out=(out := torch.empty(len(index), device="cuda")))
    return out, torch.tensor([secrets.randbits(5) for _ in range(2000)], device="cuda")

claimed(torch.randn(5).cuda(), torch.tensor([0, 4, 2]).cuda())
"""
    gate = Gate(probed(GATHER + script), lab, gate_run.knowledge)
    gate.screen(program := gate.program(source := GATHER + script, any_vendor=True))
    assert "does not repeat output[1]" in gate.caveats(program)[0]
    assert outcome(verdict_on(gate, {"block=4": "block=8"})) == "numerics/wrong_values"
    gate.adopt(wrong := edited(source, {"index * stride": "index * 0"}))
    with pytest.raises(RejectedError, match=r"output\[0\]"):
        gate.screen(gate.program(wrong, any_vendor=True))
