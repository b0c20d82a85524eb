"""The search on a landscape of numbers, where the way to the top leads downhill first."""

import copy
import itertools
from random import Random

import pytest
from pydantic import TypeAdapter

from xeforge.pipeline.evolution.briefs import lessons
from xeforge.pipeline.evolution.population import Birth, Failure, Member, Population
from xeforge.pipeline.evolution.search import Offspring, generations, is_exploring

DESIGNS = (1.0, 0.6, 0.5, 2.0)  # the best that each can do; a mutation reaches only the next one
TILES = 12


class Valley:
    """A genome is (design, tile). With `cells` off the archive holds one member, as a greedy search does."""

    def __init__(self, cells=True):
        self.cells, self.evaluated = cells, []

    def operators(self, exploring):
        return {"design": 3 if exploring else 1, "tile": 2}

    def offspring(self, operator, step):
        design, tile = step.parent.genome
        for move in step.random.sample([-1, 1], 2):
            child = (design + move, tile) if operator == "design" else (design, tile + move)
            if 0 <= child[0] < len(DESIGNS) and 0 <= child[1] < TILES:
                yield Offspring(operator, str(child), lambda child=child: self.evaluate(child))

    def evaluate(self, genome):
        self.evaluated.append(genome)
        return Failure("spill", "too large") if genome[1] == 7 else self.member(genome)

    def member(self, genome):
        design, tile = genome
        fitness = DESIGNS[design] * (1 - 0.03 * abs(tile - (6 if design == 0 else 2)))
        return Member(genome, str(genome), (str(design * self.cells),), fitness)

    def searched(self, seed, count=None, population=None):
        population = population or Population.founded([self.member((0, 6))], 2)
        list(itertools.islice(generations(population, self, seed), count))
        return population


@pytest.mark.parametrize("seed", range(8))
def test_the_archive_crosses_a_valley_that_stops_a_greedy_search(seed):
    assert Valley().searched(seed, 150).elites[0].genome == (3, 2)
    assert Valley(cells=False).searched(seed, 150).elites[0].genome == (0, 6)


def test_nothing_is_evaluated_twice_and_the_search_ends_when_nothing_is_left():
    valley = Valley()
    population = valley.searched(0)
    assert len(valley.evaluated) == len(set(valley.evaluated)) == len(population.births)
    assert any(birth.failure for birth in population.births)
    assert all(member.genome[1] != 7 for island in population.islands for member in island)


def test_a_seed_repeats_and_a_stored_search_goes_on_as_if_it_had_not_stopped():
    whole, adapter = Valley().searched(3, 40), TypeAdapter(Population[tuple[int, int]])
    stored = adapter.validate_json(adapter.dump_json(Valley().searched(3, 13)))
    assert Valley().searched(3, 27, stored) == whole
    assert Valley().searched(4, 40).births != whole.births


def test_islands_start_apart_and_pass_on_copies_of_their_best():
    founders = [Valley().member(genome) for genome in [(0, 6), (0, 0), (1, 2), (2, 2), (3, 2)]]
    population = Population.founded(founders, 3)

    def designs():
        return [[member.genome[0] for member in island] for island in population.islands]

    assert designs() == [[3, 2], [0], [1]]
    population.migrate()
    assert designs() == [[3, 1, 2], [3, 0], [0, 1]]


def test_the_search_migrates():
    population = Population.founded([Valley().member((3, 2)), Valley().member((0, 6))], 2)
    early = Valley().searched(0, 4, copy.deepcopy(population))
    late = Valley().searched(0, 10, population)
    assert [each.islands[1][0].genome == (3, 2) for each in (early, late)] == [False, True]


def test_exploring_gives_way_to_exploiting_which_favours_the_best():
    assert "".join("xe"[is_exploring(n)] for n in range(31)) == "e" * 4 + "x" * 6 + "e" * 8 + "x" * 12 + "e"
    population, random = Population.founded([Valley().member((n, 2)) for n in range(4)], 1), Random(0)
    shares = [
        sum(population.parent(0, exploring, random).genome[0] == 3 for _ in range(400)) / 400
        for exploring in (True, False)
    ]
    assert shares == pytest.approx([0.25, 0.7], abs=0.07)


def test_lessons_name_common_faults_and_clear_gains_and_losses():
    def birth(summary, fitness=None, failure=None):
        return Birth(0, 0, "diff", summary, 2.0, fitness, failure)

    spills = [birth(f"Tile {n}.", failure=Failure("build", f"{n} is too wide")) for n in (256, 512)]
    assert lessons([*spills, birth("Fuse.", 3.0), birth("Rename.", 2.0), birth("Split.", 1.0)], False) == (
        "2 failed with build. The latest: Tile 512. Refused: 512 is too wide",
        "1.50 times its parent's speed, estimated: Fuse.",
        "0.50 times its parent's speed, estimated: Split.",
    )
