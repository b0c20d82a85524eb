"""Picks the result: the best candidate that passes the whole battery and, on the card, a fresh race."""

from dataclasses import dataclass, replace
from typing import get_args

from xeforge.facts import Build, CompileCheck
from xeforge.gate import Duel, RejectedError, duel
from xeforge.pipeline.candidates import Candidate, ranked
from xeforge.pipeline.compile_check import kind_of, remarks, require_machine_code
from xeforge.pipeline.trials import Trials
from xeforge.runtime.messages import Contender
from xeforge.runtime.worker import FaultKind

FINAL = "final"
_MOST_FINALISTS = 6


@dataclass(frozen=True)
class Finish:
    winner: Candidate
    timing: Duel | None  # against the input; its peers are eager and torch.compile
    builds: tuple[Build, ...] = ()  # of each config that it ships, at the benchmark sizes
    compile_check: CompileCheck = "not run"
    notes: tuple[str, ...] = ()


def finalists(trials: Trials, beam: list[Candidate]) -> list[Candidate]:
    """Those carried to the end, then the best of the rest, in case a fault runs through all of the first."""
    rest = [each for each in ranked(trials.passed) if each not in beam]
    return [each for each in (*ranked(beam), *rest) if each is not trials.baseline]


def finish(trials: Trials, beam: list[Candidate], time_peers: bool) -> Finish:
    """Raises RejectedError if not even the input itself is fit for the target."""
    gate, baseline = trials.gate, trials.baseline
    order = [
        each for each in finalists(trials, beam) if trials.is_eligible(each) and not each.screened.inherited
    ]
    if not (trials.is_measured or baseline.screened.inherited):
        order = [each for each in order if round(each.speedup, 2) >= 1]
    for candidate in _after_run_off(trials, order)[:_MOST_FINALISTS]:
        with trials.noting(FINAL, candidate.draft.changes[-1].rule):
            gate.verify(candidate.screened)
            if not trials.is_measured:
                return _finished(trials, candidate, None)
            timing = _timed(trials, candidate, time_peers)
            # An input that breaks a constraint cannot come back, so any right candidate beats it.
            if baseline.screened.inherited:
                return _finished(trials, candidate, timing)
            try:
                timing.require_win()
            except RejectedError as rejected:
                trials.refuse(FINAL, candidate.draft.changes[-1].rule, rejected.rejection)
                break
            return _finished(trials, candidate, timing)
    if baseline.draft.changes or baseline.screened.inherited:
        gate.verify(baseline.screened)
    if not trials.is_measured:
        return _finished(trials, baseline, None)
    timing = _timed(trials, baseline, time_peers)
    return _finished(trials, baseline, replace(timing, candidate_ms=timing.incumbent_ms))


def _finished(trials: Trials, winner: Candidate, timing: Duel | None) -> Finish:
    lab, traces = trials.gate.lab, winner.screened.traces[: len(trials.gate.probe.timed)]
    every = [build for trace in traces for build in trace.builds]
    builds = lab.to_machine_code(build for place, build in enumerate(every) if build not in every[:place])
    notes: tuple[str, ...] = ()
    if lab.target.intel_tools:
        require_machine_code(builds, lab.target.device)
        notes = remarks(builds, lab.target.device)
    return Finish(winner, timing, builds, kind_of(builds, lab.target), notes)


def _after_run_off(trials: Trials, order: list[Candidate]) -> list[Candidate]:
    """The leaders were timed in separate short races, so they meet once more in one."""
    leaders = order[:3]
    if trials.is_measured and len(leaders) > 1:
        with trials.noting(FINAL, "run_off"):
            first, second, *others = (each.screened.program for each in leaders)
            race = duel(trials.gate, first, second, "long", tuple(map(Contender, others)))
            times = dict(zip(leaders, (race.incumbent_ms, race.candidate_ms, *race.peers_ms), strict=True))
            return [*sorted(leaders, key=times.__getitem__), *order[3:]]
    return order


def _timed(trials: Trials, candidate: Candidate, time_peers: bool) -> Duel:
    gate, programs = trials.gate, (trials.baseline.screened.program, candidate.screened.program)
    reference = gate.probe.oracle.reference
    if reference and time_peers:
        peers = (Contender(reference), Contender(reference, compile_options=()))
        try:
            return duel(gate, *programs, "final", peers)
        except RejectedError as rejected:
            # An error may be a peer's, which must not count against the candidate.
            if rejected.rejection.kind not in get_args(FaultKind):
                raise
            trials.refuse(FINAL, "peers", rejected.rejection)
    return duel(gate, *programs, "final")
