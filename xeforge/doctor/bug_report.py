"""The self-test's file. People will post it in public, so it holds nothing that is theirs."""

import contextlib
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from xeforge.doctor.findings import MODEL, Finding
from xeforge.errors import UsageError
from xeforge.runtime.sandbox import SECRET_NAME

FORMAT_VERSION = 1
_SHORTEST_SECRET = 6  # a shorter value is a switch, and would match innocent text
_LOGIN_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]+@")


def write_bug_report(path: Path, findings: Iterable[Finding]) -> None:
    version = "unknown"
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        version = importlib.metadata.version("xeforge")
    # The model's name and server are private, and no concern of the card's.
    shown = [replace(each, detail=_scrubbed(each.detail)) for each in findings if each.subject != MODEL]
    report = {
        "version": FORMAT_VERSION,
        "xeforge": version,
        "system": platform.platform(),
        "findings": [asdict(each) for each in shown],
    }
    try:
        path.write_text(json.dumps(report, indent=1) + "\n")
    except OSError as error:
        raise UsageError(
            f"{path}: it cannot be written ({error.strerror}). Run this in another folder."
        ) from None


def _scrubbed(text: str) -> str:
    secrets = [value for name, value in os.environ.items() if SECRET_NAME.search(name.upper())]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
    home = str(Path.home())
    return _LOGIN_IN_ADDRESS.sub("***@", text.replace(f"{home}/", "~/"))
