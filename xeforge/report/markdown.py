"""summary.md, for a CI job's page or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from xeforge.pipeline.results import Row
from xeforge.report import figures
from xeforge.report.comparing import Comparison

_LONGEST_NOTE = 300
_OPEN_ROWS = 20


def markdown_text(rows: Sequence[Row], comparison: Comparison | None = None) -> str:
    return "\n\n".join(_blocks(rows, comparison)) + "\n"


def _blocks(rows: Sequence[Row], comparison: Comparison | None) -> Iterator[str]:
    devices = ", ".join(map(_literal, dict.fromkeys(row.device for row in rows)))
    yield f"## xeforge: {figures.counted(len(rows), 'kernel')}{devices and ' for '}{devices}"
    yield f"{figures.statuses(rows)}."
    if totals := [*figures.means(rows), *filter(None, [figures.model_use(rows)])]:
        yield "\n".join(f"- {_figure(str(total))}" for total in totals)
    if any(row.evidence == "estimated" for row in rows):
        yield "_Figures marked \\~ are estimates from bytes, operations and launches. They were not timed._"
    if comparison:
        yield f"### Against {_literal(comparison.against)}\n\n{comparison}."
        if differences := comparison.differences:
            cells = ([_cell(each.kernel), each.kind, _cell(each.text)] for each in differences)
            yield _table(["Kernel", "Change", "Detail"], cells)
    if troubled := [row for row in rows if row.status in ("failed", "unverified")]:
        yield "### Failed or unverified"
        cells = ([_cell(row.kernel), row.status, _cell(row.note[:_LONGEST_NOTE])] for row in troubled)
        yield _table(["Kernel", "Status", "Cause"], cells)
    yield f"<details{' open' * (len(rows) <= _OPEN_ROWS)}><summary>Every kernel</summary>"
    columns = figures.columns(rows)
    yield _table(
        ["Kernel", "Status", *(column.title for column in columns)],
        ([_cell(row.kernel), row.status, *(_figure(each.text(row)) for each in columns)] for row in rows),
        figures_from=2,
    )
    yield "</details>"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]], figures_from: int | None = None) -> str:
    rule = ["---" if figures_from is None or place < figures_from else "--:" for place in range(len(titles))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *rows))


def _figure(text: str) -> str:
    return text.replace("~", "\\~")  # two would strike out what lies between


def _cell(text: str) -> str:
    return _literal(text).replace("|", "\\|")


def _literal(text: str) -> str:
    """A code span: the one place where neither markup, nor links, nor mentions come alive."""
    text = figures.printable(text).strip()
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " * ("`" in text)
    return text and f"{fence}{space}{text}{space}{fence}"
