"""The search itself. It knows nothing of kernels: a landscape varies and scores what it selects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Generic, Protocol

from xeforge.pipeline.evolution.population import Birth, Cell, Failure, Genome, Member, Population

_FIRST_EPOCH = 10  # generations; each later epoch is twice as long
_EXPLORING_SHARE = 0.4
_MIGRATION_INTERVAL = 10
_PATIENCE = 30  # barren generations in a row, after which nothing is left to try


@dataclass(frozen=True)
class Step(Generic[Genome]):
    parent: Member[Genome]
    mate: Member[Genome] | None  # from another cell
    exploring: bool
    occupied: frozenset[Cell]
    births: Sequence[Birth]
    random: Random


@dataclass(frozen=True)
class Offspring(Generic[Genome]):
    """A candidate that has cost little so far."""

    summary: str
    fingerprint: str | None  # None where it cannot be told before it is evaluated
    evaluate: Callable[[], Member[Genome] | Failure]


class Landscape(Protocol[Genome]):
    def operators(self, exploring: bool) -> Mapping[str, float]:
        """The weight of each."""

    def offspring(self, operator: str, step: Step[Genome]) -> Iterator[Offspring[Genome]]:
        """Alternatives, made on demand. The first that is new is evaluated."""


def is_exploring(generation: int) -> bool:
    """Each epoch explores, then exploits. The clock has no say, so a longer search extends a shorter one."""
    length = _FIRST_EPOCH
    while generation >= length:
        generation, length = generation - length, 2 * length
    return generation < _EXPLORING_SHARE * length


def generations(population: Population[Genome], landscape: Landscape[Genome], seed: int) -> Iterator[None]:
    """Pauses after each generation, where the population may be stored and the search taken up again."""
    while population.barren < _PATIENCE:
        random = Random(f"{seed}/{population.generation}")
        island, exploring = (
            population.generation % len(population.islands),
            is_exploring(population.generation),
        )
        breed(population, landscape, island, population.parent(island, exploring, random), exploring, random)
        if population.generation % _MIGRATION_INTERVAL == 0:
            population.migrate()
        yield


def breed(
    population: Population[Genome],
    landscape: Landscape[Genome],
    island: int,
    parent: Member[Genome],
    exploring: bool,
    random: Random,
) -> Member[Genome] | None:
    """One generation: at most one candidate is evaluated."""
    elites = population.elites
    mates = [each for each in elites if each.cell != parent.cell]
    occupied = frozenset(each.cell for each in elites)
    step = Step(
        parent, random.choice(mates) if mates else None, exploring, occupied, population.births, random
    )
    found = (
        (operator, child)
        for operator in by_lot(landscape.operators(exploring), random)
        for child in landscape.offspring(operator, step)
        if child.fingerprint not in population.seen
    )
    operator, child = next(found, ("", None))
    result = child.evaluate() if child else None
    population.generation += 1
    population.barren = 0 if child else population.barren + 1
    if child is None:
        return None
    member, failure = (result, None) if isinstance(result, Member) else (None, result)
    population.seen |= set(filter(None, (child.fingerprint, member.fingerprint if member else None)))
    fitness = member.fitness if member else None
    birth = Birth(population.generation, island, operator, child.summary, parent.fitness, fitness, failure)
    population.births.append(birth)
    if member:
        population.admit(island, member)
    return member


def by_lot(weights: Mapping[str, float], random: Random) -> list[str]:
    """A weighted shuffle, so that one with nothing to offer yields to the next."""
    return sorted(weights, key=lambda name: random.expovariate(weights[name]))
