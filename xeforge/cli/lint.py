"""`xeforge lint`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from xeforge.cli import options
from xeforge.cli.defaults import outranks
from xeforge.cli.options import completing, option
from xeforge.errors import UsageError, did_you_mean

commands = typer.Typer()

_FORMATS = ("text", "json", "sarif")
_USUAL_DEVICE = "arc-b70"


@commands.command()
def lint(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Python files, or folders of them.")],
    device: Annotated[
        str, completing(option("--device NAME", "The target."), options.devices)
    ] = _USUAL_DEVICE,
    fix: Annotated[bool, option("--fix/--no-fix", "Apply the safe fixes to the files.")] = False,
    notes: Annotated[bool, option("--notes/--no-notes", "Add what is a hazard only at some sizes.")] = False,
    form: Annotated[
        str, completing(option("--format KIND", "text, json or sarif."), lambda: _FORMATS)
    ] = "text",
    as_json: Annotated[bool, option("--json/--no-json", "Short for --format json.")] = False,
    knowledge: options.Folders = None,
) -> None:
    """Find what would fail on the target, without running anything. Exits with 1 on an error."""
    gc.disable()  # start-up is most of a run, and collecting among the imports' objects a fifth of that
    from xeforge.knowledge.loader import load_constraints
    from xeforge.lint import files, formats

    gc.freeze()
    gc.set_threshold(100_000)  # a syntax tree is many objects, and little garbage
    gc.enable()

    if form not in _FORMATS:
        raise UsageError(f"There is no format '{form}'. {did_you_mean(form, _FORMATS)}")
    form = _chosen_format(context, form, as_json)
    if device == "auto":
        typer.echo(f"xeforge: lint looks for no GPU, so auto stands for {_USUAL_DEVICE}.", err=True)
    known = load_constraints(knowledge or ())
    target = known.device(_USUAL_DEVICE if device == "auto" else device)
    reports = [files.lint_file(path, target, known, fix, notes) for path in files.python_files(paths)]
    if form == "sarif":
        typer.echo(formats.as_sarif(reports, known))
    else:
        typer.echo((formats.as_json if form == "json" else formats.as_text)(reports, target))
    raise typer.Exit(int(any(each.severity == "error" for report in reports for each in report.findings)))


def _chosen_format(context: typer.Context, form: str, as_json: bool) -> str:
    if outranks(context, "form", "as_json"):
        return form
    if outranks(context, "as_json", "form"):
        return "json" if as_json else "text" if form == "json" else form
    if as_json and form == "sarif":
        raise UsageError("--json and --format sarif ask for different output. Give one.")
    return "json" if as_json else form
