"""The measured path, on the interpreter with scripted times in place of a card's."""

from dataclasses import replace

import pytest

from tests.pipeline import samples
from tests.pipeline.card import with_card
from xeforge import InputError
from xeforge.gate import Duel
from xeforge.gate.speed import Speedup
from xeforge.pipeline import finishing, trials
from xeforge.pipeline.porting import port_problem
from xeforge.problem import Input, load_problem


def timed_at(ratio):
    def duel(gate, incumbent, candidate, length="quick", peers=()):
        return Duel((Speedup(ratio, ratio * 0.99, ratio * 1.01),), 1.0, 1 / ratio, (1.0,) * len(peers))

    return duel


@pytest.fixture
def port(run, lab, tmp_path):
    def fused(source):
        problem = load_problem(Input("k", samples.write(tmp_path / "k.py", source)))
        return port_problem(problem, replace(run, stages=run.knowledge.select_stages(["fusion"])), lab)

    return fused


@pytest.mark.parametrize(("retimed", "status", "speedup"), [(1.5, "improved", 1.5), (0.8, "unchanged", 1.0)])
def test_the_winner_must_win_again_on_fresh_inputs(port, monkeypatch, retimed, status, speedup):
    monkeypatch.setattr(trials.Trials, "is_measured", True)
    monkeypatch.setattr(trials, "duel", timed_at(2.0))
    monkeypatch.setattr(finishing, "duel", timed_at(retimed))
    outcome = port(samples.PORTABLE)
    assert (outcome.row.status, outcome.row.evidence) == (status, "measured")
    assert outcome.row.speedup == pytest.approx(speedup)
    assert (outcome.source == samples.PORTABLE) == (status == "unchanged")


def test_on_a_card_the_fastest_config_is_shipped(run, lab, tmp_path):
    def milliseconds(source, trace):
        return sum(0.01 * (1 + abs(launch.config.num_warps - 8)) for launch in trace.launches)

    measured = with_card(run, lab, milliseconds)
    source = samples.PORTABLE.replace("randn(4096, 4096)", "randn(24, 100)")
    problem = load_problem(Input("k", samples.write(tmp_path / "k.py", source)))
    row = port_problem(problem, measured, measured.lab()).row
    assert (row.status, row.original_ms, row.ported_ms) == (
        "improved",
        pytest.approx(0.1),
        pytest.approx(0.01),
    )


def test_an_input_that_breaks_a_constraint_is_never_handed_back(port):
    with pytest.raises(InputError, match="warp-limit"):
        port(samples.PORTABLE.replace("BLOCK=4096)", "BLOCK=4096, num_warps=128)"))


def test_an_input_too_large_to_run_is_unverified(port):
    outcome = port(samples.TWO_STEPS.replace("x = x.contiguous()", "assert x.shape == (4096, 4096)"))
    assert (outcome.row.status, outcome.row.evidence) == ("unverified", None)
    assert "is_cuda" not in outcome.source


def test_a_pytorch_only_file_gets_triton_even_if_fusing_more_would_be_a_guess(port):
    outcome = port(samples.PYTORCH_ONLY.replace(" * self.scale", ""))
    assert (outcome.row.status, outcome.row.uses_library) == ("ported", True)
    assert "@triton.jit" in outcome.source


def test_an_unchanged_input_says_why(port):
    outcome = port(samples.PYTORCH_ONLY.replace("torch.relu(self.linear(x)) * self.scale", "self.linear(x)"))
    assert (outcome.row.status, "only a measurement" in outcome.row.note) == ("unchanged", True)


def test_a_generated_kernel_that_times_fastest_must_still_be_right(run, lab, tmp_path, monkeypatch):
    render = trials.codegen.render
    monkeypatch.setattr(
        trials.codegen, "render", lambda *plan: render(*plan).replace("tl.dot(", "2 * tl.dot(")
    )

    def milliseconds(source, trace):
        return 0.01 if "tl.dot(" in source else 0.05 if trace.launches else 0.1

    measured = with_card(replace(run, stages=run.knowledge.select_stages(["fusion"])), lab, milliseconds)
    measured = replace(measured, settings=replace(run.settings, time_peers=False))
    source = samples.PYTORCH_ONLY.replace("1024, 2048", "32, 64").replace("2048, 4096", "64, 48")
    problem = load_problem(Input("k", samples.write(tmp_path / "k.py", source)))
    outcome = port_problem(problem, measured, measured.lab())
    assert (outcome.row.uses_library, outcome.row.speedup) == (True, pytest.approx(2))
    assert [each.kind for stage in outcome.stages for each in stage.refusals] == ["wrong_values"]
