"""One request to the model, and what each way of failing means for the run."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from xeforge.errors import UsageError
from xeforge.llm.answers import Answer, Trouble
from xeforge.llm.keys import KEY_VARIABLE, SHORTEST_KEY_IN_CODE, own_key, redact
from xeforge.llm.libraries import dspy, litellm
from xeforge.llm.programs import TolerantAdapter, signature
from xeforge.llm.prompt import Sections
from xeforge.llm.records import Usage
from xeforge.llm.settings import ModelSettings

_OVERFLOW = re.compile(r"context.(length|size|window)|too (long|large)|too many tokens", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(
    r"(unknown|invalid|not a valid|no such) model|model \S+ (not found|does not exist)",
    re.IGNORECASE,
)


class _Request(dspy.LM):  # type: ignore[misc]
    """A model for one call. It holds the call's record, which DSPy would keep as long as the process."""

    record: Mapping[str, Any] | None = None

    def update_history(self, entry: Mapping[str, Any]) -> None:
        self.record = entry


class Client:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._priced = _has_price(settings.name)
        self._key = own_key() or _stand_in_key(settings)
        if settings.max_cost is not None and not self._priced:
            raise UsageError(
                f"LiteLLM has no price for '{settings.name}', so --max-cost cannot be kept. "
                "Drop --max-cost, or use a model with a known price."
            )

    def ask(self, role: str, sections: Sections, vary: bool = False) -> Answer:
        """`vary` asks for a fresh sample, since some servers are greedy by default."""
        options = {"max_tokens": self._settings.max_tokens, "temperature": 1.0 if vary else None}
        config = {name: value for name, value in options.items() if value is not None}

        def predict(model: _Request) -> Mapping[str, str]:
            with dspy.context(lm=model, adapter=TolerantAdapter(), trace=None, disable_history=False):
                return dict(dspy.Predict(signature(role, sections))(**sections, config=config))

        return self._send(predict)

    def ping(self) -> Answer:
        def greet(model: _Request) -> Mapping[str, str]:
            with dspy.context(disable_history=False):
                model("Reply with the word OK.", max_tokens=16)
            return {}

        return self._send(greet)

    def _send(self, call: Callable[[_Request], Mapping[str, str]]) -> Answer:
        settings = self._settings
        connection = {"api_base": settings.api_base, "api_key": self._key, "timeout": settings.timeout}
        model = _Request(
            settings.name,
            model_type="chat",
            engine="litellm",
            cache=False,
            num_retries=0,  # DSPy would obey any Retry-After, however long
            **{name: value for name, value in connection.items() if value is not None},
        )
        try:
            fields = call(model)
        except dspy.utils.exceptions.AdapterParseError:
            return Answer(self._usage(model), trouble="truncated" if _was_cut(model) else "empty")
        except dspy.utils.exceptions.LMError as error:
            detail = " ".join(redact(error.message).split())[:300]
            return Answer(self._usage(model), {}, _trouble(error), detail, error.retry_after)
        if fields and _was_cut(model):
            return Answer(self._usage(model), trouble="truncated")
        return Answer(
            self._usage(model), {name: redact(text, SHORTEST_KEY_IN_CODE) for name, text in fields.items()}
        )

    def _usage(self, model: _Request) -> Usage:
        if model.record is None:
            return Usage(calls=1)
        tokens = [model.record["usage"].get(kind) or 0 for kind in ("prompt_tokens", "completion_tokens")]
        cost = model.record["cost"]
        return Usage(1, tokens[0], tokens[1], cost if cost or (self._priced and any(tokens)) else None)


def _was_cut(model: _Request) -> bool:
    return model.record is not None and model.record["response"].finish_reason == "length"


def _trouble(error: Any) -> Trouble:
    errors = dspy.utils.exceptions
    if isinstance(error, errors.LMAuthError | errors.LMNotConfiguredError) or error.status in (401, 403):
        return "key"
    if isinstance(error, errors.LMRateLimitError):
        return "rate_limit"
    if error.status in (408, 502, 503, 504):  # "took too long" says nothing of the prompt
        return "outage"
    if (
        isinstance(error, errors.ContextWindowExceededError)
        or error.status == 413
        or _OVERFLOW.search(error.message)
    ):
        return "overflow"
    if isinstance(error, errors.LMInvalidRequestError | errors.LMBillingError):
        unknown = isinstance(error, errors.LMUnsupportedModelError) or _UNKNOWN_MODEL.search(error.message)
        return "model" if unknown else "refused"
    return "outage"


def _has_price(name: str) -> bool:
    try:
        model, provider, *_ = litellm.get_llm_provider(name)
    except litellm.BadRequestError:
        raise UsageError(
            f"LiteLLM knows no provider for '{name}'. Write provider/model; for a server that "
            f"speaks OpenAI's protocol, openai/{name} with --api-base."
        ) from None
    prices = (litellm.model_cost.get(key, {}) for key in (f"{provider}/{model}", model))
    return any("input_cost_per_token" in price or "tiered_pricing" in price for price in prices)


def _stand_in_key(settings: ModelSettings) -> str | None:
    """None lets LiteLLM find the provider's own. A local server needs no key, yet its client does."""
    missing = litellm.validate_environment(settings.name)["missing_keys"]
    variables = [name for name in missing if name.endswith("_API_KEY")]
    if variables and not settings.api_base:
        raise UsageError(f"The model '{settings.name}' needs a key. Set {variables[0]} or {KEY_VARIABLE}.")
    return "none" if variables else None
