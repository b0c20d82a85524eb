"""`xeforge doctor` and `xeforge setup-intel`."""

from pathlib import Path
from typing import Annotated

import typer

from xeforge.cli.options import option

commands = typer.Typer()

_BUG_REPORT = Path("xeforge-self-test.json")


@commands.command()
def doctor(
    self_test: Annotated[
        bool,
        option(
            "--self-test/--no-self-test", f"Also run a short battery on the card, and write {_BUG_REPORT}."
        ),
    ] = False,
) -> None:
    """Check the installation, and say how to mend it."""
    from xeforge.doctor import examine, write_bug_report

    findings = []
    for finding in examine(self_test):
        findings.append(finding)
        typer.echo(finding)
    if self_test:
        write_bug_report(_BUG_REPORT, findings)
        typer.echo(f"Wrote {_BUG_REPORT}. Attach it to a bug report.")
    raise typer.Exit(int(any(finding.state == "error" for finding in findings)))


@commands.command()
def setup_intel(
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: ~/.local/share/xeforge/intel.")
    ] = None,
) -> None:
    """On Debian, install Intel's compiler, which needs no card."""
    import shlex
    from dataclasses import replace

    from xeforge.doctor import intel_tools
    from xeforge.runtime.intel.finding import find_toolchain
    from xeforge.runtime.intel.installing import install
    from xeforge.runtime.intel.toolchain import VARIABLE, places, usual_places

    searched = places()
    folder = (directory or (searched or usual_places()).tools).absolute()
    install(folder, typer.echo)
    finding = intel_tools(find_toolchain(replace(usual_places(), tools=folder, is_named=True)))
    typer.echo(finding)
    if searched is None or searched.tools != folder:
        typer.echo(f"To use it: export {VARIABLE}={shlex.quote(str(folder))}")
    raise typer.Exit(int(finding.state != "ok"))
