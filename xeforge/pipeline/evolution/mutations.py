"""Variation that needs no model: a rule out of its turn, another config, or a mate's config."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from xeforge import codegen
from xeforge.facts import Config
from xeforge.graph import GRAPH_RULES, Plan
from xeforge.knowledge import Stage
from xeforge.llm.profile import describe_config
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.evolution.configs import Choices, choices_for, neighbours, suits
from xeforge.pipeline.evolution.search import by_lot
from xeforge.pipeline.evolution.settings import EVOLVE
from xeforge.pipeline.results import Change
from xeforge.pipeline.tasks import REWRITE
from xeforge.pipeline.trials import Trials
from xeforge.pipeline.tuning import configured, tunables_of
from xeforge.proposal import Proposal, Tunable
from xeforge.runtime.lab import PROFILE
from xeforge.runtime.messages import Profile
from xeforge.runtime.worker import WorkerError

SET_CONFIG = "set_config"
_LEAST_MS = 1e-6  # a lot needs a weight


class Mutations:
    def __init__(self, trials: Trials, stages: Sequence[Stage]) -> None:
        self._trials, self._stages = trials, stages
        # An elite is a parent many times over.
        self._applied = functools.cache(self._apply)
        self._tunables = functools.cache(functools.partial(tunables_of, trials))
        self._times = functools.cache(self._time_kernels)

    def by_rule(self, parent: Candidate, random: Random) -> Iterator[Draft]:
        """The stages try the rules in one order. Here any may follow any other."""
        is_plan = parent.draft.plan is not None
        rules = [
            rule for each in self._stages for rule in (each.graph_rules if is_plan else each.source_rules)
        ]
        for rule in random.sample(rules, len(rules)):
            yield from self._applied(parent, rule)

    def by_config(self, parent: Candidate, exploring: bool, random: Random) -> Iterator[Draft]:
        """A kernel's chance is its share of the time."""
        tunables, times = {each.kernel: each for each in self._tunables(parent)}, self._times(parent)
        for kernel in by_lot({kernel: times[kernel] + _LEAST_MS for kernel in tunables}, random):
            tunable = tunables[kernel]
            for config in neighbours(tunable.current, self._choices(parent, tunable), exploring, random):
                yield self._launched_with(parent, kernel, config)

    def by_inheritance(self, parent: Candidate, mate: Candidate) -> Iterator[Draft]:
        donated = {each.kernel: each.current for each in self._tunables(mate)}
        for own in self._tunables(parent):
            config = donated.get(own.kernel, own.current)
            if config != own.current and suits(config, own.current, self._choices(parent, own)):
                yield self._launched_with(parent, own.kernel, config)

    def _apply(self, parent: Candidate, rule: str) -> list[Draft]:
        trials, draft = self._trials, parent.draft
        proposals: Sequence[Proposal[Any]] = ()
        with trials.noting(EVOLVE, rule):
            if draft.plan:
                found = GRAPH_RULES[rule](draft.plan, trials.context(parent))
                proposals = [replace(each, result=self._refitted(each.result, parent)) for each in found]
            elif proposal := trials.gate.lab.judge.call(
                REWRITE, (rule, parent.source, trials.context(parent))
            ):
                proposals = [proposal]
        return [
            Draft(
                each.result,
                (*draft.changes, Change(EVOLVE, rule, each.reason, each.knowledge)),
                draft.certain and each.certain,
            )
            for each in proposals
        ]

    def _time_kernels(self, parent: Candidate) -> dict[str, float]:
        gate, times = self._trials.gate, defaultdict[str, float](float)
        if len(self._tunables(parent)) > 1:
            for draw, trace in zip(gate.probe.timed, parent.screened.traces, strict=False):
                with contextlib.suppress(WorkerError):
                    (measured,) = gate.lab.runner.call(PROFILE, Profile(parent.screened.program, draw))
                    for launch, ms in zip(trace.launches, measured, strict=False):
                        times[launch.kernel] += max(ms, 0)
        return times

    def _refitted(self, plan: Plan, parent: Candidate) -> Plan:
        """A tuned config stays only with a kernel whose choices the rule left as they were."""
        before = {each.kernel: each.space for each in self._tunables(parent)}
        after = codegen.tunables(replace(plan, configs={}), self._trials.context(parent))
        same = {each.kernel for each in after if before.get(each.kernel) == each.space}
        return replace(plan, configs={name: each for name, each in plan.configs.items() if name in same})

    def _choices(self, parent: Candidate, tunable: Tunable) -> Choices:
        # The generator's sizes have bounds that only it knows, such as a tile that must hold a whole group.
        return choices_for(tunable, self._trials.context().device, widen=parent.draft.plan is None)

    def _launched_with(self, parent: Candidate, kernel: str, config: Config) -> Draft:
        """It replaces the kernel's last such change, so that the header does not list every step."""
        opening = f"Launch {kernel} with "
        earlier = [
            each
            for each in parent.draft.changes
            if not (each.rule == SET_CONFIG and each.reason.startswith(opening))
        ]
        change = Change(EVOLVE, SET_CONFIG, f"{opening}{describe_config(config)}.")
        return replace(configured(self._trials, parent, {kernel: [config]}), changes=(*earlier, change))
