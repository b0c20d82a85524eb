"""The cases that a finalist must pass, beyond the few that screen every candidate."""

import math
import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from xeforge.problem import Call, resize
from xeforge.problem.sizes import Size, Sizes
from xeforge.runtime.messages import Case, Distribution, Draw, Stride, Values

_MANY_ROWS = 1100  # past one group of row tiles
_LONG_ROW = 4200  # past one block of a loop over a row
_MOST_WEIGHTS = 8
_LEAST_EXTENT = 7
_STRETCH_BUDGET = 400_000  # elements in a tensor


def fresh(draw: Draw, parity: int = 0, values: Values | None = None) -> Draw:
    """New secret seeds. Parity picks the poison, and the order of programs on the interpreter."""
    seed, weight_seed = 2 * secrets.randbits(29) + parity % 2, secrets.randbits(30)
    return replace(draw, seed=seed, weight_seed=weight_seed, values=values or draw.values)


def value_cases(draws: tuple[Draw, ...]) -> Iterator[tuple[Case, ...]]:
    """Every distribution on each shape, since each shape may take its own branch."""
    for number, values in enumerate(get_args(Distribution)):
        for place, draw in enumerate(draws):
            yield (Case(fresh(draw, number + place, values)),)


def strided(draw: Draw) -> Iterator[tuple[Case, ...]]:
    """Many originals take a row stride but no other. Finite poison in the gaps shows as wrong values."""
    for stride in get_args(Stride):
        yield (Case(replace(fresh(draw, 1), strided=stride)),)


def later_calls(draw: Draw) -> tuple[Case, ...]:
    """One module called again and again, with its inputs and then its weights changed in place."""
    first = fresh(draw)
    second = replace(first, seed=first.seed + 1)
    calls = Case(first), Case(second, reuse="same weights")
    if all(weight.kind == "kept" for weight in draw.weights):
        return calls
    third = replace(second, weight_seed=fresh(draw).weight_seed)
    return *calls, Case(third, reuse="copy_"), Case(fresh(draw), reuse=".data")


def one_weight_at_a_time(draw: Draw) -> tuple[Case, ...]:
    """For a cache that watches only some of what it is made from."""
    calls = [Case(draw := fresh(draw))]
    drawn = [weight for weight in draw.weights if weight.kind != "kept"]
    for weight in secrets.SystemRandom().sample(drawn, min(len(drawn), _MOST_WEIGHTS)):
        weights = tuple(replace(each, edition=1) if each is weight else each for each in draw.weights)
        calls.append(Case(draw := replace(draw, weights=weights), reuse=".data"))
    return tuple(calls)


def tall(call: Call) -> Iterator[Call]:
    """Rows past one group of tiles. Then with one group or head a row, which takes fewer programs."""
    sizes = _sizes(next(resize(call, "ragged")))
    if sizes.batch and len(sizes.shapes[0]) <= 2:
        counts = {count: 1 for size in sizes.axes | sizes.settings for count in sizes.divisors(size)}
        for fewer in ({}, counts) if counts else ({},):
            yield from _within_budget(sizes, {sizes.batch: _MANY_ROWS + 1} | fewer, "tall")


def long(call: Call) -> Iterator[Call]:
    """Small calls with one long axis each, so that loops go round more than once."""
    sizes = _sizes(next(resize(call, "tiny")))
    counts = {count for size in sizes.axes | sizes.settings for count in sizes.divisors(size)}
    for size, full in _shrunk(sizes, _sizes(call)):
        if size.value > 1 and size != sizes.batch and size not in counts:
            longer = size.value * (math.ceil(min(_LONG_ROW, full) / size.value) | 1)
            yield from _within_budget(
                sizes, {size: longer} | ({sizes.batch: 3} if sizes.batch else {}), "long"
            )


def with_fewer_rows(call: Call, share: float) -> Call:
    """The call with about that share of its batch, which stays a multiple of 16 if it can."""
    sizes = _sizes(call)
    if sizes.batch is None:
        return call
    rows = int(sizes.batch.value * share)
    least = 2 if len(sizes.shapes[0]) > 2 else 3
    rows = rows // 16 * 16 if sizes.batch.value % 16 == 0 and rows >= 16 else max(rows | 1, least)
    return sizes.replaced({sizes.batch: min(rows, sizes.batch.value)})


def with_smaller_images(call: Call, share: float) -> Call:
    """The call with about that share of each image or volume. Extents stay odd, or aligned."""
    sizes = _sizes(call)
    shape = max(sizes.shapes, key=len, default=())
    extents = [size for size in shape[2:] if len(shape) > 3 and size not in sizes.settings]
    new = {}
    for size in extents:
        step = 16 if size.value % 16 == 0 else 2
        excess = size.value - max(size.value * share ** (1 / len(extents)), _LEAST_EXTENT)
        new[size] = size.value - max(int(excess // step), 0) * step
    return sizes.replaced(new)


def rounded(call: Call) -> Call:
    """A small call whose sizes are powers of two, for code that takes only whole tiles."""
    sizes = _sizes(next(resize(call, "aligned")))
    new = {
        size: min(full, 256 if size.value > 32 else 1 << size.value.bit_length())
        for size, full in _shrunk(sizes, _sizes(call))
    }
    return replace(sizes.replaced(new), name="round")


def _sizes(call: Call) -> Sizes:
    sizes = Sizes(call, "name")
    return sizes if any(tensor.axis_names for tensor in sizes.tensors) else Sizes(call, "value")


def _shrunk(small: Sizes, full: Sizes) -> list[tuple[Size, int]]:
    """Each size of the small call that stands for a larger one, and that larger value."""

    def listed(sizes: Sizes) -> list[Size]:
        return [*(size for shape in sizes.shapes for size in shape), *sizes.built_with]

    pairs = zip(listed(small), listed(full), strict=True)
    return list({ours: theirs.value for ours, theirs in pairs if ours.value < theirs.value}.items())


def _within_budget(sizes: Sizes, new: dict[Size, int], name: str) -> Iterator[Call]:
    shapes = sizes.footprints()
    if all(math.prod(new.get(size, size.value) for size in shape) <= _STRETCH_BUDGET for shape in shapes):
        yield replace(sizes.replaced(new), name=name)
