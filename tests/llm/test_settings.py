import pytest

from xeforge.errors import UsageError
from xeforge.llm import ModelSettings, Usage

URL = "http://127.0.0.1:8000/v1"


def test_arguments_come_before_the_environment(monkeypatch):
    monkeypatch.setenv("XEFORGE_API_BASE", URL)
    assert ModelSettings.resolve() is None
    monkeypatch.setenv("XEFORGE_MODEL", "openai/a")
    monkeypatch.setenv("XEFORGE_MODEL_TIMEOUT", "20")
    monkeypatch.setenv("XEFORGE_MAX_TOKENS", "500")
    assert ModelSettings.resolve(best_of=2) == ModelSettings("openai/a", URL, 2, None, 20, 500)
    assert ModelSettings.resolve("openai/b", f"{URL}2", timeout=5) == ModelSettings(
        "openai/b", f"{URL}2", 1, None, 5, 500
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": None, "api_base": URL}, "needs a model"),
        ({"name": "openai/"}, "names no model"),
        ({"api_base": "127.0.0.1:8000"}, "not a URL"),
        ({"api_base": "http://127.0.0.1:port"}, "not a URL"),
        ({"api_base": "http://me:hunter2@127.0.0.1/v1"}, "holds credentials"),
        ({"best_of": 0}, "--best-of"),
        ({"max_cost": float("nan")}, "--max-cost"),
        ({"timeout": 0}, "time-out"),
        ({"max_tokens": 0}, "tokens"),
    ],
)
def test_wrong_settings(options, words):
    with pytest.raises(UsageError, match=words) as caught:
        ModelSettings.resolve(**{"name": "openai/a", **options})
    assert "hunter2" not in str(caught.value)


def test_a_wrong_variable_is_named(monkeypatch):
    monkeypatch.setenv("XEFORGE_MAX_TOKENS", "4k")
    with pytest.raises(UsageError, match="XEFORGE_MAX_TOKENS is '4k'"):
        ModelSettings.resolve("openai/a")


def test_usage_adds_up_and_an_unknown_cost_is_not_zero():
    assert Usage(1, 2, 3) + Usage(1, 20, 30) == Usage(2, 22, 33, None)
    assert Usage() + Usage(1, 2, 3, 0.5) + Usage(1, 0, 0, 0.25) == Usage(2, 2, 3, 0.75)
