"""What the user chose."""

from dataclasses import dataclass, field
from pathlib import Path

from xeforge.facts import Precision
from xeforge.llm import ModelSettings
from xeforge.pipeline.evolution.settings import SearchSettings
from xeforge.runtime.lab import Limits

DEFAULT_DEVICE = "arc-b70"


@dataclass(frozen=True)
class Settings:
    device: str | None = None  # None: the GPU that is present, else DEFAULT_DEVICE
    spec: Path | None = None
    driver: Path | None = None
    variant: str | None = None
    stages: tuple[str, ...] | None = None
    use_reference: bool = True
    precision: Precision = "keep"
    weight_cache: bool = True
    time_peers: bool = True
    model: ModelSettings | None = None
    search: SearchSettings | None = None  # None: the stages alone
    ray: str | None = None  # a cluster's address
    knowledge: tuple[Path, ...] = ()
    limits: Limits = field(default_factory=Limits)
