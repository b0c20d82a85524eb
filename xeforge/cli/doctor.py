"""`xeforge doctor`."""

import typer

commands = typer.Typer()


@commands.command()
def doctor() -> None:
    """Say what is installed, run a small kernel, and say how to mend what is missing."""
    from xeforge.doctor import examine

    findings = examine()
    for finding in findings:
        typer.echo(f"{finding.state:<5} {finding.subject}: {finding.detail}")
    raise typer.Exit(int(any(finding.state == "error" for finding in findings)))
