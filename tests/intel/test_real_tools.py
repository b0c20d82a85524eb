"""With Intel's real tools: those in $XEFORGE_TEST_INTEL_TOOLS, else a fresh `xeforge setup-intel`."""

import contextlib
import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.intel.products import SPELLINGS, builds_of
from tests.pipeline.samples import write, xeforge
from tests.support import ROOT
from xeforge.pipeline.batch import port_all
from xeforge.pipeline.run import open_run
from xeforge.pipeline.run_folder import open_folder
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tools = os.environ.get("XEFORGE_TEST_INTEL_TOOLS")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        if not tools:
            if not shutil.which("apt-get"):
                pytest.skip("needs Debian")
            tools = tmp_path_factory.mktemp("intel tools")
            done = xeforge("setup-intel", tools)
            assert (done.returncode, "export XEFORGE_INTEL_TOOLS=" in done.stdout) == (0, True), done.stderr
        patch.setenv("XEFORGE_INTEL_TOOLS", str(tools))
        with open_run(Settings(device="arc-b70", stages=("block_pointers", "autotune"))) as opened:
            yield opened


@pytest.fixture(scope="module")
def lab(run):
    with contextlib.closing(run.lab("tests")) as opened:
        opened.start()
        yield opened


def test_every_spelling_of_a_descriptor_gives_dpas_and_block_loads(lab, tmp_path):
    builds = lab.to_machine_code(builds_of(SPELLINGS, lab, tmp_path))
    assert [build.not_compiled for build in builds] == [None] * 3
    for build in builds:
        assert (build.registers, build.spill_bytes, build.shared_bytes) == (256, 0, 0)
        assert build.dpas > 0 < build.block_loads


def test_a_small_register_file_spills_and_the_default_mode_retries_with_the_large_one(lab, tmp_path):
    build = builds_of(SPELLINGS, lab, tmp_path)[0]
    modes = [replace(build.config, options=options) for options in ({"grf_mode": "128"}, {})]
    small, default = lab.to_machine_code(replace(build, config=config) for config in modes)
    assert (small.registers, small.spill_bytes > 1000) == (128, True)
    assert (default.registers, default.spill_bytes) == (256, 0)


def test_what_only_a_newer_triton_can_say_is_not_run_and_no_error(lab, tmp_path):
    newer = SPELLINGS.replace("@triton.jit\ndef fetch", NEWER_HELPER).replace("* HALF", "* halved(1.0)")
    (build,) = lab.to_machine_code(builds_of(newer, lab, tmp_path)[:1])
    assert (build.compile_check, build.error) == ("not run", None)
    assert "constexpr_function" in build.not_compiled


def test_the_stack_that_libdevice_reserves_is_no_spill(lab, tmp_path):
    (build,) = lab.to_machine_code(builds_of(WITH_LIBDEVICE, lab, tmp_path))
    assert (build.not_compiled, build.spill_bytes) == (None, 0)


@pytest.mark.parametrize(
    "test",
    [
        "x.dtype.element_ty.is_floating() and x.dtype.element_ty.primitive_bitwidth > 8",
        "tl.program_id(0) == 0 and True and tl.program_id(1) == 0",
        "True or x.no_such_thing",
    ],
)
def test_and_and_or_mean_what_they_do_in_a_current_triton(test, lab, tmp_path):
    source = WITH_LIBDEVICE.replace("    tl.store", f"    if {test}:\n        tl.store")
    (build,) = lab.to_machine_code(builds_of(source, lab, tmp_path))
    assert (build.not_compiled, build.error) == (None, None)


def test_a_port_is_compiled_and_the_benchmark_tabulates_it(run, tmp_path):
    source = (ROOT / "xeforge/doctor/kernels/product.py.txt").read_text().replace("def reference", "def _")
    source += MODEL
    with open_folder(tmp_path / "out") as folder:
        (ported,) = port_all([Input("k", write(tmp_path / "k.py", source))], run, folder, 1)
    assert (ported.row.status, ported.row.compile_check) == ("ported", "proxy"), ported.row.note
    account = folder.outcome("k").account
    assert "ocloc" in account.toolchain
    assert {build.facts["dpas"] > 0 for build in account.builds} == {True}
    command = [sys.executable, "-m", "benchmarks.intel_compile", folder.path, tmp_path / "table.csv"]
    subprocess.run(command, cwd=ROOT, check=True)
    (row,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert (row["result_compiles"], row["result_dpas_kernels"], row["result_spill_bytes"]) == (
        "true",
        "1",
        "0",
    )
    assert int(row["result_block_loads"]) > int(row["input_block_loads"])


WITH_LIBDEVICE = """
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def squash(x):
    places = x + tl.arange(0, 128)
    tl.store(places, libdevice.tanh(tl.load(places).to(tl.float32)))

def run(x):
    squash[(1,)](x)
    return x
"""
NEWER_HELPER = "@triton.constexpr_function\ndef halved(x):\n    return x / 2\n\n\n@triton.jit\ndef fetch"
MODEL = "\n\nclass Model(torch.nn.Module):\n    def forward(self, a, b):\n        return run(a, b)\n"
