"""A proposer that answers from a recording, with no model and no network."""

import contextlib
from dataclasses import replace
from pathlib import Path

from xeforge.llm.answers import Answer
from xeforge.llm.brief import Brief
from xeforge.llm.edits import EditError, apply_change, has_edits
from xeforge.llm.reading import read_answer
from xeforge.llm.recording import Recording
from xeforge.llm.records import Attempt, Turn, Usage


class Replay:
    def __init__(self, path: Path) -> None:
        self._recording = Recording(path)

    def samples(self, brief: Brief) -> list[int]:
        return self._recording.samples(brief) or [0]

    def attempt(self, brief: Brief, base: str, turn: Turn) -> Attempt:
        """Other timings keep other rules, so `base` may differ from the code that the model was shown.

        Edits that fit `base` go there. Any other answer gives the file that it gave when it was recorded.
        """
        exchange = self._recording.find(brief, turn)
        if exchange is None:
            failure = None if turn.repairs else "The recording has no answer for this input and stage."
            return Attempt(None, failure, Usage())
        answer, shown = replace(exchange.answer, usage=Usage(replayed=1)), exchange.prompt.get("code", "")
        if shown == base.rstrip() or _fits(answer, base):
            return read_answer(answer, brief, base)
        return replace(read_answer(answer, brief, f"{shown}\n"), stands_alone=True)


def _fits(answer: Answer, base: str) -> bool:
    change = answer.fields.get("change", "")
    with contextlib.suppress(EditError):
        return has_edits(change) and apply_change(base, change) is not None
    return False
