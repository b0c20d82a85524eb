"""Why a candidate was refused, with the detail that it takes to repair it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from xeforge.errors import XeforgeError

Check = Literal["compile", "structure", "numerics", "speed"]


@dataclass(frozen=True)
class Rejection:
    check: Check
    kind: str  # a stable word for the fault; docs/gate.md lists them
    detail: str
    line: int | None = None
    case: str | None = None

    @property
    def reason(self) -> str:
        place = f" (line {self.line})" if self.line else ""
        return f"{self.detail}{place}{f'; case: {self.case}' if self.case else ''}"

    def __str__(self) -> str:
        return f"{self.check}: {self.reason}"


class RejectedError(XeforgeError):
    def __init__(self, rejection: Rejection) -> None:
        super().__init__(str(rejection))
        self.rejection = rejection


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def reject(
    check: Check, kind: str, detail: str, line: int | None = None, case: object = None
) -> RejectedError:
    return RejectedError(Rejection(check, kind, detail, line, None if case is None else str(case)))
