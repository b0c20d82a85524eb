"""The `xeforge` command. Each command imports what it needs, so that `--help` answers at once."""

import signal
import sys
from typing import Annotated

import typer

from xeforge.cli import agent, check, confirm, doctor, lint, port, report
from xeforge.cli.defaults import apply_defaults
from xeforge.errors import InputError, UsageError

app = typer.Typer(
    help="Port and optimise Triton kernels for Intel GPUs.",
    no_args_is_help=True,
    epilog="An option's default may be set as XEFORGE_NAME, or under [tool.xeforge] in pyproject.toml.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (port, check, lint, confirm, report, doctor, agent):
    app.add_typer(module.commands)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        typer.echo(f"xeforge {metadata.version('xeforge')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    if not context.resilient_parsing:  # a shell is asking for completions
        apply_defaults(context)


def main() -> None:
    # A cancelled CI job gets the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="xeforge")
    except (UsageError, InputError) as error:
        typer.echo(f"xeforge: {error}", err=True)
        sys.exit(2)
