"""One kernel's trials, as stored between calls. They guide an agent, and no result rests on them."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from xeforge.errors import UsageError
from xeforge.facts import Precision
from xeforge.gate import Rejection
from xeforge.pipeline.results import Evidence, Snapshot
from xeforge.pipeline.settings import Settings
from xeforge.pipeline.stored_files import read_versioned
from xeforge.runtime.lab import Limits

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Choices:
    """The options of `xeforge port` that bear on a verdict. None: not chosen."""

    device: str | None = None
    spec: Path | None = None
    driver: Path | None = None
    variant: str | None = None
    stages: tuple[str, ...] | None = None
    use_reference: bool | None = None
    precision: Precision | None = None
    weight_cache: bool | None = None
    knowledge: tuple[Path, ...] | None = None

    def over(self, other: Self) -> Self:
        """A spec and a driver both say how the kernel is called, so either displaces the other."""
        if self.spec or self.driver:
            other = replace(other, spec=None, driver=None)
        return replace(other, **self._chosen)

    def resolved(self) -> Self:
        """With whole paths, since a later command may be given in another folder."""
        spec, driver = (path and path.resolve() for path in (self.spec, self.driver))
        knowledge = self.knowledge and tuple(path.resolve() for path in self.knowledge)
        return replace(self, spec=spec, driver=driver, knowledge=knowledge)

    def settings(self, limits: Limits) -> Settings:
        return replace(Settings(limits=limits), **self._chosen)

    @property
    def _chosen(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Trial:
    number: int  # its place in the tree's list; 0 is the input
    parent: int | None
    author: Literal["input", "rules", "agent"]
    candidate: Snapshot
    evidence: Evidence
    rejection: Rejection | None = None

    @property
    def is_right(self) -> bool:
        return self.rejection is None or self.rejection.kind in ("slower", "no_gain")


@dataclass(frozen=True)
class Tree:
    version: int
    input_path: Path
    input_digest: str
    choices: Choices
    trials: tuple[Trial, ...]
    staged: int  # the rules' result

    def __post_init__(self) -> None:
        for place, each in enumerate(self.trials):
            is_rooted = each.parent in range(place) if place else each.author == "input"
            if each.number != place or not is_rooted or (place and not each.candidate.changes):
                raise ValueError(f"trial {place} is out of place")
        if self.staged not in range(len(self.trials)):
            raise ValueError("the rules' result is missing")

    @property
    def leader(self) -> Trial:
        accepted = (each for each in self.trials if each.author == "agent" and not each.rejection)
        rivals = (each for each in accepted if each.evidence == "measured" or each.candidate.certain)
        return max(
            (*reversed(list(rivals)), self.trials[self.staged]), key=lambda each: each.candidate.speedup
        )

    def trial(self, number: int | None) -> Trial:
        if number is None:
            return self.leader
        if number not in range(len(self.trials)):
            raise UsageError(f"There is no trial {number}. Give one from 0 to {len(self.trials) - 1}.")
        return self.trials[number]

    def nearest(self, source: str) -> Trial:
        """What a whole file was most likely made from, so that it is not credited with others' changes."""
        lines = set(source.splitlines())
        return min(self.trials, key=lambda each: len(lines ^ set(each.candidate.source.splitlines())))

    def lineage(self, trial: Trial) -> Iterator[Trial]:
        """The trial, its parent, and so on to the input."""
        yield trial
        while trial.number and trial.parent is not None:
            yield (trial := self.trials[trial.parent])


_TREE = TypeAdapter(Tree)


class TreeFile:
    def __init__(self, out: Path, kernel: Path) -> None:
        self._folder, self._kernel = out / "trials", kernel
        self.name = self._own_name()

    @property
    def path(self) -> Path:
        return self._folder / f"{self.name}.json"

    def read(self) -> Tree | None:
        return read_versioned(self.path, _TREE, FORMAT_VERSION)

    def write(self, tree: Tree) -> None:
        partial = self.path.with_suffix(".partial")
        with self._writing():
            with partial.open("wb") as file:
                file.write(_TREE.dump_json(tree, indent=1))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Commands on kernels of one name wait for each other."""
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            handle = os.open(self._folder / f".{self._kernel.stem}.lock", os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            self.name = self._own_name()  # a namesake may have come first
            yield
        finally:
            os.close(handle)

    def _own_name(self) -> str:
        """Two inputs of one name get a file each, and the second keeps its own when the first has gone."""
        stem, path = self._kernel.stem, self._kernel.resolve()
        second = f"{stem}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
        if (self._folder / f"{second}.json").exists():
            return second
        first = read_versioned(self._folder / f"{stem}.json", _TREE, FORMAT_VERSION)
        return second if first and first.input_path != path and first.input_path.exists() else stem

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            mend = "Free some space, or choose another --out."
            raise UsageError(f"{self._folder}: it cannot be written ({error.strerror}). {mend}") from None
