"""An agent at the workbench: through a real MCP client, through the commands, and on the simulated card."""

import asyncio
import contextlib
import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from tests.pipeline import samples
from tests.pipeline.card import with_card
from tests.pipeline.test_refining import ONE_LAUNCH
from tests.support import ROOT
from xeforge import UsageError, codegen
from xeforge.agent.server import server_for
from xeforge.agent.tree import Choices, TreeFile
from xeforge.agent.workbench import Workbench
from xeforge.cli import app
from xeforge.runtime.lab import Limits


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


FORGETS_RELU = samples.PORTABLE.replace(*ONE_LAUNCH)
ADDS_RELU = edit("x * 3.0", "tl.maximum(x * 3.0, 0.0)")
RIGHT = FORGETS_RELU.replace("x * 3.0", "tl.maximum(x * 3.0, 0.0)")
FIRST_FORMAT = {
    "version": 1,
    "input_path": "/gone/k.py",
    "input_digest": "",
    "choices": {"device": "arc-b70"},
    "staged": 0,
    "trials": [
        {
            "number": 0,
            "parent": None,
            "author": "input",
            "evidence": "estimated",
            "candidate": {"source": "import torch\n", "changes": [], "speedup": 1.0},
        }
    ],
}


@pytest.fixture
def kernel(tmp_path):
    return samples.write(tmp_path / "k.py", samples.PORTABLE)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def workbench(out, run, lab):
    chosen = replace(run, stages=())
    return Workbench(out, Choices(), Limits(), lambda settings: contextlib.nullcontext((chosen, lab)))


def command(*arguments):
    return CliRunner().invoke(app, ["agent", *map(str, arguments)], catch_exceptions=False)


async def converse(server, kernel, out):
    async with Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, {"kernel": str(kernel), **arguments})
            assert not result.is_error, result.content
            return result.structured_content or result.content[0].text

        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert tools == {"brief", "knowledge", "submit", "trials", "source", "finalise"}
        early = await client.call_tool("finalise", {"kernel": str(kernel)})
        assert (early.is_error, "Ask for a brief" in early.content[0].text) == (True, True)
        brief = await call("brief", stage="fusion")
        assert all(part in brief for part in (samples.PORTABLE.strip(), "Stage 4, fusion", "[fuse-epilogue]"))
        assert (await call("submit", change=edit("absent", "x")))["kind"] == "bad_edit"
        wrong = await call("submit", change=FORGETS_RELU, reason="One launch.")
        assert (wrong["accepted"], wrong["check"], wrong["trial"]) == (False, "numerics", 1)
        right = await call(
            "submit", change=ADDS_RELU, parent=1, reason="One launch does both.", stage="fusion"
        )
        assert (right["accepted"], right["leads"], right["speedup"]) == (True, True, None)
        assert [each["parent"] for each in (await call("trials"))["result"]] == [None, 0, 1]
        assert (await call("source"), (out / "kernels").exists()) == (RIGHT, False)
        untimed = await call("submit", change=edit("tl.maximum(x * 3.0, 0.0)", "tl.maximum(3.0 * x, 0.0)"))
        assert (untimed["accepted"], untimed["leads"]) == (True, False)
        done = await call("finalise")
    assert (done["status"], done["uses_agents_change"]) == ("ported", True)
    assert (out / "kernels" / "k.py").read_text().endswith(f"# - fusion: One launch does both.\n\n{RIGHT}")
    assert (samples.rows(out)["k"]["stages"], kernel.read_text()) == ("fusion", samples.PORTABLE)


def test_a_client_repairs_a_candidate_and_finalises_it(run, lab, kernel, out, monkeypatch):
    # The fixture's workers must not be started again from the server's thread, which ends first.
    lab.start()
    monkeypatch.setattr(lab, "interrupt", lambda: None)
    asyncio.run(converse(server_for(workbench(out, run, lab)), kernel, out))
    lines = command("trials", kernel, "--out", out).output.splitlines()
    assert (lines[2], lines[4]) == (
        "  1 agent, discovery: One launch.",
        "    2 agent, fusion: One launch does both.",
    )
    assert json.loads(command("trials", kernel, "--out", out, "--json").output)[1]["kind"] == "wrong_values"


@pytest.mark.system
def test_the_server_speaks_over_standard_streams(kernel, out):
    arguments = ["-m", "xeforge", "mcp", "--out", str(out), "--device", "arc-b70", "--stages", "dtype"]
    server = StdioServerParameters(command=sys.executable, args=arguments, cwd=ROOT, env=dict(os.environ))
    asyncio.run(converse(server, kernel, out))


def test_a_forged_verdict_gives_no_result_and_an_edited_input_starts_afresh(run, lab, kernel, out):
    bench, path = workbench(out, run, lab), out / "trials" / "k.json"
    assert not bench.submit(kernel, FORGETS_RELU).accepted
    stored = json.loads(path.read_text())
    stored["trials"][1] |= {"rejection": None, "evidence": "measured"}
    stored["trials"][1]["candidate"]["speedup"] = 9.0
    path.write_text(json.dumps(stored | {"input_path": "/before/a/move/k.py"}))
    done = bench.finalise(kernel)
    assert (done.status, (out / "kernels" / "k.py").read_text()) == ("unchanged", samples.PORTABLE)
    assert json.loads(path.read_text()) == stored
    kernel.write_text(samples.PORTABLE.replace("3.0", "4.0"))
    with pytest.raises(UsageError, match="another version"):
        bench.submit(kernel, RIGHT)
    assert "x * 4.0" in bench.brief(kernel)
    assert (len(bench.trials(kernel)), json.loads(path.with_name("k.json.1.bak").read_text())) == (1, stored)


def test_on_a_card_a_slower_trial_is_refused_and_may_be_built_on(run, lab, kernel, out):
    small = samples.PORTABLE.replace("randn(4096, 4096)", "randn(24, 100)")
    kernel.write_text(small)
    measured = with_card(
        run, lab, lambda source, trace: 0.01 * len(trace.launches) + 0.01 * ("3.0 * x" in source)
    )
    bench = workbench(out, measured, measured.lab())
    slower = bench.submit(kernel, edit("x * 3.0", "3.0 * x"))
    assert (slower.accepted, slower.check, slower.speedup) == (False, "speed", pytest.approx(2 / 3))
    faster = bench.submit(
        kernel, f"{edit(*ONE_LAUNCH)}\n{edit('3.0 * x', 'tl.maximum(x * 3.0, 0.0)')}", parent=1
    )
    assert (faster.leads, faster.speedup) == (True, pytest.approx(2))
    assert bench.submit(kernel, small.replace("x, 0.0", "x, 1.0")).parent == 0


def test_stored_trials_stay_readable_and_damage_is_named(kernel, out):
    path = samples.write(out / "trials" / "k.json", json.dumps(FIRST_FORMAT))
    assert command("source", kernel, "--out", out).output == "import torch\n"
    with pytest.raises(UsageError, match="no trial 4"):
        command("source", kernel, "--out", out, "--trial", 4)
    for change, message in (({"version": 2}, "newer xeforge"), ({"staged": 3}, "damaged")):
        path.write_text(json.dumps(FIRST_FORMAT | change))
        with pytest.raises(UsageError, match=message):
            command("trials", kernel, "--out", out)


def test_inputs_of_one_name_keep_their_own_trials(kernel, out, tmp_path):
    namesake = samples.write(tmp_path / "other" / "k.py", samples.PORTABLE)
    waiting = TreeFile(out, namesake)
    first = samples.write(out / "trials" / "k.json", json.dumps(FIRST_FORMAT | {"input_path": str(kernel)}))
    with waiting.held():
        assert waiting.path != first
        waiting.path.write_text(json.dumps(FIRST_FORMAT).replace("import torch", "import triton"))
    kernel.unlink()
    assert command("source", namesake, "--out", out).output == "import triton\n"


def test_a_path_that_cannot_be_stored_is_refused(out, tmp_path):
    with pytest.raises(UsageError, match="not valid UTF-8"):
        command("brief", samples.write(tmp_path / "k\udcff.py", samples.PORTABLE), "--out", out)


def test_a_new_spec_displaces_a_remembered_driver():
    earlier = Choices("h100", driver=Path("test_k.py"))
    assert Choices(spec=Path("k.yaml")).over(earlier) == Choices("h100", Path("k.yaml"))
    assert Choices().over(earlier) == earlier


def test_knowledge_is_found_by_id_or_words_for_one_device():
    assert command("knowledge", "split-k").output.count("\nTriton >=") == 1
    assert "[tensor-descriptors]" in command("knowledge", "block", "loads", "descriptor").output
    listed = [command("knowledge", "--device", name).output for name in ("arc-b70", "h100")]
    assert ["no-inline-ptx" in text for text in listed] == [True, False]


def test_a_wrong_kernel_that_was_only_timed_is_not_offered_as_a_trial(run, lab, kernel, out, monkeypatch):
    render = codegen.render
    monkeypatch.setattr(codegen, "render", lambda *plan: render(*plan).replace("tl.dot(", "2 * tl.dot("))

    def milliseconds(source, trace):
        return 0.2 if "tl.dot(" in source else 0.05 if trace.launches else 0.1

    card = with_card(replace(run, stages=run.knowledge.select_stages(["fusion"])), lab, milliseconds)
    bench = Workbench(out, Choices(), Limits(), lambda settings: contextlib.nullcontext((card, card.lab())))
    kernel.write_text(samples.PYTORCH_ONLY.replace("1024, 2048", "32, 64").replace("2048, 4096", "64, 48"))
    bench.brief(kernel)
    sources = [bench.source(kernel, each.trial) for each in bench.trials(kernel)]
    assert [("@triton.jit" in each, "tl.dot(" in each) for each in sources] == [(False, False), (True, False)]


@pytest.mark.parametrize(
    ("data", "text"),
    [(b"# \xff\r\n", "# \xff\n"), ("x = 1".encode("utf-16"), "x = 1"), (b"#" * (2**21 + 1), None)],
    ids=["cp1252", "utf-16", "too large"],
)
def test_standard_input_is_read_as_a_file_is(monkeypatch, data, text):
    def submit(self, kernel, change, *rest):
        raise UsageError(change)

    monkeypatch.setattr(Workbench, "submit", submit)
    error = CliRunner().invoke(app, ["agent", "submit", "k.py", "-"], input=data).exception
    assert str(error) == text if text else "standard input: it is larger than" in str(error)
