"""`xeforge lint`."""

import typer

commands = typer.Typer()
