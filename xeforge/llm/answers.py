"""What came back from one request, be it from a server or from a recording."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from xeforge.llm.keys import KEY_VARIABLE
from xeforge.llm.records import Usage

Trouble = Literal["key", "model", "overflow", "rate_limit", "outage", "refused", "truncated", "empty"]

_WORDING: dict[Trouble, str] = {
    "key": f"The server refused the key. Set {KEY_VARIABLE}, or the provider's own variable, to a valid one.",
    "model": "The server does not know this model. Check --model, and that --api-base ends as in /v1.",
    "overflow": "The prompt was too long for the model's context.",
    "rate_limit": "The server is limiting requests.",
    "outage": "The server failed, timed out or could not be reached.",
    "refused": "The server refused the request.",
    "truncated": "The reply was cut off at the token limit. Answer with less analysis and smaller edits.",
    "empty": "The reply was empty.",
}


@dataclass(frozen=True)
class Answer:
    usage: Usage
    fields: Mapping[str, str] = field(default_factory=dict)
    trouble: Trouble | None = None
    detail: str = ""  # in the server's words
    retry_after: float | None = None

    @property
    def failure(self) -> str | None:
        detail = self.detail.encode(errors="replace").decode()  # JSON can carry what UTF-8 cannot
        return self.trouble and _WORDING[self.trouble] + (f" ({detail})" if detail else "")
