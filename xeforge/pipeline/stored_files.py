"""What the files in a run folder share: a version, and a backup when one has to make way."""

import itertools
import json
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from xeforge.errors import UsageError

Stored = TypeVar("Stored")


def read_versioned(path: Path, adapter: TypeAdapter[Stored], newest: int) -> Stored | None:
    """None if the file is missing or damaged."""
    try:
        text = path.read_bytes()
        if json.loads(text)["version"] > newest:
            raise UsageError(f"{path}: a newer xeforge wrote it. Upgrade, or choose another --out.")
        return adapter.validate_json(text)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def set_aside(path: Path) -> None:
    if path.exists():
        backups = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
        path.rename(next(backup for backup in backups if not backup.exists()))
