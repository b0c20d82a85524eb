"""Stages 8 and 9 for source and plans alike: launch settings from priors, then from times or machine code."""

from collections import defaultdict
from dataclasses import replace

from xeforge import codegen
from xeforge.facts import Build, Config, Trace, distinct
from xeforge.gate.structure import breaches
from xeforge.gate.verdict import as_rejection
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.compile_check import (
    FLAWLESS,
    HOPELESS_SPILL_BYTES,
    Flaws,
    flaws,
    least_flawed,
    roomier,
    spills_hopelessly,
)
from xeforge.pipeline.results import Change
from xeforge.pipeline.tasks import CONFIGURE, FIND_TUNABLES, Configs
from xeforge.pipeline.trials import Trials
from xeforge.proposal import Tunable
from xeforge.runtime.lab import PROFILE
from xeforge.runtime.messages import Draw, Profile, Program

Judged = list[tuple[Config, Flaws]]

_SHIPPED_UNMEASURED = 3
_NEAR = 1.015  # the present config stays if it is this close to the best


def with_priors(trials: Trials, candidate: Candidate, stage: str) -> Draft | None:
    tunables = tunables_of(trials, candidate)
    likeliest = _likeliest(trials, candidate, tunables, 1)
    configs = {
        each.kernel: likeliest[each.kernel] for each in tunables if likeliest[each.kernel] != [each.current]
    }
    reason = f"Launch with the tiles and warps that suit the {trials.context().device.title}."
    return configured(trials, candidate, configs, Change(stage, "apply_priors", reason)) if configs else None


def for_device(trials: Trials, candidate: Candidate, stage: str) -> Draft | None:
    """Priors would replace all of an author's configs at once, so on the card each is timed against them."""
    if not trials.is_measured:
        return with_priors(trials, candidate, stage)
    return None if candidate.draft.plan else with_search(trials, candidate, stage)  # a plan starts from them


def retuned(trials: Trials, candidate: Candidate, stage: str) -> Candidate | None:
    """The candidate with the device's priors, if that is faster: a new structure often loses on old tiles."""
    with trials.noting(stage, "apply_priors"):
        if draft := with_priors(trials, candidate, stage):
            admitted = trials.gate.admit(trials.gate.program(trials.source_of(draft)))
            result = trials.assess(draft, admitted, candidate)
            if result.speedup > candidate.speedup:
                return replace(result, screened=trials.gate.tested(admitted))
    return None


def with_search(trials: Trials, candidate: Candidate, stage: str) -> Draft | None:
    tunables = tunables_of(trials, candidate)
    if trials.is_measured:
        configs = _fastest(trials, candidate, tunables)
        reason = "Ship the configs that timed fastest on this card."
    else:
        configs = _likeliest(trials, candidate, tunables, _SHIPPED_UNMEASURED)
        reason = "Ship a few likely configs; Triton picks the fastest on the card at the first call."
    if all(list(configs.get(each.kernel, [each.current])) == [each.current] for each in tunables):
        return None
    return configured(
        trials, candidate, configs, Change(stage, "search_configs", reason, ("autotune-tiles",))
    )


def tunables_of(trials: Trials, candidate: Candidate) -> list[Tunable]:
    context, body = trials.context(candidate), candidate.draft.body
    if isinstance(body, str):
        found = trials.gate.lab.judge.call(FIND_TUNABLES, (body, context))
    else:
        found = codegen.tunables(body, context)
    if not trials.is_measured:
        found = tuple(replace(each, space=_unmeasured_space(trials, candidate, each)) for each in found)
    return [each for each in found if each.space]


def _unmeasured_space(trials: Trials, candidate: Candidate, tunable: Tunable) -> tuple[Config, ...]:
    if tunable.unmeasured != ():
        return tunable.unmeasured or tunable.space
    # The author's launch would stay, but if its machine code is hopeless, more room is tried for it.
    if _is_worth_compiling(trials, candidate):
        own = [each for each in trials.entry_trace(candidate).builds if each.kernel == tunable.kernel]
        if spills_hopelessly(trials.gate.lab.to_machine_code(own)):
            return (tunable.current,)
    return ()


def configured(trials: Trials, candidate: Candidate, configs: Configs, *changes: Change) -> Draft:
    draft = replace(candidate.draft, changes=(*candidate.draft.changes, *changes))
    if isinstance(draft.body, str):
        request = (draft.body, configs, trials.context(candidate))
        return replace(draft, body=trials.gate.lab.judge.call(CONFIGURE, request))
    return replace(draft, body=codegen.with_configs(draft.body, configs))


def _fastest(trials: Trials, candidate: Candidate, tunables: list[Tunable]) -> dict[str, list[Config]]:
    """The best config for each benchmark size, for the kernels where that is not the present one."""
    spaces = {each.kernel: distinct([each.current, *each.space]) for each in tunables}
    if all(len(space) == 1 for space in spaces.values()):
        return {}
    program = trials.gate.program(trials.source_of(configured(trials, candidate, spaces)))
    shipped: dict[str, list[Config]] = {}
    for draw in trials.gate.probe.timed:
        for kernel, total in config_times(trials, program, spaces, draw).items():
            best = min(total, key=lambda number: total[number] * (_NEAR if number else 1))
            shipped[kernel] = distinct([*shipped.get(kernel, []), spaces[kernel][best]])
    return {kernel: configs for kernel, configs in shipped.items() if configs != spaces[kernel][:1]}


def config_times(
    trials: Trials, program: Program, spaces: dict[str, list[Config]], draw: Draw
) -> dict[str, dict[int, float]]:
    """Each kernel's milliseconds by config number, without the configs that compiler facts rule out."""
    gate = trials.gate
    trace = gate.compile(program, draw)
    usable = {kernel: _usable(trials, trace, kernel, space) for kernel, space in spaces.items()}
    numbers = tuple(sorted({number for each in usable.values() for number in each}))
    with as_rejection("speed", draw):
        times = dict(
            zip(numbers, gate.lab.runner.call(PROFILE, Profile(program, draw, numbers)), strict=True)
        )
    totals = {}
    for kernel in filter(usable.__getitem__, spaces):
        places = [place for place, launch in enumerate(trace.launches) if launch.kernel == kernel]
        totals[kernel] = {number: sum(times[number][place] for place in places) for number in usable[kernel]}
    return totals


def _is_worth_compiling(trials: Trials, candidate: Candidate) -> bool:
    """The estimate ignores configs, so only a leader's are worth seconds of compiling each."""
    may_win = round(candidate.speedup, 2) >= round(trials.leader.speedup, 2)
    return may_win and trials.gate.lab.target.intel_tools is not None


def _likeliest(
    trials: Trials, candidate: Candidate, tunables: list[Tunable], count: int
) -> dict[str, list[Config]]:
    """Each kernel's first configs by the priors, passing over those whose machine code is flawed."""
    likeliest = {each.kernel: list(each.space[:count]) for each in tunables}
    if not _is_worth_compiling(trials, candidate):
        return likeliest
    spaces = {each.kernel: distinct([*each.space, each.current]) for each in tunables}
    judged = _judged(trials, candidate, spaces, {kernel: len(each) for kernel, each in likeliest.items()})
    reliefs = {}
    for kernel, found in judged.items():
        best, best_flaws = min(found, key=lambda pair: pair[1])
        if best_flaws.spill_bytes and (
            more := [each for each in roomier(best) if each not in spaces[kernel]]
        ):
            reliefs[kernel] = more
    for kernel, found in _judged(trials, candidate, reliefs, dict.fromkeys(reliefs, 1)).items():
        judged[kernel] += found
    return likeliest | {
        kernel: least_flawed(found)[: len(likeliest[kernel])] for kernel, found in judged.items()
    }


def _judged(
    trials: Trials, candidate: Candidate, spaces: dict[str, list[Config]], enough: dict[str, int]
) -> dict[str, Judged]:
    """Compiles each kernel's configs in order, until enough of them are flawless."""
    if not spaces:
        return {}
    gate, judged = trials.gate, defaultdict[str, Judged](list)
    program = gate.program(trials.source_of(configured(trials, candidate, spaces)))
    traces = [gate.compile(program, draw) for draw in gate.probe.timed]
    for kernel, space in spaces.items():
        trace = next((each for each in traces if _configs(each, kernel)), Trace())
        configs = _configs(trace, kernel)
        for number in _usable(trials, trace, kernel, space):
            builds = [
                each for each in trace.builds if (each.kernel, each.config) == (kernel, configs[number])
            ]
            judged[kernel].append(
                (space[number], flaws(gate.lab.to_machine_code(builds), gate.lab.target.device))
            )
            if sum(found == FLAWLESS for _, found in judged[kernel]) == enough[kernel]:
                break
    return dict(judged)


def _configs(trace: Trace, kernel: str) -> tuple[Config, ...]:
    return next((launch.configs for launch in trace.launches if launch.kernel == kernel), ())


def _usable(trials: Trials, trace: Trace, kernel: str, space: list[Config]) -> list[int]:
    """The numbers of the kernel's configs that build, break no constraint and do not spill badly."""
    knowledge, target = trials.context().knowledge, trials.gate.lab.target

    def is_bad(build: Build) -> bool:
        return bool(
            build.error
            or (build.spill_bytes or 0) > HOPELESS_SPILL_BYTES
            or breaches([build], knowledge, target)
        )

    configs = _configs(trace, kernel)
    if len(configs) != len(space):  # the file prunes them itself, so its numbers are not those of the space
        return []
    bad = [build.config for build in trace.builds if build.kernel == kernel and is_bad(build)]
    return [number for number, config in enumerate(configs) if config not in bad]
