"""The knowledge base's priors, put into one kernel's own parameters."""

import dataclasses
import math
from collections.abc import Iterator, Mapping

import libcst as cst

from xeforge.facts import Build, Config, Dot, Launch, Scalar, item_bytes
from xeforge.knowledge.priors import SMALLEST_TILE, Kind
from xeforge.proposal import Context
from xeforge.rewrites import blocks
from xeforge.rewrites.tuning.knobs import Knobs
from xeforge.source.attention_tiles import is_attention
from xeforge.source.dtypes import dot_dtype
from xeforge.source.symbolic import Lane, Operation, of
from xeforge.source.tiles import name_of, sweeps_of

DEFAULT_STAGES = 3  # of a `triton.Config`

_ROW_CHUNKS = (4096, 8192, 2048, 16384)  # elements that a program reads in one round of a row
_LONE_BLOCKS = (8192, 16384, 4096)
_TALLEST_TILE = 256
_MOST_STAGES = 6
_LARGEST_HEAD = 256
_LARGE = 8192  # a size at which no prior has to shrink
_PROGRAMS_A_CORE = 2
_SHORTEST_RUN = 32  # elements side by side that are worth more than further programs


class Fitting:
    def __init__(self, knobs: Knobs, launch: Launch, context: Context) -> None:
        self.knobs, self.launch, self.context, self.flow = knobs, launch, context, knobs.study.flow
        self.scalars: dict[str, Scalar] = {**self.flow.constants, **knobs.current.tiles, **launch.scalars}
        largest = max(launch.tensors.values(), key=lambda tensor: tensor.nbytes, default=None)
        self.dtype = largest.dtype if largest else "float32"

    def configs(self) -> Iterator[Config]:
        if self.is_free_attention:
            yield from self.attention_configs()
            yield self.with_room_for_dots(self.knobs.current)
        elif self.flow.dots:
            if not self.is_plain_product:
                yield self.with_room_for_dots(self.knobs.current)
            if self.knobs.tiles:
                yield from self._products(self.flow.dots[0])
        elif not self.knobs.tiles:
            yield from (self._renamed(prior, {}) for prior in self._priors("row", block=self.block({})))
        elif any(sweep.grid_axes for sweeps in self.knobs.tiles.values() for sweep in sweeps):
            elements = math.prod(self.launch.grid) * self.block({})
            priors = self._priors("elementwise", elements=elements)
            choices = [self._shared_out(int(prior.tiles["block"] or 1)) for prior in priors]
            if self.flow.loops and self.programs(choices[0]) < _PROGRAMS_A_CORE * self.context.device.cores:
                # With a core to itself, a program needs a large block to keep enough loads in flight.
                choices = [self._shared_out(size) for size in _LONE_BLOCKS]
            yield from map(self._warps_for, choices, priors)
        else:
            for tiles in map(self._shared_out, _ROW_CHUNKS):
                yield self._renamed(self._priors("row", block=self.block(tiles))[0], tiles)

    def neighbours(self) -> Iterator[Config]:
        """One step from the present config, which the author or an earlier search has chosen."""
        operands = {load.pointer for load in self.flow.loads if load.loops}  # a quantised product has more
        if self.is_free_attention or (self.is_plain_product and len(operands) <= 2):
            return  # their priors were timed, and each config takes seconds to compile
        own, has_stages = self.knobs.current, self.flow.dots and self.flow.loops
        stages = own.num_stages or DEFAULT_STAGES
        for each in (max(stages + 1, 3), stages - 1 or 2) if has_stages else ():
            yield dataclasses.replace(own, num_stages=each)
        for warps in filter(None, (2 * own.num_warps, own.num_warps // 2)):
            yield dataclasses.replace(own, num_warps=warps)
        for name, sweeps in self.knobs.tiles.items():
            size, smallest = int(own.tiles[name] or 1), SMALLEST_TILE if self.flow.dots else 1
            if size < self._extent(sweeps[0].lane):
                yield dataclasses.replace(own, tiles=own.tiles | {name: 2 * size})
            if size > smallest and sweeps[0].grid_axes:
                yield dataclasses.replace(own, tiles=own.tiles | {name: size // 2})

    @property
    def is_plain_product(self) -> bool:
        """One shape of dot, with free rows and columns, in a loop that only sums: what the priors are for."""
        shapes = {tuple((_roles(dot) or {}).items()) for dot in self.flow.dots}
        free = {role for shape in shapes for role, lane in shape if name_of(lane.size) in self.knobs.tiles}
        summing = {self.knobs.study.file.enclosing(dot.node, cst.For) for dot in self.flow.dots}
        writes_meanwhile = any(loop.node in summing for write in self.flow.writes for loop in write.loops)
        return len(shapes) == 1 and free >= {"m", "n"} and not writes_meanwhile

    @property
    def is_free_attention(self) -> bool:
        """Whether the priors for attention describe it: its tiles of queries and of keys are free."""
        lanes = self.flow.dots[0].lanes if is_attention(self.flow) else ()
        return len({name_of(lane.size) for lane in lanes} & self.knobs.tiles.keys()) == 2

    def attention_configs(self) -> Iterator[Config]:
        scores, shape = _roles(self.flow.dots[0]), self._dot(self.flow.dots[0], {})
        if not (scores and shape):
            return
        sizes = {role: self._extent(scores[role]) for role in "mn"}
        # Tiles for a small head would outgrow NVIDIA's shared memory when a later call brings a large one.
        may_overflow = self.knobs.follows_sizes and self.context.device.vendor == "cuda"
        head = max(shape.k, _LARGEST_HEAD) if may_overflow else shape.k
        for prior in self._priors("attention", shape.dtype, head=head, **sizes):
            yield self._renamed(prior, {str(name_of(scores[role].size)): prior.tiles[role] for role in "mn"})

    def with_room_for_dots(self, config: Config) -> Config:
        """With enough warps that each holds no more of the dots' results than in the best large product."""
        dots = {dot.node: shape for dot in self.flow.dots if (shape := self._dot(dot, config.tiles))}
        if not dots:
            return config
        prior = self._priors("gemm", next(iter(dots.values())).dtype, m=_LARGE, n=_LARGE, k=_LARGE)[0]
        share = int(prior.tiles["m"] or 1) * int(prior.tiles["n"] or 1) // prior.num_warps
        needed = math.ceil(sum(dot.m * dot.n for dot in dots.values()) / share)
        warps = min(1 << (needed - 1).bit_length(), prior.num_warps)
        if warps > config.num_warps:
            config = self._renamed(dataclasses.replace(prior, num_warps=warps), config.tiles)
        # One stage turns off Intel's prefetching, and more of them cost it no shared memory.
        stalls = config.num_stages == 1 and self.flow.loops and self.context.device.vendor == "xpu"
        return dataclasses.replace(config, num_stages=2) if stalls else config

    def programs(self, tiles: Mapping[str, Scalar]) -> float:
        """How many the launch would have with these tiles."""
        count: float = math.prod(self.launch.grid)
        for sweeps in self.knobs.tiles.values():
            if lane := next((each.lane for each in sweeps if each.grid_axes and not each.looped), None):
                old, new = (math.ceil(self._extent(lane) / self._size(lane, each)) for each in ({}, tiles))
                count *= new / old
        return count

    def is_legal(self, config: Config) -> bool:
        dots = tuple(filter(None, (self._dot(dot, config.tiles) for dot in self.flow.dots)))
        build = Build(
            self.flow.kernel.name, config, dots, self.block(config.tiles) if self.knobs.tiles else 0
        )
        found = self.context.knowledge.violations(build, self.context.device, self.context.triton_version)
        return all(each.severity != "error" for each in found)

    def _priors(
        self, kind: Kind, dtype: str | None = None, batches: int = 1, **sizes: int
    ) -> tuple[Config, ...]:
        """Each of several batches has only its share of the cores to fill."""
        device, version = self.context.device, self.context.triton_version
        share = device.model_copy(update={"cores": math.ceil(device.cores / batches)})
        return self.context.knowledge.priors(share, version, kind, sizes, dtype or self.dtype)

    def _renamed(self, prior: Config, tiles: Mapping[str, Scalar]) -> Config:
        """A vendor option that the kernel also declares is set among its tiles."""
        own = {name: value for name, value in prior.options.items() if name in self.knobs.current.tiles}
        options = {
            name: value for name, value in prior.options.items() if name not in self.flow.kernel.parameters
        }
        return dataclasses.replace(prior, tiles={**self.knobs.current.tiles, **tiles, **own}, options=options)

    def _warps_for(self, tiles: Mapping[str, Scalar], prior: Config) -> Config:
        """The prior's warps, unless fixed lanes or a short axis made the block another size."""
        block = self.block(tiles)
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
        batches = self._batches(lanes)
        if sizes["m"] >= _TALLEST_TILE:  # then the batches fill the device as more rows would
            sizes["m"], batches = sizes["m"] * batches, 1
        for prior in sorted(self._priors("gemm", shape.dtype, batches, **sizes), key=self._may_overflow):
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

    def _may_overflow(self, prior: Config) -> bool:
        """Intel's compiler may pass a whole tile of results through shared memory to store it by pointers."""
        device, tensors = self.context.device, self.launch.tensors
        stored = [
            tensors[each.pointer].dtype
            for each in self.flow.writes
            if each.direct and each.pointer in tensors
        ]
        size = (
            int(prior.tiles["m"] or 1) * int(prior.tiles["n"] or 1) * max(map(item_bytes, stored), default=0)
        )
        return device.vendor == "xpu" and size >= device.shared_bytes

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

    def block(self, tiles: Mapping[str, Scalar]) -> int:
        """Elements in the kernel's largest access."""
        scalars = {**self.scalars, **tiles}
        return blocks.elements(blocks.largest_block(self.flow, scalars), scalars)

    def _shared_out(self, elements: int) -> dict[str, Scalar]:
        """Tiles that together make a block of this size, the most contiguous axis served first."""
        tiles: dict[str, Scalar] = dict.fromkeys(self.knobs.tiles, 1)
        for name in sorted(tiles, key=self._stride):
            size, extent = 1, self._extent(self.knobs.tiles[name][0].lane)
            while size < max(extent, 16) and self.block(tiles | {name: 2 * size}) <= elements:
                if self._leaves_cores_idle(tiles | {name: size}, name):
                    break
                size *= 2
            tiles[name] = size
        return self._balanced(tiles)

    def _leaves_cores_idle(self, tiles: dict[str, Scalar], name: str) -> bool:
        """Whether doubling a tile would leave too few programs, each with a long loop to run."""
        size = int(tiles[name] or 1)
        if not self.flow.loops or (size < _SHORTEST_RUN and self._stride(name) == 1):
            return False
        fewer = self.programs(tiles | {name: 2 * size})
        return fewer < min(self.programs(tiles), _PROGRAMS_A_CORE * self.context.device.cores)

    def _balanced(self, tiles: dict[str, Scalar]) -> dict[str, Scalar]:
        """A kernel that is contiguous along two axes, as a transpose is, needs room on both."""
        dense = [name for name in tiles if self._stride(name) == 1]
        if len(dense) != 2:
            return tiles
        bits = sum(int(tiles[name] or 1).bit_length() - 1 for name in dense)
        return tiles | {dense[0]: 1 << bits // 2, dense[1]: 1 << bits - bits // 2}

    def _stride(self, name: str) -> float:
        """The tile's smallest step through memory, among the accesses of most axes, in any layout seen."""
        # Beside an axis of one element, a stride is 1 by accident.
        launches = self.knobs.study.launches
        others = [each for each in launches if all(1 not in facts.shape for facts in each.tensors.values())]
        rank = max(len(access.address.lanes) for access in self.flow.accesses)
        steps = (
            access.address.divide(of(lane))[0].evaluate(self.scalars | launch.scalars)
            for launch in (self.launch, *others)
            for access in self.flow.accesses
            for lane in access.address.lanes
            if name_of(lane.size) == name and len(access.address.lanes) == rank
        )
        return min((abs(step) for step in steps if step), default=math.inf)


def _roles(dot: Operation) -> dict[str, Lane] | None:
    left, right = (operand.lanes for operand in dot.arguments)
    return {"m": left[-2], "n": right[-1], "k": left[-1]} if min(len(left), len(right)) > 1 else None
