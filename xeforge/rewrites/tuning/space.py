"""The knowledge base's priors, put into one kernel's own parameters."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping

from xeforge.facts import Build, Config, Dot, Launch, Scalar, item_bytes
from xeforge.knowledge.priors import Kind
from xeforge.proposal import Context
from xeforge.rewrites.tuning.knobs import Knobs
from xeforge.source.dtypes import dot_dtype
from xeforge.source.symbolic import Lane, Operation, of
from xeforge.source.tiles import name_of, sweeps_of

_ROW_CHUNKS = (4096, 8192, 2048, 16384)  # elements that a program reads in one round of a row
_TALLEST_TILE = 256
_MOST_STAGES = 6
_MOST_CONFIGS = 10


def search_space(knobs: Knobs, context: Context) -> tuple[Config, ...]:
    """With launches of several sizes, each has its turn, the largest first."""
    launches = sorted(
        knobs.launches, key=lambda launch: -sum(each.nbytes for each in launch.tensors.values())
    )
    distinct = {repr(launch.scalars): launch for launch in launches}.values()
    rankings = [list(_Fitting(knobs, launch, context).configs()) for launch in distinct]
    priors = [config for turn in itertools.zip_longest(*rankings) for config in turn if config]
    fitting = _Fitting(knobs, launches[0], context)
    unique = list({repr(config): config for config in priors if fitting.is_legal(config)}.values())
    own = [dataclasses.replace(each, tiles=knobs.current.tiles | each.tiles) for each in launches[0].configs]
    others = [config for config in (*own, knobs.current) if fitting.is_legal(config)]
    return tuple({repr(config): config for config in (*unique[:_MOST_CONFIGS], *others)}.values())


class _Fitting:
    def __init__(self, knobs: Knobs, launch: Launch, context: Context) -> None:
        self.knobs, self.launch, self.context, self.flow = knobs, launch, context, knobs.study.flow
        self.scalars: dict[str, Scalar] = {**self.flow.constants, **knobs.current.tiles, **launch.scalars}
        largest = max(launch.tensors.values(), key=lambda tensor: tensor.nbytes, default=None)
        self.dtype = largest.dtype if largest else "float32"

    def configs(self) -> Iterator[Config]:
        if self.flow.dots:
            yield from self._products(self.flow.dots[0])
        elif not self.knobs.tiles:
            yield from (self._renamed(prior, {}) for prior in self._priors("row", block=self._block({})))
        elif any(sweep.grid_axes for sweeps in self.knobs.tiles.values() for sweep in sweeps):
            elements = math.prod(self.launch.grid) * self._block({})
            for prior in self._priors("elementwise", elements=elements):
                yield self._warps_for(self._shared_out(int(prior.tiles["block"] or 1)), prior)
        else:
            choices = [self._shared_out(chunk) for chunk in _ROW_CHUNKS]
            priors = [self._priors("row", block=self._block(tiles))[:2] for tiles in choices]
            for rank in range(2):
                yield from (
                    self._renamed(each[rank], tiles)
                    for tiles, each in zip(choices, priors, strict=True)
                    if each[rank:]
                )

    def is_legal(self, config: Config) -> bool:
        dots = tuple(filter(None, (self._dot(dot, config.tiles) for dot in self.flow.dots)))
        build = Build(
            self.flow.kernel.name, config, dots, self._block(config.tiles) if self.knobs.tiles else 0
        )
        found = self.context.knowledge.violations(build, self.context.device, self.context.triton_version)
        return all(each.severity != "error" for each in found)

    def _priors(self, kind: Kind, dtype: str | None = None, **sizes: int) -> tuple[Config, ...]:
        device, version = self.context.device, self.context.triton_version
        return self.context.knowledge.priors(device, version, kind, sizes, dtype or self.dtype)

    def _renamed(self, prior: Config, tiles: Mapping[str, Scalar]) -> Config:
        """A vendor option that the kernel also declares is set among its tiles."""
        own = {name: value for name, value in prior.options.items() if name in self.knobs.current.tiles}
        options = {
            name: value for name, value in prior.options.items() if name not in self.flow.kernel.parameters
        }
        return dataclasses.replace(prior, tiles={**self.knobs.current.tiles, **tiles, **own}, options=options)

    def _warps_for(self, tiles: Mapping[str, Scalar], prior: Config) -> Config:
        """The prior's warps, unless fixed lanes or a short axis made the block another size."""
        block = self._block(tiles)
        return self._renamed(
            prior if block == prior.tiles["block"] else self._priors("row", block=block)[0], tiles
        )

    def _products(self, dot: Operation) -> Iterator[Config]:
        lanes, shape = _roles(dot), self._dot(dot, {})
        if lanes is None or shape is None:
            return
        free = {
            role: name for role, lane in lanes.items() if (name := name_of(lane.size)) in self.knobs.tiles
        }
        sizes = {
            role: self._extent(lane) if role in (*free, "k") else self._size(lane, {})
            for role, lane in lanes.items()
        }
        if sizes["m"] >= _TALLEST_TILE:  # the batches of a product fill the device as more rows would
            sizes["m"] *= self._batches(lanes)
        for prior in self._priors("gemm", shape.dtype, **sizes):
            tiles: dict[str, Scalar] = {self.knobs.group: prior.tiles["group"]} if self.knobs.group else {}
            for role, name in free.items():  # a tile that serves two roles takes the smaller size
                tiles[name] = min(
                    int(each or 1) for each in (prior.tiles[role], tiles.get(name, prior.tiles[role]))
                )
            if "k" not in free and prior.num_stages and self.context.device.vendor == "cuda":
                # Keep as many bytes in flight as the prior does.
                stages = prior.num_stages * int(prior.tiles["k"] or 1) // shape.k
                prior = dataclasses.replace(prior, num_stages=min(max(stages, 2), _MOST_STAGES))
            yield self._renamed(prior, tiles)

    def _batches(self, lanes: Mapping[str, Lane]) -> int:
        tiles = math.prod(math.ceil(self._extent(lanes[role]) / self._size(lanes[role], {})) for role in "mn")
        return max(math.prod(self.launch.grid) // tiles, 1)

    def _dot(self, dot: Operation, tiles: Mapping[str, Scalar]) -> Dot | None:
        if (lanes := _roles(dot)) is None:
            return None
        m, n, k = (self._size(lanes[role], tiles) for role in "mnk")
        narrowest = min(
            (each.dtype for each in self.launch.tensors.values()), key=item_bytes, default=self.dtype
        )
        return Dot(m, n, k, dot_dtype(self.knobs.study.file, dot.node, self.launch) or narrowest)

    def _size(self, lane: Lane, tiles: Mapping[str, Scalar]) -> int:
        return lane.size.evaluate({**self.scalars, **tiles}) or 1

    def _extent(self, lane: Lane) -> int:
        sweeps = (sweep for access in self.flow.accesses for sweep in sweeps_of(access))
        extents = [sweep.extent.evaluate(self.scalars) for sweep in sweeps if sweep.lane.size == lane.size]
        unbounded = self._size(lane, {}) * max(self.launch.grid)
        return max(filter(None, extents), default=unbounded)

    def _block(self, tiles: Mapping[str, Scalar]) -> int:
        """Elements in the kernel's largest access."""
        shapes = (access.address.lanes for access in self.flow.accesses)
        return max((math.prod(self._size(lane, tiles) for lane in lanes) for lanes in shapes), default=1)

    def _shared_out(self, elements: int) -> dict[str, Scalar]:
        """Tiles that together make a block of this size, the most contiguous axis served first."""
        tiles: dict[str, Scalar] = dict.fromkeys(self.knobs.tiles, 1)
        for name in sorted(tiles, key=self._stride):
            size, extent = 1, self._extent(self.knobs.tiles[name][0].lane)
            while size < max(extent, 16) and self._block(tiles | {name: 2 * size}) <= elements:
                size *= 2
            tiles[name] = size
        return self._balanced(tiles)

    def _balanced(self, tiles: dict[str, Scalar]) -> dict[str, Scalar]:
        """A kernel that is contiguous along two axes, as a transpose is, needs room on both."""
        dense = [name for name in tiles if self._stride(name) == 1]
        if len(dense) != 2:
            return tiles
        bits = sum(int(tiles[name] or 1).bit_length() - 1 for name in dense)
        return tiles | {dense[0]: 1 << bits // 2, dense[1]: 1 << bits - bits // 2}

    def _stride(self, name: str) -> float:
        """The tile's smallest step through memory, among the accesses of most axes."""
        rank = max(len(access.address.lanes) for access in self.flow.accesses)
        steps = (
            access.address.divide(of(lane))[0].evaluate(self.scalars)
            for access in self.flow.accesses
            for lane in access.address.lanes
            if name_of(lane.size) == name and len(access.address.lanes) == rank
        )
        return min((abs(step) for step in steps if step), default=math.inf)


def _roles(dot: Operation) -> dict[str, Lane] | None:
    left, right = (operand.lanes for operand in dot.arguments)
    return {"m": left[-2], "n": right[-1], "k": left[-1]} if min(len(left), len(right)) > 1 else None
