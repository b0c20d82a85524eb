"""Exchanges recorded over real HTTP, and replayed with no server."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.llm.support import SOURCE, brief
from tests.model_server import MODEL, ModelServer, Reply, edits, whole_file
from tests.support import ROOT
from xeforge.errors import UsageError
from xeforge.llm import ModelSettings, Proposer, Usage

pytestmark = pytest.mark.filterwarnings("ignore:Item .* `ReadOnly` qualifier")

ASKED = brief(kernel="double", input_sha256="abc")
NARROWED = SOURCE.replace("tl.float64", "tl.float32")
NARROWS = edits(("tl.float64", "tl.float32"), reason="Drop fp64.")
RETILED = SOURCE.replace("64", "128").replace("float128", "float64")
FIRST_FORMAT = (
    '{"version":1,"kernel":"double","input_sha256":"abc","task":"dtype","turn":{"sample":0,"repairs":0},'
    '"model":"openai/m","instructions":"","prompt":{"code":"import torch"},"answer":{"usage":{"calls":1},'
    '"fields":{"change":"<<<<<<< SEARCH\\ntl.float64\\n=======\\ntl.float32\\n>>>>>>> REPLACE"}}}\n'
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "talk.jsonl"


def record(path, *replies, asked=ASKED, best_of=1):
    """Replies beyond the samples are repairs of the first."""
    with ModelServer(replies) as server:
        model = Proposer(ModelSettings.resolve(MODEL, server.url, best_of, record=path))
        attempts = model.propose(asked)
        if server.script:
            attempts.append(model.repair(asked, attempts[0].proposal.result, "wrong", attempts[0].turn))
    return attempts


def replaying(path):
    return Proposer(ModelSettings.resolve(replay=path))


def test_samples_and_repairs_come_back_whatever_was_measured_and_however_the_file_is_named(path):
    replies = (NARROWS, edits(("x * 2", "x + x")), edits(("x * 2", "2 * x")))
    recorded = record(path, *replies, best_of=2)
    elsewhere = replace(
        brief(device="h100", launch_ms=(0.2,), total_ms=0.3), kernel="new", input_sha256="abc"
    )
    model = replaying(path)
    attempts = model.propose(elsewhere)
    attempts.append(model.repair(elsewhere, NARROWED, "another cause", attempts[0].turn))
    assert [each.proposal for each in attempts] == [each.proposal for each in recorded]
    assert attempts[2].proposal.result == NARROWED.replace("x * 2", "2 * x")
    assert {each.usage for each in attempts} == {Usage(replayed=1)}
    unrecorded = model.repair(elsewhere, SOURCE, "slow", attempts[1].turn)
    assert (unrecorded.proposal, unrecorded.failure) == (None, None)


@pytest.mark.parametrize(
    ("reply", "expected", "alone"),
    [
        (NARROWS, RETILED.replace("float64", "float32"), False),
        (edits(("BLOCK=64", "BLOCK=32")), SOURCE.replace("BLOCK=64", "BLOCK=32"), True),
        (whole_file(NARROWED), NARROWED, True),
    ],
    ids=["edits that fit", "edits that do not", "a whole file"],
)
def test_an_answer_to_other_code_is_still_judged(path, reply, expected, alone):
    record(path, reply)
    [attempt] = replaying(path).propose(replace(ASKED, source=RETILED))
    assert (attempt.proposal.result, attempt.stands_alone) == (expected, alone)


@pytest.mark.parametrize(
    "other", [replace(ASKED, input_sha256="x"), replace(ASKED, stage=brief("fusion").stage)]
)
def test_another_input_or_stage_gets_no_answer(path, other):
    path.write_text(FIRST_FORMAT)
    assert replaying(path).propose(ASKED)[0].proposal.result == NARROWED
    assert "no answer" in replaying(path).propose(other)[0].failure


def test_a_recording_holds_the_prompt_and_no_key(path, monkeypatch):
    monkeypatch.setenv("XEFORGE_API_KEY", key := "sk-test-0123456789abcdef")
    record(path, edits(("x * 2", "x + x"), reason=key), asked=replace(ASKED, rejections=(f"it read {key}",)))
    stored = json.loads(path.read_text())
    assert (stored["model"], stored["prompt"]["code"]) == (MODEL, SOURCE.rstrip())
    assert key not in path.read_text()


@pytest.mark.parametrize("cut", [4, 50])
def test_recording_goes_on_after_a_kill_and_the_latest_answer_counts(path, cut):
    record(path, edits(("x * 2", "x + x")), edits(("x + x", "x - x")))
    path.write_text(path.read_text() + FIRST_FORMAT[:cut])
    record(path, NARROWS)
    record(path, Reply(status=503))
    model = replaying(path)
    assert model.propose(ASKED)[0].proposal.result == NARROWED
    assert model.repair(ASKED, NARROWED, "wrong").usage == Usage()


@pytest.mark.parametrize(
    ("text", "message"),
    [(SOURCE, "talk.jsonl:1: this is no"), ("[1]", "no recorded"), ('{"version": 2}', "newer xeforge")],
)
def test_other_files_are_refused_and_left_alone(path, text, message):
    path.write_text(text)
    for use in (replaying, record):
        with pytest.raises(UsageError, match=message):
            use(path)
    assert path.read_text() == text


def test_wrong_calls(path):
    wrong = {"cannot be read": {"replay": path}, "needs a model": {"record": path}}
    for message, flags in (wrong | {"Drop one": {"record": path, "replay": path}}).items():
        with pytest.raises(UsageError, match=message):
            ModelSettings.resolve(**flags)


def test_replaying_loads_no_client(path):
    path.write_text(FIRST_FORMAT)
    code = (
        "import pathlib, sys; from xeforge.llm import *; "
        "Proposer(ModelSettings.resolve(replay=pathlib.Path(sys.argv[1]))).verify(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True, cwd=ROOT)
    assert not {"dspy", "litellm", "httpx"} & set(loaded.split())
