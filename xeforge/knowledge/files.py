"""One YAML file to validated records."""

from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from xeforge.errors import UsageError
from xeforge.knowledge.record import Record, require_known

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 16

R = TypeVar("R", bound=Record)
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_records(path: Path, model: type[R], list_key: str | None) -> list[R]:
    """The records listed under `list_key`; without one, the whole file is one record."""
    try:
        document = _read_document(path)
        if list_key is None:
            return [_validate(model, document, "")]
        for key in document:
            require_known("key", key, ["version", list_key])
        items = document.get(list_key)
        if not isinstance(items, list):
            raise ValueError(
                f"it has no list of {list_key}. Put them under '{list_key}:', each after a dash."
            )
        return [_validate(model, item, _label(item, index)) for index, item in enumerate(items, 1)]
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Make it a readable file, or remove it.") from None
    except yaml.YAMLError as error:
        detail = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UsageError(f"{path}: it is not valid YAML ({detail}). Mend the syntax there.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


def _read_document(path: Path) -> dict[Any, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES} bytes. Split it into several files.")
    content = path.read_bytes()
    _screen(content)
    document = yaml.load(content, _Loader)
    if not isinstance(document, dict) or "version" not in document:
        raise ValueError(f"it gives no format version. Start it with 'version: {FORMAT_VERSION}'.")
    version = document.pop("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, but this xeforge reads {FORMAT_VERSION}. Upgrade xeforge."
        )
    if version != FORMAT_VERSION:
        raise ValueError(f"{version!r} is no format version. Write 'version: {FORMAT_VERSION}'.")
    return document


def _screen(content: bytes) -> None:
    """Refuse what YAML allows but would lose a value or take unbounded time to expand."""
    nesting: list[list[str | None] | None] = []  # the keys and values so far of each open mapping
    for event in yaml.parse(content, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            raise ValueError(f"line {line} has a YAML alias. Write the value out.")
        if isinstance(event, yaml.NodeEvent) and nesting and (mapping := nesting[-1]) is not None:
            word = event.value if isinstance(event, yaml.ScalarEvent) else None
            if word is not None and len(mapping) % 2 == 0 and word in mapping[::2]:
                raise ValueError(f"line {line} repeats the key '{word}'. Keep one.")
            mapping.append(word)
        if isinstance(event, yaml.CollectionStartEvent):
            nesting.append([] if isinstance(event, yaml.MappingStartEvent) else None)
            if len(nesting) > MAX_DEPTH:
                raise ValueError(f"line {line} is nested more than {MAX_DEPTH} deep. Flatten it.")
        elif isinstance(event, yaml.CollectionEndEvent):
            nesting.pop()


def _label(item: object, index: int) -> str:
    return f"entry '{item['id']}'" if isinstance(item, dict) and "id" in item else f"entry {index}"


def _validate(model: type[R], data: object, label: str) -> R:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "value_error":
            problem = first["msg"].removeprefix("Value error, ")
        elif first["type"] == "missing":
            problem = "this key is missing. Add it."
        else:
            problem = f"{first['msg']}, but it is {first['input']!r:.60}. Correct the value."
        place = [part for part in (label, ".".join(map(str, first["loc"]))) if part]
        raise ValueError(": ".join([*place, problem])) from None
