import codecs
import json
import os
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from tests.lint.support import fixed, host
from tests.rewrites.support import KNOWLEDGE
from tests.support import ROOT
from xeforge.cli import app
from xeforge.errors import UsageError

BROKEN = host("z = torch.ones(1, device='cuda')  # café")


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xeforge.knowledge.load_knowledge", lambda extra: KNOWLEDGE)
    (tmp_path / "ops.py").write_text(BROKEN, encoding="utf-8")
    return lambda *arguments: CliRunner().invoke(app, ["lint", *arguments], catch_exceptions=False)


def test_the_hook_imports_neither_torch_nor_triton_nor_the_file(tmp_path):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (path := tmp_path / "ops.py").write_text(BROKEN + "open(__file__ + '.ran', 'w')\n", encoding="utf-8")
    command = [sys.executable, "-X", "importtime", "-m", *hook["entry"].split(), path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1 and "error vendor-device" in done.stdout
    assert "libcst" in imported and not imported & {"torch", "triton", "numpy", "pandas", "dspy"}
    assert list(tmp_path.iterdir()) == [path]


def test_json_names_the_place_the_reason_and_the_fix(lint):
    [finding] = json.loads(lint("ops.py", "--json").stdout)["findings"]
    assert BROKEN.splitlines()[finding["line"] - 1][finding["column"] - 1 :].startswith("'cuda'")
    assert (finding["path"], finding["rule"], finding["severity"]) == ("ops.py", "vendor-device", "error")
    assert "'cuda'" in finding["reason"] and "device" in finding["fix"] and finding["fixable"]


def test_sarif_points_to_its_rules_and_escapes_paths(lint, tmp_path):
    (tmp_path / "a b#.py").write_text("def f(:")
    document = json.loads(lint(str(tmp_path), "--format", "sarif").stdout)
    [run] = document["runs"]
    rules = [run["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] for each in run["results"]]
    places = [each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in run["results"]]
    assert document["version"] == "2.1.0"
    assert rules == [each["ruleId"] for each in run["results"]] == ["invalid-python", "vendor-device"]
    assert places == ["a%20b%23.py", "ops.py"]


def test_only_an_error_fails(lint, tmp_path):
    (tmp_path / "risky.py").write_text(host("mp.get_context('fork')"))
    warned = lint("risky.py")
    assert warned.exit_code == 0 and "1 warning in 1 file" in warned.stdout
    assert (lint("ops.py").exit_code, lint("ops.py", "--device", "h100").exit_code) == (1, 0)


@pytest.mark.parametrize(
    "arguments",
    [
        ["no.py"],
        ["empty"],
        [".", "--format", "xml"],
        [".", "--device", "b7"],
        [".", "--json", "--format", "sarif"],
    ],
)
def test_a_wrong_call_changes_nothing(lint, tmp_path, arguments):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError):
        lint("ops.py", *arguments, "--fix")
    assert (tmp_path / "ops.py").read_text(encoding="utf-8") == BROKEN


def test_a_folder_is_searched_past_bad_files_but_not_into_environments(lint, tmp_path):
    (tmp_path / "env").mkdir()
    (tmp_path / "env/pyvenv.cfg").touch()
    (tmp_path / "env/theirs.py").write_text("def f(:")
    (tmp_path / "binary.py").write_bytes(b"\xff\xfe\x00")
    (tmp_path / "dangling\x1b.py").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.py")
    text = lint(".").stdout
    assert text.count("invalid-python") == 3 and "4 errors in 4 files" in text and "\x1b" not in text


def test_a_ports_results_are_read_only_when_named(lint, tmp_path):
    for name in ("xeforge_out/kernels/a.py", "out/kernels/b.py", "out/records/b.json", "out/speedups.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(BROKEN, encoding="utf-8")
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/own.py").write_text(BROKEN, encoding="utf-8")
    text = lint(".").stdout
    assert "own.py" in text and "a.py" not in text and "b.py" not in text
    assert "b.py" in lint("out").stdout


@pytest.mark.parametrize(
    ("start", "encoding", "newline"),
    [(codecs.BOM_UTF8, "utf-8", "\r\n"), (b"# coding: latin-1\n", "latin-1", "\n")],
)
def test_a_fix_keeps_encoding_line_ends_mode_and_links(lint, tmp_path, start, encoding, newline):
    source = BROKEN.replace("x.contiguous()", "x.cuda()")  # its fix brings a helper with it

    def saved(text):
        return start + text.replace("\n", newline).encode(encoding)

    (path := tmp_path / "ops.py").write_bytes(saved(source))
    path.chmod(0o751)
    (link := tmp_path / "link.py").symlink_to(path)
    assert lint("link.py", "--fix").exit_code == 0
    assert path.read_bytes() == saved(fixed(source)) != saved(source)
    assert path.stat().st_mode & 0o777 == 0o751 and link.is_symlink() and len(list(tmp_path.iterdir())) == 2


def test_a_fix_that_cannot_be_written_loses_nothing(lint, tmp_path, monkeypatch):
    def full(handle):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = lint("ops.py", "--fix")
    assert result.exit_code == 1 and "No space left" in result.stdout
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == [BROKEN]
