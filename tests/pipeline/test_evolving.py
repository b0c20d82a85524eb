"""Evolution of real kernels through the gate, timed by the simulated card."""

import contextlib
import functools
import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks import evolution as benchmark
from benchmarks.harness import read_table
from tests.model_server import MODEL, ModelServer, edits
from tests.pipeline import samples
from tests.pipeline.card import with_card
from tests.pipeline.test_refining import FORGETS_RELU, RIGHT
from xeforge import InputError, UsageError
from xeforge.gate import Gate
from xeforge.gate.verdict import reject
from xeforge.llm import ModelSettings, Proposer, pacing
from xeforge.pipeline import confirming, porting
from xeforge.pipeline.batch import port_all
from xeforge.pipeline.evolution import evolving
from xeforge.pipeline.evolution.checkpoint import Checkpoint
from xeforge.pipeline.evolution.settings import SearchSettings
from xeforge.pipeline.opening import open_trials
from xeforge.pipeline.run_folder import open_folder
from xeforge.pipeline.snapshots import revived, snapshot
from xeforge.pipeline.stages import run_stages
from xeforge.problem import Input, load_problem

SMALL = samples.PORTABLE.replace("randn(4096, 4096)", "randn(24, 100)")
START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"


def more_warps_are_faster(source, trace):
    return sum(0.04 / launch.config.num_warps for launch in trace.launches)


@pytest.fixture
def port(run, lab, tmp_path, monkeypatch):
    """Its clock counts generations, so a budget is a number of them."""

    def ported(budget, source=SMALL, stages=(), card=None, model=None, folder=None):
        clock = functools.partial(next, itertools.count())
        monkeypatch.setattr(porting, "evolve", functools.partial(evolving.evolve, clock=clock))
        search = None if budget is None else SearchSettings(budget + 1)
        chosen = replace(
            with_card(run, lab, card) if card else run,
            settings=replace(run.settings, search=search),
            stages=run.knowledge.select_stages(stages),
            proposer=model and Proposer(model),
        )
        problem = load_problem(Input("k", samples.write(tmp_path / "k.py", source)))
        return porting.port_problem(problem, chosen, chosen.lab() if card else lab, folder=folder)

    return ported


def test_it_gains_with_no_model_and_goes_on_from_its_stored_state(port, tmp_path):
    with open_folder(tmp_path / "out") as folder:
        path = folder.path / "search" / "k.json"
        port(2, card=more_warps_are_faster, folder=folder)
        before = json.loads(path.read_text())["population"]["births"]
        outcome = port(4, card=more_warps_are_faster, folder=folder)
        after = json.loads(path.read_text())["population"]["births"]
        stored = json.loads(path.read_text())
        Checkpoint(folder, "k", "another seed").store(Checkpoint(folder, "k", stored["key"]).state)
        assert [json.loads(each.read_text()) for each in path.parent.glob("*.bak")] == [stored]
        path.write_text(json.dumps(stored | {"records": []}))
        assert Checkpoint(folder, "k", stored["key"]).state is None
        path.write_text('{"version": 2}')
        with pytest.raises(UsageError, match="newer xeforge"):
            port(4, folder=folder)
    assert (len(before), len(after), after[:2]) == (2, 3, before)
    assert (outcome.row.status, outcome.row.stages) == ("improved", ("evolve",))
    assert outcome.row.speedup == pytest.approx(max(birth["fitness"] for birth in after))


def test_a_wrong_config_that_gains_little_is_caught_in_the_finish(port, monkeypatch):
    verify = Gate.verify

    def refuses_configs(gate, screened):
        if "autotune" in screened.program.module.source:
            raise reject("numerics", "wrong_values", "at the benchmark size")
        verify(gate, screened)

    monkeypatch.setattr(Gate, "verify", refuses_configs)
    outcome = port(1, card=lambda source, trace: 0.019 if "autotune" in source else 0.02)
    assert (outcome.source, outcome.stages[-1].name) == (SMALL, "final")
    assert ([each.kind for each in outcome.stages[-1].refusals], outcome.finalists) == (["wrong_values"], ())


def test_a_lucky_candidate_does_not_replace_the_staged_result(port):
    timed = set()

    def lucky_once(source, trace):
        is_new = source not in timed
        timed.add(source)
        return 0.01 * len(trace.launches) * (1 if "autotune" not in source else 0.5 if is_new else 1.2)

    outcome = port(1, stages=["fusion"], card=lucky_once)
    assert (outcome.row.stages, outcome.row.speedup) == (("fusion",), pytest.approx(2))
    assert [(each.rule, each.kind) for each in outcome.stages[1].refusals] == [("challenge", "slower")]


def test_a_models_failures_become_lessons_and_its_answers_replay(port, tmp_path):
    talk, gives_up = tmp_path / "talk.jsonl", "NONE"
    with ModelServer([FORGETS_RELU, gives_up, edits(("x * 3.0", "(x*3.0)")), RIGHT]) as server:
        outcome = port(3, samples.PORTABLE, model=ModelSettings(MODEL, server.url, record=talk))
    assert "1 failed with wrong_values. The latest: One launch." in server.requests[-1].section("lessons")
    assert (outcome.row.status, outcome.row.speedup, outcome.row.model_calls) == ("ported", None, 4)
    assert "tried 2 candidates" in outcome.row.note
    replayed = port(3, samples.PORTABLE, model=ModelSettings.resolve(replay=talk))
    assert (replayed.source, replayed.row.model_calls) == (outcome.source, 0)


def test_the_model_is_asked_again_after_its_servers_rest(port, tmp_path, monkeypatch):
    talk, looks = tmp_path / "talk.jsonl", itertools.count()
    monkeypatch.setattr(pacing.Pacer, "resting", property(lambda pacer: next(looks) < 4))
    with ModelServer([RIGHT]) as server:
        outcome = port(4, samples.PORTABLE, model=ModelSettings(MODEL, server.url, record=talk))
    numbers = [json.loads(line)["turn"]["sample"] for line in talk.read_text().splitlines()]
    assert (outcome.row.stages, numbers) == (("evolve",), list(range(len(server.requests))))


def test_the_stages_change_only_what_is_fenced(port):
    head, rest = samples.PORTABLE.replace("BLOCK=4096)", "BLOCK=4096, num_warps=1)").split("@triton.jit", 1)
    body, tail = rest.split("def get_inputs")
    outcome = port(None, f"{head}{START}@triton.jit{body}{END}def get_inputs{tail}", ["xpu_tuning"])
    assert f"\n{head}{START}import os\n" in outcome.source
    assert outcome.source.endswith(f"{END}def get_inputs{tail}")
    fenced = samples.PORTABLE.replace("    tl.store", f"    {START}    {END}    tl.store")
    outcome = port(0, fenced, ["fusion"])
    assert (outcome.source, "outside the EVOLVE-BLOCKs: 1" in outcome.row.note) == (fenced, True)
    with pytest.raises(InputError, match=r"k\.py:1: this EVOLVE-BLOCK-START has no"):
        port(None, START + SMALL)


def test_a_stored_plan_comes_back_as_a_plan(run, lab, tmp_path):
    problem = load_problem(Input("k", samples.write(tmp_path / "k.py", samples.PYTORCH_ONLY)))
    opening = open_trials(problem, run, lab)
    trials = opening.trials
    run_stages(run.knowledge.select_stages(["fusion"]), trials, opening.generated, None, str)
    bold = next(each for each in trials.passed if each.draft.plan and each.draft.plan.triton_gemm)
    trials.passed.remove(bold)
    assert revived(trials, snapshot(bold), opening.generated).draft.plan.family == bold.draft.plan.family


@pytest.mark.system
def test_the_benchmark_gives_every_method_the_same_start_and_budget(run, lab, tmp_path, monkeypatch, capsys):
    card = with_card(replace(run, stages=run.knowledge.select_stages(["fusion"])), lab, more_warps_are_faster)
    inputs = [Input(name, samples.write(tmp_path / f"{name}.py", SMALL)) for name in ("gone", "k")]
    with open_folder(tmp_path / "out") as folder:
        list(port_all(inputs, card, folder, 1))
    inputs[0].path.unlink()
    monkeypatch.setattr(confirming, "open_run", lambda settings: contextlib.nullcontext(card))
    monkeypatch.setattr(benchmark, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    table, options = tmp_path / "table.csv", ["--only", "", "--seconds", "2", "--repeats", "2", "--jobs", "1"]
    benchmark.main([str(table), "--run", str(folder.path), *options])
    rows, printed = read_table(table), capsys.readouterr().out
    assert [row["method"] for row in rows[2:4]] == ["evolution", "evolution, one island"]
    assert {(row["kernel"], row["candidates"]) for row in rows} == {("k", "2")}
    assert min(float(row["gain"]) for row in rows) >= 1 < max(float(row["gain"]) for row in rows)
    assert (printed.count("no longer there"), benchmark.summary(rows) in printed) == (2, True)


@pytest.mark.system
def test_the_command_goes_on_after_a_kill_without_asking_again(tmp_path):
    kernel, out = samples.write(tmp_path / "k.py", samples.PORTABLE), tmp_path / "out"

    def kill(request):
        process.kill()
        return "NONE"

    with ModelServer(["NONE", RIGHT, kill]) as server:
        options = ["--stages", "dtype", "--search", "evolve", "--model", MODEL, "--api-base", server.url]
        process = samples.start("port", kernel, "--out", out, *options)
        process.communicate(timeout=600)
        assert (process.returncode, list((out / "kernels").iterdir())) == (-9, [])
        assert samples.xeforge("port", kernel, "--out", out, *options).returncode == 0
    assert [each.section("task").startswith("Stage 3") for each in server.requests].count(True) == 1
    assert server.requests[3].section("task") == server.requests[2].section("task")
    row = samples.rows(out)["k"]
    assert (row["stages"], row["speedup"], "nothing was left to try" in row["note"]) == ("evolve", "", True)
