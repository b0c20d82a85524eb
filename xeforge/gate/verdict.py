"""Why a candidate was refused, with the detail that it takes to repair it."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from xeforge.errors import XeforgeError
from xeforge.runtime.worker import WorkerError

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


@contextlib.contextmanager
def as_rejection(check: Check, case: object) -> Iterator[None]:
    """A fault in a worker costs the candidate, and nothing else."""
    try:
        yield
    except WorkerError as error:
        fault = error.fault
        by_kind: dict[str, Check] = {"build": "compile", "interface": "structure", "tampering": "structure"}
        raise reject(by_kind.get(fault.kind, check), fault.kind, fault.message, fault.line, case) from None
