"""Everything around Intel's tools, without them."""

from dataclasses import replace

import pytest

from xeforge.errors import UsageError
from xeforge.facts import Build, Config
from xeforge.knowledge import load_knowledge
from xeforge.runtime.intel import building, installing
from xeforge.runtime.intel.finding import find_toolchain
from xeforge.runtime.intel.machine_code import (
    Code,
    Compiled,
    ToolError,
    count_instructions,
    read_usage,
    run_confined,
)
from xeforge.runtime.intel.toolchain import Places, Toolchain, places

CODE = Code(registers=256, spill_bytes=64, shared_bytes=0, dpas=32, block_loads=3)
BUILD = Build("k", Config({"TILE": 64}), recipe="one")


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    """Builds with scripted tools. `asked` holds what reached them."""
    device = load_knowledge().device("arc-b70")

    def build(subject=BUILD, answer=CODE, kind="proxy", name="tools"):
        def compile_recipe(*arguments):
            build.asked.append(arguments)
            if isinstance(answer, ToolError):
                raise answer
            return Compiled(answer, "3", False)

        monkeypatch.setattr(building, "compile_recipe", compile_recipe)
        return building.build(None, building.Order(Toolchain(name, kind, cache=tmp_path), device, subject))

    build.asked = []
    return build


def test_answers_are_remembered_by_recipe_options_and_toolchain(compiler):
    first = compiler()
    assert (first.compile_check, first.spill_bytes, first.dpas) == ("proxy", 64, 32)
    assert (compiler(), len(compiler.asked)) == (first, 1)
    compiler(replace(BUILD, recipe="two"))
    compiler(replace(BUILD, config=Config(num_warps=8)))
    compiler(name="newer tools")
    assert len(compiler.asked) == 4


@pytest.mark.parametrize(
    ("kind", "is_refusal", "expected"),
    [
        ("proxy", True, ("not run", None, "no")),
        ("exact", False, ("not run", None, "no")),
        ("exact", True, ("exact", "no", None)),
    ],
)
def test_only_a_current_compilers_refusal_is_an_error(compiler, kind, is_refusal, expected):
    build = compiler(answer=ToolError("no", is_refusal=is_refusal), kind=kind)
    assert (build.compile_check, build.error, build.not_compiled) == expected


def test_a_passing_failure_is_not_remembered(compiler):
    compiler(answer=ToolError("out of memory", is_repeatable=False))
    assert compiler().dpas == 32


def test_facts_are_read_from_a_disassembly_and_a_prefetch_is_no_load(tmp_path):
    (tmp_path / ".ze_info").write_text("kernels:\n- execution_env: {grf_count: 128, spill_size: 192}\n")
    (tmp_path / ".text.k.asm").write_text(
        "(W) send.ugm (1|M0)   null  r4  null:0  0x0  0x2080203 // load_block2d.ugm.d16.a64.ca.ca\n"
        "(W) send.ugm (1|M0)   r40   r5  null:0  0x0  0x3000203 // load_block2d.ugm.d16.a64\n"
        "dpas.8x8 (16|M0)  r8:f  r8:f  r40:hf  r72.0:hf\n" * 2
    )
    assert (read_usage(tmp_path), count_instructions(tmp_path)) == ((128, 192, False), (2, 2))


def test_a_tool_that_fails_is_quoted_and_sees_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    with pytest.raises(ToolError, match=r"sh failed: key \[\]$"):
        run_confined(["sh", "-c", 'echo "k.spv: error: key [$SOME_API_KEY]"; echo more; exit 1'], tmp_path)


def test_ordinary_tests_never_look_for_the_tools():
    assert places() is None


def test_a_missing_folder_is_a_fault_only_if_it_was_named(tmp_path):
    assert "bin/python" in find_toolchain(Places(tmp_path, True, tmp_path)).fault
    assert find_toolchain(Places(tmp_path, False, tmp_path)) is None


def test_setup_leaves_a_folder_with_other_files_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(installing, "_debian_mirror", lambda: "unused")
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UsageError, match="holds other files"):
        installing.install(tmp_path, print)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_setup_elsewhere_than_on_debian_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=r"not Debian.*yourself"):
        installing.install(tmp_path / "tools", print)
    assert not (tmp_path / "tools").exists()


def test_tools_that_answer_strangely_are_only_unusable(tmp_path, monkeypatch):
    monkeypatch.setattr("xeforge.runtime.intel.finding.compile_recipe", lambda *_: {}["grf_count"])
    (tmp_path / "bin").mkdir()
    for tool in ("python", "ocloc"):
        (tmp_path / "bin" / tool).touch(0o755)
    assert "grf_count" in find_toolchain(Places(tmp_path, True, tmp_path)).fault
