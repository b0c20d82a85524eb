"""Exchanges with a model, one JSON object a line: written by `--record`, and read by `--replay`."""

import json
import threading
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from xeforge.errors import UsageError
from xeforge.llm.answers import Answer
from xeforge.llm.brief import Brief
from xeforge.llm.keys import SHORTEST_KEY_IN_CODE, redact
from xeforge.llm.prompt import RULES, Sections
from xeforge.llm.records import Turn

FORMAT_VERSION = 1
_OPENING = b'{"version":'
_UNANSWERED = ("overflow", "rate_limit", "outage", "refused")  # these displace no earlier answer


@dataclass(frozen=True)
class Exchange:
    version: int
    kernel: str
    input_sha256: str
    task: str
    turn: Turn
    model: str
    instructions: str
    prompt: Sections
    answer: Answer


_EXCHANGE = TypeAdapter(Exchange)


class Recorder:
    """Adds to the file, so that a resumed run keeps what it had."""

    def __init__(self, path: Path, model: str) -> None:
        self._path, self._model = path, model
        self._lock = threading.Lock()
        if path.is_file():
            _exchanges(path, "--record")  # any other file is not ours to add to
        self._append(b"")

    def add(self, brief: Brief, turn: Turn, role: str, sections: Sections, answer: Answer) -> None:
        prompt = {name: redact(text, SHORTEST_KEY_IN_CODE) for name, text in sections.items()}
        place = (brief.kernel, brief.input_sha256, brief.stage.name, turn)
        exchange = Exchange(FORMAT_VERSION, *place, self._model, f"{role}\n\n{RULES}", prompt, answer)
        plain = _EXCHANGE.dump_python(exchange)
        self._append(json.dumps(plain, separators=(",", ":")).encode() + b"\n")

    def _append(self, line: bytes) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._lock, self._path.open("a+b") as file:
                if size := file.tell():
                    file.seek(size - 1)
                    line = line if file.read(1) == b"\n" else b"\n" + line  # a kill cut the last line short
                file.write(line)
        except OSError as error:
            mend = "Give --record another path."
            raise UsageError(f"{self._path}: it cannot be written ({error.strerror}). {mend}") from None


class Recording:
    """Finds an answer by the input's text, the task and the turn, since prompts differ between machines."""

    def __init__(self, path: Path) -> None:
        self._talks: dict[tuple[str, str, int], dict[str, dict[int, Exchange]]] = {}
        for each in _exchanges(path, "--replay"):
            by_name = self._talks.setdefault((each.input_sha256, each.task, each.turn.sample), {})
            if each.turn.repairs == 0:
                if each.answer.trouble in _UNANSWERED and each.kernel in by_name:
                    continue
                by_name.pop(each.kernel, None)  # asked again, so the earlier repairs were of another answer
            by_name.setdefault(each.kernel, {})[each.turn.repairs] = each

    def samples(self, brief: Brief) -> list[int]:
        return sorted(key[2] for key in self._talks if key[:2] == (brief.input_sha256, brief.stage.name))

    def find(self, brief: Brief, turn: Turn) -> Exchange | None:
        """The name only tells apart inputs of the same text, so a file may be moved or renamed."""
        by_name = self._talks.get((brief.input_sha256, brief.stage.name, turn.sample), {})
        return (by_name.get(brief.kernel) or next(reversed(by_name.values()), {})).get(turn.repairs)


def read_recording(path: Path, flag: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        mend = f"Check the path given to {flag}."
        raise UsageError(f"{path}: it cannot be read ({error.strerror}). {mend}") from None


def _exchanges(path: Path, flag: str) -> list[Exchange]:
    found = []
    for number, line in enumerate(read_recording(path, flag).splitlines(), 1):
        try:
            plain = json.loads(line)
            if plain["version"] > FORMAT_VERSION:
                raise UsageError(f"{path}: a newer xeforge recorded it. Upgrade xeforge.")
            found.append(_EXCHANGE.validate_python(plain))
        except (ValueError, LookupError, TypeError, ValidationError) as error:
            is_cut = isinstance(error, json.JSONDecodeError) and _OPENING.startswith(line[: len(_OPENING)])
            if line.strip() and not is_cut:
                mend = f"Give {flag} a file that --record wrote{', or a new one' * (flag == '--record')}."
                raise UsageError(f"{path}:{number}: this is no recorded exchange. {mend}") from None
    return found
