"""Errors that users see. Each names the cause and the mend, and the file where there is one."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class XeforgeError(Exception):
    """The base of every error that xeforge raises on purpose."""


class UsageError(XeforgeError):
    """The call itself is wrong, so no kernel can be ported: a bad flag, path, key or knowledge file."""


class InputError(XeforgeError):
    """One input cannot be used. In a batch it costs that kernel alone."""

    def __init__(self, path: Path | str, cause: str, mend: str, line: int | None = None) -> None:
        place = f"{path}:{line}" if line else str(path)
        super().__init__(f"{place}: {cause.rstrip('.')}. {mend}")
        self.path, self.cause, self.mend, self.line = Path(path), cause, mend, line


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them all when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}."
