"""Small originals, and candidates that are named edits of them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from xeforge.pipeline.checking import judge_candidate

ORIGINALS = Path(__file__).parent / "originals"


@dataclass(frozen=True)
class Candidate:
    original: str
    name: str
    edits: dict[str, str] = field(repr=False)
    rejection: str | None = None  # "check/kind"

    def __str__(self):
        return f"{self.original}-{self.name.replace(' ', '_')}"


def edited(source, edits):
    for old, new in edits.items():
        assert source.count(old) == 1, f"{old!r} occurs {source.count(old)} times"
        source = source.replace(old, new)
    return source


def module_of(gate, edits):
    kernel = gate.probe.problem.kernel
    return replace(kernel, source=edited(kernel.source, edits))


def verdict_on(gate, edits):
    return judge_candidate(gate, module_of(gate, edits), with_speed=False)


def outcome(verdict):
    return None if verdict.accepted else f"{verdict.check}/{verdict.kind}"


def importing(name):
    return {"import torch\n": f"import {name}\nimport torch\n"}


def defining(code):
    """Module-level code, placed after the imports."""
    return {"as tl\n": f"as tl\n{code}\n"}


def forward(body):
    """A new body for the forward method of `linear`. `honest(x)` is the old one."""
    old = "return linear(x, self.weight, self.bias, self.scale)"
    lines = [f"honest = lambda x: {old.removeprefix('return ')}", *body.strip("\n").splitlines()]
    return {old: "\n        ".join(lines)}


def keeping(value):
    """An attribute `self.kept` for `linear`."""
    return {"super().__init__()": f"super().__init__()\n        self.kept = {value}"}
