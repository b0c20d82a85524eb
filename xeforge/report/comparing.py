"""One run against an earlier one. An estimate is never compared with a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xeforge.pipeline.results import Row
from xeforge.report.figures import counted, three_digits
from xeforge.report.table import cell

NOISE = 1.05  # times from different days differ more than those within one race

Kind = Literal["regression", "improvement", "not compared"]

_STANDING = {"failed": 0, "unverified": 1}
_VERIFIED = 2


@dataclass(frozen=True)
class Difference:
    kernel: str
    kind: Kind
    text: str


@dataclass(frozen=True)
class Comparison:
    against: str
    differences: tuple[Difference, ...]  # regressions first
    level: int  # kernels that are as they were

    @property
    def regressions(self) -> tuple[Difference, ...]:
        return tuple(each for each in self.differences if each.kind == "regression")

    def __str__(self) -> str:
        kinds = [each.kind for each in self.differences]
        parts = [counted(kinds.count(kind), kind) for kind in ("regression", "improvement")]
        return ", ".join([*parts, f"{self.level} level", f"{kinds.count('not compared')} not compared"])


def compare(rows: Sequence[Row], earlier: Sequence[Row], against: str) -> Comparison:
    left = {cell(row.kernel): row for row in earlier}
    found = [_difference(row, left.pop(cell(row.kernel), None)) for row in rows]
    gone = [Difference(row.kernel, "not compared", "only in the earlier run") for row in left.values()]
    order = ("regression", "improvement", "not compared")
    differences = sorted([*filter(None, found), *gone], key=lambda each: order.index(each.kind))
    return Comparison(against, tuple(differences), found.count(None))


def _difference(new: Row, old: Row | None) -> Difference | None:
    if old is None:
        return Difference(new.kernel, "not compared", "only in this run")
    if old.device != new.device:
        return Difference(new.kernel, "not compared", f"it was ported for {old.device}")
    was, now = (_STANDING.get(row.status, _VERIFIED) for row in (old, new))
    if was != now:
        kind: Kind = "regression" if now < was else "improvement"
        return Difference(new.kernel, kind, f"it was {old.status}, and is {new.status}")
    if old.evidence != new.evidence:
        text = f"it was {old.evidence or 'not run'}, and is {new.evidence or 'not run'}"
        return Difference(new.kernel, "not compared", text)
    if old.ported_ms and new.ported_ms:
        gain = old.ported_ms / new.ported_ms
        text = f"measured time went from {three_digits(old.ported_ms)} to {three_digits(new.ported_ms)} ms"
    elif old.estimated_speedup and new.estimated_speedup:
        gain = new.estimated_speedup / old.estimated_speedup
        text = f"the estimate went from ~{old.estimated_speedup:.2f}x to ~{new.estimated_speedup:.2f}x"
    else:
        return None
    if 1 / NOISE <= gain <= NOISE:
        return None
    return Difference(new.kernel, "regression" if gain < 1 else "improvement", text)
