"""The configs that are worth timing for one kernel."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from xeforge.facts import Config
from xeforge.proposal import Context
from xeforge.rewrites import blocks
from xeforge.rewrites.tuning.fitting import DEFAULT_STAGES, Fitting
from xeforge.rewrites.tuning.knobs import Knobs
from xeforge.source.symbolic import ONE

_MOST_CONFIGS, _MOST_NEIGHBOURS = 10, 6


def search_space(knobs: Knobs, context: Context) -> tuple[Config, ...]:
    """With launches of several sizes, each has its turn, the largest first."""
    fitting = Fitting(knobs, knobs.launches[0], context)
    if _has_a_sound_formula(fitting):
        return _legal(fitting, [knobs.current])
    distinct = {repr(launch.scalars): launch for launch in knobs.launches}.values()
    rankings = [list(Fitting(knobs, launch, context).configs()) for launch in distinct]
    priors = [config for turn in itertools.zip_longest(*rankings) for config in turn if config]
    near = _legal(fitting, fitting.neighbours())[:_MOST_NEIGHBOURS]
    likely = _legal(fitting, priors)[: _MOST_CONFIGS - len(near)]
    return _legal(fitting, [*likely, *near, *knobs.own_configs, knobs.current])


def _has_a_sound_formula(fitting: Fitting) -> bool:
    """Whether the host already gives a row the warps that suit it. One number would fail at other lengths."""
    knobs = fitting.knobs
    if knobs.tiles or fitting.flow.dots or not knobs.follows_sizes or not fitting.is_legal(knobs.current):
        return False
    given = (host.arguments(site).get("num_warps", ONE) for site, host in knobs.hosts.items())
    likely = blocks.likely_warps(fitting.context, fitting.block({}))
    return all(each.constant is None for each in given) and knobs.current.num_warps in likely[:2]


def _legal(fitting: Fitting, configs: Iterable[Config]) -> tuple[Config, ...]:
    """Each of them once, in its last spelling."""
    spelt_out = {repr(replace(each, num_stages=each.num_stages or DEFAULT_STAGES)): each for each in configs}
    return tuple(filter(fitting.is_legal, spelt_out.values()))
