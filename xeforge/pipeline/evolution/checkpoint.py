"""A search's state in the run folder, so that the same command goes on after a kill."""

import contextlib
from dataclasses import dataclass

from pydantic import TypeAdapter

from xeforge.llm import Usage
from xeforge.pipeline.evolution.population import Population
from xeforge.pipeline.results import Snapshot
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.stored_files import read_versioned, set_aside

FORMAT_VERSION = 1


@dataclass(frozen=True)
class State:
    version: int
    key: str
    population: Population[Snapshot]
    records: tuple[Snapshot, ...]  # the staged result, then the latest that beat it
    seconds: float
    questions: int
    usage: Usage
    was_cut_short: bool  # the model could not always be asked, so a later run asks it again

    def __post_init__(self) -> None:
        if not (self.records and self.population.islands and all(self.population.islands)):
            raise ValueError("it has no candidate to go on from")


_STATE = TypeAdapter(State)


class Checkpoint:
    def __init__(self, folder: RunFolder | None, name: str, key: str) -> None:
        """With no folder, nothing is stored."""
        self._folder, self._name, self.key = folder, f"search/{name}.json", key
        stored = read_versioned(folder.path / self._name, _STATE, FORMAT_VERSION) if folder else None
        self.state = stored if stored and stored.key == key else None

    def store(self, state: State) -> None:
        if self._folder:
            path = self._folder.path / self._name
            if self.state is None:  # any file there is of another search, which may have taken hours
                with contextlib.suppress(OSError):  # the write then says what is wrong
                    set_aside(path)
            self._folder.write(path, _STATE.dump_json(state))
            self.state = state
