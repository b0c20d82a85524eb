"""The configs that are worth timing for one kernel."""

import itertools
from collections.abc import Iterable

from xeforge.facts import Config
from xeforge.proposal import Context
from xeforge.rewrites.tuning.fitting import Fitting
from xeforge.rewrites.tuning.knobs import Knobs

_MOST_CONFIGS, _MOST_NEIGHBOURS = 10, 6


def search_space(knobs: Knobs, context: Context) -> tuple[Config, ...]:
    """With launches of several sizes, each has its turn, the largest first."""
    distinct = {repr(launch.scalars): launch for launch in knobs.launches}.values()
    rankings = [list(Fitting(knobs, launch, context).configs()) for launch in distinct]
    priors = [config for turn in itertools.zip_longest(*rankings) for config in turn if config]
    fitting = Fitting(knobs, knobs.launches[0], context)
    near = _legal(fitting, fitting.neighbours())[:_MOST_NEIGHBOURS]
    likely = _legal(fitting, priors)[: _MOST_CONFIGS - len(near)]
    return _legal(fitting, [*likely, *near, *knobs.own_configs, knobs.current])


def _legal(fitting: Fitting, configs: Iterable[Config]) -> tuple[Config, ...]:
    """Each of them once."""
    return tuple(filter(fitting.is_legal, {repr(config): config for config in configs}.values()))
