"""report.html, and a result's view in a notebook. Both hold all that they need, and request nothing."""

import base64
import functools
import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2

from xeforge.pipeline.results import Outcome, Row
from xeforge.report import figures, roofline
from xeforge.report.comparing import Comparison

_LONGEST_DIFF = 500  # lines
_MARKS = {"+": "added", "-": "removed", "@": "place"}
_FACT_TITLES = {
    "largest_block": "Largest block",
    "spill_bytes": "Spills, bytes",
    "shared_bytes": "Shared memory, bytes",
    "dpas": "DPAS",
    "block_loads": "2D block loads",
    "grf_mode": "GRF mode",
}


@dataclass(frozen=True)
class Overview:
    """What the top of the page needs from every kernel. The rest is read one kernel at a time."""

    rows: list[Row]
    moves: list[roofline.Move]
    titles: dict[str, str]  # of devices, by name

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Overview":
        overview = cls([], [], {})
        for place, outcome in enumerate(outcomes):
            overview.rows.append(outcome.row)
            overview.moves.extend(filter(None, [roofline.move_of(place, outcome)]))
            if title := outcome.account.device_title:
                overview.titles[outcome.row.device] = title
        return overview


def page_parts(
    overview: Overview, outcomes: Iterable[Outcome], comparison: Comparison | None
) -> Iterator[str]:
    rows, script = overview.rows, (resources.files(__package__) / "templates" / "page.js").read_text("utf-8")
    return (
        _templates()
        .get_template("page.html")
        .generate(
            rows=rows,
            devices=[overview.titles.get(name, name) for name in dict.fromkeys(row.device for row in rows)],
            rooflines=roofline.rooflines(overview.moves),
            outcomes=outcomes,
            comparison=comparison,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def result_html(outcome: Outcome) -> str:
    return _templates().get_template("result.html").render(outcome=outcome)


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(figures=figures, frame=roofline, longest_diff=_LONGEST_DIFF)
    templates.filters.update(
        diff_runs=_diff_runs,
        diff_counts=_diff_counts,
        amount=_amount,
        bar=_bar,
        fact_title=lambda name: _FACT_TITLES.get(name, name.replace("_", " ").capitalize()),
        text=figures.printable,
    )
    return templates


def _diff_runs(diff: str) -> Iterator[tuple[str, str]]:
    """Each run of lines of one kind."""
    lines = diff.split("\n")[:_LONGEST_DIFF]
    for mark, run in itertools.groupby(lines, lambda line: line[:1]):
        yield _MARKS.get(mark, "kept"), "\n".join(figures.printable(line.expandtabs(4)) for line in run)


def _diff_counts(diff: str) -> Sequence[int]:
    return diff.count("\n+"), diff.count("\n-"), diff.count("\n") + 1


def _amount(value: float, unit: str) -> str:
    power = min(int(math.log10(max(value, 1))) // 3, 5)
    return f"{value / 1000**power:.4g} {' kMGTP'[power].strip()}{unit}"


def _bar(speedup: float, greatest: float) -> str:
    """A bar's width. The scale is logarithmic, and 1x has none."""
    share = min(abs(math.log(speedup)) / math.log(max(greatest, 2)), 1)
    return f"{share if share > 0.04 else 0:.0%}"  # a sliver would read as punctuation
