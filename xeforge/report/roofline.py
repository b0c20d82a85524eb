"""Where a roofline's roofs, ticks and marks go, in the units of its SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.pipeline.results import Outcome, Roof, Work

WIDTH, HEIGHT = 1000, 400
LEFT, RIGHT, TOP, BOTTOM = 64, 984, 16, 352

Point = tuple[float, float]


@dataclass(frozen=True)
class Position:
    intensity: float  # operations a byte
    tflops: float | None  # None: it was not timed, so only its bound is known


@dataclass(frozen=True)
class Move:
    """One kernel, from its input to its result."""

    place: int
    kernel: str
    device: str
    roof: Roof
    before: Position
    after: Position


@dataclass(frozen=True)
class Scale:
    """Logarithmic, between two powers of ten."""

    low: int
    high: int
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self(10.0**power), f"{10.0**power:,g}") for power in range(self.low, self.high + 1)]


@dataclass(frozen=True)
class Roofline:
    device: str
    moves: Sequence[Move]
    x: Scale
    y: Scale

    @property
    def roofs(self) -> list[Roof]:
        """Types with the same peak share a roof."""
        return list({move.roof.flops_per_second: move.roof for move in self.moves}.values())

    def outline(self, roof: Roof) -> list[Point]:
        ridge = roof.flops_per_second / roof.bytes_per_second
        return [
            self.point(roof, Position(each, None)) for each in (10.0**self.x.low, ridge, 10.0**self.x.high)
        ]

    def point(self, roof: Roof, position: Position) -> Point:
        return self.x(position.intensity), self.y(_height(roof, position))


def move_of(place: int, outcome: Outcome) -> Move | None:
    """None for a kernel whose operations nobody counted."""
    row, account = outcome.row, outcome.account
    before, after = _position(account.before, row.original_ms), _position(account.after, row.ported_ms)
    if before and after and account.roof:
        return Move(place, row.kernel, account.device_title, account.roof, before, after)
    return None


def rooflines(moves: Sequence[Move]) -> list[Roofline]:
    """One for each device."""
    devices = dict.fromkeys(move.device for move in moves)
    return [_roofline(device, [move for move in moves if move.device == device]) for device in devices]


def _roofline(device: str, moves: Sequence[Move]) -> Roofline:
    marks = [(move.roof, position) for move in moves for position in (move.before, move.after)]
    ridges = [roof.flops_per_second / roof.bytes_per_second for roof, _ in marks]
    x = _scale(
        [*(position.intensity for _, position in marks), min(ridges) / 3, max(ridges) * 3], LEFT, RIGHT
    )
    ends = [(roof, Position(10.0**power, None)) for roof, _ in marks for power in (x.low, x.high)]
    return Roofline(device, moves, x, _scale([_height(*mark) for mark in (*marks, *ends)], BOTTOM, TOP))


def _scale(values: Sequence[float], start: float, end: float) -> Scale:
    return Scale(
        math.floor(math.log10(min(values))), math.floor(math.log10(max(values) * 1.2)) + 1, start, end
    )


def _position(work: Work | None, milliseconds: float | None) -> Position | None:
    if not (work and work.flops > 0 and work.bytes):
        return None
    return Position(work.flops / work.bytes, work.flops / milliseconds / 1e9 if milliseconds else None)


def _height(roof: Roof, position: Position) -> float:
    return position.tflops or min(roof.flops_per_second, position.intensity * roof.bytes_per_second) / 1e12
