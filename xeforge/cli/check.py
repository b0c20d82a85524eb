"""`xeforge check`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from xeforge.cli.options import (
    Device,
    Driver,
    Folders,
    NoReference,
    PrecisionName,
    Spec,
    Timeout,
    Variant,
    option,
    settings_given,
)

commands = typer.Typer()


@commands.command()
def check(
    context: typer.Context,
    original: Annotated[Path, typer.Argument(help="The kernel file as it was.")],
    candidate: Annotated[Path, typer.Argument(help="Your version of it.")],
    spec: Spec = None,
    driver: Driver = None,
    variant: Variant = None,
    device: Device = None,
    no_reference: NoReference = False,
    precision: PrecisionName = "keep",
    no_speed: Annotated[bool, option("--no-speed/--speed", "Do not require it to be faster.")] = False,
    as_json: Annotated[bool, option("--json/--no-json", "Print the verdict as one JSON object.")] = False,
    knowledge: Folders = None,
    timeout: Timeout = 120,
) -> None:
    """Put your own edit of a kernel through the gate."""
    from xeforge.pipeline.checking import check_files
    from xeforge.pipeline.settings import Settings
    from xeforge.report.terminal import verdict_text
    from xeforge.runtime.lab import Limits

    settings = Settings(**settings_given(context), limits=Limits(timeout))
    verdict = check_files(original, candidate, settings, with_speed=not no_speed)
    fields = {name: value for name, value in dataclasses.asdict(verdict).items() if value is not None}
    typer.echo(json.dumps(fields) if as_json else verdict_text(verdict))
    raise typer.Exit(int(not verdict.accepted))
