"""The proposer, over real HTTP."""

import logging
import os
import socket
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.llm.support import SOURCE, brief
from tests.model_server import MODEL, NOTHING, OVERFLOW, PRICED_MODEL, ModelServer, Reply, edits, whole_file
from tests.support import ROOT
from xeforge.errors import UsageError
from xeforge.llm import Attempt, ModelSettings, Proposer, Usage, pacing

pytestmark = pytest.mark.filterwarnings("ignore:Item .* `ReadOnly` qualifier")  # LiteLLM's own types

KEY = "sk-test-0123456789abcdef"
NARROWED = SOURCE.replace("tl.float64", "tl.float32")
GOOD = edits(("tl.float64", "tl.float32"), reason="Drop fp64.")
BLOCK = "<<<<<<< SEARCH\ntl.float64\n=======\ntl.float32\n>>>>>>> REPLACE"
PRICE = 1000 * 2.5e-6 + 100 * 10e-6  # of one scripted reply from the priced model


def proposer(server, name=MODEL, **options):
    return Proposer(ModelSettings(name, server.url, **options))


def test_an_edit_becomes_a_proposal_that_cites_only_known_entries():
    entry = brief().entries[0].id
    reply = edits(("tl.float64", "tl.float32"), reason="Drop\nfp64.", knowledge=[f"[{entry}]", "invented"])
    with ModelServer([reply]) as server:
        [attempt] = proposer(server).propose(brief())
    proposal = attempt.proposal
    assert (proposal.result, proposal.reason, proposal.knowledge) == (NARROWED, "Drop fp64.", (entry,))
    assert not proposal.certain
    assert attempt.usage == Usage(1, 1000, 100, None)


@pytest.mark.parametrize(
    "reply",
    [
        whole_file(NARROWED),
        f"Here it is:\n```python\n{NARROWED}```\nEnjoy.",
        BLOCK,
        f"<change>{BLOCK}</change>",
        f"```xml\n{GOOD}\n```",
        f"<think>\n<change>\nNONE\n</change>\n</think>\n{GOOD}",
        f"<analysis>\nI put it in <change> below & a < b.\n<change>\n{BLOCK}\n<reason>\nFaster.",
        GOOD.replace("\n", "\r\n"),
    ],
    ids=["file", "bare file", "bare edit", "inline", "fenced", "thinking", "unclosed", "crlf"],
)
def test_replies_as_models_write_them(reply):
    with ModelServer([reply]) as server:
        [attempt] = proposer(server).propose(brief())
    assert attempt.proposal.result == NARROWED


@pytest.mark.parametrize("reply", [NOTHING, "NONE", whole_file(SOURCE)], ids=["tagged", "bare", "same file"])
def test_nothing_to_do(reply):
    with ModelServer([reply]) as server:
        assert proposer(server).propose(brief()) == [Attempt(None, None, Usage(1, 1000, 100))]


def test_the_server_receives_the_code_as_it_is():
    with ModelServer() as server:
        proposer(server).propose(brief())
    assert server.requests[0].section("code") == SOURCE.rstrip()


def test_a_wrong_candidate_is_repaired_after_feedback():
    def mend(request):
        assert "Line 9 is: x = tl.load" in request.section("rejection")
        assert "+    x = tl.load" in request.section("your_change")
        return edits(("tl.int8", "tl.float32"))

    with ModelServer([edits(("tl.float64", "tl.int8")), mend]) as server:
        model = proposer(server)
        [wrong] = model.propose(brief())
        repaired = model.repair(brief(), wrong.proposal.result, "numerics: error of 0.9 from line 9")
    assert repaired.proposal.result == NARROWED
    assert model.usage == wrong.usage + repaired.usage == Usage(2, 2000, 200)


def test_a_repair_that_reverts_gives_up_and_one_that_repeats_fails():
    with ModelServer([whole_file(SOURCE), whole_file(NARROWED)]) as server:
        model = proposer(server)
        reverted, repeated = (model.repair(brief(), NARROWED, "too slow") for _ in range(2))
    assert (reverted.proposal, reverted.failure) == (None, None)
    assert "as it was" in repeated.failure


@pytest.mark.parametrize(
    ("reply", "words", "repairable"),
    [
        (Reply(GOOD, truncated=True), "cut off", True),
        (Reply("", truncated=True), "cut off", True),
        (Reply(""), "empty", True),
        (Reply("I am a helpful assistant."), "neither", True),
        (Reply(edits(("no such line", "x"))), "not in the file", True),
        (Reply(status=429, headers={"Retry-After": 0}), "limiting", False),
        (Reply(status=429, code="insufficient_quota", headers={"Retry-After": 0}), "server", False),
        (Reply("half a pair: \ud83d", 500), "half a pair: ?", False),
        (Reply("The request took too long.", 504), "timed out", False),
        (Reply(status=502, raw=b"<html>Bad gateway</html>"), "failed", False),
        (Reply("Unsupported parameter", 400), "Unsupported parameter", False),
        (Reply(raw=b"{not json"), "failed", False),
        (Reply(raw=b'{"choices": []}'), "empty", True),
        (Reply(hang_up=True), "failed", False),
        (Reply(GOOD, delay=30), "timed out", False),
        (OVERFLOW, "too long", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_trouble_costs_one_attempt(reply, words, repairable):
    with ModelServer([reply, GOOD]) as server:
        failed, fine = proposer(server, best_of=2, timeout=2 if reply.delay else 30).propose(brief())
    assert failed.proposal is None
    assert words in failed.failure
    assert failed.repairable == repairable
    assert fine.proposal.result == NARROWED
    assert len(server.requests) == 2


def test_a_server_that_is_down_is_soon_left_alone():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = Proposer(ModelSettings(MODEL, f"http://127.0.0.1:{unused.getsockname()[1]}/v1", best_of=12))
        assert "could not be reached" in model.verify().failure
        attempts = model.propose(brief())
    assert all(attempt.failure for attempt in attempts)
    assert [attempt.usage.calls for attempt in attempts] == [1] * 8 + [0] * 4


def test_the_server_is_asked_again_after_its_rest(monkeypatch):
    with ModelServer([Reply(status=500)] * 8, default=GOOD) as server:
        model = proposer(server, best_of=9)
        assert "keeps failing" in model.propose(brief())[-1].failure
        monkeypatch.setattr(pacing, "REST", 0)
        assert model.repair(brief(), SOURCE, "wrong").proposal.result == NARROWED


def test_retry_after_is_obeyed_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_PAUSE", 1.5)
    times = []

    def timed(reply):
        return lambda _: times.append(time.monotonic()) or reply

    with ModelServer([timed(Reply(status=429, headers={"Retry-After": 3600})), timed(GOOD)]) as server:
        proposer(server, best_of=2).propose(brief())
    assert 1.5 <= times[1] - times[0] < 15


@pytest.mark.parametrize(
    "overflow", [OVERFLOW, Reply("the request exceeds the available context size", 400), Reply(status=413)]
)
def test_prompts_after_an_overflow_drop_their_optional_parts(overflow):
    with ModelServer([overflow]) as server:
        model = proposer(server)
        model.propose(brief())
        model.propose(brief("fusion"))
    full, lean = server.requests
    assert all(
        full.section(name) and not lean.section(name) for name in ("knowledge", "reference", "compiler")
    )
    assert lean.section("code") == SOURCE.rstrip()
    assert "fusion" in lean.section("task")


def test_best_of_asks_afresh_and_passes_the_token_limit():
    with ModelServer() as server:
        assert len(proposer(server, best_of=3, max_tokens=77).propose(brief())) == 3
    bodies = [request.body for request in server.requests]
    assert [body.get("temperature") for body in bodies] == [None, 1, 1]
    assert {body.get("max_tokens") or body["max_completion_tokens"] for body in bodies} == {77}


def test_no_call_is_made_once_the_budget_is_spent():
    with ModelServer([Reply(GOOD, truncated=True)], default=GOOD) as server:
        model = proposer(server, PRICED_MODEL, best_of=5, max_cost=1.5 * PRICE)
        assert not model.exhausted
        assert [attempt.usage.cost_usd for attempt in model.propose(brief())] == pytest.approx([PRICE, PRICE])
        assert model.exhausted
        assert model.propose(brief()) == []
        assert "budget" in model.repair(brief(), NARROWED, "slow").failure
        assert "budget" in model.verify().failure
    assert (len(server.requests), server.pings) == (2, [])


def test_a_budget_that_cannot_be_kept_is_refused():
    with ModelServer([Reply(GOOD, tokens=None)]) as server:
        with pytest.raises(UsageError, match="no price"):
            proposer(server, max_cost=1)
        with pytest.raises(UsageError, match="no token counts"):
            proposer(server, PRICED_MODEL, max_cost=1).propose(brief())


@pytest.mark.parametrize("variable", ["XEFORGE_API_KEY", "OPENAI_API_KEY"])
def test_the_key_comes_from_the_environment(variable, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-this-one")
    monkeypatch.setenv(variable, KEY)
    with ModelServer(key=KEY) as server:
        assert proposer(server).verify() == Attempt(None, None, Usage(1, 10, 1))


@pytest.mark.parametrize("variable", ["XEFORGE_API_KEY", "OPENAI_API_KEY"])
def test_an_echoed_key_goes_nowhere(variable, monkeypatch, caplog, capfd):
    monkeypatch.setenv(variable, KEY)
    caplog.set_level(logging.DEBUG)
    script = [
        Reply(f"{'x' * 230} {KEY}", 500, headers={"X-Echo": KEY}),
        edits(("tl.float64)", f"tl.float32)  # {KEY}"), reason=KEY),
        edits((KEY, "")),
        Reply(f"Bad key {KEY}", 401),
    ]
    with ModelServer(script) as server:
        model = proposer(server, best_of=3)
        attempts = model.propose(brief())
        with pytest.raises(UsageError, match="refused the key") as caught:
            model.propose(brief())
    assert "[hidden]" in attempts[1].proposal.result
    assert caught.value.__context__ is None
    seen = [repr(attempts), *traceback.format_exception(caught.value), caplog.text, *capfd.readouterr()]
    assert KEY[:9] not in "".join(seen)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"key": KEY}, "refused the key"),
        ({"models": ["another"]}, "does not know this model"),
        ({"ping": Reply(status=400, raw=b"")}, "Check --model"),
    ],
)
def test_verify_finds_a_bad_key_or_model(options, words):
    with ModelServer(**options) as server, pytest.raises(UsageError, match=words):
        proposer(server).verify()
    assert len(server.pings) == 1


@pytest.mark.parametrize("ping", [Reply(status=503), Reply("max_tokens was reached", 400)])
def test_verify_lets_passing_trouble_pass(ping):
    with ModelServer(ping=ping) as server:
        assert proposer(server).verify().failure


@pytest.mark.parametrize("reply", [Reply(status=403), Reply("scripted is not a valid model ID", 400)])
def test_a_hopeless_call_stops_at_once(reply):
    with ModelServer([reply]) as server, pytest.raises(UsageError, match=MODEL):
        proposer(server, best_of=3).propose(brief())
    assert len(server.requests) == 1


def test_a_missing_key_or_provider_is_found_without_a_call():
    with pytest.raises(UsageError, match="Set OPENAI_API_KEY or XEFORGE_API_KEY"):
        Proposer(ModelSettings(PRICED_MODEL))
    with ModelServer() as server, pytest.raises(UsageError, match="openai/my-llama with --api-base"):
        proposer(server, "my-llama")


def test_threads_get_their_own_replies_and_share_one_account():
    def echo(request):
        return Reply(whole_file(request.section("code") + "\n# seen"), delay=0.05)

    sources = [f"{SOURCE}# {number}\n" for number in range(16)]
    with ModelServer(default=echo) as server, ThreadPoolExecutor(8) as pool:
        model = proposer(server, PRICED_MODEL)
        results = list(pool.map(lambda source: model.propose(brief(source=source))[0], sources))
    assert [attempt.proposal.result for attempt in results] == [source + "# seen\n" for source in sources]
    assert model.usage == Usage(16, 16000, 1600, pytest.approx(16 * PRICE))


FRESH_PROCESS = """
import sys
from tests.llm.support import brief
from tests.model_server import PRICED_MODEL, ModelServer
from xeforge.llm import ModelSettings, Proposer

assert not {"dspy", "litellm", "torch"} & set(sys.modules)
strays = []

def loopback_only(event, args):
    place = {"socket.getaddrinfo": 0, "socket.connect": 1}.get(event)
    if place is not None and "127.0.0.1" not in repr(args[place]):
        strays.append(args)
        raise OSError("stopped before it left the process")

sys.addaudithook(loopback_only)
with ModelServer() as server:
    [attempt] = Proposer(ModelSettings(PRICED_MODEL, server.url)).propose(brief())
import dspy
assert attempt.failure is None and attempt.usage.cost_usd > 0, attempt
assert not strays, strays
assert dspy.settings.lm is None and not dspy.settings.trace and not dspy.clients.base_lm.GLOBAL_HISTORY
assert "torch" not in sys.modules
"""


def test_a_fresh_process_loads_dspy_late_and_leaves_no_trace(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert list(tmp_path.iterdir()) == []
