"""`xeforge agent`."""

import typer

commands = typer.Typer()
