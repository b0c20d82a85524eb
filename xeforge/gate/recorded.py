"""The probe of a file that a driver calls: from its recorded calls to the cases that check a candidate."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace

from xeforge.facts import Precision
from xeforge.gate.findings import CannotRunError, NoCallsError, Probe
from xeforge.gate.questions import DRIVE, Oracle
from xeforge.gate.reach import launched_unseen, unreached, unrun, without_helpers
from xeforge.gate.rehearsing import LIGHT_WORK, WHOLE_WORK, Rehearsed, Rehearser, Settled
from xeforge.gate.structure import Branch, branches
from xeforge.gate.verdict import listed
from xeforge.problem import Call, Problem
from xeforge.runtime.lab import Lab
from xeforge.runtime.messages import Draw, Drive, Program
from xeforge.runtime.worker import WorkerError

_SAMPLED_PROGRAMS = 6
_MOST_PATCHY = 3
_PATCHY_ELEMENTS = 1 << 26
_MOST_NAMED = 3
_DRIVER_SECONDS = 90


def probe_recorded(problem: Problem, lab: Lab, precision: Precision) -> Probe:
    mend = "If it holds more than helpers, give a script or a pytest file that calls it, with --driver."
    no_calls = NoCallsError(problem.kernel.path, "nothing calls it in a way that launches a kernel", mend)
    if not any(isinstance(node, ast.FunctionDef) for node in ast.walk(ast.parse(problem.kernel.source))):
        raise no_calls
    oracle = Oracle(Program(problem.kernel, any_vendor=True, is_input=True), None, True, precision)
    try:
        recording = lab.judge.call(
            DRIVE, Drive(oracle.original, problem.drivers, _DRIVER_SECONDS), patience=2
        )
    except WorkerError as error:
        cause = f"it cannot be run: {error}"
        raise CannotRunError(
            problem.kernel.path, cause, "Mend that to have it checked.", error.fault.line
        ) from None
    if not recording.is_healthy:
        lab.judge.stop()
    plan = _Plan(lab, oracle)
    plan.add_all(recording.calls)
    faults = list(dict.fromkeys([*plan.rehearser.faults, *recording.faults]))
    if not plan.screens:
        if faults:
            raise CannotRunError(
                problem.kernel.path, f"it cannot be run: {faults[0]}", "Mend that to have it checked."
            )
        raise no_calls

    reached = {kernel for each in plan.settled for kernel in each.vetting.writers}
    launches = [launch for each in plan.settled for launch in each.vetting.trace.launches]
    reached |= {name for launch in launches for name in launch.scalars.values() if isinstance(name, str)}
    idle = unreached(problem.kernel.source, reached)
    notes = plan.notes()
    if idle:
        named = listed(without_helpers(problem.kernel.source, idle))
        notes.append(f"no call checks {named}, so only portability changes were made there")
    launched_directly = {call.entry for call in recording.calls}
    if shared := problem.shared_kernels - launched_directly - idle:
        notes.append(f"other files launch {listed(shared)} too, so only portability changes were made there")
    # A function that is made a kernel by a call, and not by a decorator, reads like host code.
    hosts = unrun(problem.kernel.source, plan.functions_run() | reached)
    if half_seen := launched_unseen(problem.kernel.source, plan.lines()) - launched_directly - idle - shared:
        notes.append(
            f"code that no call runs launches {listed(half_seen)} too, so a port leaves that as it is"
        )
    if faults:
        more = f" (and {len(faults) - 1} more)" if faults[1:] else ""
        notes.append(f"left out of the checks: {faults[0]}{more}")
    if recording.doubts:
        notes.append(
            f"the input fails checks of its driver here: {', '.join(recording.doubts[:_MOST_NAMED])}"
        )
    return Probe(
        problem,
        oracle,
        plan.timed(),
        tuple(each.draw for each in plan.screens),
        tuple(plan.declared),
        plan.screens[0].vetting,
        False,
        tuple(notes),
        frozenset(idle | shared),
        plan.rebuilt(),
        tuple(faults),
        frozenset(hosts),
        frozenset(half_seen),
        frozenset(plan.large_only()),
    )


class _Plan:
    def __init__(self, lab: Lab, oracle: Oracle) -> None:
        self.rehearser = Rehearser(lab, oracle)
        self.screens: list[Settled] = []  # light; every entry and kernel is among them
        self.declared: list[Draw] = []
        self.settled: list[Settled] = []
        self._usable: list[Rehearsed] = []  # at their recorded sizes, the smallest first
        self._large: list[Rehearsed] = []  # those that the interpreter cannot run whole

    def add_all(self, calls: Iterable[Call]) -> None:
        found = [self.rehearser.rehearsed(call) or self._forward_only(call) for call in calls]
        ordered = sorted(filter(None, found), key=lambda each: (each.work, each.elements))
        ordered = self._without_unbuilt(ordered)
        timed = _largest(ordered)
        for rehearsed in ordered:
            is_timed = rehearsed in timed
            if not self._add(rehearsed, is_timed) and (forward := self._forward_only(rehearsed.call)):
                self._add(forward, is_timed)
        self._add_samples()
        for screen in list(self.screens):
            if not screen.draw.sample and (ragged := self.rehearser.ragged(screen)):
                self.screens.append(ragged)

    def timed(self) -> tuple[Draw, ...]:
        largest = _largest(self._usable)
        return tuple(self._like(each).draw_of(replace(each.call, timed=True)) for each in largest)

    def rebuilt(self) -> tuple[Draw, ...]:
        """Recorded calls whose switches or types no timed one has, so that they need builds of their own."""
        calls = sorted(self._usable, key=lambda each: -each.elements)
        timed = _largest(calls)
        others = _covering([*timed, *calls], lambda each: each.branches)[len(timed) :]
        return tuple(self._like(each).draw_of(each.call) for each in others[:_MOST_NAMED])

    def functions_run(self) -> set[str]:
        calls = (*self._usable, *(each.rehearsed for each in self.settled))
        return {name for each in calls for name in each.seen.functions}

    def lines(self) -> set[int]:
        """Those from which some call launches a kernel."""
        calls = (*self._usable, *(each.rehearsed for each in self.settled))
        return {launch.line for each in calls for launch in each.seen.trace.launches}

    def large_only(self) -> set[Branch]:
        taken = {branch for each in self.settled for branch in branches(each.vetting.trace)}
        return {branch for each in self._large for branch in branches(each.seen.trace)} - taken

    def notes(self) -> list[str]:
        notes = []
        if self._large:
            sampled = sum(
                draw.sample is not None for draw in {*self.declared, *(e.draw for e in self.screens)}
            )
            ways = {
                "smaller versions ran whole": self._is_whole(),
                f"{sampled} ran at full size with only a sample of the programs": sampled,
            }
            done = " and ".join(way for way, holds in ways.items() if holds)
            notes.append(
                f"{len(self._large)} of {len(self._usable)} calls did not fit the interpreter, so {done}"
            )
        quirks: dict[str, str] = {}
        # A call that was cut down may have faults that the user's own has not.
        for each in (each for each in self.settled if each.rehearsed in self._usable):
            entry = each.draw.call.entry
            quirks |= {
                sighting.offence: f"in the input, {sighting.detail}" for sighting in each.vetting.sightings
            }
            if "zeroed memory" in each.draw.allowances and not each.draw.sample:
                quirks["zeroed"] = (
                    f"a result of `{entry}` comes from memory that nothing wrote, taken as zero"
                )
            elif each.vetting.indefinite and not each.draw.sample:
                name = each.vetting.indefinite[0]
                quirks["partly"] = (
                    f"`{entry}` leaves part of {name} unwritten, NaN or to chance; that is not compared"
                )
        return [*notes, *quirks.values()]

    def _without_unbuilt(self, calls: list[Rehearsed]) -> list[Rehearsed]:
        """Tests try sizes and types that the compiler refuses. Such a call gives way to one that builds."""
        for largest in _largest(calls):
            alike = sorted((each for each in calls if each.route == largest.route), key=lambda e: -e.elements)
            refused: list[Rehearsed] = []
            faults: list[str] = []
            for call in alike if alike[1:] else ():
                if not (fault := self.rehearser.build_fault(call)):
                    calls = [each for each in calls if each not in refused]
                    self.rehearser.faults += faults
                    break
                refused.append(call)
                faults.append(f"a call of `{call.call.entry}` does not build: {fault}")
        return calls

    def _add(self, recorded: Rehearsed, is_timed: bool) -> bool:
        """Run it whole if the interpreter can. A smaller version screens, or takes its place."""
        whole = self._settled(recorded) if recorded.work <= WHOLE_WORK else None
        if recorded.work <= WHOLE_WORK and not whole:
            return False
        needs_screen = recorded.route - {each for screen in self.screens for each in screen.rehearsed.route}
        is_new = recorded.branches - {each for seen in self.settled for each in seen.rehearsed.branches}
        light = whole
        if recorded.work > LIGHT_WORK and (needs_screen or (not whole and (is_new or is_timed))):
            smaller = self.rehearser.shrunk(recorded)
            if smaller is not recorded and smaller.work <= 2 * WHOLE_WORK:
                light = self._settled(smaller) or whole
        if not light and (needs_screen or is_new):
            light = self._settled(recorded, None if recorded.work <= 2 * WHOLE_WORK else _SAMPLED_PROGRAMS)
            if not light:
                return False
        if light and needs_screen:
            self.screens.append(light)
        extras = [each.draw for each in (whole, light) if each and each not in self.screens]
        self.declared += dict.fromkeys(extras)
        self._usable.append(recorded)
        if not any(each.rehearsed is recorded and not each.draw.sample for each in self.settled):
            self._large.append(recorded)
            self._add_for_switches(recorded)
        return True

    def _add_for_switches(self, large: Rehearsed) -> None:
        """Cutting a call down may flip a switch, such as one for sizes that are multiples of a tile."""
        if lost := self.large_only() & branches(large.seen.trace):
            smaller = self.rehearser.shrunk(large, keeping=lost)
            if smaller.work <= 2 * WHOLE_WORK and (settled := self._settled(smaller)):
                self.declared.append(settled.draw)

    def _add_samples(self) -> None:
        """For calls that have so far been checked only through others."""
        waiting = [each for each in self._large if all(seen.rehearsed is not each for seen in self.settled)]
        affordable = [each for each in waiting if each.elements <= _PATCHY_ELEMENTS]
        lost = self.large_only()
        for large in _covering(affordable, lambda each: each.route | (each.branches & lost))[:_MOST_PATCHY]:
            if draw := self.rehearser.patchy(large, self._like(large)):
                self.declared.append(draw)

    def _settled(self, rehearsed: Rehearsed, sample: int | None = None) -> Settled | None:
        if settled := self.rehearser.settled(rehearsed, sample):
            self.settled.append(settled)
        return settled

    def _forward_only(self, call: Call) -> Rehearsed | None:
        if not call.recorded or call.recorded.gradients == "none":
            return None
        faults = self.rehearser.faults
        forward = self.rehearser.rehearsed(replace(call, recorded=replace(call.recorded, gradients="none")))
        if forward and faults:
            faults[-1] = f"with gradients, {faults[-1]}"
        return forward

    def _like(self, recorded: Rehearsed) -> Settled:
        """The settled case that is nearest to it."""
        return max(
            self.settled,
            key=lambda each: (each.rehearsed is recorded, len(each.rehearsed.branches & recorded.branches)),
        )

    def _is_whole(self) -> bool:
        return not any(each.draw.sample for each in self.settled)


def _largest(calls: list[Rehearsed]) -> list[Rehearsed]:
    """The largest calls, until each entry and kernel is in one."""
    return _covering(sorted(calls, key=lambda each: -each.elements), lambda each: each.route)


def _covering(calls: list[Rehearsed], features: Callable[[Rehearsed], set[object]]) -> list[Rehearsed]:
    """Each call that has a feature which none before it has."""
    seen: set[object] = set()
    kept = []
    for call in calls:
        if features(call) - seen:
            kept.append(call)
            seen |= features(call)
    return kept
