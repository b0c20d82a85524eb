"""Draws the README's chart from the measured suite in reports/.

python benchmarks/chart.py
"""

import csv
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

REPORTS = Path(__file__).parents[1] / "reports"
FAMILIES = {"gemm": "GEMM chains", "conv": "convolutions", "conv-transpose": "transposed convolutions"}
PEERS = {"original": "the input kernels", "compile": "torch.compile", "best_pytorch": "the best PyTorch"}

WIDTH, LEFT, RIGHT, ROW = 820, 205, 620, 30
# The picture has no background, so each colour must read on both white and near-black.
INK, DOT, RING = "#78828e", "#2f81f7", "#c77700"


def speedups(family: str, peer: str) -> list[tuple[float, bool]]:
    """Each kernel's speedup, and whether algebra shrank its problem."""
    with (REPORTS / "suite-h100.csv").open(newline="", encoding="utf-8") as text:
        rows = [row for row in csv.DictReader(text) if row["family"] == family]
    return [(float(row[f"{peer}_ms"]) / float(row["ported_ms"]), row["algebraic"] == "true") for row in rows]


def label(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}" {style}>{text}</text>'


def mark(x: float, y: float, is_algebraic: bool) -> str:
    paint = (
        f'fill="none" stroke="{RING}" stroke-width="1.5"' if is_algebraic else f'fill="{DOT}" opacity=".75"'
    )
    return f'<circle cx="{x:.1f}" cy="{y}" r="4" {paint}/>'


def shapes(height: int) -> Iterator[str]:
    found = {(family, peer): speedups(family, peer) for family in FAMILIES for peer in PEERS}
    powers = [math.log2(value) for row in found.values() for value, _ in row]
    low, high, bold = min(*powers, 0) - 0.3, max(powers) + 0.3, 'font-weight="600"'

    def place(value: float) -> float:
        return LEFT + (math.log2(value) - low) / (high - low) * (RIGHT - LEFT)

    yield label(8, 14, "Measured speedup on an NVIDIA H100, in 16 bits", style=f'{bold} font-size="15"')
    yield label(WIDTH - 8, 14, "Geometric mean", "end", bold)
    yield label(RIGHT + 70, 44, "all", "end") + label(WIDTH - 8, 44, "without algebra", "end")
    for power in range(math.ceil(low), math.floor(high) + 1):
        x, opacity = place(2**power), 0.9 if power == 0 else 0.2
        yield f'<path d="M{x:.1f} 58V{height - 58}" stroke="{INK}" opacity="{opacity}"/>'
        yield label(x, height - 46, f"{2**power:g}x", "middle")
    y = 44
    for family, title in FAMILIES.items():
        yield label(8, y, f"{len(found[family, 'original'])} {title}", style=bold)
        for peer, name in PEERS.items():
            y, row = y + ROW, found[family, peer]
            yield label(8, y, f"over {name}")
            for number, (value, is_algebraic) in enumerate(sorted(row)):
                yield mark(place(value), y + (number % 3 - 1) * 5, is_algebraic)
            plain = [value for value, is_algebraic in row if not is_algebraic]
            for x, values in ((RIGHT + 70, [value for value, _ in row]), (WIDTH - 8, plain)):
                yield label(x, y, f"{statistics.geometric_mean(values):.2f}x", "end", f'{bold} fill="{DOT}"')
        y += ROW + 6
    yield mark(LEFT + 4, height - 16, False) + label(LEFT + 16, height - 16, "a kernel")
    yield mark(LEFT + 104, height - 16, True) + label(
        LEFT + 116, height - 16, "one where algebra removed work"
    )


def chart() -> str:
    height = len(FAMILIES) * ((len(PEERS) + 1) * ROW + 6) + 86
    font = 'font-family="system-ui, -apple-system, Segoe UI, sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" fill="{INK}" {font}>'
    return "\n".join([opening, *shapes(height), "</svg>\n"])


if __name__ == "__main__":
    (REPORTS / "speedups-h100.svg").write_text(chart(), encoding="utf-8")
