"""What the commands print: colour and tables on a terminal, plain lines in a log."""

import shlex
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from xeforge.pipeline.checking import Verdict
from xeforge.pipeline.results import Evidence, Outcome, Row
from xeforge.report import figures
from xeforge.report.comparing import Comparison
from xeforge.report.figures import printable
from xeforge.report.writing import Patch
from xeforge.runtime.lab import Target

_STYLES = {
    "measured": "bold blue",
    "estimated": "italic yellow",
    "improved": "green",
    "improvement": "green",
    "unchanged": "dim",
    "not compared": "dim",
    "unverified": "yellow",
    "failed": "bold red",
    "regression": "bold red",
}
_MOST_ROWS = 120  # the CSV has the rest


def console(quiet: bool = False) -> Console:
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet)


def opening(target: Target, count: int) -> str:
    how = (
        "measuring on it"
        if target.present
        else "checking on Triton's interpreter, since that card is not here"
    )
    return f"Porting {figures.counted(count, 'kernel')} for the {printable(target.device.title)}, {how}."


def progress(row: Row, place: int, count: int, resumed: bool) -> Text:
    line = Text.assemble((f"[{place}/{count}] ", "dim"), f"{printable(row.kernel)}: ", _word(row.status))
    if row.speedup:
        line += Text.assemble(" ", _ratio(row.speedup, "measured"))
    if row.estimated_speedup:
        line += Text.assemble(", estimated ", _ratio(row.estimated_speedup, "estimated"))
    line.append(" (resumed)" if resumed else f" ({row.seconds:.0f} s)", "dim")
    return line.append(f"\n    {printable(row.note)}" if row.note else "")


def details(outcome: Outcome) -> Iterator[Text]:
    """Each change that was kept, and each candidate that the gate refused."""
    for step in outcome.account.steps:
        for change in step.changes:
            yield Text.assemble(("    + ", "green"), printable(f"{change.stage}: {change.reason}"))
    for stage in outcome.stages:
        for each in stage.refusals:
            refusal = f"{stage.name}: {each.rule} was refused at {each.check}: {each.reason}"
            yield Text.assemble(("    - ", "red"), printable(refusal))


def show_summary(rows: Sequence[Row], out: Console | None = None) -> None:
    out = out or console()
    if out.is_terminal and 0 < len(rows) <= _MOST_ROWS:
        out.print(_table(rows), soft_wrap=False)
    out.print(f"{figures.statuses(rows)}.")
    for mean in figures.means(rows):
        out.print(str(mean), style=_STYLES[mean.evidence])
    if use := figures.model_use(rows):
        out.print(use)
    show_failures(rows, out)


def show_failures(rows: Sequence[Row], out: Console) -> None:
    for row in rows:
        if row.status in ("failed", "unverified"):
            out.print(Text.assemble(_word(row.status), printable(f" {row.kernel}: {row.note}")))


def show_comparison(comparison: Comparison, out: Console) -> None:
    out.print(printable(f"Against {comparison.against}: {comparison}."))
    for each in comparison.differences:
        out.print(Text.assemble("  ", _word(each.kind), printable(f" {each.kernel}: {each.text}")))


def show_patch(patch: Patch, out: Console) -> None:
    for name in patch.left_out:
        out.print(printable(f"{name} is not in the patch: its input has changed since. Port it again."))
    command = shlex.join(["git", "-C", str(patch.root), "apply", str(patch.path.absolute())])
    files = figures.counted(patch.files, "file")
    out.print(printable(f"To change {files}: {command}") if patch.files else "The patch is empty.")


def verdict_text(verdict: Verdict) -> str:
    if not verdict.accepted:
        return printable(f"Rejected at {verdict.check}: {verdict.reason}")
    speed = f"{verdict.speedup:.2f}x faster" if verdict.speedup else "speed not measured"
    note = f"\n{printable(verdict.note)}" if verdict.note else ""
    return f"Accepted: largest error {verdict.max_error:.2g}, {speed}.{note}"


def _table(rows: Sequence[Row]) -> Table:
    columns = figures.columns(rows)
    means = {mean.field: _ratio(mean.value, mean.evidence) for mean in figures.means(rows)}
    table = Table(box=box.SIMPLE, show_footer=len(rows) > 1 and bool(means), pad_edge=False)
    table.add_column("Kernel", "Geometric mean", overflow="fold")
    table.add_column("Status", no_wrap=True)
    for column in columns:
        title = column.title.replace(" ", "\n")
        table.add_column(title, means.get(column.field, ""), justify="right", no_wrap=True)
    for row in rows:
        cells = (Text(each.text(row), "" if each.is_time else _STYLES[each.evidence]) for each in columns)
        table.add_row(Text(printable(row.kernel)), _word(row.status), *cells)
    return table


def _ratio(value: float, evidence: Evidence) -> Text:
    return Text(figures.ratio(value, evidence), _STYLES[evidence])


def _word(word: str) -> Text:
    return Text(word, _STYLES.get(word, ""))
