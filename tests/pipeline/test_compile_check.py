"""How machine code steers an estimated port. The facts are scripted; tests/intel has the real tools."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.intel.products import SPELLINGS, builds_of
from tests.pipeline import samples
from xeforge.facts import Build, Config, Dot
from xeforge.gate import RejectedError
from xeforge.gate.structure import breaches
from xeforge.pipeline.compile_check import flaws, kind_of, least_flawed, remarks, require_machine_code
from xeforge.pipeline.porting import port_problem
from xeforge.problem import Input, load_problem
from xeforge.runtime.intel.machine_code import FOREIGN
from xeforge.runtime.intel.toolchain import Toolchain

CLEAN = Build("k", Config(), (Dot(64, 64, 32, "float16"),), compile_check="proxy", spill_bytes=0, dpas=8)
TOO_LARGE = replace(CLEAN, shared_bytes=266 << 10)
UNBUILT = Build("k", Config(), not_compiled="too new")
REBUILD = """
import json, runpy, sys, triton
from triton._C.libtriton import ir
source = runpy.run_path(sys.argv[1])["_source"](json.loads(sys.argv[2]))
target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
backend, context = triton.compiler.make_backend(target), ir.context()
ir.load_dialects(context)
options = backend.parse_options({})
print(source.make_ir(target, options, backend.get_codegen_implementation(options), {}, context))
"""


def with_tools(run, name="scripted"):
    machine = replace(run.target.machine, intel=Toolchain(name, "proxy"))
    return replace(run, target=replace(run.target, machine=machine))


@pytest.mark.parametrize(
    ("builds", "shipped"),
    [
        ([CLEAN] * 3, [0, 1, 2]),
        ([replace(CLEAN, spill_bytes=64), CLEAN, replace(CLEAN, spill_bytes=9000)], [1, 0]),
        ([TOO_LARGE, UNBUILT, replace(CLEAN, dpas=0), replace(CLEAN, spill_bytes=9000)], [3]),
        ([UNBUILT, UNBUILT], [0, 1]),
    ],
)
def test_flawed_configs_give_way_to_better_ones(run, builds, shipped):
    assert least_flawed([(n, flaws([each], run.target.device)) for n, each in enumerate(builds)]) == shipped


def test_only_the_targets_own_compiler_rejects(run):
    device, exact = run.target.device, replace(TOO_LARGE, compile_check="exact")
    require_machine_code([TOO_LARGE, replace(UNBUILT, kernel="other")], device)
    require_machine_code([exact, CLEAN], device)
    assert "shared memory" in remarks([TOO_LARGE], device)[0]
    for build in (exact, replace(CLEAN, compile_check="exact", error="no")):
        with pytest.raises(RejectedError):
            require_machine_code([build], device)


def test_a_result_is_as_checked_as_its_least_checked_config(run):
    target = with_tools(run).target
    assert [kind_of(builds, target) for builds in ([CLEAN], [CLEAN, UNBUILT])] == ["proxy", "not run"]
    assert remarks([CLEAN, UNBUILT], target.device) == ("`k` was not compiled for the target: too new",)


def test_64_warps_of_a_product_are_not_refused_for_what_the_interpreter_cannot_see(run):
    interpreted = Build("k", Config(num_warps=64, options={"grf_mode": "128"}), descriptor_pitches=(256,))
    assert not breaches([interpreted], run.knowledge, run.target)


def test_a_recipe_holds_what_the_kernel_uses_and_nothing_of_its_place(lab, tmp_path):
    source = SPELLINGS.replace('"helper", "batched", "host"', '"helper",')
    moved = "import os\n" + source.replace("    total = tl.zeros", "    # A remark.\n    total = tl.zeros")
    first, second, third = (
        builds_of(each, lab, tmp_path)[0].recipe for each in (source, moved, source.replace("0.5", "0.25"))
    )
    assert first == second != third
    assert [function["name"] for function in json.loads(first)["functions"]] == ["fetch", "product"]


def test_a_current_triton_rebuilds_a_kernel_from_its_recipe_alone(lab, tmp_path):
    """NVIDIA's back end stands in for a current Intel one, which cannot be installed without its index."""
    recipe = builds_of(SPELLINGS.replace('"helper", "batched", "host"', '"helper",'), lab, tmp_path)[0].recipe
    command = [sys.executable, "-c", REBUILD, FOREIGN / "front_end.py", recipe]
    variables = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    assert "tensor<256x32xf16> * tensor<32x256xf16>" in done.stdout, done.stderr


@pytest.mark.parametrize("launch", ["BLOCK=4096)", "BLOCK=4096, num_warps=1)"], ids=["sound", "retuned"])
def test_a_port_makes_room_for_a_kernel_that_spills(run, lab, tmp_path, monkeypatch, launch):
    def to_machine_code(builds):
        return tuple(
            replace(
                build, compile_check="proxy", spill_bytes=0 if build.config.options else 9000, recipe=None
            )
            for build in builds
        )

    tooled = replace(with_tools(run), stages=run.knowledge.select_stages(["autotune"]))
    monkeypatch.setattr(lab, "target", tooled.target)
    monkeypatch.setattr(lab, "to_machine_code", to_machine_code)
    source = samples.PORTABLE.replace("BLOCK=4096)", launch)
    problem = load_problem(Input("k", samples.write(tmp_path / "k.py", source)))
    outcome = port_problem(problem, tooled, lab)
    assert (outcome.row.compile_check, "scripted" in outcome.account.toolchain) == ("proxy", True)
    assert {build.facts["spill_bytes"] for build in outcome.account.builds} == {0}
    assert '"grf_mode": "256"' in outcome.source
    assert len({run.key(problem), with_tools(run).key(problem), with_tools(run, "newer").key(problem)}) == 3
