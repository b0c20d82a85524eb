"""A search's state in the run folder, so that the same command goes on after a kill."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from xeforge.llm import Usage
from xeforge.pipeline.evolution.population import Population
from xeforge.pipeline.results import Snapshot
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.stored_files import read_versioned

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


_STATE = TypeAdapter(State)


class Checkpoint:
    def __init__(self, folder: RunFolder | None, name: str, key: str) -> None:
        """With no folder, nothing is stored."""
        self._folder, self._name, self.key = folder, f"search/{name}.json", key
        stored = read_versioned(folder.path / self._name, _STATE, FORMAT_VERSION) if folder else None
        self.state = stored if stored and stored.key == key else None

    def store(self, state: State) -> None:
        if self._folder:
            self._folder.write(self._folder.path / self._name, _STATE.dump_json(state))
