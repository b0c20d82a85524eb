"""`xeforge mcp` and `xeforge agent`: two fronts of one workbench."""

import contextlib
import dataclasses
import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from xeforge.cli.options import (
    Device,
    Driver,
    Folders,
    Spec,
    Stages,
    Timeout,
    Variant,
    option,
    settings_given,
)
from xeforge.errors import UsageError
from xeforge.outputs import DEFAULT_OUT

if TYPE_CHECKING:
    from xeforge.agent.workbench import Workbench

commands = typer.Typer()
agent = typer.Typer(help="The tools of `xeforge mcp`, as commands.", no_args_is_help=True)
commands.add_typer(agent, name="agent")

_STAGE = "discovery"

Kernel = Annotated[Path, typer.Argument(help="The original kernel file.")]
Out = Annotated[Path, option("--out DIR", "Where trials and results go.")]
StageName = Annotated[str, option("--stage NAME", "The stage whose task this is.")]
TrialNumber = Annotated[int | None, option("--trial N", "A trial's number. Default: the best so far.", min=0)]
AsJson = Annotated[bool, option("--json/--no-json", "Print JSON.")]
# With no value given, a kernel's earlier brief decides.
Precision = Annotated[str | None, option("--precision P", "How far products may be narrowed. Default: keep.")]
NoReference = Annotated[bool | None, option("--no-reference/--reference", "Ignore PyTorch references.")]
NoCache = Annotated[
    bool | None, option("--no-weight-cache/--weight-cache", "Keep nothing derived from weights.")
]


@commands.command()
def mcp(
    context: typer.Context,
    out: Out = DEFAULT_OUT,
    device: Device = None,
    stages: Stages = None,
    no_reference: NoReference = None,
    precision: Precision = None,
    no_weight_cache: NoCache = None,
    knowledge: Folders = None,
    timeout: Timeout = 120,
) -> None:
    """Serve the gate to a coding agent, over MCP on stdio."""
    if find_spec("mcp") is None:
        raise UsageError("The MCP SDK is not installed. Run: pip install 'xeforge[mcp]'")
    from xeforge.agent.server import server_for

    server_for(_workbench(context)).run("stdio")


@agent.command()
def brief(
    context: typer.Context,
    kernel: Kernel,
    stage: StageName = _STAGE,
    trial: TrialNumber = None,
    out: Out = DEFAULT_OUT,
    device: Device = None,
    spec: Spec = None,
    driver: Driver = None,
    variant: Variant = None,
    stages: Stages = None,
    no_reference: NoReference = None,
    precision: Precision = None,
    no_weight_cache: NoCache = None,
    knowledge: Folders = None,
    timeout: Timeout = 120,
) -> None:
    """Print a stage's task, the code and its facts. The options hold for this kernel's later commands."""
    with contextlib.closing(_workbench(context)) as workbench:
        typer.echo(workbench.brief(kernel, stage, trial))


@agent.command("knowledge")
def look_up(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(help="An id, a topic or any words.")] = None,
    device: Device = None,
    knowledge: Folders = None,
) -> None:
    """Print constraints and patterns. With no words, list their ids."""
    typer.echo(_workbench(context).knowledge(" ".join(words or ())))


@agent.command()
def submit(
    context: typer.Context,
    kernel: Kernel,
    change: Annotated[Path, typer.Argument(help="The new file, or SEARCH/REPLACE edits; - reads stdin.")],
    reason: Annotated[str, option("--reason TEXT", "One sentence: what changed, and why that helps.")] = "",
    parent: Annotated[
        int | None,
        option("--parent N", "The trial it changes. Default: the best, or for a file the nearest.", min=0),
    ] = None,
    stage: StageName = _STAGE,
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    timeout: Timeout = 120,
) -> None:
    """Put a candidate through the gate. Exit 1 if it is rejected."""
    from xeforge.problem.text import MAX_SOURCE_BYTES, read_standard_input, read_text

    text = (
        read_standard_input(MAX_SOURCE_BYTES) if change == Path("-") else read_text(change, MAX_SOURCE_BYTES)
    )
    with contextlib.closing(_workbench(context)) as workbench:
        verdict = workbench.submit(kernel, text, reason, parent, stage)
    title = "No trial" if verdict.trial is None else f"Trial {verdict.trial}"
    typer.echo(json.dumps(_fields(verdict)) if as_json else f"{title}: {verdict}")
    raise typer.Exit(int(not verdict.accepted))


@agent.command()
def trials(context: typer.Context, kernel: Kernel, out: Out = DEFAULT_OUT, as_json: AsJson = False) -> None:
    """Print the trial tree."""
    from xeforge.agent.replies import tree_text

    verdicts = _workbench(context).trials(kernel)
    typer.echo(json.dumps([_fields(each) for each in verdicts]) if as_json else tree_text(verdicts))


@agent.command()
def source(context: typer.Context, kernel: Kernel, trial: TrialNumber = None, out: Out = DEFAULT_OUT) -> None:
    """Print a trial's file."""
    typer.echo(_workbench(context).source(kernel, trial), nl=False)


@agent.command("finalize", hidden=True)
@agent.command()
def finalise(
    context: typer.Context,
    kernel: Kernel,
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    timeout: Timeout = 120,
) -> None:
    """Check the best trials again, and write the winner. The reports are those of `xeforge port`."""
    done = _workbench(context).finalise(kernel)
    origin = "with" if done.uses_agents_change else "without"
    paths = f"Result: {done.result}\nReport: {done.report}"
    text = f"{done.status}, {origin} an agent's change ({done.note})\n{paths}"
    typer.echo(json.dumps(_fields(done)) if as_json else text)


def _workbench(context: typer.Context) -> "Workbench":
    """From whichever of the options above the command takes."""
    from xeforge.agent.tree import Choices
    from xeforge.agent.workbench import Workbench
    from xeforge.runtime.lab import Limits

    choices, given = Choices(**settings_given(context)).resolved(), context.params
    return Workbench(
        Path(given.get("out", DEFAULT_OUT)), choices, Limits(given.get("timeout", Limits.seconds))
    )


def _fields(reply: Any) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(reply).items() if value is not None}
