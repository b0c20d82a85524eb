"""`xeforge confirm`."""

import typer

commands = typer.Typer()
