"""Reports as text for people, as JSON, and as SARIF 2.1.0 for code-scanning services."""

import dataclasses
import json
import os
import urllib.parse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from xeforge.knowledge import Device, Knowledge
from xeforge.lint.files import Report

JSON_VERSION = 1


def as_text(reports: Sequence[Report], device: Device) -> str:
    """A rule's reason and fix are given in full once a file: a test may name its device fifty times."""
    lines = []
    for report in reports:
        lines += [f"{report.path}: fixed"] if report.fixed else []
        explained = set()
        for each in report.findings:
            mark = " [*]" if each.fixable else ""
            lines.append(
                f"{report.path}:{each.line}:{each.column}: {each.severity} {each.rule}{mark}: {each.reason}"
            )
            lines += [] if each.rule in explained else [f"    fix: {each.fix}"]
            explained.add(each.rule)
    findings = [each for report in reports for each in report.findings]
    counts = Counter(each.severity for each in findings)
    found = ", ".join(_count(counts[level], level) for level in ("error", "warning", "note") if counts[level])
    summary = f"{found or 'No findings'} in {_count(len(reports), 'file')}, for the {device.title}."
    if fixable := sum(each.fixable for each in findings):
        summary += f" --fix mends {fixable}, marked [*]."
    return "\n".join(map(_printable, [*lines, summary]))


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def _printable(line: str) -> str:
    """A file's name or text must not reach the terminal as control codes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def as_json(reports: Sequence[Report], device: Device) -> str:
    document = {
        "version": JSON_VERSION,
        "device": device.name,
        "files": len(reports),
        "fixed": [str(report.path) for report in reports if report.fixed],
        "findings": [
            {"path": str(report.path), **dataclasses.asdict(each)}
            for report in reports
            for each in report.findings
        ],
    }
    return json.dumps(document, indent=2)


def as_sarif(reports: Sequence[Report], knowledge: Knowledge) -> str:
    found = {each.rule: each for report in reports for each in report.findings}
    texts = {each.id: each.text for each in knowledge.constraints}
    rules = [
        {
            "id": rule,
            "shortDescription": {"text": rule.replace("-", " ")},
            "fullDescription": {"text": texts.get(rule, example.reason)},
            "help": {"text": example.fix},
            "defaultConfiguration": {"level": example.severity},
        }
        for rule, example in found.items()
    ]
    results = [
        {
            "ruleId": each.rule,
            "ruleIndex": list(found).index(each.rule),
            "level": each.severity,
            "message": {"text": f"{each.reason} {each.fix}"},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": _uri(report.path)},
                        "region": {"startLine": each.line, "startColumn": each.column},
                    }
                }
            ],
            "properties": {"fixable": each.fixable},
        }
        for report in reports
        for each in report.findings
    ]
    run = {
        "tool": {"driver": {"name": "xeforge", "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _uri(path: Path) -> str:
    """Relative where it can be, as services match it against the repository."""
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return urllib.parse.quote(os.fsencode(path.relative_to(Path.cwd()) if path.is_absolute() else path))
