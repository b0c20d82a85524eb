"""Launch configs near a given one."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from xeforge.facts import Config, Scalar
from xeforge.knowledge import Device
from xeforge.proposal import Tunable

_TRIES = 24
_MOST_STAGES = 6

Knob = tuple[str, str]  # a field of Config, and a key if that field is a mapping
Choices = dict[Knob, list[Scalar]]


def choices_for(tunable: Tunable, device: Device, widen: bool) -> Choices:
    """The values that each knob may take, in order.

    A tile that no known config varies stays, since it may have to cover a row. `widen` lets the others
    go one step past their known sizes.
    """
    known = [_knobs(config) for config in (tunable.current, *tunable.space)]
    choices: Choices = {}
    for knob in dict.fromkeys(knob for each in known for knob in each):
        values = list(dict.fromkeys(each.get(knob) for each in known))
        sizes = sorted(value for value in values if type(value) is int)
        if knob[0] == "num_warps":
            values = [*_doublings(max(sizes[0] // 2, 1), min(sizes[-1] * 2, device.max_warps))]
        elif knob[0] == "num_stages" and sizes:
            values = [*range(max(sizes[0] - 1, 1), min(sizes[-1] + 1, _MOST_STAGES) + 1)]
        elif knob[0] == "tiles" and len(sizes) == len(values) > 1:
            if all(size.bit_count() == 1 for size in sizes):
                scale = 2 if widen else 1
                sizes = _doublings(max(sizes[0] // scale, 1), sizes[-1] * scale)
            values = [*sizes]
        if len(values) > 1:
            choices[knob] = values
    return choices


def neighbours(config: Config, choices: Choices, exploring: bool, random: Random) -> Iterator[Config]:
    """Exploiting moves one knob by one step, and then more of them. Exploring jumps."""
    for attempt in range(_TRIES if choices else 0):
        count = random.randint(1, len(choices)) if exploring else min(1 + attempt // 8, len(choices))
        moved = config
        for knob in random.sample(list(choices), count):
            values, now = choices[knob], _knobs(config).get(knob)
            if not exploring and now in values:
                values = values[max(values.index(now) - 1, 0) : values.index(now) + 2]
            moved = _with(moved, knob, random.choice([value for value in values if value != now]))
        yield moved


def suits(donated: Config, own: Config, choices: Choices) -> bool:
    """Whether another candidate's config differs only in what may be varied here."""
    return donated.tiles.keys() == own.tiles.keys() and all(
        value in choices.get(("tiles", name), [own.tiles[name]]) for name, value in donated.tiles.items()
    )


def _knobs(config: Config) -> dict[Knob, Scalar]:
    return {
        **{("tiles", name): value for name, value in config.tiles.items()},
        ("num_warps", ""): config.num_warps,
        ("num_stages", ""): config.num_stages,
        **{("options", name): value for name, value in config.options.items()},
    }


def _with(config: Config, knob: Knob, value: Scalar) -> Config:
    field, name = knob
    if field == "tiles":
        return replace(config, tiles=config.tiles | {name: value})
    if field == "options":
        options = config.options | {name: value}
        return replace(config, options={key: each for key, each in options.items() if each is not None})
    assert isinstance(value, int)
    return replace(config, num_warps=value) if field == "num_warps" else replace(config, num_stages=value)


def _doublings(low: int, high: int) -> list[int]:
    return [low << step for step in range((high // low).bit_length())]
