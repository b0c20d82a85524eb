"""Ask the model for changes, within the run's budget."""

import math
import threading
from dataclasses import replace

from xeforge.errors import UsageError
from xeforge.llm.answers import Answer
from xeforge.llm.brief import Brief
from xeforge.llm.pacing import Pacer
from xeforge.llm.prompt import IMPROVE, REPAIR, Sections, essential, proposal_sections, repair_sections
from xeforge.llm.reading import read_answer
from xeforge.llm.recording import Recorder
from xeforge.llm.records import FIRST, Attempt, Turn, Usage
from xeforge.llm.replay import Replay
from xeforge.llm.settings import ModelSettings


class Proposer:
    """One for a run, shared by its threads. A bad key or an unknown model raises UsageError."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.usage = Usage()  # of the whole run
        self._replay = Replay(settings.replay) if settings.replay else None
        if self._replay is None:
            from xeforge.llm.client import Client  # importing LiteLLM takes seconds

            self._client = Client(settings)
        self._recorder = Recorder(settings.record, settings.name) if settings.record else None
        self._pacer = Pacer()
        self._lock = threading.Lock()
        self._roomy_length = math.inf  # characters; a longer prompt drops its optional parts

    @property
    def exhausted(self) -> bool:
        limit = self.settings.max_cost
        return limit is not None and (self.usage.cost_usd or 0.0) >= limit

    @property
    def resting(self) -> bool:
        """Its server keeps failing, and is left alone for a while."""
        return self._pacer.resting

    def verify(self) -> Attempt:
        """One minimal call. Trouble that may pass, such as an outage, is a failure and no error."""
        if self._replay:
            return Attempt(None, None, Usage())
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
        samples = self._replay.samples(brief) if self._replay else range(self.settings.best_of)
        return [self.sample(brief, number) for number in samples if not self.exhausted]

    def sample(self, brief: Brief, number: int) -> Attempt:
        return self._attempt(brief, brief.source, IMPROVE, proposal_sections(brief), Turn(number))

    def repair(self, brief: Brief, failed_source: str, rejection: str, after: Turn = FIRST) -> Attempt:
        """After a reply that gave no source, `failed_source` is the text that its edits were meant for."""
        sections = repair_sections(brief, failed_source, rejection)
        return self._attempt(brief, failed_source, REPAIR, sections, Turn(after.sample, after.repairs + 1))

    def _attempt(self, brief: Brief, base: str, role: str, sections: Sections, turn: Turn) -> Attempt:
        if self._replay:
            return replace(self._replay.attempt(brief, base, turn), turn=turn)
        return replace(self._ask(brief, base, role, sections, turn), turn=turn)

    def _ask(self, brief: Brief, base: str, role: str, sections: Sections, turn: Turn) -> Attempt:
        if self.resting:
            return Attempt(None, "The model was not asked, because its server keeps failing.", Usage())
        started = self._pacer.wait()
        if self.exhausted:
            return self._over_budget()
        length = sum(map(len, sections.values()))
        sent = essential(sections) if length > self._roomy_length else sections
        answer = self._client.ask(role, sent, vary=turn.sample > 0 and not turn.repairs)
        self._account(answer)
        if self._recorder:
            self._recorder.add(brief, turn, role, sent, answer)
        if answer.trouble in ("rate_limit", "outage", "refused"):
            self._pacer.failed(started, answer.trouble == "rate_limit", answer.retry_after)
        else:
            self._pacer.answered()
        if answer.trouble == "overflow":
            with self._lock:  # half, since the limit lies somewhere below this prompt
                self._roomy_length = min(self._roomy_length, length / 2)
        return read_answer(answer, brief, base)

    def _account(self, answer: Answer) -> None:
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
