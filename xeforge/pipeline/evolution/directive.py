"""A candidate's design choices, read from what its code launches and builds. They are its archive cell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from xeforge.facts import Build, Config, Trace, item_bytes
from xeforge.gate.structure import library_calls
from xeforge.knowledge import Device

_RESIDENT_PER_CORE = 4
_SMALL_TILE, _LARGE_TILE = 1024, 16384  # elements


class Directive(NamedTuple):
    passes: Literal["one", "two", "several"]
    products: Literal["none", "library", "triton"]
    operands: Literal["narrow", "fp32", "fp64"]
    loads: Literal["pointers", "descriptors"]
    grid: Literal["underfilled", "resident", "streaming"]
    reduction: Literal["local", "atomic"]
    tile: Literal["small", "medium", "large"]

    def objection(self, device: Device) -> str | None:
        if self.loads == "descriptors" and not device.has_block_io:
            return f"it loads through descriptors, and the {device.title} has no block loads for them"
        if self.operands == "fp64" and not device.has_fp64:
            return f"it computes in fp64, which the {device.title} lacks"
        return None


@dataclass(frozen=True)
class Aim:
    """A directive one choice away, and how to tell a model of it."""

    directive: Directive
    instruction: str
    topics: tuple[str, ...]


def directive_of(trace: Trace, device: Device, idle_kernels: frozenset[str] = frozenset()) -> Directive:
    """The grid and the tile are those of the launch that touches most memory."""
    launches = [each for each in trace.launches if each.kernel not in idle_kernels]
    passes = len(launches) + sum(
        each.on_input and each.kind in ("move", "library", "compute") for each in trace.operators
    )
    builds = [each for each in trace.builds if each.kernel not in idle_kernels]
    dots = [dot for build in builds for dot in build.dots]
    features = {feature for build in builds for feature in build.features}
    main = max(launches, key=lambda each: sum(facts.nbytes for facts in each.tensors.values()), default=None)
    own = [each for each in builds if main and each.kernel == main.kernel] or [Build("", Config())]
    block = next((each for each in own if main and each.config == main.config), own[0]).largest_block
    waves = math.prod(main.grid) / device.cores if main else 0
    is_narrow = bool(dots) and all(item_bytes(dot.dtype) < 4 for dot in dots)
    return Directive(
        "one" if passes <= 1 else "two" if passes == 2 else "several",
        "library" if library_calls(trace) else "triton" if dots else "none",
        "fp64" if "fp64" in features else "narrow" if is_narrow else "fp32",
        "descriptors" if "descriptor" in features else "pointers",
        "underfilled" if waves < 1 else "resident" if waves <= _RESIDENT_PER_CORE else "streaming",
        "atomic" if "atomic" in features else "local",
        "small" if block <= _SMALL_TILE else "large" if block >= _LARGE_TILE else "medium",
    )


def aims(now: Directive, device: Device) -> list[Aim]:
    """The neighbouring designs that suit the device."""
    return [aim for aim in _neighbours(now) if not aim.directive.objection(device)]


def _neighbours(now: Directive) -> Iterator[Aim]:
    if now.passes != "one":
        fewer = now._replace(passes="one" if now.passes == "two" else "two")
        yield Aim(fewer, "Make fewer passes over memory, by algebra or by fusion.", ("algebra", "fusion"))
    if now.products == "library":
        text = "Compute the library's product in Triton, with what follows it as its epilogue."
        yield Aim(now._replace(products="triton"), text, ("fusion", "matrix-units"))
    if now.products == "triton" and now.loads == "pointers":
        text = "Load the dots' operands through tensor descriptors."
        yield Aim(now._replace(loads="descriptors"), text, ("descriptors",))
    if now.loads == "descriptors":
        yield Aim(now._replace(loads="pointers"), "Load through masked pointers alone.", ("memory",))
    if now.grid == "streaming":
        text = "Launch about as many programs as the device runs at once, each looping over tiles."
        yield Aim(now._replace(grid="resident"), text, ("scheduling",))
    if now.grid == "underfilled":
        text = "Divide the work among more programs, splitting the reduction if need be, to fill every core."
        yield Aim(now._replace(grid="resident"), text, ("scheduling",))
    if now.reduction == "atomic":
        text = "Replace the atomics with partial results that are added afterwards."
        yield Aim(now._replace(reduction="local"), text, ("fusion", "scheduling"))
    if now.tile != "large":
        larger = now._replace(tile="medium" if now.tile == "small" else "large")
        text = "Give each program more work, such as several rows or a 2D tile."
        yield Aim(larger, text, ("memory", "launch"))
    if now.tile != "small":
        smaller = now._replace(tile="medium" if now.tile == "large" else "small")
        yield Aim(smaller, "Hold less in registers at once, by looping over smaller tiles.", ("launch",))
