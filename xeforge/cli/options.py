"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def option(name: str, text: str, min: float | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, help=text, min=min)
    return option


Device = Annotated[
    str | None,
    option("--device", "The target, such as arc-b70, or auto. Default: the GPU here, else arc-b70."),
]
Spec = Annotated[Path | None, option("--spec", "A YAML spec, in place of the one beside the kernel.")]
Variant = Annotated[str | None, option("--variant", "The spec's group to judge speed on.")]
NoReference = Annotated[bool, option("--no-reference", "Ignore PyTorch references.")]
PrecisionName = Annotated[
    str, option("--precision", "How far products may be narrowed: keep, tf32, fp16 or bf16.")
]
Folders = Annotated[list[Path] | None, option("--knowledge", "A folder that adds to the knowledge base.")]
Timeout = Annotated[float, option("--timeout", "Seconds that one run of a candidate may take.", min=1)]


Driver = Annotated[
    Path | None, option("--driver", "A script or pytest file whose calls into the kernels are the cases.")
]
