"""`xeforge report`."""

from pathlib import Path
from typing import Annotated

import typer

from xeforge.cli.options import WithPatch, option
from xeforge.errors import UsageError
from xeforge.outputs import CSV

commands = typer.Typer()


@commands.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a run.")],
    against: Annotated[
        Path | None,
        option("--against OLD", "An earlier run's folder or CSV. Exit 1 if a kernel has regressed."),
    ] = None,
    patch: WithPatch = False,
) -> None:
    """Write a run's reports again, and show regressions."""
    from xeforge.pipeline.run_folder import RunFolder, open_folder
    from xeforge.report import terminal, writing
    from xeforge.report.comparing import compare
    from xeforge.report.table import read_rows

    names, out = RunFolder(folder).names(), terminal.console()
    if not names:
        raise UsageError(f"{folder}: it holds no run's records. Give the --out folder of `xeforge port`.")
    comparison = None
    if against:
        earlier = read_rows(against / CSV if against.is_dir() else against)
        comparison = compare(
            [each.row for each in writing.stored(RunFolder(folder), names)], earlier, str(against)
        )
    with open_folder(folder) as opened:
        rows = writing.write_reports(opened, names, comparison)
        terminal.show_summary(rows, out)
        if unread := len(names) - len(rows):
            out.print(f"Left out: {unread} of the records in {folder / 'records'} could not be read.")
        if patch:
            terminal.show_patch(writing.write_patch(opened, names), out)
    if comparison:
        terminal.show_comparison(comparison, out)
    out.print(f"Report: {folder / writing.PAGE}")
    raise typer.Exit(int(bool(comparison and comparison.regressions)))
