"""A YAML file within limits, read as fields that know their line.

Scalars stay text until the spec says what they are. That avoids YAML 1.1's traps: a dim named `NO`
is no boolean, and `1e-5` is a number.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from xeforge.errors import InputError, did_you_mean

MAX_NESTING = 20
MAX_VALUES = 50_000  # with every alias written out

_WORDS = {
    **dict.fromkeys(("", "~", "null", "none")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
}
_PLAIN_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|seq|map|python/tuple)")


@dataclass(frozen=True)
class Field:
    path: Path
    node: yaml.Node
    label: str  # how messages speak of it
    line: int

    def error(self, cause: str, mend: str) -> InputError:
        return InputError(self.path, cause, mend, self.line)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_empty(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and self.value() is None

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{self.label} must be a single value", "Remove the list or mapping.")
        return str(self.node.value).strip()

    def value(self) -> Any:
        """A number, boolean, None or string, or a tuple of such values."""
        if self.is_list:
            return tuple(item.value() for item in self.items())
        text = self.text()
        if text.lower() in _WORDS:
            quoted = getattr(self.node, "style", None)
            return text if quoted or text == "none" else _WORDS[text.lower()]  # "none" names a reduction
        return _number(text)

    def choice(self, choices: Collection[str], kind: str) -> str:
        word = self.text().lower().removeprefix("torch.")
        if word not in choices:
            raise self.error(f"'{self.text()}' is not a {kind}", did_you_mean(word, choices))
        return word

    def items(self) -> list["Field"]:
        if self.is_empty:
            return []
        if not self.is_list:
            raise self.error(f"{self.label} must be a list", "Write [a, b], or start each item with `- `.")
        label = f"an item of {self.label}"
        return [Field(self.path, node, label, node.start_mark.line + 1) for node in self.node.value]

    def mapping(self) -> dict[str, "Field"]:
        if self.is_empty:
            return {}
        if not self.is_mapping:
            raise self.error(f"{self.label} must be a mapping", "Write `name: value`, with the space.")
        merged: dict[str, Field] = {}
        own: dict[str, Field] = {}
        for key_node, node in self.node.value:
            line = key_node.start_mark.line + 1
            key = Field(self.path, key_node, "a key", line).text()
            field = Field(self.path, node, f"`{key}`", line)
            if key == "<<":
                for base in field.items() if field.is_list else [field]:
                    merged = base.mapping() | merged
            elif own.setdefault(key, field) is not field:
                raise field.error(f"`{key}` is given twice", "Remove or rename one of them.")
        return merged | own

    def keywords(self) -> dict[str, "Field"]:
        """A mapping whose keys are the format's own words, so their letter case is free."""
        fields: dict[str, Field] = {}
        for key, field in self.mapping().items():
            if fields.setdefault(key.lower(), field) is not field:
                raise field.error(f"`{key}` is given twice", "Remove or rename one of them.")
        return fields

    def record(self, keys: Collection[str]) -> dict[str, "Field"]:
        """The fields that have a value, of a mapping that may hold only these keys."""
        fields = self.keywords()
        for key, field in fields.items():
            if key not in keys:
                raise field.error(f"{field.label} is not a key of {self.label}", did_you_mean(key, keys))
        return {key: field for key, field in fields.items() if not field.is_empty}


def parse_document(path: Path, text: str) -> Field:
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        _check_limits(path, text)
        nodes = list(yaml.compose_all(text, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two from escapes such as \U
        raise _invalid(path, text, error) from None
    documents = [Field(path, node, "the spec", node.start_mark.line + 1) for node in nodes if node.value]
    if not documents:
        raise InputError(path, "the spec is empty", "Describe the inputs, or delete the file.")
    if len(documents) > 1:
        raise documents[1].error("the file holds several YAML documents", "Keep one spec in a file.")
    return documents[0]


def _invalid(path: Path, text: str, error: Exception) -> InputError:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    mends = {"\t": "Use spaces, not tabs.", "`": "Remove the Markdown marks."}
    culprit = text[mark.index : mark.index + 1] if mark else ""
    mend = mends.get(culprit, "Check the indentation, brackets and quotes there.")
    return InputError(path, f"it is not valid YAML ({problem})", mend, mark.line + 1 if mark else None)


@dataclass
class _Extent:
    anchor: str | None
    values: int = 1
    depth: int = 0


def _check_limits(path: Path, text: str) -> None:
    """Measure the document as if its aliases were written out, before anything is built from it."""
    anchored: dict[str | None, _Extent] = {}
    parents = [_Extent(None)]
    for event in yaml.parse(text, yaml.BaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else None
        tag = getattr(event, "tag", None)
        if tag and not _PLAIN_TAG.fullmatch(tag):
            raise InputError(path, f"the tag '{tag}' is not supported", "Write a plain value.", line)
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append(_Extent(event.anchor))
        elif isinstance(event, yaml.AliasEvent | yaml.ScalarEvent | yaml.CollectionEndEvent):
            if not isinstance(event, yaml.AliasEvent):
                done = _Extent(event.anchor) if isinstance(event, yaml.ScalarEvent) else parents.pop()
                anchored[done.anchor] = done
            elif event.anchor in anchored:
                done = anchored[event.anchor]
            else:
                cause = f"the alias *{event.anchor} is undefined or contains itself"
                raise InputError(path, cause, "Define it earlier, or quote the text.", line)
            parents[-1].values += done.values
            parents[-1].depth = max(parents[-1].depth, done.depth + 1)
        if len(parents) + parents[-1].depth > MAX_NESTING + 2:
            raise InputError(path, f"it nests deeper than {MAX_NESTING} levels", "Flatten it.", line)
        if parents[-1].values > MAX_VALUES:
            cause = f"it holds more than {MAX_VALUES} values once its aliases are written out"
            raise InputError(path, cause, "Use fewer entries or aliases.", line)


def _number(text: str) -> int | float | str:
    """The number that the text spells, or else the text."""
    spelling = re.sub(r"^([-+]?)\.(?=inf$|nan$)", r"\1", text.lower())
    for convert in (int, lambda digits: int(digits, 0), float):
        try:
            return convert(spelling) if len(text) <= 100 else text
        except ValueError:
            continue
    return text
