"""What a stored kernel was ported from, so that `confirm` can open the same problem on another machine."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from xeforge.facts import Precision
from xeforge.pipeline.settings import Settings
from xeforge.problem import Problem


@dataclass(frozen=True)
class Place:
    """A path as it was, and as seen from the run folder, which may be copied along with it.

    Both are percent-encoded, since a path need not be UTF-8.
    """

    absolute: str
    relative: str | None = None

    @classmethod
    def of(cls, path: Path, folder: Path) -> Self:
        whole = path.parent.resolve() / path.name  # a link's neighbours are its spec and its reference
        return cls(quote(os.fsencode(whole)), quote(os.fsencode(os.path.relpath(whole, folder.resolve()))))

    def candidates(self, folder: Path) -> list[Path]:
        """Where it may be now, the likelier first."""
        paths = (os.fsdecode(unquote_to_bytes(each)) for each in (self.relative, self.absolute) if each)
        return list(dict.fromkeys(Path(os.path.normpath(folder.resolve() / path)) for path in paths))


@dataclass(frozen=True)
class Origin:
    """Run folders store it, so fields may be added but not changed."""

    input: Place
    digest: str | None = None  # the problem's; None in a record from before it was kept
    spec: Place | None = None
    driver: Place | None = None
    knowledge: tuple[Place, ...] = ()
    variant: str | None = None
    use_reference: bool = True
    precision: Precision = "keep"
    weight_cache: bool = True
    time_peers: bool = True


def origin_of(problem: Problem, settings: Settings, folder: Path) -> Origin:
    return Origin(
        Place.of(problem.kernel.path, folder),
        problem.digest,
        Place.of(settings.spec, folder) if settings.spec else None,
        Place.of(settings.driver, folder) if settings.driver else None,
        tuple(Place.of(path, folder) for path in settings.knowledge),
        settings.variant,
        settings.use_reference,
        settings.precision,
        settings.weight_cache,
        settings.time_peers,
    )
