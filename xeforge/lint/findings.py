"""Hazards become findings: the knowledge base says which matter on a device, how much, and why."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from xeforge.knowledge import Constraint, Device, Knowledge
from xeforge.knowledge.checks import Level
from xeforge.lint import arithmetic, host, memory
from xeforge.lint.launches import broken_limits
from xeforge.lint.places import LINE_END, parsed, start_of
from xeforge.rewrites.portable import FINDERS, mended
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source.file import SourceFile

NEWEST_TRITON = "3.9"  # what it accepts, every supported release does

_WITHOUT_MENDS = (
    memory.unmasked_stores,
    memory.wrapping_offsets,
    memory.risky_descriptors,
    arithmetic.ieee_dots,
    arithmetic.narrow_atomics,
    host.process_settings,
)
_NOTES = (memory.narrow_offsets, host.uncapped_blocks, host.tiles_without_a_floor, host.assumed_strides)
_RELEVANT = re.compile("torch|triton|cuda|xpu", re.IGNORECASE)
_IGNORE = re.compile(r"#\s*xeforge:\s*ignore(?:\[([^\]]*)\])?")


@dataclass(frozen=True, order=True)
class Finding:
    line: int
    column: int  # from 1, in characters
    rule: str
    severity: Level
    reason: str
    fix: str
    fixable: bool = False  # by `fix_source`

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason} {self.fix} [{self.rule}]"


def lint_source(
    source: str, device: Device, knowledge: Knowledge, notes: bool = False
) -> tuple[Finding, ...]:
    """In the order of the text. `notes` adds what is a hazard only at some sizes."""
    if failure := _syntax_error(source):
        return (invalid(knowledge, *failure),)
    if not _RELEVANT.search(source):
        return ()
    rules = _Rules(device, knowledge, notes)
    try:
        file = SourceFile(source)
        finders = (*FINDERS, *_WITHOUT_MENDS, *(_NOTES if notes else ()))
        hazards = [hazard for finder in finders for hazard in finder(file)]
        hazards += broken_limits(file, device, list(rules.binding.values()))
        findings = [rules.finding(file, hazard) for hazard in hazards if rules.reports(file, hazard)]
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
        cause = "It is nested too deeply." if isinstance(error, RecursionError) else "LibCST cannot parse it."
        return (invalid(knowledge, cause, getattr(error, "raw_line", 1)),)
    return tuple(
        sorted({(each.line, each.column, each.rule, each.reason): each for each in findings}.values())
    )


def fix_source(source: str, device: Device, knowledge: Knowledge) -> str:
    """With each fixable finding mended. The source must be valid Python."""
    rules = _Rules(device, knowledge, notes=False)
    return mended(source, lambda file, hazard: hazard.keeps_results and rules.reports(file, hazard))[0]


def invalid(knowledge: Knowledge, cause: str, line: int = 1) -> Finding:
    [rule] = (each for each in knowledge.constraints if each.id == "invalid-python")
    return Finding(max(line, 1), 1, rule.id, rule.lint or "error", f"{cause} {rule.text}", rule.mend)


def _syntax_error(source: str) -> tuple[str, int] | None:
    try:
        parsed(source)
    except SyntaxError as error:
        return f"It is not valid Python: {error.msg}.", error.lineno or 1
    except (ValueError, RecursionError, MemoryError) as error:
        return f"Python cannot parse it: {error or 'it is nested too deeply'}.", 1
    return None


class _Rules:
    def __init__(self, device: Device, knowledge: Knowledge, notes: bool) -> None:
        self.vendor = device.vendor
        self.binding: dict[str, Constraint] = {
            each.id: each
            for each in knowledge.constraints
            if each.lint and (notes or each.lint != "note") and each.applies(device, NEWEST_TRITON)
        }

    def reports(self, file: SourceFile, hazard: Hazard) -> bool:
        if hazard.rule not in self.binding or self.vendor in hazard.works_on:
            return False
        return not any(
            not named or hazard.rule in re.split(r"[\s,]+", named) for named in _ignored(file, hazard.node)
        )

    def finding(self, file: SourceFile, hazard: Hazard) -> Finding:
        rule, place = self.binding[hazard.rule], start_of(file, hazard.node)
        fixable = hazard.mend is not None and hazard.keeps_results
        reason = f"{hazard.cause} {rule.text}"
        return Finding(*place, rule.id, rule.lint or "note", reason, rule.mend, fixable)


def _ignored(file: SourceFile, node: cst.CSTNode) -> Iterator[str]:
    """The rules that each `# xeforge: ignore[...]` on a node's first line names; none stands for all."""
    if _IGNORE.search(file.source):
        line = LINE_END.split(file.source)[start_of(file, node)[0] - 1]
        yield from _IGNORE.findall(line)
