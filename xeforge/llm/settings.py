"""Which model to ask, and within what limits."""

import hashlib
import math
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from xeforge.errors import UsageError
from xeforge.llm.recording import read_recording

DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True)
class ModelSettings:
    """Holds no key, so it may be logged, stored and hashed."""

    name: str  # as LiteLLM spells it: provider/model
    api_base: str | None = None
    best_of: int = 1
    max_cost: float | None = None  # US dollars for the run
    timeout: float = DEFAULT_TIMEOUT  # seconds for one reply
    max_tokens: int | None = None  # in one reply; None leaves it to the server
    record: Path | None = None
    replay: Path | None = None

    def __post_init__(self) -> None:
        if not self.name.rpartition("/")[2].strip():
            raise UsageError(f"'{self.name}' names no model. Write provider/model, such as openai/gpt-4o.")
        if self.api_base is not None:
            _check_url(self.api_base)
        if self.best_of < 1:
            raise UsageError(f"--best-of is {self.best_of}. Give 1 or more.")
        if self.max_cost is not None and not self.max_cost >= 0:
            raise UsageError(f"--max-cost is {self.max_cost}. Give an amount in US dollars, such as 2.50.")
        if not 0 < self.timeout < math.inf:
            raise UsageError(f"The model's time-out is {self.timeout}. Give a number of seconds above 0.")
        if self.max_tokens is not None and self.max_tokens < 1:
            raise UsageError(f"The limit on a reply is {self.max_tokens} tokens. Give 1 or more.")

    @classmethod
    def resolve(
        cls,
        name: str | None = None,
        api_base: str | None = None,
        best_of: int = 1,
        max_cost: float | None = None,
        timeout: float | None = None,
        max_tokens: int | None = None,
        record: Path | None = None,
        replay: Path | None = None,
    ) -> "ModelSettings | None":
        """The arguments, completed from the environment. None when neither names a model."""
        if replay and record:
            raise UsageError("--replay asks no model, so there is nothing for --record. Drop one of them.")
        if replay:  # named for its content, so that a run does not resume from another recording's results
            digest = hashlib.sha256(read_recording(replay, "--replay")).hexdigest()
            return cls(f"recording/{digest}", replay=replay)
        name = name or _variable("XEFORGE_MODEL")
        if not name:
            if record:
                raise UsageError("--record needs a model. Add --model NAME.")
            if api_base:
                raise UsageError("--api-base needs a model. Add --model openai/NAME.")
            return None
        return cls(
            name,
            api_base or _variable("XEFORGE_API_BASE"),
            best_of,
            max_cost,
            _count("XEFORGE_MODEL_TIMEOUT") or DEFAULT_TIMEOUT if timeout is None else timeout,
            _count("XEFORGE_MAX_TOKENS") if max_tokens is None else max_tokens,
            record,
            replay,
        )


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _count(name: str) -> int | None:
    text = _variable(name)
    if text is not None and not (text.isdecimal() and int(text) > 0):
        raise UsageError(f"{name} is '{text}'. Set it to a whole number above 0.")
    return int(text) if text else None


def _check_url(url: str) -> None:
    """The messages leave the URL out, in case it holds a key."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("--api-base is not a URL. Write it like http://127.0.0.1:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise UsageError("--api-base holds credentials or a query. Remove them, and set XEFORGE_API_KEY.")
