"""Whenever a run stops, it leaves whole files and no process, and the same command resumes."""

import errno
import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from tests.pipeline.samples import PORTABLE, processes_under, rows, start, wait_until, write, xeforge
from xeforge import UsageError
from xeforge.pipeline.results import Outcome, Row
from xeforge.pipeline.run_folder import open_folder

# It spins until the file that it names is gone.
STALLS = PORTABLE.replace(
    "x = x.contiguous()",
    "x = x.contiguous()\n        import os\n        while os.path.exists({flag!r}):\n            pass",
)
INPUT = Path("a/k.py")
OUTCOME = Outcome(Row("k", "arc-b70", "ported"), "first = 1\n")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_a_stopped_run_leaves_no_process_and_resumes(tmp_path, how):
    flag, scratch, out = write(tmp_path / "flag", ""), tmp_path / "scratch", tmp_path / "out"
    scratch.mkdir()
    write(tmp_path / "in" / "1.py", PORTABLE)
    write(tmp_path / "in" / "2.py", STALLS.format(flag=str(flag)))
    command = (
        "port",
        tmp_path / "in",
        "--out",
        out,
        "--device",
        "arc-b70",
        "--stages",
        "dtype",
        "--jobs",
        "1",
    )

    process = start(*command, TMPDIR=scratch)
    wait_until((out / "speedups.csv").exists)
    assert processes_under(scratch)
    with pytest.raises(UsageError, match="another run"), open_folder(out):
        pass
    process.send_signal(how)
    process.communicate(timeout=60)
    assert process.returncode != 0
    wait_until(lambda: not processes_under(scratch), 30)
    assert list(rows(out)) == ["1"]
    assert [path.name for path in (out / "kernels").iterdir()] == ["1.py"]

    flag.unlink()
    for left_behind in scratch.glob("xeforge-run-*"):
        os.utime(left_behind, (0, 0))
    again = xeforge(*command, TMPDIR=scratch)
    assert (again.returncode, again.stdout.count("(resumed)")) == (0, 1), again.stdout + again.stderr
    assert list(rows(out)) == ["1", "2"]
    assert not list(scratch.glob("xeforge-run-*"))


def test_a_full_disk_leaves_the_last_whole_files(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with open_folder(tmp_path) as folder:
        folder.store(OUTCOME, "key", INPUT)
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(UsageError, match="No space left"):
            folder.store(replace(OUTCOME, source="second = 2\n"), "other key", INPUT)
        assert folder.finished_row("k", "key") == OUTCOME.row
    files = {path.name: path for path in tmp_path.rglob("*") if path.is_file()}
    assert sorted(files) == ["k.json", "k.py"]
    assert files["k.py"].read_text() == OUTCOME.source


def test_a_result_that_someone_edited_is_redone_and_their_edit_kept(tmp_path):
    with open_folder(tmp_path) as folder:
        folder.store(OUTCOME, "key", INPUT)
        folder.kernel_path("k").write_text("mine = 1\n")
        assert folder.finished_row("k", "key") is None
        folder.store(OUTCOME, "key", INPUT)
    assert (tmp_path / "kernels" / "k.py.1.bak").read_text() == "mine = 1\n"


@pytest.mark.parametrize("content", ["", "{", "[]", '{"version": 1}', '{"version": "one"}'])
def test_a_damaged_record_is_redone(tmp_path, content):
    with open_folder(tmp_path) as folder:
        folder.store(OUTCOME, "key", INPUT)
        (tmp_path / "records" / "k.json").write_text(content)
        assert folder.finished_row("k", "key") is None


def test_a_newer_record_is_refused_and_left_alone(tmp_path):
    write(tmp_path / "records" / "k.json", json.dumps({"version": 2}))
    with open_folder(tmp_path) as folder, pytest.raises(UsageError, match="newer xeforge"):
        folder.finished_row("k", "key")


def test_an_outcome_that_a_retry_could_better_is_not_resumed(tmp_path):
    with open_folder(tmp_path) as folder:
        folder.store(replace(OUTCOME, is_settled=False), "key", INPUT)
        assert folder.finished_row("k", "key") is None


@pytest.mark.parametrize(
    ("source", "path", "files"),
    [
        ("second = 2\n", INPUT, ["k.py"]),
        ("second = 2\n", Path("b/k.py"), ["k.py", "k.py.1.bak"]),
        (None, INPUT, ["k.py.1.bak"]),
    ],
)
def test_only_a_new_result_of_the_same_input_overwrites_the_old(tmp_path, source, path, files):
    with open_folder(tmp_path) as folder:
        folder.store(OUTCOME, "key", INPUT)
        folder.store(replace(OUTCOME, source=source), "other key", path)
    assert sorted(each.name for each in (tmp_path / "kernels").iterdir()) == files
