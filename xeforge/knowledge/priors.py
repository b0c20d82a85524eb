"""Configs that are good on a family of devices, fitted to one problem's sizes."""

import math
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from xeforge.facts import Build, Config, Dot, Scalar, item_bytes
from xeforge.knowledge.device import Device, Scope
from xeforge.knowledge.record import Name, Record, Text

Kind = Literal["gemm", "conv", "attention", "elementwise", "row"]

ROLES: Mapping[Kind, tuple[str, ...]] = {
    "gemm": ("m", "n", "k", "group"),
    "conv": ("m", "n", "k"),
    "attention": ("m", "n", "head"),  # a seed is for heads up to that size
    "elementwise": ("block",),
    "row": ("block",),
}
MOST_CONFIGS: Mapping[Kind, int] = {"gemm": 8, "conv": 4, "attention": 6, "elementwise": 4, "row": 4}
SMALLEST_TILE = 16
SMALLEST_K_BYTES = 32
TALLEST_CONV_TILE = 256  # so that it still fits in shared memory when a model has more channels
LOAD_COST = 32  # of one operand element, in multiply-adds: what makes a larger tile the more efficient


class Seed(Record):
    """A config for a problem that is large in every dimension."""

    tiles: dict[str, PositiveInt]
    warps: PositiveInt
    stages: PositiveInt | None = None
    options: dict[str, Scalar] = Field(default_factory=dict)


class Prior(Record):
    id: Name
    kind: Kind
    devices: Scope = Scope()
    operand_bytes: PositiveInt = 2  # the width that the seeds are written for
    up_to_m: PositiveInt | None = None  # set when it is for thin products alone
    up_to_n: PositiveInt | None = None  # for narrow ones
    up_to_k: PositiveInt | None = None  # for shallow ones
    min_warps: PositiveInt = 1
    max_warps: PositiveInt = 32  # for rows, whose warps grow with their length
    seeds: tuple[Seed, ...] = Field(min_length=1)  # the best first
    source: Text

    @model_validator(mode="after")
    def _validate(self) -> Self:
        for seed in self.seeds:
            if set(seed.tiles) != set(ROLES[self.kind]):
                roles = ", ".join(ROLES[self.kind])
                raise ValueError(f"a seed has the tiles {', '.join(seed.tiles)}. Give exactly: {roles}.")
            for size in (*seed.tiles.values(), seed.warps, self.min_warps, self.max_warps):
                if size.bit_count() != 1:
                    raise ValueError(f"{size} is no power of two. Use one for every tile and warp count.")
        return self

    def suits(self, device: Device, kind: Kind, sizes: Mapping[str, int]) -> bool:
        limits = {"m": self.up_to_m, "n": self.up_to_n, "k": self.up_to_k}
        small_enough = all(most is None or sizes.get(role, 0) <= most for role, most in limits.items())
        return self.kind == kind and self.devices.includes(device) and small_enough

    def builds(self, device: Device, sizes: Mapping[str, int], dtype: str) -> list[Build]:
        """The builds that the seeds would give on this problem, the most promising first."""
        sizes = {name: max(size, 1) for name, size in sizes.items()}
        if self.kind == "gemm":
            # Among equal tiles, a seed that was written for that size beats one shrunk to it.
            seeds = sorted(self.seeds, key=lambda seed: _must_shrink(seed, sizes))
            builds = [self._gemm(seed, sizes, dtype) for seed in seeds]
            builds.sort(key=lambda build: _gemm_cost(build.dots[0], sizes, device))
        elif self.kind == "conv":
            builds = [self._conv(seed, sizes, dtype) for seed in self.seeds]
            least = min(_padded_depth(build.dots[0], sizes) for build in builds)
            builds = [build for build in builds if _padded_depth(build.dots[0], sizes) <= least + 1]
        elif self.kind == "attention":
            heads = [seed.tiles["head"] for seed in self.seeds]
            head = min((each for each in heads if each >= sizes["head"]), default=max(heads))
            builds = [self._attention(s, sizes, dtype) for s in self.seeds if s.tiles["head"] == head]
        elif self.kind == "elementwise":
            builds = [self._elementwise(seed, sizes["elements"]) for seed in self.seeds]
            builds.sort(key=lambda build: -min(sizes["elements"] / build.largest_block, device.cores))
        else:
            builds = [self._row(seed, sizes["block"]) for seed in self.seeds]
        return [build for index, build in enumerate(builds) if build not in builds[:index]]

    def _gemm(self, seed: Seed, sizes: Mapping[str, int], dtype: str) -> Build:
        width = item_bytes(dtype)
        m, n = _fit(seed.tiles["m"], sizes["m"]), _fit(seed.tiles["n"], sizes["n"])
        k = _fit(seed.tiles["k"] * self.operand_bytes // width, sizes["k"])
        k = max(k, SMALLEST_TILE, SMALLEST_K_BYTES // width)
        group = min(seed.tiles["group"], _power_of_two(math.ceil(sizes["m"] / m)))
        warps = self._warps(seed, m * n / (seed.tiles["m"] * seed.tiles["n"]))
        stages = seed.stages and min(seed.stages, max(math.ceil(sizes["k"] / k), 2))
        config = Config({"m": m, "n": n, "k": k, "group": group}, warps, stages, dict(seed.options))
        # The caller may ask for IEEE products, and what is legal for those is legal for tf32.
        return Build(self.id, config, (Dot(m, n, k, dtype, "ieee"),), max(m * n, m * k, k * n))

    def _conv(self, seed: Seed, sizes: Mapping[str, int], dtype: str) -> Build:
        """The caller has chosen N. The tile keeps the seed's area, up to twice its height."""
        n, area = sizes["n"], seed.tiles["m"] * seed.tiles["n"]
        m = _fit(min(area // n, 2 * seed.tiles["m"], TALLEST_CONV_TILE), sizes["m"])
        k = max(_fit(seed.tiles["k"] * self.operand_bytes // item_bytes(dtype), sizes["k"]), SMALLEST_TILE)
        stages = seed.stages and min(seed.stages, max(math.ceil(sizes["k"] / k), 2))
        config = Config({"m": m, "n": n, "k": k}, self._warps(seed, m * n / area), stages, dict(seed.options))
        return Build(self.id, config, (Dot(m, n, k, dtype, "ieee"),), max(m * n, m * k, k * n))

    def _attention(self, seed: Seed, sizes: Mapping[str, int], dtype: str) -> Build:
        m, n = _fit(seed.tiles["m"], sizes["m"]), _fit(seed.tiles["n"], sizes["n"])
        head = _fit(seed.tiles["head"], sizes["head"])
        config = Config(
            {"m": m, "n": n}, self._warps(seed, m / seed.tiles["m"]), seed.stages, dict(seed.options)
        )
        dots = Dot(m, n, head, dtype, "ieee"), Dot(m, head, n, dtype, "ieee")
        return Build(self.id, config, dots, max(m * n, m * head, n * head))

    def _elementwise(self, seed: Seed, elements: int) -> Build:
        block = _fit(seed.tiles["block"], elements)
        warps = self._warps(seed, block / seed.tiles["block"])
        return Build(self.id, Config({"block": block}, warps, seed.stages, dict(seed.options)), (), block)

    def _row(self, seed: Seed, block: int) -> Build:
        warps = min(self._warps(seed, _power_of_two(block) / seed.tiles["block"]), self.max_warps)
        # The block is not the config's choice, so its size is no ground for pruning one.
        return Build(self.id, Config({}, warps, seed.stages, dict(seed.options)))

    def _warps(self, seed: Seed, scale: float) -> int:
        """Each warp keeps the share of the tile that the seed gave it."""
        return max(int(seed.warps * scale), self.min_warps)


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _fit(tile: int, size: int) -> int:
    return min(tile, max(_power_of_two(size), SMALLEST_TILE))


def _must_shrink(seed: Seed, sizes: Mapping[str, int]) -> bool:
    return any(_fit(seed.tiles[role], sizes[role]) < seed.tiles[role] for role in ("m", "n"))


def _padded_depth(tile: Dot, sizes: Mapping[str, int]) -> int:
    """In eighths of K: less padding than that is not worth giving up a deeper tile for."""
    return 8 * math.ceil(sizes["k"] / tile.k) * tile.k // sizes["k"]


def _gemm_cost(tile: Dot, sizes: Mapping[str, int], device: Device) -> int:
    """Rounds of tiles over the cores, times the work of one tile: idle cores and padding both cost."""
    tiles = math.ceil(sizes["m"] / tile.m) * math.ceil(sizes["n"] / tile.n)
    depth = _padded_depth(tile, sizes)
    return math.ceil(tiles / device.cores) * depth * (tile.m * tile.n + LOAD_COST * (tile.m + tile.n))
