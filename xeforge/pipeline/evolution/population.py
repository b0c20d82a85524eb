"""Islands, each a MAP-Elites archive: the fittest member of every cell, however slow the cell is."""

from dataclasses import dataclass, field
from random import Random
from typing import Generic, TypeVar

Genome = TypeVar("Genome")
Cell = tuple[str, ...]

_RANK_PRESSURE = 2.0  # when exploiting, the kth best is a parent in proportion to k to the minus this


@dataclass(frozen=True)
class Member(Generic[Genome]):
    genome: Genome
    fingerprint: str
    cell: Cell
    fitness: float


@dataclass(frozen=True)
class Failure:
    kind: str
    detail: str


@dataclass(frozen=True)
class Birth:
    """One evaluated candidate. Its text is kept only while it is an elite."""

    generation: int
    island: int
    operator: str
    summary: str
    parent_fitness: float
    fitness: float | None = None
    failure: Failure | None = None


@dataclass
class Population(Generic[Genome]):
    """All of a search's state, as plain data."""

    islands: list[list[Member[Genome]]]
    seen: set[str] = field(default_factory=set)
    births: list[Birth] = field(default_factory=list)
    generation: int = 0
    barren: int = 0  # generations in a row that found nothing new to try

    @classmethod
    def founded(cls, founders: list[Member[Genome]], islands: int) -> "Population[Genome]":
        """The cells are dealt out in turn, so that the islands start from different structures."""
        population = cls([[] for _ in range(islands)], {each.fingerprint for each in founders})
        elites = _elites(founders)
        for turn in range(max(islands, len(elites))):
            population.admit(turn % islands, elites[turn % len(elites)])
        return population

    @property
    def elites(self) -> list[Member[Genome]]:
        """Of all islands, the fittest first."""
        return _elites([member for island in self.islands for member in island])

    def admit(self, island: int, member: Member[Genome]) -> None:
        self.islands[island] = _elites([*self.islands[island], member])

    def migrate(self) -> None:
        """Each island sends a copy of its best to the next."""
        for place, best in enumerate([island[0] for island in self.islands]):
            self.admit((place + 1) % len(self.islands), best)

    def parent(self, island: int, exploring: bool, random: Random) -> Member[Genome]:
        members = self.islands[island]
        pressure = 0.0 if exploring else _RANK_PRESSURE
        return random.choices(members, [rank**-pressure for rank in range(1, len(members) + 1)])[0]


def _elites(members: list[Member[Genome]]) -> list[Member[Genome]]:
    """A tie goes to the one that was there first."""
    by_cell: dict[Cell, Member[Genome]] = {}
    for member in sorted(members, key=lambda each: -each.fitness):
        by_cell.setdefault(member.cell, member)
    return list(by_cell.values())
