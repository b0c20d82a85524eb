"""One kernel's search, from the staged result to a finish that is never less than it."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from xeforge.gate import duel
from xeforge.llm import Usage
from xeforge.pipeline.candidates import Candidate, ranked
from xeforge.pipeline.evolution.checkpoint import FORMAT_VERSION, Checkpoint, State
from xeforge.pipeline.evolution.kernels import Kernels
from xeforge.pipeline.evolution.population import Population
from xeforge.pipeline.evolution.search import generations
from xeforge.pipeline.evolution.settings import EVOLVE
from xeforge.pipeline.finishing import Finish, finish
from xeforge.pipeline.opening import Opening
from xeforge.pipeline.refining import Refiner
from xeforge.pipeline.results import Snapshot
from xeforge.pipeline.run import Run
from xeforge.pipeline.run_folder import RunFolder
from xeforge.pipeline.snapshots import revived, snapshot
from xeforge.pipeline.trials import Trials
from xeforge.problem import Problem

ISLANDS = 2
_CHALLENGERS = 2
_MOST_LAG = 2  # a slower founder would only use up a short budget


@dataclass(frozen=True)
class Evolved:
    finish: Finish
    beam: list[Candidate]  # the winner, the staged result, then the elites of other designs
    note: str


def open_checkpoint(problem: Problem, run: Run, folder: RunFolder | None) -> Checkpoint:
    """The budget is no part of its key, so a larger one goes on where a smaller one stopped."""
    search = run.settings.search and replace(run.settings.search, seconds=0.0)
    key = replace(run, settings=replace(run.settings, search=search)).key(problem)
    return Checkpoint(folder, problem.name, key)


def evolve(
    opening: Opening,
    run: Run,
    beam: list[Candidate],
    refiner: Refiner | None,
    checkpoint: Checkpoint,
    clock: Callable[[], float] = time.monotonic,
) -> Evolved:
    trials, chosen, state = opening.trials, run.settings.search, checkpoint.state
    assert chosen
    if state:
        with trials.noting(EVOLVE, "resume"):  # a model may have shaped it, and has not been asked again
            beam = [_kept(trials, revived(trials, state.records[0], opening.generated)), *beam]
    staged = finish(trials, list(dict.fromkeys(beam)), run.settings.time_peers)
    kernels = Kernels(opening, run.stages, refiner, snapshot(staged.winner))
    members = [kernels.member(each) for each in founders(trials, staged.winner)]
    population = _resumed(state, kernels, refiner) if state else Population.founded(members, ISLANDS)
    population.admit(0, members[0])  # after a pause, the stages may have found another

    def store(seconds: float) -> None:
        records = (kernels.records[0], *kernels.records[1:][-_CHALLENGERS:])
        asked = (refiner.usage, refiner.was_cut_short) if refiner else (Usage(), False)
        checkpoint.store(
            State(FORMAT_VERSION, checkpoint.key, population, records, seconds, kernels.questions, *asked)
        )

    began = clock() - (state.seconds if state else 0.0)
    for _ in itertools.chain([None], generations(population, kernels, chosen.seed)):
        store(spent := clock() - began)
        if spent >= chosen.seconds:
            break

    finished = _final(trials, kernels, staged, run.settings.time_peers)
    others = () if trials.is_measured else (kernels.candidate(each.genome) for each in population.elites)
    elites = [_kept(trials, each) for each in others if each]
    note = _note(population, trials.is_measured, finished.winner is not staged.winner, spent < chosen.seconds)
    beam = list(dict.fromkeys([finished.winner, staged.winner, *beam, *elites]))
    return Evolved(finished, beam, note)


def _resumed(state: State, kernels: Kernels, refiner: Refiner | None) -> Population[Snapshot]:
    kernels.questions = state.questions
    kernels.records += [each for each in state.records[1:] if each.speedup > kernels.records[0].speedup]
    if refiner:
        refiner.usage += state.usage
    return replace(state.population, barren=0) if state.was_cut_short else state.population


def founders(trials: Trials, winner: Candidate) -> list[Candidate]:
    """The winner first. One that could have won and seemed faster has failed the finish."""
    near = (each for each in ranked(trials.passed) if each.speedup * _MOST_LAG >= winner.speedup)
    rest = (each for each in near if each.speedup <= winner.speedup or not trials.is_eligible(each))
    return list(dict.fromkeys([winner, *rest]))


def challengers(trials: Trials, kernels: Kernels, incumbent: Candidate) -> Iterator[Candidate]:
    """The best of many short races is partly luck, so it must beat the staged result in a long one."""
    for challenger in filter(None, map(kernels.candidate, reversed(kernels.records[1:][-_CHALLENGERS:]))):
        with trials.noting(EVOLVE, "challenge"):
            if trials.is_measured:
                programs = (incumbent.screened.program, challenger.screened.program)
                duel(trials.gate, *programs, "final").require_win()
            yield challenger


def _final(trials: Trials, kernels: Kernels, staged: Finish, time_peers: bool) -> Finish:
    """Each challenger is finished alone, so that no candidate gets a second try at a check that it failed."""
    alone = Trials(trials.gate, trials.context(), trials.baseline)
    alone.refusals = trials.refusals
    for challenger in challengers(trials, kernels, staged.winner):
        with trials.noting(EVOLVE, "challenge"):
            finished = finish(alone, [challenger], time_peers)
            if finished.winner is challenger:
                _kept(trials, challenger)
                return finished
    return staged


def _kept(trials: Trials, candidate: Candidate) -> Candidate:
    return candidate if candidate in trials.passed else trials.keep(candidate)


def _note(population: Population[Snapshot], is_measured: bool, has_gained: bool, is_exhausted: bool) -> str:
    counts = f"evolution tried {len(population.births)} candidates and holds {len(population.elites)} designs"
    parts = [counts, "it beat the staged result" if has_gained else "the staged result stands"]
    parts += ["nothing was left to try"] * is_exhausted
    parts += ["without the card it ranks by estimate and leaves configs alone"] * (not is_measured)
    return "; ".join(parts)
