"""What is read from a real file's text: its own tests, its siblings, and what drives it."""

import ast
from pathlib import Path

import pytest

from xeforge.errors import UsageError
from xeforge.problem import Input, discover, load_problem
from xeforge.problem.harness import demonstrations

LIBRARY = """\
@triton.jit
def kernel(x): ...
def op(x):
    kernel[(1,)](x, TABLE)
def make():
    def made(x):
        return op(x)
    return made
def test_op():
    return op(1)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        ("alias = op", "result = alias(1)\nprint(result)"),
        ("made = make()\npartial = functools.partial(op)\nshort = lambda x: op(x)", "short(1)"),
        ("torch.manual_seed(0)", "x = torch.randn(3)\ny = x.exp()\nfor _ in range(3):\n    kernel[1,](y)"),
        ("TABLE = op(0)", "if torch.cuda.is_available():\n    test_op()"),
        ("SIZE = 4", "if __name__ == '__main__':\n    print(SIZE)"),
        ("triton.set_allocator(allocate)", "ms = do_bench(lambda: op(1))"),
    ],
)
def test_an_import_leaves_out_only_what_runs_kernels(kept, dropped):
    found = demonstrations(ast.parse(f"{LIBRARY}{kept}\n{dropped}\n"))
    assert sorted(map(ast.unparse, found)) == sorted(map(ast.unparse, ast.parse(dropped).body))


def test_a_packages_helpers_are_inputs_and_its_tests_are_not(tmp_path):
    files = dict.fromkeys(
        ["__init__.py", "util.py", "conftest.py", "test_ops.py", "test_all.py", "bench.py"], ""
    )
    write(tmp_path, files | {"ops.py": LIBRARY, "test_kernel_inside.py": LIBRARY})
    found = discover([tmp_path], driver=tmp_path / "bench.py")
    assert {item.name for item in found} == {
        f"{tmp_path.name}/{name}" for name in ("__init__", "ops", "test_kernel_inside", "util")
    }
    drivers = {
        item.path.stem: [each.script.path.name for each in load_problem(item).drivers] for item in found
    }
    assert drivers["ops"] == ["ops.py", "test_ops.py"]


def test_a_package_keeps_its_folder_unless_its_results_began_without(tmp_path, monkeypatch):
    write(tmp_path, {"pkg/__init__.py": "", "pkg/ops.py": "", "old/kernels/ops.py": ""})
    monkeypatch.chdir(tmp_path / "pkg")

    def names(out):
        return [item.name for item in discover([Path()], tmp_path / out)]

    assert names("new") == ["pkg/__init__", "pkg/ops"]
    assert names("old") == ["__init__", "ops"]


def test_siblings_are_found_however_they_are_imported(tmp_path):
    imports = "import os, torch\nfrom . import near\nfrom ..far import x\nimport top.whole\n"
    files = dict.fromkeys(
        ["top/__init__.py", "top/far.py", "top/whole.py", "top/unused.py", "top/sub/os.py"], ""
    )
    write(tmp_path, files | {"top/sub/ops.py": imports + LIBRARY, "top/sub/near.py": "from .last import y"})
    write(tmp_path, {"top/sub/last.py": ""})
    kernel = load_problem(Input("ops", tmp_path / "top/sub/ops.py")).kernel
    assert kernel.name == "top.sub.ops"
    names = {"top", "top.sub", "top.sub.near", "top.sub.last", "top.far", "top.whole"}
    assert {each.name for each in kernel.siblings} == names


@pytest.mark.parametrize("changed", ["util.py", "drive.py", "data.py"])
def test_the_digest_covers_the_driver_and_what_either_imports(tmp_path, changed):
    files = {
        "ops.py": "import util\n" + LIBRARY,
        "util.py": "",
        "drive.py": "import ops, data\n",
        "data.py": "",
    }
    write(tmp_path, files)
    item, driver = Input("ops", tmp_path / "ops.py"), tmp_path / "drive.py"
    before = load_problem(item, driver=driver).digest
    write(tmp_path, {changed: files[changed] + "x = 1\n"})
    assert load_problem(item, driver=driver).digest != before


def test_a_missing_driver_is_a_wrong_call(tmp_path):
    write(tmp_path, {"ops.py": LIBRARY})
    with pytest.raises(UsageError, match=r"absent\.py.*--driver"):
        load_problem(Input("ops", tmp_path / "ops.py"), driver=tmp_path / "absent.py")
