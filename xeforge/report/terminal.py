"""Plain lines for a terminal or a CI log."""

import statistics
from collections import Counter
from collections.abc import Sequence

from xeforge.pipeline.checking import Verdict
from xeforge.pipeline.results import Row
from xeforge.runtime.lab import Target

_MEANS = {
    "speedup": "measured over the inputs",
    "speedup_vs_eager": "measured over eager PyTorch",
    "speedup_vs_compile": "measured over torch.compile",
    "estimated_speedup": "estimated over the inputs",
}


def opening(target: Target, count: int) -> str:
    how = (
        "measuring on it"
        if target.present
        else "checking on Triton's interpreter, since that card is not here"
    )
    return f"Porting {count} kernel{'s' * (count != 1)} for the {target.device.title}, {how}."


def progress(row: Row, place: int, count: int, resumed: bool) -> str:
    gain = f" {row.speedup:.2f}x" if row.speedup else ""
    estimate = f", estimated {row.estimated_speedup:.2f}x" if row.estimated_speedup else ""
    line = f"[{place}/{count}] {row.kernel}: {row.status}{gain}{estimate}"
    line += " (resumed)" if resumed else f" ({row.seconds:.0f} s)"
    return _printable(line) + (f"\n    {_printable(row.note)}" if row.note else "")


def summary(rows: Sequence[Row]) -> str:
    lines = [
        ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items()) + "."
    ]
    for column, meaning in _MEANS.items():
        if values := [value for row in rows if (value := getattr(row, column))]:
            lines.append(
                f"Geometric mean of {len(values)}, {meaning}: {statistics.geometric_mean(values):.2f}x"
            )
    if calls := sum(row.model_calls for row in rows):
        costs = [row.cost_usd for row in rows if row.cost_usd is not None]
        price = f"${sum(costs):.4f}" if costs else "price unknown"
        lines.append(f"Model: {calls} calls, {sum(row.model_tokens for row in rows)} tokens, {price}")
    return "\n".join(lines)


def verdict_text(verdict: Verdict) -> str:
    if not verdict.accepted:
        return _printable(f"Rejected at {verdict.check}: {verdict.reason}")
    speed = f"{verdict.speedup:.2f}x faster" if verdict.speedup else "speed not measured"
    return f"Accepted: largest error {verdict.max_error:.2g}, {speed}."


def _printable(text: str) -> str:
    """Names and messages come from users' files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
