import json
import sys
from pathlib import Path

import pytest

from tests.pipeline.card import with_card
from tests.pipeline.samples import xeforge
from xeforge.doctor import Finding, battery, write_bug_report
from xeforge.doctor.findings import exercised, surroundings


def test_a_failing_exercise_costs_one_finding_and_the_timer_is_tried_on_a_card(run, lab):
    card = with_card(run, lab, lambda source, trace: 0.01)
    exercises = {"odd": lambda run, lab: 1 / 0, "the timer": battery.SELF_TEST["the timer"]}
    odd, timer = exercised(card, exercises)
    assert (odd.state, "ZeroDivisionError" in odd.detail) == ("error", True)
    assert (timer.state, "0.0100 ms" in timer.detail) == ("ok", True), timer


def test_the_file_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("Some_Api_Key", "sk-0123456789")
    detail = f"{Path.home()}/k.py: sk-0123456789 was refused by https://ann:pass@word@proxy.invalid/v1"
    write_bug_report(tmp_path / "r.json", [Finding("error", "GPU", detail), Finding("ok", "model", "ours")])
    (finding,) = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert finding["detail"] == "~/k.py: *** was refused by https://***@proxy.invalid/v1"


def test_the_retired_extension_is_named_with_its_mend_and_never_imported(tmp_path, monkeypatch):
    (tmp_path / "intel_extension_for_pytorch.py").write_text("raise AttributeError")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "intel_extension_for_pytorch", raising=False)
    assert any("pip uninstall intel-extension-for-pytorch" in each.detail for each in surroundings())


@pytest.mark.system
def test_the_whole_battery_passes_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = xeforge("doctor", "--self-test")
    assert result.returncode == 0, result.stdout + result.stderr
    findings = json.loads((tmp_path / "xeforge-self-test.json").read_text())["findings"]
    assert set(battery.SELF_TEST) <= {each["subject"] for each in findings if each["state"] == "ok"}
