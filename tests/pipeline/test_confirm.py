"""`xeforge confirm`, on the simulated card."""

import contextlib
import json
import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from benchmarks import estimate
from benchmarks.harness import read_table
from tests.pipeline import samples
from tests.pipeline.card import with_card
from xeforge.cli import app
from xeforge.errors import UsageError
from xeforge.gate import Gate
from xeforge.pipeline import confirming
from xeforge.pipeline.batch import port_all
from xeforge.pipeline.results import Change, Snapshot
from xeforge.pipeline.run_folder import RunFolder, open_folder
from xeforge.problem import Input
from xeforge.runtime.messages import Gpu

SMALL = samples.PORTABLE.replace("randn(4096, 4096)", "randn(24, 100)")


def per_launch(source, trace):
    return 0.01 * len(trace.launches)


def fusion_loses(source, trace):
    return 0.02 / len(trace.launches)


def port(root, run, lab):
    """Without the card, on the fixture's workers."""
    stages, settings = run.knowledge.select_stages(["fusion"]), replace(run.settings, weight_cache=False)
    estimated = replace(run, stages=stages, settings=settings, site=with_card(run, lab, None).site)
    with open_folder(root / "out") as folder:
        (ported,) = port_all([Input("k", root / "in" / "k.py")], estimated, folder, 1)
    return ported


@pytest.fixture(scope="module")
def ported(run, lab, tmp_path_factory):
    root = tmp_path_factory.mktemp("ported")
    samples.write(root / "in" / "k.py", SMALL)
    row = port(root, run, lab).row
    assert (row.status, row.evidence) == ("ported", "estimated")
    (root / "in" / "k.py").rename(root / "in" / "k.away")
    return root


@pytest.fixture
def root(ported, tmp_path):
    """The run folder and its input, copied together as to another machine."""
    copy = shutil.copytree(ported, tmp_path / "copy")
    (copy / "in" / "k.away").rename(copy / "in" / "k.py")
    return copy


@pytest.fixture
def confirm(root, run, lab, monkeypatch):
    def command(milliseconds=per_launch, on=None):
        card = on or with_card(run, lab, milliseconds)
        monkeypatch.setattr(confirming, "open_run", lambda settings: contextlib.nullcontext(card))
        return CliRunner().invoke(app, ["confirm", str(root / "out")], catch_exceptions=False)

    return command


def edit_record(root, edit):
    path = root / "out" / "records" / "k.json"
    record = json.loads(path.read_text())
    edit(record)
    path.write_text(json.dumps(record))


def test_it_keeps_the_fastest_right_finalist_and_rewrites_the_folder(root, confirm, run, lab):
    folder = RunFolder(root / "out")
    stored = folder.outcome("k")
    wrong = Snapshot(stored.finalists[0].source.replace("3.0", "4.0"), (Change("fusion", "model", "Wrong."),))
    with open_folder(folder.path) as opened:
        opened.supersede(replace(stored, finalists=(wrong, *stored.finalists)))
    assert (
        confirm(lambda source, trace: 0.001 if "4.0" in source else per_launch(source, trace)).exit_code == 0
    )
    row = samples.rows(folder.path)["k"]
    assert (row["status"], row["evidence"], row["estimated_speedup"]) == ("improved", "measured", "")
    assert (float(row["speedup"]), row["note"]) == (pytest.approx(2), "")
    assert "timed on that card" in folder.kernel_path("k").read_text()
    assert "4.0" not in folder.kernel_path("k").read_text()
    assert [each.check for stage in folder.outcome("k").stages for each in stage.refusals] == ["numerics"]
    assert not folder.origin("k").weight_cache
    assert estimate.row_of(folder.outcome("k"))["is_near"]
    assert confirm(on=run).exit_code == 0  # nothing is left that needs the card
    again = port(root, run, lab)
    assert (again.resumed, again.row.evidence) == (True, "measured")


def test_the_input_comes_back_if_the_estimate_was_wrong_and_an_edit_is_kept(root, confirm, capsys):
    kernel = root / "out" / "kernels" / "k.py"
    kernel.write_text("# mine\n")

    def as_an_earlier_release_wrote_it(record):
        del record["origin"]
        record["input_uri"] = (root / "in" / "k.py").as_uri()

    edit_record(root, as_an_earlier_release_wrote_it)
    assert confirm(fusion_loses).exit_code == 0
    row = samples.rows(root / "out")["k"]
    assert (row["status"], row["evidence"], "overturned" in row["note"]) == ("unchanged", "measured", True)
    assert (kernel.read_text(), kernel.with_name("k.py.1.bak").read_text()) == (SMALL, "# mine\n")
    estimate.main([str(root / "estimate.csv"), "--run", str(root / "out")])
    assert "for 0 of 1 kernels" in capsys.readouterr().out
    assert read_table(root / "estimate.csv")[0]["choice_over_best"] == "2"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda path: path.unlink(), "no longer there"), (lambda path: path.write_text(SMALL + "#"), "changed")],
)
def test_a_moved_or_changed_input_costs_nothing(root, confirm, spoil, cause):
    before = (root / "out" / "kernels" / "k.py").read_text()
    spoil(root / "in" / "k.py")
    assert [confirm().exit_code, confirm().exit_code] == [1, 1]
    row = samples.rows(root / "out")["k"]
    assert (row["evidence"], row["note"].count("not confirmed"), cause in row["note"]) == (
        "estimated",
        1,
        True,
    )
    assert (root / "out" / "kernels" / "k.py").read_text() == before


def test_porting_a_moved_input_again_tells_the_record_where_it_is(root, run, lab):
    edit_record(root, lambda record: record["origin"].update(input={"absolute": "/gone/k.py"}))
    assert port(root, run, lab).resumed
    assert RunFolder(root / "out").input_path("k") == root / "in" / "k.py"


def test_the_driver_of_the_port_is_found_again_beside_a_copy(run, lab, tmp_path):
    samples.write(tmp_path / "a" / "ops.py", SMALL.partition("def get_inputs")[0])
    script = "import torch, ops\nops.Model()(torch.randn(24, 100, device='cuda'))\n"
    driver = samples.write(tmp_path / "a" / "use.py", script)
    card = with_card(run, lab, per_launch)
    driven = replace(run, stages=(), settings=replace(run.settings, driver=driver), site=card.site)
    with open_folder(tmp_path / "a" / "out") as folder:
        list(port_all([Input("ops", tmp_path / "a" / "ops.py")], driven, folder, 1))
    with open_folder((tmp_path / "a").rename(tmp_path / "b") / "out") as folder:
        row = confirming.confirm_one(folder, "ops", card, card.lab())
    assert (row.evidence, row.ported_ms) == ("measured", pytest.approx(0.02)), row.note


def test_it_needs_the_card_that_the_run_was_for(confirm, run):
    with pytest.raises(UsageError, match="ported for arc-b70, and there is no GPU here"):
        confirm(on=run)
    machine = replace(run.target.machine, gpu=Gpu("cuda", "NVIDIA H100", None, "12"))
    other = replace(run.target, device=run.knowledge.device("h100"), machine=machine, present=True)
    with pytest.raises(UsageError, match="the GPU here is NVIDIA H100"):
        confirm(on=replace(run, target=other))


def test_a_folder_without_results_is_a_wrong_call(tmp_path):
    with pytest.raises(UsageError, match="holds no results"):
        CliRunner().invoke(app, ["confirm", str(tmp_path / "none")], catch_exceptions=False)
    assert not (tmp_path / "none").exists()


def test_what_the_gate_left_unchecked_stays_in_the_note(root, confirm, monkeypatch):
    monkeypatch.setattr(Gate, "caveats", lambda gate, program: ("no call runs `spare`",))
    assert confirm().exit_code == 0
    assert samples.rows(root / "out")["k"]["note"] == "no call runs `spare`"
