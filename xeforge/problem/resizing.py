"""Small versions of a call, for Triton's interpreter.

Nothing says which sizes a module can take, so these are guesses, from bold to cautious. The caller
uses the first that the original module accepts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from xeforge.facts import item_bytes
from xeforge.problem.records import Call
from xeforge.problem.sizes import Size, Sizes, Ties

Style = Literal["ragged", "aligned", "tiny"]

BUDGET = 60_000  # elements in a tensor
_TAPS = 20_000  # pixels of one image times the taps of its convolution
_ROW_BYTES = 64  # the least that a 2D block load takes
_SPANS = {"ragged": (67, 261), "aligned": (80, 272)}  # past one tile, and past several
_LONE_SIZE = 2100  # past the blocks of an elementwise kernel


@dataclass(frozen=True)
class _Guess:
    ties: Ties
    shrink: Literal["all", "all_but_rows", "all_but_settings", "batch"] = "all"
    keep_ratios: bool = False
    room: int = 1  # for windows and pools, which fail on too short an axis


def resize(call: Call, style: Style) -> Iterator[Call]:
    """Guesses at a small call, the best first.

    `ragged` sizes fill no tile, `aligned` ones suit tensor descriptors yet leave a partial tile, and
    `tiny` ones are the least. No size grows. Guesses that fail `is_small` come last.
    """
    found: list[Call] = []
    for guess in _guesses(call, style):
        small = replace(
            _Resizer(call, style, guess).call(), name=style, timed=False, flop=None, mem_bytes=None
        )
        if all((small.args, small.init_args) != (other.args, other.init_args) for other in found):
            found.append(small)
    yield from sorted(found, key=lambda small: not is_small(small))


def _guesses(call: Call, style: Style) -> list[_Guess]:
    sizes = Sizes(call, "value")
    named = any(tensor.axis_names for tensor in sizes.tensors)
    finest: Ties = "name" if named else "role"
    if style == "tiny":
        bold = [_Guess(finest), _Guess(finest, room=2), _Guess("value", room=4)]
    else:
        bold = [_Guess("name" if named else "value"), _Guess("value", room=2), _Guess("role", room=3)]
    cautious: Ties = finest if sizes.built_with else "value"
    return [
        *bold,
        _Guess(cautious, keep_ratios=True, room=4),
        _Guess("role", "all_but_settings", room=4) if sizes.built_with else _Guess("value", "all_but_rows"),
        _Guess("role", "batch"),
    ]


def is_small(call: Call) -> bool:
    """Whether the interpreter can run the call as it is, going by its arguments and likely weights."""
    footprints = Sizes(call, "value").footprints()
    largest = max((math.prod(size.value for size in shape) for shape in footprints), default=0)
    return largest <= 2 * BUDGET and not call.args_from_file


class _Resizer:
    """Sets each size a target, lowers the targets to fit the budget, then rounds them to the style."""

    def __init__(self, call: Call, style: Style, guess: _Guess) -> None:
        self.style, self.guess = style, guess
        self.sizes = sizes = Sizes(call, guess.ties)
        self.shapes, self.settings, self.batch = sizes.shapes, sizes.settings, sizes.batch
        self.rows = {shape[-1] for shape in self.shapes if shape}
        self.free = [size for size in sizes.resizable() if self.may_shrink(size)]
        self.divisors = {size: sizes.divisors(size) for size in self.free}
        if guess.keep_ratios:
            others = [size for size in self.free if size != self.batch]
            for size in others:
                self.divisors[size] |= {
                    other for other in others if other.value < size.value and size.value % other.value == 0
                }
        self.counts = {count for divisors in self.divisors.values() for count in divisors}
        self.image, self.upsampled = sizes.image, sizes.upsampled
        # A strided convolution may be a transposed one. Roomier guesses are for one that is not.
        self.growth = sizes.window("stride") if guess.room == 1 else 1
        # Axes that no weight spans and no tile covers whole: heights, depths, heads.
        self.extents = {size for shape in self.shapes if len(shape) > 2 for size in shape[1:]} - self.settings

    def may_shrink(self, size: Size) -> bool:
        return {
            "all": True,
            "all_but_rows": size not in self.rows,
            "all_but_settings": size not in self.settings,
            "batch": size == self.batch,
        }[self.guess.shrink]

    def call(self) -> Call:
        targets = self.within_budget(self.targets())
        new: dict[Size, int] = {}
        for size in self.free:  # a count comes before its multiples
            new[size] = self.rounded(size, targets, new)
        return self.sizes.replaced(new)

    def is_outer_batch(self, size: Size) -> bool:
        """A batch of images or sequences, which unlike a matrix's rows is not tiled."""
        return size == self.batch and any(len(shape) > 2 and shape[0] == size for shape in self.shapes)

    def must_align(self, size: Size) -> bool:
        inner = size in self.rows or size not in self.extents
        return self.style == "aligned" and inner and not self.is_outer_batch(size) and size not in self.counts

    def least(self, size: Size) -> int:
        if size == self.batch and (self.style == "tiny" or self.is_outer_batch(size)):
            return 1
        if self.must_align(size):
            width = min((item_bytes(tensor.dtype) for tensor in self.sizes.tensors), default=4)
            # A volume cannot afford long rows on every axis, and its blocks are loaded along the channels.
            in_volume = size in self.extents and any(len(shape) > 4 for shape in self.shapes)
            return 16 if size == self.batch or in_volume else max(16, _ROW_BYTES // width)
        if size not in self.extents or size in self.counts:
            fixed = [count.value for count in self.divisors[size] if count not in self.free]
            return max(3, 2 * math.lcm(*fixed))
        if self.style != "tiny":
            return max(3, self.sizes.window("kernel"), (5 + 2 * self.guess.room) // self.growth)
        windows = [other.value for other in self.settings - self.counts if other not in self.free]
        pool = self.sizes.window(".*pool")
        widest = max([3, *(window for window in windows if window < 16)])
        return (widest + (2 * pool if pool > 1 else 0)) * self.guess.room

    def targets(self) -> dict[Size, int]:
        if self.style == "tiny":
            return {size: self.least(size) for size in self.free}
        targets = {size: 3 for size in self.free if self.is_outer_batch(size)}
        tiled = [size for size in self.free if size not in targets and size not in self.counts]
        low, high = _SPANS[self.style]
        for rank, size in enumerate(tiled):  # in the order of the originals, which code may rely on
            targets[size] = int(low * (high / low) ** (rank / (len(tiled) - 1))) if tiled[1:] else _LONE_SIZE
        return {size: min(size.value, targets.get(size, low)) for size in self.free}

    def budgets(self) -> Iterator[tuple[tuple[Size, ...], int]]:
        """Shapes, and how many elements each may have."""
        for shape in self.sizes.footprints():
            axes = tuple(self.upsampled.get(size, size) for size in shape)
            yield axes, BUDGET // self.growth ** sum(size in self.image for size in axes)
        # A convolution's loop goes round once for every tap of every pixel.
        yield self.image, _TAPS // (self.growth * self.sizes.window("kernel")) ** len(self.image)

    def within_budget(self, targets: dict[Size, int]) -> dict[Size, int]:
        for shape, budget in self.budgets():
            while math.prod(targets.get(size, size.value) for size in shape) > budget:
                able = [size for size in shape if size in targets and targets[size] > self.least(size)]
                if not able:
                    break
                # The size that has lost least of its magnitude gives way, so a long axis stays the longest.
                size = max(able, key=lambda s: (not self.is_outer_batch(s), math.log(targets[s], s.value)))
                targets[size] = max(self.least(size), targets[size] * 15 // 16)
        return targets

    def rounded(self, size: Size, targets: dict[Size, int], new: dict[Size, int]) -> int:
        """The value nearest below the target that suits the style and the counts, and is not taken."""
        if self.is_outer_batch(size) or self.least(size) == 1:
            return min(targets[size], size.value)
        counts = {count: new.get(count, count.value) for count in self.divisors[size]}
        step = math.lcm(*counts.values())
        kept = self.with_same_quotient(size, counts, targets[size])
        if kept and kept % step == 0:
            return kept
        target = (
            min(targets[size], self.count_target(size, targets)) if size in self.counts else targets[size]
        )
        least = max(self.least(size), 2 * step)
        values = range(step, min(size.value, 4 * max(target, least) + 16 * step) + 1, step)
        # Near its least, an aligned size or a count would have to double to differ from the others.
        cramped = (self.must_align(size) or size in self.counts) and target <= 2 * least
        # An upsampled image can afford to differ only from its own other axes.
        rivals = self.image if self.growth > 1 and size in self.image else new
        taken = () if cramped else [new[other] for other in rivals if other in new]
        return min(
            (value for value in values if value >= least),
            key=lambda v: (self.misfit(size, v, target), v in taken, v > target, abs(v - target)),
            default=size.value,
        )

    def with_same_quotient(self, size: Size, counts: dict[Size, int], target: int) -> int | None:
        """Kernels often need a group or a head to keep its width, which is then a power of two."""
        if not counts:
            return None
        quotient = size.value // max(counts).value
        value = quotient * counts[max(counts)]
        fits = self.least(size) <= value <= target and value % 16 == 0 and quotient.bit_count() == 1
        return value if self.guess.keep_ratios or (self.style == "aligned" and fits) else None

    def count_target(self, count: Size, targets: dict[Size, int]) -> int:
        """Small enough that its multiples fit their own targets."""
        multiples = [size for size in self.free if count in self.divisors[size]]
        if self.guess.keep_ratios or self.style == "aligned":
            return min(targets[size] * count.value // size.value for size in multiples)
        return min(math.isqrt(targets[size]) for size in multiples)

    def misfit(self, size: Size, value: int, target: int) -> int:
        if self.style == "ragged":
            return (value % 2 == 0) + (value % 4 == 0) + (value % 8 == 0)
        if self.style == "aligned" and size in self.counts:
            return size.value % value != 0  # any other count may leave its multiples no aligned value
        if self.must_align(size) or (self.style == "aligned" and target >= 48):
            return 2 * (value % 16 != 0) + (value % 32 == 0 and target >= 48)
        return 0
