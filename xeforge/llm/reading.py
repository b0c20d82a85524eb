"""From an answer to a proposal."""

import re

from xeforge.llm.answers import Answer
from xeforge.llm.brief import Brief
from xeforge.llm.edits import EditError, apply_change
from xeforge.llm.records import Attempt
from xeforge.proposal import Proposal

_LONGEST_REASON = 400


def read_answer(answer: Answer, brief: Brief, base: str) -> Attempt:
    """`base` is the text that the answer's edits were meant for."""
    if answer.trouble:
        return Attempt(None, answer.failure, answer.usage, answer.trouble in ("truncated", "empty"))
    try:
        source = apply_change(base, answer.fields.get("change", ""), *brief.entry_points)
    except EditError as error:
        return Attempt(None, str(error), answer.usage, repairable=True)
    if source is None or source.strip() == brief.source.strip():
        return Attempt(None, None, answer.usage)
    if source.strip() == base.strip():
        return Attempt(None, "The reply left the rejected code as it was.", answer.usage, repairable=True)
    cited = set(re.findall(r"[\w-]+", answer.fields.get("knowledge_ids", "")))
    knowledge = tuple(entry.id for entry in brief.entries if entry.id in cited)
    reason = one_line(answer.fields.get("reason", "")) or "The model gave no reason for this change."
    return Attempt(Proposal(source, reason, knowledge, certain=False), None, answer.usage)


def one_line(reason: str) -> str:
    """Someone else's words, fit for a file's header."""
    words = "".join(letter if letter.isprintable() else " " for letter in reason).split()
    return " ".join(words)[:_LONGEST_REASON]
