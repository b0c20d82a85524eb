import codecs
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, SUITE
from xeforge.errors import InputError, UsageError
from xeforge.problem import Input, discover, load_module, load_problem

KERNEL = "# café “x”\nraise SystemExit('never run')\n\nclass Model:\n    pass\n"
SPEC = "# café\ninputs:\n  x: {shape: [N]}\nci:\n  - dims: {N: 4}\n"


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(KERNEL if name.lower().endswith(".py") else SPEC, encoding="utf-8")
    return root / names[0]


def names(*paths, exclude=None):
    return [item.name for item in discover(paths, exclude)]


def load(path, **options):
    return load_problem(Input("k", path), **options)


def test_a_folder_is_searched_in_natural_order(tmp_path):
    make(tmp_path, "10_a.py", "2_a.PY", "sub dir/ядро.py", "v1.2.py", "2_a.yaml", "._x.py")
    make(tmp_path, ".git/x.py", "__pycache__/x.py", "out/kernels/x.py", "notes.txt")
    assert names(tmp_path, exclude=tmp_path / "out") == ["2_a", "10_a", "sub dir/ядро", "v1.2"]


def test_results_can_be_fed_back_and_written_beside_the_inputs(tmp_path):
    make(tmp_path, "a.py", "kernels/a.py")
    assert names(tmp_path, exclude=tmp_path) == ["a"]
    assert discover([tmp_path / "kernels"], exclude=tmp_path) == [Input("a", tmp_path / "kernels/a.py")]


def test_a_reference_is_an_input_only_without_its_kernel(tmp_path):
    make(tmp_path, "a.py", "A_PyTorch.py", "b_triton.py", "b_pytorch.py", "c_pytorch.py", "c.yaml")
    assert names(tmp_path) == ["a", "b_triton", "c_pytorch"]
    make(tmp_path, "test_a.py")
    assert names(*sorted(tmp_path.iterdir())) == ["a", "b_triton", "c_pytorch"]
    assert names(tmp_path / "a.py", tmp_path / "b_pytorch.py") == ["a", "b_pytorch"]
    assert names(tmp_path / "b_pytorch.py", tmp_path / "c.yaml") == ["b_pytorch"]
    alone = load(tmp_path / "c_pytorch.py")
    assert alone.reference is None
    assert len(alone.calls) == 1


def test_links_are_followed_once(tmp_path):
    make(tmp_path, "in/real/a.py", "elsewhere/b.py")
    for link, target in {"alias": "real", "real/loop": "..", "more": "../elsewhere", "gone.py": "x"}.items():
        (tmp_path / "in" / link).symlink_to(target)
    assert names(tmp_path / "in", tmp_path / "in/alias/a.py") == ["gone", "more/b", "real/a"]


def test_a_link_to_itself_is_one_failed_input(tmp_path):
    make(tmp_path, "a.py")
    (tmp_path / "loop.py").symlink_to("loop.py")
    with pytest.raises(InputError, match="cannot be read"):
        load_problem(discover([tmp_path])[1])


def test_clashing_names_become_distinct_and_stable(tmp_path):
    make(tmp_path, "one/k.py", "two/k.py", "two/X.py", "two/x.py", "three/one/k.py", "one/z.py")
    paths = [tmp_path / folder for folder in ("one", "two", "three")]
    found = discover(paths)
    assert set(found) == set(discover(paths[::-1]))
    assert len({item.name.lower() for item in found}) == 6
    assert {"two/k", "z"} <= {item.name for item in found}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("matmull.py", "Did you mean 'matmul.py'"),
        ("a/b", "does not exist"),
        ("x.txt", "not a Python"),
        ("e", "No kernel"),
    ],
)
def test_wrong_paths(tmp_path, name, words):
    make(tmp_path, "matmul.py", "x.txt", "e/only.yaml")
    with pytest.raises(UsageError, match=words):
        discover([tmp_path / name])


def test_folders_are_not_listed_again_for_each_file(tmp_path, monkeypatch):
    make(tmp_path, *(f"{number}{suffix}" for number in range(200) for suffix in (".py", ".YML")))
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder) or iterdir(folder))
    assert sum(len(load_problem(item).calls) for item in discover([tmp_path])) == 200
    assert listed.count(tmp_path) == 2


BENCH = "KernelBench/level2/9_k"


@pytest.mark.parametrize(
    "files",
    [
        ("k.py", "k.yaml", "k_pytorch.py"),
        ("Gemm.py", "GEMM.YML", "gemm_PyTorch.PY"),
        ("caf\u00e9 1.5.py", "cafe\u0301 1.5.yaml", "caf\u00e9 1.5_pytorch.py"),
        ("k_triton.py", "k.yaml", "k_pytorch.py"),
        ("k_opt.py", "k_pytorch.yaml", "k_pytorch.py"),
        ("k_optimized.py", "k_optimized.yml", "k_optimized_pytorch.py"),
        (
            f"backends/triton/xpu/{BENCH}.py",
            f"problems/specs/{BENCH}.yaml",
            f"third_party/KernelBench/{BENCH}.py",
        ),
        (f"backends/triton/{BENCH}.py", f"Problems/Specs/{BENCH}.yml", f"backends/pytorch/{BENCH}.py"),
    ],
    ids=lambda files: files[0],
)
def test_layouts(tmp_path, files):
    problem = load(make(tmp_path, *files))
    assert problem.reference.path == tmp_path / files[2]
    assert problem.calls[0].args[0].shape == (4,)


def test_a_kernelbench_problem_is_not_its_own_reference(tmp_path):
    problem = load(make(tmp_path, f"third_party/KernelBench/{BENCH}.py", f"problems/specs/{BENCH}.yaml"))
    assert (problem.reference, len(problem.calls)) == (None, 1)


def test_companions_are_found_beside_a_links_target(tmp_path):
    (tmp_path / "link.py").symlink_to(make(tmp_path, "store/k.py", "store/k.yaml", "store/k_pytorch.py"))
    problem = load(tmp_path / "link.py")
    assert (problem.reference.path.name, len(problem.calls)) == ("k_pytorch.py", 1)


def test_options_and_the_digest(tmp_path):
    kernel = make(tmp_path, "k.py", "other.py", "other.yaml")
    bare = load(kernel)
    assert (bare.reference, bare.calls) == (None, ())
    with pytest.raises(InputError, match="no spec"):
        load(kernel, variant="ci")
    assert load(kernel, reference=tmp_path / "other.py", use_reference=False) == bare
    digests = {bare.digest, load(kernel, reference=tmp_path / "other.py").digest}
    digests.add(load(kernel, spec=tmp_path / "other.yaml").digest)
    kernel.write_text(KERNEL + "# edited\n", encoding="utf-8")
    assert len(digests | {load(kernel).digest}) == 4


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (b"", "cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, mark, encoding, line_end):
    kernel = make(tmp_path, "k.py", "k.yaml", "k_pytorch.py")
    clean = load(kernel)
    for path in tmp_path.iterdir():
        path.write_bytes(mark + path.read_text(encoding="utf-8").replace("\n", line_end).encode(encoding))
    assert load(kernel) == clean


@pytest.mark.parametrize(
    ("data", "words"), [(b"import torch\0 as t\nx = 1\n\n", "not text"), (b"\n", "is empty")]
)
def test_a_damaged_file_is_not_taken_for_something_else(tmp_path, data, words):
    (kernel := tmp_path / "k.py").write_bytes(data)
    with pytest.raises(InputError, match=words):
        load(kernel)


@pytest.mark.parametrize("encoding", ["koi8-r", "shift_jis", "utf-8"])
def test_a_coding_line_is_obeyed_and_then_made_true(tmp_path, encoding):
    text = "#!/usr/bin/env python\n# -*- coding: {} -*-\nclass Model: 'ядро'\n"
    (tmp_path / "k.py").write_bytes(text.format(encoding).encode(encoding))
    assert load_module(tmp_path / "k.py").source == text.format("utf-8")


JIT = "@triton.autotune(configs(4), key=[])\n@triton.jit\ndef kernel(x): ...\n"


@pytest.mark.parametrize(
    ("source", "entry"),
    [
        ("class ModelNew: ...\nclass Model: ...", "ModelNew"),
        ("def run(x): ...\ntry:\n    class Model: ...\nexcept OSError: ...", "Model"),
        ("class Mine: ...\nModel = Mine", "Model"),
        (f"def configs(n): ...\n{JIT}def _go(x): kernel[1,](x)\ndef run(x): _go(x)\ndef z(x): _go(x)", "run"),
        (f"{JIT}def run(x): kernel[1,](x)\ndef k(x): run(x)", "k"),
        ("def get_inputs(n): ...\ndef main(): ...\ndef relu(x): ...", "relu"),
    ],
)
def test_entries(tmp_path, source, entry):
    (tmp_path / "k.py").write_text(source)
    assert load_module(tmp_path / "k.py").entry == entry


def test_a_reference_with_both_classes_uses_model(tmp_path):
    for name in ("k.py", "k_pytorch.py"):
        (tmp_path / name).write_text("class Model: ...\nclass ModelNew: ...\n")
    problem = load(tmp_path / "k.py", spec=make(tmp_path, "s.yaml"))
    assert (problem.kernel.entry, problem.calls[0].entry, problem.reference.entry) == (
        "ModelNew",
        "ModelNew",
        "Model",
    )


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("k.py", b"\n\nclass Model(:\n", r"k\.py:3: it is not valid Python"),
        ("k.py", b"x = 1\n", "defines no `Model`"),
        ("k.py", b"x = " + b"-" * 100_000 + b"1", "too deeply|not valid Python"),
        ("k.py", b"\x7fELF\x02\0\0\0\0\0", "not text"),
        ("k.py", b"# coding: unicode_escape\n\\ud800", "not valid Python"),
        ("k.py", b"#" * (3 << 20), "limit of 2048 KiB"),
        ("k.yaml", b"#" * (1 << 20), "limit of 256 KiB"),
        ("k_pytorch.py", b"", r"k_pytorch\.py: it is empty"),
        ("k_pytorch.py", b"x = 1", r"k_pytorch\.py: it defines no"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(tmp_path, name, data, words):
    kernel = make(tmp_path, "k.py")
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=words):
        load(kernel)


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "k.py")
    with pytest.raises(InputError, match="not a regular file"):
        load(tmp_path / "k.py")


def test_the_suite_loads_without_torch():
    script = (
        "import sys, pathlib; from xeforge.problem import discover, load_problem\n"
        f"problems = [load_problem(item) for item in discover([pathlib.Path({str(SUITE)!r})])]\n"
        "assert all(problem.reference and problem.calls[0].timed for problem in problems)\n"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_a_relative_path_still_leads_to_the_file_from_another_folder(tmp_path, monkeypatch):
    make(tmp_path, "in/k.py", "in/k_pytorch.py")
    monkeypatch.chdir(tmp_path)
    problem = load(Path("in/k.py"))
    monkeypatch.chdir(ROOT)
    assert problem.kernel.path.is_file()
    assert problem.reference.path.is_file()


def test_a_file_name_that_is_not_utf8_gives_a_name_that_is(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe8.py"), os.fsdecode(b"caf\xe9.py"), "café.py")
    assert sorted(names(tmp_path)) == [r"caf\xe8", r"caf\xe9", "café"]
