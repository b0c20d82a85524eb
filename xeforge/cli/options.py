"""Options that several commands take."""

import operator
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from xeforge.api import as_precision, stage_names
from xeforge.cli.defaults import outranks
from xeforge.facts import Precision


def option(spelling: str, text: str, min: float | None = None) -> typer.models.OptionInfo:
    """`--out DIR` names its value. `--no-peers/--peers` lets a flag undo a setting from elsewhere."""
    name, _, value = spelling.partition(" ")
    option: typer.models.OptionInfo = typer.Option(
        name, help=text, min=min, metavar=value or None, show_default="/" not in name
    )
    return option


def completing(
    info: typer.models.OptionInfo, choices: Callable[[], Iterable[str]]
) -> typer.models.OptionInfo:
    """The option, with shell completion for its value or for the last item of a list."""

    def complete(incomplete: str) -> list[str]:
        earlier, comma, _ = incomplete.rpartition(",")
        return [earlier + comma + choice for choice in choices()]

    info.autocompletion = complete
    return info


def devices() -> list[str]:
    from xeforge.knowledge import load_knowledge

    return ["auto", *(device.name for device in load_knowledge().devices)]


def stages() -> list[str]:
    from xeforge.knowledge import load_knowledge

    return [stage.name for stage in load_knowledge().stages]


Device = Annotated[
    str | None,
    completing(
        option("--device NAME", "The target, such as arc-b70, or auto. Default: the GPU here, else arc-b70."),
        devices,
    ),
]
Stages = Annotated[
    str | None, completing(option("--stages A,B", "Only these stages, with commas between."), stages)
]
Spec = Annotated[Path | None, option("--spec FILE", "A YAML spec, in place of the one beside the kernel.")]
Variant = Annotated[str | None, option("--variant GROUP", "The spec's group to judge speed on.")]
NoReference = Annotated[bool, option("--no-reference/--reference", "Ignore PyTorch references.")]
PrecisionName = Annotated[
    str,
    completing(
        option("--precision P", "How far products may be narrowed: keep, tf32, fp16 or bf16."),
        lambda: get_args(Precision),
    ),
]
Folders = Annotated[list[Path] | None, option("--knowledge DIR", "A folder that adds to the knowledge base.")]
Jobs = Annotated[int | None, option("--jobs N", "Kernels to work on at once.", min=1)]
Timeout = Annotated[
    float, option("--timeout SECONDS", "Seconds that one run of a candidate may take.", min=1)
]
Driver = Annotated[
    Path | None,
    option("--driver FILE", "A script or pytest file whose calls into the kernels are the cases."),
]
WithPatch = Annotated[
    bool, option("--patch/--no-patch", "Write changes.patch too, for `git apply` on your own files.")
]


def settings_given(context: typer.Context) -> dict[str, Any]:
    """The options that bear on a verdict, by their names in `Settings`. Those with no value are left out."""
    readers: dict[str, tuple[str, Callable[[Any], object]]] = {
        "device": ("device", str),
        "spec": ("spec", Path),
        "driver": ("driver", Path),
        "variant": ("variant", str),
        "stages": ("stages", stage_names),
        "no_reference": ("use_reference", operator.not_),
        "precision": ("precision", as_precision),
        "no_weight_cache": ("weight_cache", operator.not_),
        "knowledge": ("knowledge", lambda folders: tuple(map(Path, folders))),
    }
    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    if outranks(context, "spec", "driver"):  # otherwise a driver takes a spec's place
        given.pop("driver", None)
    return {field: read(given[name]) for name, (field, read) in readers.items() if name in given}
