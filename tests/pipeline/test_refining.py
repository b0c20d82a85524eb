"""Verify-and-refine with a model behind real HTTP."""

from dataclasses import replace

import pytest
import torch

import xeforge
from tests.model_server import MODEL, OVERFLOW, PRICED_MODEL, ModelServer, Reply, edits
from tests.pipeline import samples
from xeforge.llm import ModelSettings, Proposer
from xeforge.pipeline.porting import port_problem
from xeforge.pipeline.refining import REPAIRS
from xeforge.problem import Input, load_problem

LAUNCHES = """\
        scale_kernel[grid](x, scaled, x.numel(), BLOCK=4096)
        relu_kernel[grid](scaled, out, x.numel(), BLOCK=4096)"""
ONE_LAUNCH = (LAUNCHES, "        scale_kernel[grid](x, out, x.numel(), BLOCK=4096)")
FORGETS_RELU = edits(ONE_LAUNCH, reason="One launch.")
ADDS_RELU = edits(("x * 3.0", "tl.maximum(x * 3.0, 0.0)"), reason="One launch does both.")
RIGHT = edits(ONE_LAUNCH, ("x * 3.0", "tl.maximum(x * 3.0, 0.0)"))


@pytest.fixture
def port(run, lab, tmp_path):
    problem = load_problem(Input("k", samples.write(tmp_path / "k.py", samples.PORTABLE)))

    def with_model(server, stages, name=MODEL, **settings):
        proposer = Proposer(ModelSettings(name, server.url, **settings))
        return port_problem(
            problem, replace(run, proposer=proposer, stages=run.knowledge.select_stages(stages)), lab
        )

    return with_model


def test_a_wrong_candidate_is_repaired_after_feedback(tmp_path):
    kernel = samples.write(tmp_path / "k.py", samples.PORTABLE)
    with ModelServer([FORGETS_RELU, ADDS_RELU]) as server:
        result = xeforge.refine(
            kernel, device="arc-b70", stages="dtype,block_pointers", model=MODEL, api_base=server.url
        )
    assert "numerics: output[" in server.requests[1].section("rejection")
    assert "One launch. Rejected at numerics" in server.requests[2].text
    assert (result.status, result.speedup, result.model_calls) == ("ported", None, 3)
    assert [(stage.name, stage.summary) for stage in result.stages] == [
        ("dtype", "One launch does both."),
        ("block_pointers", "Found nothing to change."),
    ]
    assert "-        relu_kernel[grid]" in result.diff
    x = torch.randn(3, 50)
    torch.testing.assert_close(result.load().cpu()(x), torch.relu(3 * x))
    assert result.save(tmp_path / "out" / "k.py").read_text() == result.source
    with pytest.raises(xeforge.UsageError, match="that is the input"):
        result.save(tmp_path)


def test_repairs_are_bounded_and_the_original_comes_back(port):
    wrong = [edits((f"x * {factor}.0", f"x * {factor + 1}.0")) for factor in range(3, 9)]
    with ModelServer(wrong) as server:
        outcome = port(server, ["dtype"])
    assert len(server.requests) == 1 + REPAIRS
    assert (outcome.row.status, outcome.source) == ("unchanged", samples.PORTABLE)
    assert {refusal.kind for refusal in outcome.stages[0].refusals} == {"wrong_values"}


def test_trouble_with_the_server_costs_attempts_and_not_the_run(port):
    script = [Reply(status=500), OVERFLOW, Reply(RIGHT[:90], truncated=True), "No tags here.", RIGHT]
    with ModelServer(script) as server:
        outcome = port(server, ["algorithmic", "discovery", "dtype"])
    assert (outcome.row.status, outcome.row.stages, outcome.row.model_calls) == ("ported", ("dtype",), 5)
    assert not outcome.is_settled


def test_best_of_keeps_the_sample_that_removes_work(port):
    with ModelServer([edits(("x * 3.0", "3.0 * x")), RIGHT]) as server:
        outcome = port(server, ["dtype"], best_of=2)
    assert "relu_kernel[grid]" not in outcome.source
    assert any("3.0 * x" in finalist.source for finalist in outcome.finalists)


def test_no_call_is_made_once_the_budget_is_spent(port):
    with ModelServer() as server:
        outcome = port(server, ["algorithmic", "discovery", "dtype"], PRICED_MODEL, max_cost=1e-6)
    assert outcome.row.model_calls == len(server.requests) == 1
    assert outcome.row.cost_usd > 0
    assert "budget" in outcome.row.note


def test_a_bad_key_stops_the_run_at_once_and_is_not_shown(tmp_path):
    kernel, key = samples.write(tmp_path / "k.py", samples.PORTABLE), "sk-not-the-right-key-123456"
    with ModelServer(key="another") as server:
        options = ("--out", tmp_path / "out", "--model", MODEL, "--api-base", server.url)
        result = samples.xeforge("port", kernel, *options, XEFORGE_API_KEY=key)
    assert (result.returncode, "key" in result.stderr) == (2, True)
    assert key not in result.stdout + result.stderr
    assert not (tmp_path / "out").exists()
