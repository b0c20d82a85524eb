"""The `xeforge` command. Each command imports what it needs, so that `--help` answers at once."""

import dataclasses
import json
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from xeforge.api import as_precision, stage_names
from xeforge.errors import InputError, UsageError

app = typer.Typer(
    help="Port and optimise Triton kernels for Intel GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _option(name: str, text: str, min: float | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, help=text, min=min)
    return option


Device = Annotated[
    str | None,
    _option("--device", "The target, such as arc-b70, or auto. Default: the GPU here, else arc-b70."),
]
Spec = Annotated[Path | None, _option("--spec", "A YAML spec, in place of the one beside the kernel.")]
Variant = Annotated[str | None, _option("--variant", "The spec's group to judge speed on.")]
NoReference = Annotated[bool, _option("--no-reference", "Ignore PyTorch references.")]
PrecisionName = Annotated[
    str, _option("--precision", "How far products may be narrowed: keep, tf32, fp16 or bf16.")
]
Folders = Annotated[list[Path] | None, _option("--knowledge", "A folder that adds to the knowledge base.")]
Timeout = Annotated[float, _option("--timeout", "Seconds that one run of a candidate may take.", min=1)]


@app.command()
def port(
    paths: Annotated[list[Path], typer.Argument(help="Kernel files, or folders of them.")],
    device: Device = None,
    out: Annotated[Path, _option("--out", "Where results go. Run again, it resumes.")] = Path("xeforge_out"),
    spec: Spec = None,
    variant: Variant = None,
    stages: Annotated[str | None, _option("--stages", "Only these stages, with commas between.")] = None,
    no_reference: NoReference = False,
    precision: PrecisionName = "keep",
    no_weight_cache: Annotated[
        bool, _option("--no-weight-cache", "Keep nothing derived from weights.")
    ] = False,
    no_peers: Annotated[bool, _option("--no-peers", "Do not time eager PyTorch and torch.compile.")] = False,
    model: Annotated[str | None, _option("--model", "A LiteLLM model name. Default: $XEFORGE_MODEL.")] = None,
    api_base: Annotated[str | None, _option("--api-base", "Its server. Default: $XEFORGE_API_BASE.")] = None,
    best_of: Annotated[int, _option("--best-of", "Proposals to ask for in each stage.", min=1)] = 1,
    max_cost: Annotated[
        float | None, _option("--max-cost", "Dollars after which no model is called.", min=0)
    ] = None,
    jobs: Annotated[int | None, _option("--jobs", "Kernels to port at once.", min=1)] = None,
    shard: Annotated[
        str | None, _option("--shard", "I/N: only the Ith of N equal parts of the inputs.")
    ] = None,
    fail_under: Annotated[
        float | None, _option("--fail-under", "Exit 1 if the measured geometric mean speedup is less.", min=0)
    ] = None,
    knowledge: Folders = None,
    timeout: Timeout = 120,
) -> None:
    """Port kernels, and write OUT/kernels/NAME.py and OUT/speedups.csv."""
    from xeforge.llm import ModelSettings
    from xeforge.pipeline.settings import Settings
    from xeforge.port_command import Batch, port_paths
    from xeforge.runtime.lab import Limits

    settings = Settings(
        device=device,
        spec=spec,
        variant=variant,
        stages=stage_names(stages),
        use_reference=not no_reference,
        precision=as_precision(precision),
        weight_cache=not no_weight_cache,
        time_peers=not no_peers,
        model=ModelSettings.resolve(model, api_base, best_of, max_cost),
        knowledge=tuple(knowledge or ()),
        limits=Limits(timeout),
    )
    succeeded = port_paths(Batch(tuple(paths), out, jobs, shard, fail_under), settings, typer.echo)
    raise typer.Exit(int(not succeeded))


@app.command()
def check(
    original: Path,
    candidate: Path,
    spec: Spec = None,
    variant: Variant = None,
    device: Device = None,
    no_reference: NoReference = False,
    precision: PrecisionName = "keep",
    no_speed: Annotated[bool, _option("--no-speed", "Do not require it to be faster.")] = False,
    as_json: Annotated[bool, _option("--json", "Print the verdict as one JSON object.")] = False,
    knowledge: Folders = None,
    timeout: Timeout = 120,
) -> None:
    """Put CANDIDATE through the gate as a replacement for ORIGINAL."""
    from xeforge.pipeline.checking import check_files
    from xeforge.pipeline.settings import Settings
    from xeforge.report.terminal import verdict_text
    from xeforge.runtime.lab import Limits

    settings = Settings(
        device=device,
        spec=spec,
        variant=variant,
        use_reference=not no_reference,
        precision=as_precision(precision),
        knowledge=tuple(knowledge or ()),
        limits=Limits(timeout),
    )
    verdict = check_files(original, candidate, settings, with_speed=not no_speed)
    fields = {name: value for name, value in dataclasses.asdict(verdict).items() if value is not None}
    typer.echo(json.dumps(fields) if as_json else verdict_text(verdict))
    raise typer.Exit(int(not verdict.accepted))


@app.command()
def doctor() -> None:
    """Say what is installed, run a small kernel, and say how to mend what is missing."""
    from xeforge.doctor import examine

    findings = examine()
    for finding in findings:
        typer.echo(f"{finding.state:<5} {finding.subject}: {finding.detail}")
    raise typer.Exit(int(any(finding.state == "error" for finding in findings)))


def main() -> None:
    # A cancelled CI job gets the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="xeforge")
    except (UsageError, InputError) as error:
        typer.echo(f"xeforge: {error}", err=True)
        sys.exit(2)
