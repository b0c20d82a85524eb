"""The whole numbers in a call, and the part that each seems to play."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from xeforge.problem.records import Call, Constant, TensorSpec

# Which equal numbers must stay equal: those of one dim, all of them, or those in the same role
# (the batch, an image's extents, everything else).
Ties = Literal["name", "value", "role"]

_LARGEST_STRUCTURAL = 8  # kernel sizes, strides, paddings, colour channels
_MOST_COLOURS = 4
_LEAST_CHANCE = 1e-4
_COUNT_NAME = re.compile(r"group|head(?!_?(dim|size))|expert|chunk|split|patch", re.IGNORECASE)
_WINDOW_NAME = re.compile(r"kernel|stride|pad|dilation", re.IGNORECASE)
_WIDTH_NAME = re.compile(r"norm|width|length", re.IGNORECASE)
_AMOUNT_NAME = re.compile(r"feature|channel|hidden|out|size|dim|class|scal|factor|divis|value", re.IGNORECASE)


class Size(NamedTuple):
    """A number in a call. Equal `Size`s change together."""

    value: int
    name: str = ""


@dataclass(frozen=True)
class Sizes:
    call: Call
    ties: Ties

    @cached_property
    def tensors(self) -> list[TensorSpec]:
        return [arg for arg in self.call.args if isinstance(arg, TensorSpec)]

    @cached_property
    def shapes(self) -> list[tuple[Size, ...]]:
        return [self.shape(tensor) for tensor in self.tensors]

    @cached_property
    def axes(self) -> set[Size]:
        return {size for shape in self.shapes for size in shape}

    @cached_property
    def built_with(self) -> list[Size]:
        """What the constructor is given, repeats included."""
        return [self.size(number, name) for value, name in self.inits for number in _integers(value)]

    @cached_property
    def settings(self) -> set[Size]:
        """Every number that is passed as a number."""
        constants = [arg.value for arg in self.call.args if isinstance(arg, Constant)]
        return {*self.built_with, *map(self.size, _integers(constants))}

    @cached_property
    def inits(self) -> list[tuple[Any, str | None]]:
        return _named(self.call.init_args or (), self.call.init_names)

    @cached_property
    def batch(self) -> Size | None:
        """The first tensor's leading axis, unless that size plays another part too."""
        shapes = [shape for shape in self.shapes if shape]
        if (
            not shapes
            or shapes[0][0] in self.built_with
            or any(shapes[0][0] in shape[1:] for shape in shapes)
        ):
            return None
        return shapes[0][0]

    @cached_property
    def image(self) -> tuple[Size, ...]:
        """The first tensor's axes after its channels, if it has any."""
        shape = next(iter(self.shapes), ())
        return shape[2:] if len(shape) > 2 and shape[1] in self.built_with else ()

    def window(self, pattern: str) -> int:
        """The largest constructor argument whose dim has such a name, such as a stride; else 1."""
        return max([1, *(size.value for size in self.built_with if re.match(pattern, size.name, re.I))])

    @cached_property
    def upsampled(self) -> dict[Size, Size]:
        """Sizes that are the stride times an axis of the image, and that axis.

        After a transposed convolution, they are the axes of a residual or the width of a norm.
        """
        image, stride = self.image, self.window("stride")
        if not image or stride == 1:
            return {}
        found = {
            size: image[-1]
            for size in self.built_with
            if _WIDTH_NAME.search(size.name) and size.value == stride * image[-1].value
        }
        for shape in self.shapes:
            if [size.value for size in shape[2:]] == [stride * size.value for size in image]:
                found.update(zip(shape[2:], image, strict=True))
        return found

    def shape(self, tensor: TensorSpec) -> tuple[Size, ...]:
        sizes = [self.size(value, name) for value, name in _named(tensor.shape, tensor.axis_names)]
        leading = next((other.shape[0] for other in self.tensors if other.shape), None)
        if self.ties == "role" and len(sizes) > 1 and sizes[0].value == leading:
            sizes[0] = Size(sizes[0].value, "batch")
        if self.ties == "role" and len(sizes) > 3 and sizes[1] in self.built_with:
            sizes[2:] = [Size(size.value, "extent") for size in sizes[2:]]
        if "symmetric" in tensor.transforms:
            sizes[-2] = sizes[-1]
        return tuple(sizes)

    def size(self, value: int, name: str | None = None) -> Size:
        """A number with no dim of its own, as in a bias shape, follows the last dim that equals it."""
        if self.ties != "name":
            return Size(value)
        axes = [axis for tensor in self.tensors for axis in _named(tensor.shape, tensor.axis_names)]
        equal = [
            label for number, label in axes + self.inits if label and type(number) is int and number == value
        ]
        return Size(value, name if name and name in equal else equal[-1] if equal else "")

    def divisors(self, size: Size) -> set[Size]:
        """The counts that this size must stay a multiple of: groups of channels, heads of a width."""
        if size == self.batch:
            return set()
        counts = set()
        if size in self.settings or not self.settings & self.axes:
            counts = {count for count in self.settings - self.axes if not _is_no_count(count.name)}
            counts |= {count for count in self.settings if _COUNT_NAME.search(count.name)}
        for ours, theirs in itertools.permutations(self.shapes, 2):
            if len(ours) == len(theirs) > 2 and not self.upsampled:  # query heads over key heads
                counts |= {other for own, other in zip(ours[1:-1], theirs[1:-1], strict=True) if own == size}
        return {count for count in counts if 1 < count.value < size.value and size.value % count.value == 0}

    def resizable(self) -> list[Size]:
        """All but the structural numbers, from the smallest up."""
        axes, sizes = self.axes, self.axes | self.settings
        counts = {count for size in sizes for count in self.divisors(size)}
        return sorted(
            size
            for size in sizes - self.upsampled.keys()
            if size == self.batch
            or (size.value > _MOST_COLOURS and size in axes and "channel" in size.name.lower())
            or (size.value > 3 and size in counts and self.image and "group" in size.name.lower())
            or (size.value > _LARGEST_STRUCTURAL and size in axes)
            or (
                size.value > (_LARGEST_STRUCTURAL if size in counts else 15)
                and not _WINDOW_NAME.search(size.name)
            )
        )

    def footprints(self) -> list[tuple[Size, ...]]:
        """The shapes of the arguments, and the likely ones of weights and results."""
        shapes, built_with = self.shapes, self.built_with
        widths = [
            size for value, name in self.inits if type(value) is int for size in [self.size(value, name)]
        ]
        footprints = [*shapes, *((size,) for size in built_with), *itertools.combinations(widths, 2)]
        for shape in shapes[:1]:
            channel = next((axis for axis, size in enumerate(shape) if axis and size in built_with), 1)
            footprints += [(*shape[:channel], width, *shape[channel + 1 :]) for width in widths]
        return footprints

    def replaced(self, new: dict[Size, int]) -> Call:
        stride = self.window("stride")
        new = new | {size: stride * new.get(axis, axis.value) for size, axis in self.upsampled.items()}

        def renumber(value: Any, name: str | None = None) -> Any:
            return _map_integers(value, lambda number: new.get(self.size(number, name), number))

        def argument(arg: TensorSpec | Constant) -> TensorSpec | Constant:
            if isinstance(arg, Constant):
                return Constant(renumber(arg.value))
            shape = tuple(new.get(size, size.value) for size in self.shape(arg))
            # Indices must stay inside whichever size they index, so the least of the nearest ones.
            tables = [size.value for size in self.axes | self.settings if _may_index(arg, size.value)]
            ends = [value for size, value in new.items() if size.value == min(tables, default=None)]
            if arg.range and ends:
                low, high = arg.range[0], min(arg.range[1], *ends)
                return replace(arg, shape=shape, range=(min(low, high - 1), high))
            return replace(arg, shape=shape)

        init_args = tuple(renumber(value, name) for value, name in self.inits)
        axes = {
            name: new[size]
            for tensor in self.tensors
            for size, name in _named(self.shape(tensor), tensor.axis_names)
            if size in new
        }
        return replace(
            self.call,
            args=tuple(map(argument, self.call.args)),
            init_args=None if self.call.init_args is None else init_args,
            dims=tuple((name, axes.get(name, renumber(value, name))) for name, value in self.call.dims),
        )


def _may_index(tensor: TensorSpec, size: int) -> bool:
    """A spec states its range. That of `get_inputs()` is read from one draw, which may stop short."""
    if not tensor.range or "int" not in tensor.dtype or not 0 < tensor.range[1] <= size:
        return False
    share = tensor.range[1] / size
    return share == 1 if tensor.axis_names else share ** math.prod(tensor.shape) > _LEAST_CHANCE


def _is_no_count(name: str) -> bool:
    """Powers of two all divide each other, so a dim's name helps to tell where that is chance."""
    return bool(_WINDOW_NAME.search(name) or _AMOUNT_NAME.search(name))


def _named(values: tuple[Any, ...], names: tuple[str | None, ...]) -> list[tuple[Any, str | None]]:
    return list(zip(values, names if len(names) == len(values) else [None] * len(values), strict=True))


def _integers(value: Any) -> Iterator[int]:
    if type(value) is int:
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _integers(item)


def _map_integers(value: Any, change: Callable[[int], int]) -> Any:
    if isinstance(value, dict):
        return {key: _map_integers(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_integers(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if type(value) is int else value
