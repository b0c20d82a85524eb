"""The configs that are worth timing for one kernel."""

import itertools

from xeforge.facts import Config
from xeforge.proposal import Context
from xeforge.rewrites.tuning.fitting import Fitting
from xeforge.rewrites.tuning.knobs import Knobs

_MOST_CONFIGS = 10


def search_space(knobs: Knobs, context: Context) -> tuple[Config, ...]:
    """With launches of several sizes, each has its turn, the largest first."""
    distinct = {repr(launch.scalars): launch for launch in knobs.launches}.values()
    rankings = [list(Fitting(knobs, launch, context).configs()) for launch in distinct]
    priors = [config for turn in itertools.zip_longest(*rankings) for config in turn if config]
    fitting = Fitting(knobs, knobs.launches[0], context)
    unique = list({repr(config): config for config in priors if fitting.is_legal(config)}.values())
    others = [config for config in (*knobs.own_configs, knobs.current) if fitting.is_legal(config)]
    return tuple({repr(config): config for config in (*unique[:_MOST_CONFIGS], *others)}.values())
