"""What a mask looks like at benchmark size, judged from a few strips of its rows."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from xeforge.graph.attention.segment import Attend
from xeforge.graph.attention.values import UnknownError, evaluate
from xeforge.graph.terms import Axis

STRIP = 128  # rows: no tile is taller
INNER_STRIPS = 6
LONG = 2.5  # times the usual number of tiles in a row
LEAST_EXCESS = 512  # keys: a long row's further ones take longer than a launch that joins shares


@dataclass(frozen=True)
class Tiling:
    visited: float  # the share of all tiles that hold an allowed score
    full: float  # the share of those in which all are allowed
    long: tuple[int, int]  # rows of tiles, at the start and at the end, that are much longer than the rest
    excess: int  # how many times longer


@dataclass(frozen=True)
class Survey:
    strips: dict[int, Any]  # by first row: where scores are allowed
    weights: dict[int, float]  # how many strips each stands for

    @property
    def density(self) -> float:
        return self._mean({first: strip.mean() for first, strip in self.strips.items()})

    @property
    def longest(self) -> Literal["first", "last"]:
        first, *_, last = [strip.sum(1).max() for strip in self.strips.values()] * 2
        return "last" if last > first else "first"

    def tiling(self, rows: int, columns: int) -> Tiling:
        some = {
            first: _tiles(strip, rows, columns, False).any((1, 3)) for first, strip in self.strips.items()
        }
        every = {
            first: _tiles(strip, rows, columns, True).all((1, 3)) for first, strip in self.strips.items()
        }
        visited = self._mean({first: tiles.mean() for first, tiles in some.items()})
        full = self._mean({first: tiles.mean() for first, tiles in every.items()})
        counts = np.concatenate([tiles.sum(1) for tiles in some.values()])
        usual = max(float(np.median(counts)), 1.0)
        is_long = counts >= max(LONG * usual, usual + LEAST_EXCESS / columns)
        long = int(is_long.argmin()), int(is_long[::-1].argmin())
        return Tiling(visited, full / (visited or 1), long, int(counts.max() / usual))

    @property
    def structure(self) -> str:
        """Its usual name."""
        firsts = list(self.strips)
        first = firsts[len(firsts) // 2]
        strip = self.strips[first]
        offsets = np.arange(strip.shape[1]) - np.arange(first, first + len(strip))[:, None]
        if (strip == (offsets <= 0)).all():
            return "causal"
        # Keys that the last rows all see are global. A window has the diagonals that no row lacks.
        is_global = np.logical_and.reduce(
            [each[-1] for each in self.strips.values()] + [strip[len(strip) // 2]]
        )
        ordinary = (strip.mean(1) < 1)[:, None]
        window = np.setdiff1d(offsets[strip & ordinary & ~is_global], offsets[~strip])
        has_more = (strip & ordinary & ~is_global & ~np.isin(offsets, window)).any()
        if not len(window):
            return "global" if is_global.any() and not has_more else "irregular"
        if is_global.any():
            return "BigBird" if has_more else "Longformer"
        return "irregular" if has_more else "window" if np.ptp(window) < len(window) else "dilated"

    def _mean(self, values: dict[int, Any]) -> float:
        return float(
            sum(values[first] * self.weights[first] for first in values) / sum(self.weights.values())
        )


def survey(segment: Attend) -> Survey | None:
    """None if the mask depends on the call's inputs."""
    queries, keys = (size.hint for size in segment.root.logits.shape[-2:])
    count = math.ceil(queries / STRIP)
    edges = {0, min(1, count - 1), count - 1}
    inner = {2 + (2 * n + 1) * (count - 3) // (2 * INNER_STRIPS) for n in range(INNER_STRIPS) if count > 3}
    weights = {n * STRIP: 1.0 if n in edges else (count - 3) / len(inner) for n in sorted(edges | inner)}
    strips = {}
    for first in weights:
        rows = np.arange(first, min(first + STRIP, queries))[:, None]
        places = _places(segment.rows, rows) | _places(segment.columns, np.arange(keys)[None, :])
        strips[first] = np.ones((len(rows), keys), bool)
        try:
            for test in segment.tests:
                strips[first] &= (np.asarray(evaluate(test.term, places)) != 0) == test.wanted
        except UnknownError:
            return None
    return Survey(strips, weights)


def _places(axes: tuple[Axis, ...], flat: Any) -> dict[Axis, Any]:
    digits = np.unravel_index(flat, [axis.size.hint for axis in axes]) if axes else ()
    return dict(zip(axes, digits, strict=True))


def _tiles(strip: Any, rows: int, columns: int, spare_rows: bool) -> Any:
    padded = np.pad(strip, ((0, -len(strip) % rows), (0, 0)), constant_values=spare_rows)
    padded = np.pad(padded, ((0, 0), (0, -strip.shape[1] % columns)))
    return padded.reshape(len(padded) // rows, rows, -1, columns)
