"""What an agent gets back. These fields are public: MCP clients and `--json` see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from xeforge.agent.tree import Tree, Trial
from xeforge.gate import Rejection


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    trial: int | None = None  # None: the submission gave no file to judge
    parent: int | None = None
    author: str = "agent"
    stage: str | None = None
    change: str | None = None
    leads: bool = False  # finalising would pick it
    check: str | None = None
    kind: str | None = None
    reason: str | None = None
    line: int | None = None
    evidence: str | None = None
    speedup: float | None = None  # over the input, measured
    estimated_speedup: float | None = None
    note: str | None = None

    def __str__(self) -> str:
        if self.check:
            return f"rejected at {self.check}: {self.reason}"
        figure = (
            f"{self.speedup:.2f}x the input, measured"
            if self.speedup
            else f"{self.estimated_speedup:.2f}x the input by estimate, not timed"
        )
        return "; ".join(filter(None, ["accepted", figure, "it leads" * self.leads, self.note]))


@dataclass(frozen=True)
class Finalised:
    status: str
    evidence: str | None
    speedup: float | None
    estimated_speedup: float | None
    uses_agents_change: bool
    note: str
    result: str  # the file's path
    report: str


def refused(rejection: Rejection) -> Verdict:
    return Verdict(
        False, check=rejection.check, kind=rejection.kind, reason=rejection.reason, line=rejection.line
    )


def verdict_of(trial: Trial, tree: Tree) -> Verdict:
    stored, is_measured = trial.candidate, trial.evidence == "measured"
    last = stored.changes[-1] if trial.number else None
    is_bold = not (is_measured or stored.certain or trial.rejection)
    return replace(
        refused(trial.rejection) if trial.rejection else Verdict(True),
        trial=trial.number,
        parent=trial.parent,
        author=trial.author,
        stage=last.stage if last else None,
        change=last.reason if last else None,
        leads=trial.number == tree.leader.number,
        evidence=trial.evidence,
        speedup=stored.speedup if trial.is_right and is_measured else None,
        estimated_speedup=stored.speedup if trial.is_right and not is_measured else None,
        note="only timing on the card could justify it, which `xeforge confirm` does" if is_bold else None,
    )


def tree_text(verdicts: list[Verdict]) -> str:
    def lines(verdict: Verdict, depth: int) -> Iterator[str]:
        margin, title = "  " * depth, f", {verdict.stage}: {verdict.change}" if verdict.stage else ""
        yield f"{margin}{verdict.trial} {verdict.author}{title}"
        yield f"{margin}  = {' '.join(str(verdict).split())}"
        for child in verdicts[1:]:
            if child.parent == verdict.trial:
                yield from lines(child, depth + 1)

    return "\n".join(lines(verdicts[0], 0))
