"""What to ship when nothing can be timed: the author's launch stays unless something is plainly amiss."""

import dataclasses
import math

from xeforge.facts import Config
from xeforge.proposal import Context
from xeforge.rewrites import blocks
from xeforge.rewrites.tuning.fitting import Fitting
from xeforge.rewrites.tuning.knobs import Knobs

_SMALL_BLOCK = 512
_BUSY_WARPS_A_CORE = 32
_MOST_OWN_CONFIGS = 3


def without_timing(knobs: Knobs, space: tuple[Config, ...], context: Context) -> tuple[Config, ...]:
    """Empty where there is no ground for a change."""
    fitting = Fitting(knobs, knobs.launches[0], context)
    own = knobs.own_configs or (knobs.current,)
    if not any(map(fitting.is_legal, own)):
        return space
    if not knobs.study.flow.dots:
        return _for_vectors(fitting, own, space[0]) if blocks.is_telling(fitting.launch) else ()
    if fitting.is_plain_product and blocks.is_telling(fitting.launch):
        return space
    if fitting.is_free_attention and blocks.is_telling(fitting.launch):
        priors = tuple(filter(fitting.is_legal, fitting.attention_configs()))
        if priors and (
            context.device.vendor == "xpu"
            or all(_area(knobs, each) < _area(knobs, priors[0]) for each in own)
        ):
            return priors
    if context.device.vendor != "xpu":  # the author's choice was most likely timed on such a card
        return ()
    refitted = [fitting.with_room_for_dots(config) for config in own]
    legal = {repr(config): config for config in refitted if fitting.is_legal(config)}
    return () if refitted == list(own) else tuple(legal.values())[:_MOST_OWN_CONFIGS]


def _area(knobs: Knobs, config: Config) -> int:
    return math.prod(int(config.tiles[name] or 1) for name in knobs.tiles)


def _for_vectors(fitting: Fitting, own: tuple[Config, ...], best: Config) -> tuple[Config, ...]:
    """One config at most: among several, Triton would time them all again for every new size."""
    mended = [_mended(fitting, config, best) for config in own]
    if None in mended:
        return ()
    return tuple(config for config in mended[:1] if config and fitting.is_legal(config))


def _mended(fitting: Fitting, config: Config, best: Config) -> Config | None:
    knobs, context, block = fitting.knobs, fitting.context, fitting.block(config.tiles)
    # A tile or a count of warps that suits the recorded row may not suit a longer one.
    is_fixed = not knobs.follows_sizes
    if knobs.tiles and is_fixed and _is_badly_cut(fitting, config):
        return best
    if blocks.has_too_few_warps(context, block, config.num_warps) or (
        is_fixed and blocks.has_idle_warps(context, block, config.num_warps)
    ):
        return dataclasses.replace(config, num_warps=blocks.likely_warps(context, block)[0])
    return None


def _is_badly_cut(fitting: Fitting, config: Config) -> bool:
    device, block = fitting.context.device, fitting.block(config.tiles)
    warps = math.ceil(fitting.programs(config.tiles)) * config.num_warps
    is_starved = bool(fitting.flow.loops) and warps < _BUSY_WARPS_A_CORE * device.cores
    return block < _SMALL_BLOCK or is_starved
