"""`xeforge report`."""

import typer

commands = typer.Typer()
