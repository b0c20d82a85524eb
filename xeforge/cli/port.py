"""`xeforge port`."""

from pathlib import Path
from typing import Annotated

import typer

from xeforge.cli.defaults import origin, outranks
from xeforge.cli.options import (
    Device,
    Driver,
    Folders,
    Jobs,
    NoReference,
    PrecisionName,
    Spec,
    Stages,
    Timeout,
    Variant,
    WithPatch,
    option,
    settings_given,
)
from xeforge.outputs import DEFAULT_OUT

commands = typer.Typer()


@commands.command()
def port(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Kernel files, or folders of them.")],
    device: Device = None,
    out: Annotated[Path, option("--out DIR", "Where results go. Run again, it resumes.")] = DEFAULT_OUT,
    patch: WithPatch = False,
    spec: Spec = None,
    driver: Driver = None,
    variant: Variant = None,
    stages: Stages = None,
    no_reference: NoReference = False,
    precision: PrecisionName = "keep",
    no_weight_cache: Annotated[
        bool, option("--no-weight-cache/--weight-cache", "Keep nothing derived from weights.")
    ] = False,
    no_peers: Annotated[
        bool, option("--no-peers/--peers", "Do not time eager PyTorch and torch.compile.")
    ] = False,
    model: Annotated[str | None, option("--model NAME", "A LiteLLM model name.")] = None,
    api_base: Annotated[str | None, option("--api-base URL", "The model's server.")] = None,
    best_of: Annotated[int, option("--best-of N", "Proposals to ask for in each stage.", min=1)] = 1,
    max_cost: Annotated[
        float | None, option("--max-cost USD", "Dollars after which no model is called.", min=0)
    ] = None,
    record: Annotated[
        Path | None, option("--record FILE", "Write the model's exchanges to this file.")
    ] = None,
    replay: Annotated[
        Path | None, option("--replay FILE", "Take the model's replies from such a file.")
    ] = None,
    search: Annotated[
        str, option("--search KIND", "`stages`, or `evolve` to go on from their result.")
    ] = "stages",
    budget: Annotated[
        str | None, option("--budget TIME", "Time to evolve each kernel for, such as 10m.")
    ] = None,
    seed: Annotated[int, option("--seed N", "Makes an evolution repeatable.")] = 0,
    ray: Annotated[
        str | None, option("--ray ADDRESS", "Run the workers on the Ray cluster at this address.")
    ] = None,
    jobs: Jobs = None,
    shard: Annotated[
        str | None, option("--shard I/N", "Only the Ith of N equal parts of the inputs.")
    ] = None,
    fail_under: Annotated[
        float | None,
        option("--fail-under X", "Exit 1 if the measured geometric mean speedup is less; 0 is off.", min=0),
    ] = None,
    knowledge: Folders = None,
    timeout: Timeout = 120,
    quiet: Annotated[
        bool, typer.Option("--quiet/--no-quiet", "-q", help="Print failures alone.", show_default=False)
    ] = False,
    verbose: Annotated[
        bool,
        typer.Option(
            "--verbose/--no-verbose", "-v", help="Print each step, change and refusal.", show_default=False
        ),
    ] = False,
) -> None:
    """Port kernels, and write the results, a CSV and a report."""
    from xeforge.cli.batch import Batch, Voice, port_paths
    from xeforge.llm import ModelSettings
    from xeforge.pipeline.evolution.settings import SearchSettings
    from xeforge.pipeline.settings import Settings
    from xeforge.runtime.lab import Limits

    # Of two options that exclude each other, the one from the weaker place gives way.
    if verbose and outranks(context, "verbose", "quiet"):
        quiet = False
    if outranks(context, "replay", "record"):
        record = None
    if outranks(context, "record", "replay") or outranks(context, "model", "replay"):
        replay = None
    if search.casefold() == "stages" and outranks(context, "search", "budget"):
        budget = None
    settings = Settings(
        **settings_given(context),
        time_peers=not no_peers,
        model=ModelSettings.resolve(model, api_base, best_of, max_cost, record=record, replay=replay),
        search=SearchSettings.resolve(search, budget, seed),
        ray=ray,
        limits=Limits(timeout),
    )
    voice: Voice = "quiet" if quiet else "verbose" if verbose else "usual"
    batch = Batch(tuple(paths), out, jobs, shard, fail_under, patch, voice, origin(context, "fail_under"))
    succeeded = port_paths(batch, settings)
    raise typer.Exit(int(not succeeded))
