"""`xeforge confirm`."""

from pathlib import Path
from typing import Annotated

import typer

from xeforge.cli.options import Jobs, Timeout
from xeforge.errors import UsageError

commands = typer.Typer()


@commands.command()
def confirm(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of an estimated run.")],
    timeout: Timeout = 120,
    jobs: Jobs = None,
) -> None:
    """Time an estimated run on the real card, and keep the fastest."""
    import contextlib

    from xeforge.pipeline.confirming import confirm_all, open_card, waiting
    from xeforge.pipeline.run_folder import RunFolder, open_folder
    from xeforge.report import terminal, write_reports
    from xeforge.runtime.lab import Limits

    if not any(RunFolder(directory).outcomes()):
        raise UsageError(f"{directory}: it holds no results. Give the --out folder of `xeforge port`.")
    out = terminal.console()
    with open_folder(directory) as folder:
        if rows := waiting(folder):
            with open_card(folder, rows, Limits(timeout)) as run:
                results = confirm_all(folder, rows, run, jobs or run.site.default_jobs(run.target))
                try:
                    with contextlib.closing(results):
                        for place, row in enumerate(results, start=1):
                            out.print(terminal.progress(row, place, len(rows), resumed=False))
                except KeyboardInterrupt:
                    write_reports(folder)
                    out.print("Stopped. The same command resumes.")
                    raise
        terminal.show_summary(write_reports(folder), out)
        if left := waiting(folder):
            out.print(f"{len(left)} could not be confirmed; the notes in speedups.csv say why.")
    raise typer.Exit(int(bool(left)))
