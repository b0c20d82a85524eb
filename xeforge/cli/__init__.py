"""The `xeforge` command. Each command imports what it needs, so that `--help` answers at once."""

import signal
import sys

import typer

from xeforge.cli import agent, check, confirm, doctor, lint, port, report
from xeforge.errors import InputError, UsageError

app = typer.Typer(
    help="Port and optimise Triton kernels for Intel GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (port, check, lint, confirm, report, doctor, agent):
    app.add_typer(module.commands)


def main() -> None:
    # A cancelled CI job gets the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="xeforge")
    except (UsageError, InputError) as error:
        typer.echo(f"xeforge: {error}", err=True)
        sys.exit(2)
