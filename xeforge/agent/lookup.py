"""The knowledge base, searched by words."""

import re

from xeforge.knowledge import Device, Entry, Knowledge

_MOST_ENTRIES = 8
_TITLE_WEIGHT = 3


def look_up(knowledge: Knowledge, device: Device | None, query: str) -> str:
    """An id gives its entry, other words the nearest entries, and no words a list of the ids."""
    entries = [
        each
        for each in (*knowledge.constraints, *knowledge.patterns)
        if device is None or each.devices.includes(device)
    ]
    scope = f"for the {device.title}" if device else "for any device"
    named = [each for each in entries if each.id == query.strip().casefold()]
    near = sorted((each for each in entries if _score(each, query)), key=lambda each: -_score(each, query))
    if found := named or near[:_MOST_ENTRIES]:
        texts = (f"{each.as_prompt()}\nTriton {each.triton}. Source: {each.source}" for each in found)
        return "\n\n".join([f"Entries {scope}:", *texts])
    topics = dict.fromkeys(topic for each in entries for topic in each.topics)
    lines = (
        f"- {topic}: {', '.join(each.id for each in entries if topic in each.topics)}" for topic in topics
    )
    opening = "Nothing matches. " if query.strip() else ""
    return "\n".join([f"{opening}The topics and ids {scope}:", *lines])


def _score(entry: Entry, query: str) -> int:
    wanted, title = _stems(query), _stems(" ".join([entry.id, *entry.topics]))
    return _TITLE_WEIGHT * len(wanted & title) + len(wanted & _stems(entry.as_prompt()))


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:7] for word in re.findall(r"[a-z0-9]{3,}", text.casefold())}
