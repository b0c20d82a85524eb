"""The totals and the wording that every report shares."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.pipeline.results import Evidence, Row

_MEANS: dict[str, tuple[Evidence, str]] = {
    "speedup": ("measured", "the inputs"),
    "speedup_vs_eager": ("measured", "eager PyTorch"),
    "speedup_vs_compile": ("measured", "torch.compile"),
    "estimated_speedup": ("estimated", "the inputs"),
}


@dataclass(frozen=True)
class Column:
    field: str
    title: str

    @property
    def evidence(self) -> Evidence:
        return "estimated" if self.field == "estimated_speedup" else "measured"

    @property
    def is_time(self) -> bool:
        return self.field.endswith("_ms")

    def value(self, row: Row) -> float | None:
        value: float | None = getattr(row, self.field)
        return value

    def text(self, row: Row) -> str:
        value = self.value(row)
        if value is None:
            return ""
        return three_digits(value) if self.is_time else ratio(value, self.evidence)


_COLUMNS = (
    Column("speedup", "Speedup"),
    Column("speedup_vs_eager", "Over eager"),
    Column("speedup_vs_compile", "Over torch.compile"),
    Column("original_ms", "Input, ms"),
    Column("ported_ms", "Result, ms"),
    Column("estimated_speedup", "Estimate"),
)


@dataclass(frozen=True)
class Mean:
    field: str
    evidence: Evidence
    over: str
    count: int
    value: float

    def __str__(self) -> str:
        figure = ratio(self.value, self.evidence)
        return f"Geometric mean of {self.count}, {self.evidence} over {self.over}: {figure}"


def columns(rows: Sequence[Row]) -> list[Column]:
    """The figures that at least one row has."""
    return [column for column in _COLUMNS if any(column.value(row) is not None for row in rows)]


def means(rows: Sequence[Row]) -> list[Mean]:
    return [
        Mean(field, evidence, over, len(values), statistics.geometric_mean(values))
        for field, (evidence, over) in _MEANS.items()
        if (values := [value for row in rows if (value := getattr(row, field))])
    ]


def ratio(value: float, evidence: Evidence | None) -> str:
    """An estimate has its own mark."""
    return f"{value:.2f}x" if evidence == "measured" else f"~{three_digits(value)}x"


def three_digits(value: float) -> str:
    return f"{value:#.3g}" if value < 99.95 else f"{value:.0f}"


def statuses(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common()) or "No kernels"


def model_use(rows: Sequence[Row]) -> str | None:
    calls = sum(row.model_calls for row in rows)
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    price = f"${sum(costs):.4f}" if costs else "price unknown"
    return f"Model: {calls} calls, {sum(row.model_tokens for row in rows)} tokens, {price}" if calls else None


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def printable(text: object) -> str:
    """Names and messages come from users' files and from models, and must not steer whatever shows them."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def busy_share(held_seconds: float, seconds: float, cards: int) -> str:
    share = held_seconds / seconds / cards
    return f"Timing and full-size checks held {counted(cards, 'GPU')} for {share:.0%} of the run."
