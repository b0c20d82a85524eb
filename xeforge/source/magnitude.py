"""How large an index grows in a recorded launch."""

import math

from xeforge.facts import Launch, TensorFacts
from xeforge.source.dataflow import Dataflow
from xeforge.source.symbolic import Apply, Atom, Counter, Lane, Poly, ProgramId, Symbol


def reach(tensor: TensorFacts) -> int:
    """The elements from a tensor's first to its last, gaps included."""
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))


class Magnitudes:
    def __init__(self, flow: Dataflow, launch: Launch) -> None:
        self._grid = (*launch.grid, 1, 1)
        self._scalars = flow.scalars(launch)
        self._rounds = {Counter(loop.node): loop.rounds for loop in flow.loops}

    def largest(self, value: Poly) -> float:
        """An upper bound of the absolute value. Infinite where it depends on data."""
        terms = [
            (factor, math.prod(max(self._atom(atom), 1) ** power for atom, power in monomial))
            for monomial, factor in value.terms.items()
        ]
        return max(
            sum(max(sign * factor, 0) * size for factor, size in terms if sign * factor > 0)
            for sign in (1, -1)
        )

    def _atom(self, atom: Atom) -> float:
        match atom:
            case Symbol(name) if isinstance(number := self._scalars.get(name), int):
                return abs(number)
            case ProgramId(axis):
                return self._grid[axis] - 1
            case Lane(size):
                return self.largest(size) - 1
            case Counter() if rounds := self._rounds[atom]:
                return self.largest(rounds)
            case Apply("//" | "cdiv", (dividend, divisor)):
                return self.largest(dividend) / (divisor.evaluate(self._scalars) or 1) + 1
            case Apply("%" | "minimum", arguments):
                return min(map(self.largest, arguments))
            case Apply("maximum", arguments) | Apply("where", (_, *arguments)):
                return max(map(self.largest, arguments))
            case Apply("swizzled_row", (_, _, count, _, _)) | Apply("swizzled_column", (_, _, _, count, _)):
                return self.largest(count)
            case Apply("num_programs"):
                return max(self._grid)
        return math.inf
