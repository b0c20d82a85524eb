"""Stages, and the entries that their topics select: constraints and patterns."""

import re
from typing import Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import Field, PositiveInt, field_validator, model_validator

from xeforge.errors import UsageError
from xeforge.knowledge.checks import Check, Level
from xeforge.knowledge.device import Device, Scope
from xeforge.knowledge.record import Name, Record, Text


class Stage(Record):
    number: PositiveInt
    name: Name
    aliases: tuple[Name, ...] = ()
    purpose: Text
    instruction: Text
    topics: tuple[Name, ...] = ()
    source_rules: tuple[Name, ...] = ()
    graph_rules: tuple[Name, ...] = ()


class Entry(Record):
    id: Name
    topics: tuple[Name, ...] = ()
    devices: Scope = Scope()
    triton: str = ">=3.6"
    text: Text
    source: Text

    @field_validator("triton")
    @classmethod
    def _validate_range(cls, versions: str) -> str:
        try:
            bounds = [specifier.version.removesuffix(".*") for specifier in SpecifierSet(versions)]
            # A range that holds any release holds one of its bounds, or lies just beside one.
            samples = ["0", *bounds, *(f"{bound}.0.0.1" for bound in bounds)]
            if any(SpecifierSet(versions).filter(samples)):
                return versions
        except (InvalidSpecifier, ValueError):
            pass
        raise ValueError(f"'{versions}' is no range of releases. Write it like '>=3.6,<3.9'.")

    def applies(self, device: Device, triton_version: str) -> bool:
        return self.devices.includes(device) and _release(triton_version) in SpecifierSet(self.triton)

    def as_prompt(self) -> str:
        return f"[{self.id}] {self.text}"


class Constraint(Entry):
    """Something that a kernel must respect. The prompt, the gate and lint each use it if it says so."""

    mend: Text
    check: Check | None = None
    lint: Level | None = None  # how `xeforge lint` reports it

    @model_validator(mode="after")
    def _validate_use(self) -> Self:
        if not (self.topics or self.check or self.lint):
            raise ValueError("nothing would use it. Give it topics, a check or a lint level.")
        return self

    def as_prompt(self) -> str:
        return f"{super().as_prompt()} {self.mend}"


class Pattern(Entry):
    """A change that tends to pay."""

    topics: tuple[Name, ...] = Field(min_length=1)
    favoured_on: Scope | None = None  # where it is worth taking without a measurement
    inputs: tuple[tuple[PositiveInt, ...], ...]  # shapes of the tensors that the example's `run` takes
    dtype: Name = "float32"
    example: str  # a diff: each line starts with '-' (before only), '+' (after only) or '|' (both)

    @model_validator(mode="after")
    def _validate_example(self) -> Self:
        for line in self.example.splitlines():
            if not re.match(r"[-+|]( |$)", line):
                raise ValueError(
                    f"the example's line '{line}' has no mark. Start it with '- ', '+ ' or '| '."
                )
        if self.before == self.after:
            raise ValueError("the example changes nothing. Mark the changed lines with '-' and '+'.")
        return self

    @property
    def before(self) -> str:
        return self._program(without="+")

    @property
    def after(self) -> str:
        return self._program(without="-")

    def _program(self, without: str) -> str:
        lines = [line[2:] for line in self.example.splitlines() if line[0] != without]
        return "\n".join(["import torch", "import triton", "import triton.language as tl", *lines, ""])

    def as_prompt(self) -> str:
        """The text, then the changed lines, each run of them after one line of context."""
        lines = self.example.splitlines()
        shown = [
            line.replace("|", " ", 1) if line[0] == "|" else line
            for line, following in zip(lines, [*lines[1:], "|"], strict=True)
            if line[2:] and (line[0] != "|" or following[0] != "|")
        ]
        return "\n".join([super().as_prompt(), "```diff", *shown, "```"])


def _release(triton_version: str) -> str:
    """The release number alone: a build such as 3.7.0+git1a2b or 3.7.0rc1 behaves like its release."""
    if match := re.match(r"\d+(\.\d+)*", triton_version):
        return match[0]
    raise UsageError(f"'{triton_version}' is no Triton version. Give one such as 3.6.0.")
