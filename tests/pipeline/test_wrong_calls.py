"""A wrong call exits with 2 and says how to mend it, before any work."""

import sys

import pytest

from tests.conftest import HAS_GPU
from tests.pipeline.samples import PORTABLE, write
from xeforge import UsageError, cli, refine
from xeforge.cli.batch import in_shard, is_fast_enough
from xeforge.pipeline.results import Row


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    write(tmp_path / "k.py", PORTABLE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["xeforge", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("port missing.py", "missing.py"),
        ("port k.py --device arc-b07", "Did you mean"),
        ("port k.py --stages fusoin", "Did you mean 'fusion'"),
        ("port k.py --precision fp61", "Did you mean 'fp16'"),
        ("port k.py --spec missing.yaml", "missing.yaml"),
        ("port k.py --shard 3/2", "I/N"),
        ("port k.py --jobs 0", "--jobs"),
        ("port k.py --out k.py/out", "Choose another --out"),
        ("port k.py --device arc-a770 --fail-under 1.2", "needs measured times"),
        ("check k.py missing.py", "missing.py"),
    ],
)
def test_exit_status_2(call, tmp_path, line, message):
    status, errors = call(line)
    assert (status, message in errors) == (2, True), errors
    assert not (tmp_path / "xeforge_out").exists()


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_auto_needs_a_gpu(call):
    status, errors = call("port k.py --device auto")
    assert (status, "no GPU" in errors) == (2, True)


def test_results_never_overwrite_an_input(call, tmp_path):
    write(tmp_path / "out" / "kernels" / "k.py", PORTABLE)
    status, _ = call("port out/kernels/k.py --out out")
    assert status == 2
    assert (tmp_path / "out" / "kernels" / "k.py").read_text() == PORTABLE


def test_refine_takes_one_file(tmp_path):
    with pytest.raises(UsageError, match="one kernel file"):
        refine(tmp_path)


def test_shards_cover_every_input_once():
    inputs = list(range(97))
    shards = [in_shard(inputs, f"{number}/4") for number in range(1, 5)]
    assert sorted(item for shard in shards for item in shard) == inputs
    assert {len(shard) for shard in shards} == {24, 25}


def test_fail_under_is_a_geometric_mean():
    rows = [Row("a", "h100", "improved", speedup=4.0), Row("b", "h100", "unchanged", speedup=1.0)]
    assert is_fast_enough(rows, 1.99)
    assert not is_fast_enough(rows, 2.01)


@pytest.mark.parametrize(
    ("flags", "variable", "place"),
    [
        ("", "", "pyproject.toml: fail-under"),
        ("", "1.1", "XEFORGE_FAIL_UNDER"),
        ("--fail-under 1.3", "1.1", "xeforge: --fail-under"),
    ],
)
def test_fail_under_without_the_card_says_where_it_was_set(
    call, tmp_path, monkeypatch, flags, variable, place
):
    write(tmp_path / "pyproject.toml", "[tool.xeforge]\nfail-under = 1.2")
    monkeypatch.setenv("XEFORGE_FAIL_UNDER", variable)
    status, errors = call(f"port k.py --device arc-a770 {flags}")
    assert (status, f"{place} needs measured times" in errors) == (2, True), errors
    assert errors.endswith("Pass --fail-under 0 to turn it off.\n")


def test_a_fail_under_of_zero_is_off(call, tmp_path, monkeypatch):
    write(tmp_path / "pyproject.toml", "[tool.xeforge]\nfail-under = 1.2")
    monkeypatch.setattr("xeforge.cli.batch._port", lambda *_: [Row("k", "arc-a770", "ported", "estimated")])
    assert call("port k.py --device arc-a770 --fail-under 0") == (0, "")
