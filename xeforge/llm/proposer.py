"""Ask the model for changes, within the run's budget."""

import math
import re
import threading
from typing import TYPE_CHECKING

from xeforge.errors import UsageError
from xeforge.llm.brief import Brief
from xeforge.llm.edits import EditError, apply_change
from xeforge.llm.pacing import Pacer
from xeforge.llm.prompt import IMPROVE, REPAIR, Sections, essential, proposal_sections, repair_sections
from xeforge.llm.records import Attempt, Usage
from xeforge.llm.settings import ModelSettings
from xeforge.proposal import Proposal

if TYPE_CHECKING:
    from xeforge.llm.client import Answer


class Proposer:
    """One for a run, shared by its threads. A bad key or an unknown model raises UsageError."""

    def __init__(self, settings: ModelSettings) -> None:
        from xeforge.llm.client import Client  # importing LiteLLM takes seconds

        self.settings = settings
        self.usage = Usage()  # of the whole run
        self._client = Client(settings)
        self._pacer = Pacer()
        self._lock = threading.Lock()
        self._roomy_length = math.inf  # characters; a longer prompt drops its optional parts

    @property
    def exhausted(self) -> bool:
        limit = self.settings.max_cost
        return limit is not None and (self.usage.cost_usd or 0.0) >= limit

    def verify(self) -> Attempt:
        """One minimal call. Trouble that may pass, such as an outage, is a failure and no error."""
        if self.exhausted:
            return self._over_budget()
        answer = self._client.ping()
        self._account(answer)
        # Some servers answer a wrong model with a bare 400; a reasoning model may just want more tokens.
        if answer.trouble == "refused" and "tokens" not in answer.detail:
            raise UsageError(f"{self.settings.name}: {answer.failure} Check --model and the account.")
        return Attempt(None, answer.failure, answer.usage)

    def propose(self, brief: Brief) -> list[Attempt]:
        """`best_of` samples, or fewer when the budget runs out."""
        sections = proposal_sections(brief)
        return [
            self._attempt(brief, brief.source, IMPROVE, sections, vary=sample > 0)
            for sample in range(self.settings.best_of)
            if not self.exhausted
        ]

    def repair(self, brief: Brief, failed_source: str, rejection: str) -> Attempt:
        """After a reply that gave no source, `failed_source` is the text that its edits were meant for."""
        return self._attempt(brief, failed_source, REPAIR, repair_sections(brief, failed_source, rejection))

    def _attempt(self, brief: Brief, base: str, role: str, sections: Sections, vary: bool = False) -> Attempt:
        if self._pacer.resting:
            return Attempt(None, "The model was not asked, because its server keeps failing.", Usage())
        started = self._pacer.wait()
        if self.exhausted:
            return self._over_budget()
        length = sum(map(len, sections.values()))
        answer = self._client.ask(
            role, essential(sections) if length > self._roomy_length else sections, vary
        )
        self._account(answer)
        if answer.trouble in ("rate_limit", "outage", "refused"):
            self._pacer.failed(started, answer.trouble == "rate_limit", answer.retry_after)
        else:
            self._pacer.answered()
        if answer.trouble == "overflow":
            with self._lock:  # half, since the limit lies somewhere below this prompt
                self._roomy_length = min(self._roomy_length, length / 2)
        if answer.trouble:
            return Attempt(
                None, answer.failure, answer.usage, repairable=answer.trouble in ("truncated", "empty")
            )
        return _read(answer, brief, base)

    def _account(self, answer: "Answer") -> None:
        with self._lock:
            self.usage += answer.usage
        name = self.settings.name
        if answer.trouble in ("key", "model"):
            raise UsageError(f"{name}: {answer.failure}")
        billed = answer.trouble in (None, "truncated")
        if billed and answer.usage.cost_usd is None and self.settings.max_cost is not None:
            raise UsageError(
                f"{name}: the server reports no token counts, so --max-cost cannot be kept. Drop it."
            )

    def _over_budget(self) -> Attempt:
        return Attempt(None, f"The budget of ${self.settings.max_cost:g} for the model is spent.", Usage())


def prompt_text(brief: Brief) -> str:
    """The messages that `Proposer.propose` sends, each under its role."""
    from xeforge.llm.programs import render

    return render(IMPROVE, proposal_sections(brief))


def _read(answer: "Answer", brief: Brief, base: str) -> Attempt:
    entry = brief.calls[0].entry if brief.calls else None
    try:
        source = apply_change(base, answer.fields["change"], entry)
    except EditError as error:
        return Attempt(None, str(error), answer.usage, repairable=True)
    if source is None or source.strip() == brief.source.strip():
        return Attempt(None, None, answer.usage)
    if source.strip() == base.strip():
        return Attempt(None, "The reply left the rejected code as it was.", answer.usage, repairable=True)
    cited = set(re.findall(r"[\w-]+", answer.fields["knowledge_ids"]))
    knowledge = tuple(entry.id for entry in brief.entries if entry.id in cited)
    words = "".join(letter if letter.isprintable() else " " for letter in answer.fields["reason"]).split()
    reason = " ".join(words)[:400] or "The model gave no reason for this change."
    return Attempt(Proposal(source, reason, knowledge, certain=False), None, answer.usage)
