"""Where a loop's masks change: the rounds in which a comparison holds in all lanes, or in none."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow, Loop
from xeforge.source.file import SourceFile
from xeforge.source.ordering import Conditions, condition, never_negative
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ONE, ZERO, Atom, Lane, Poly, Result, of

WIDEST_WINDOW = of(2**30)  # hides nothing of any sequence, and leaves room in 32 bits

_BOTH = {True: ("&",), False: ("BitOr", "Or")}  # what needs both operands to have the wanted outcome


@dataclass(frozen=True)
class Edge:
    """A test `room > 0`. Over the lanes of round `i`, `room` spans `least` to `most`, plus `i * slope`."""

    least: Poly
    most: Poly
    slope: Poly

    @property
    def closes(self) -> bool:
        """Whether it holds early and fails late, as a causal mask and a ragged end do."""
        return sum(self.slope.terms.values()) < 0

    @property
    def pace(self) -> Poly:
        return -self.slope if self.closes else self.slope


@dataclass(frozen=True)
class Gate:
    """A mask or a `where`. Where its test has the `wanted` outcome, the data pass."""

    call: cst.Call
    test: cst.BaseExpression
    wanted: bool
    passed: cst.BaseExpression | None  # the arm of a `where` that is then chosen


class TileLoop:
    """A `for` over a rising range, in a kernel's own text."""

    def __init__(self, file: SourceFile, flow: Dataflow, loop: Loop, node: cst.For, call: cst.Call) -> None:
        self.file, self.flow, self.loop, self.node, self.call = file, flow, loop, node, call
        given = [each.value for each in call.args if not each.keyword]
        self.first_node = given[0] if given[1:] else None
        self.stop_node = given[:2][-1]
        self.first = flow.values[self.first_node] if self.first_node else ZERO
        self.first_text = syntax.canonical(self.first_node) if self.first_node else "0"
        self.stop, self.step = flow.values[self.stop_node], loop.step or ONE
        self.written = syntax.names_written(node)

    @functools.cached_property
    def sizes(self) -> frozenset[Atom]:
        lanes = {lane for value in self.flow.values.values() for lane in value.lanes}
        return frozenset(each.atom for each in (self.step, *(lane.size for lane in lanes)) if each.atom)

    @functools.cached_property
    def gates(self) -> list[Gate]:
        found = []
        for call in self.file.tl_calls(self.node.body, "load", "store", "atomic_add", "where"):
            if self.file.tl(call) != "where":
                if mask := syntax.argument(call, 1 if self.file.tl(call) == "load" else 2, "mask"):
                    found.append(Gate(call, mask, True, None))
                continue
            test, *arms = (syntax.argument(call, *each) for each in enumerate(("condition", "x", "y")))
            # Data outranks zero, which outranks any other constant: `where(c, 0, -inf)` is added to scores.
            ranks = [
                2 * (not value.uniform) + (not value)
                for each in arms
                if each
                for value in [self.flow.values[each]]
            ]
            if test and len(ranks) == 2 and ranks[0] != ranks[1]:
                found.append(Gate(call, test, ranks[0] > ranks[1], arms[ranks[0] < ranks[1]]))
        return found

    @functools.cached_property
    def _tests(self) -> dict[Poly, tuple[str, bool]]:
        """The tests of branches that can be asked before the loop: their text, and whether it is negated."""
        found = {}
        for node in syntax.walk(self.node.body):
            if isinstance(node, cst.If | cst.IfExp) and not syntax.names_read(node.test) & self.written:
                test, outcome = condition(self.flow.values[node.test])
                if not syntax.find(node.test, cst.Call):
                    found[test] = syntax.canonical(node.test), outcome
        return found

    def edges(self, test: cst.BaseExpression, wanted: bool) -> Iterator[tuple[Edge | None, Conditions]]:
        """The comparisons that together give a test its wanted outcome, each with the branch that it is on.

        None stands for one that the loop does not move, or moves in a way that cannot be followed.
        """
        given, below = set(), test
        for above in self.file.ancestors(test):
            if above is self.node:
                break
            if isinstance(above, cst.If | cst.IfExp) and below is not above.test:
                given.add(condition(self.flow.values[above.test], below is above.body))
            below = above  # type: ignore[assignment]
        for edge, conditions in self._edges(self.flow.values[test], wanted, frozenset(given)):
            yield edge, frozenset(each for each in conditions if each[0] in self._tests)

    def edges_of(self, comparison: Poly, wanted: bool) -> list[Edge | None]:
        """`abs(d) < n` is two."""
        [room] = comparison.arguments_of("positive") or (ZERO,)
        rooms = [room if wanted else ONE - room]
        for atom in rooms[0].atoms:
            if (inner := of(atom).arguments_of("abs")) and rooms[0].divide(of(atom))[0] == -ONE:
                rooms = [rooms[0] + of(atom) - inner[0], rooms[0] + of(atom) + inner[0]]
                break
        return [self._edge(each) for each in rooms]

    def spell(self, value: Poly, tl: str) -> str | None:
        """As it may be written just above the loop, no wider than the loop's bounds."""
        speller = Speller(self.flow.scopes[self.node], tl)
        return speller.spell(value) if self.stop.wide else speller.spell_int32(value)

    def narrowed(
        self, name: str, start: str, function: str, limits: Sequence[tuple[Conditions, str]]
    ) -> list[str]:
        """Lines that put the minimum or maximum of `start` and the limits that apply into a variable."""
        lines: list[str] = []
        for given, limit in limits:
            if given and not lines:
                lines.append(f"{name} = {start}")
            lines.append(self._under(given, f"{name} = {function}({name if lines else start}, {limit})"))
        return lines

    def _under(self, conditions: Conditions, line: str) -> str:
        tests = sorted(
            (text if outcome == plain else f"not {syntax.code(syntax.operand(syntax.expression(text)))}")
            for test, outcome in conditions
            for text, plain in [self._tests[test]]
        )
        joined = " and ".join(f"({each})" if tests[1:] and " or " in each else each for each in tests)
        return f"if {joined}:\n    {line}" if tests else line

    def between(self, first: str | None, stop: str | None) -> cst.Call:
        """The loop's range with other bounds."""
        bounds = [
            cst.Arg(syntax.expression(each))
            for each in (first or self.first_text, stop or syntax.canonical(self.stop_node))
        ]
        return syntax.with_arguments(self.call, [*bounds, *self.call.args[2 if self.first_node else 1 :]])

    def _edges(self, test: Poly, wanted: bool, given: Conditions) -> Iterator[tuple[Edge | None, Conditions]]:
        if parts := next(filter(None, map(test.arguments_of, _BOTH[wanted])), None):
            for part in parts:
                yield from self._edges(part, wanted, given)
        elif parts := test.arguments_of("BitInvert") or test.arguments_of("Not"):
            yield from self._edges(parts[0], not wanted, given)
        elif (parts := test.arguments_of("where")) and not parts[0].lanes:
            for arm, outcome in zip(parts[1:], (True, False), strict=True):
                yield from self._edges(arm, wanted, given | {condition(parts[0], outcome)})
        else:
            yield from ((edge, given) for edge in self.edges_of(test, wanted))

    def _edge(self, room: Poly) -> Edge | None:
        slope, least = room.divide(self.loop.counter)
        most = least
        for lane in (atom for atom in least.atoms if isinstance(atom, Lane)):
            if (factor := least.divide(of(lane))[0].constant) is None:
                return None
            least += (lane.size - ONE) * of(min(factor, 0)) - of(lane) * of(factor)
            most += (lane.size - ONE) * of(max(factor, 0)) - of(lane) * of(factor)
        edge = Edge(least, most, slope)
        is_steady = len(slope.terms) == 1 and (
            edge.pace == self.step or never_negative(edge.pace, self.sizes)
        )
        return edge if is_steady and not least.lanes and not self.moves(least + edge.pace) else None

    def moves(self, value: Poly) -> bool:
        """Whether it may differ from round to round."""
        return any(
            atom == self.loop.counter.atom
            or (isinstance(atom, Result) and atom.operation in self._operations)
            for atom in value.all_atoms
        )

    @functools.cached_property
    def _operations(self) -> set[object]:
        """Those of helpers count as inside, wherever they are called."""
        outside = set(syntax.walk(self.flow.kernel.node)) - set(syntax.walk(self.node))
        return {each for each in self.flow.operations if each.node not in outside}


def tile_loops(file: SourceFile, flow: Dataflow) -> Iterator[TileLoop]:
    """The loops that multiply tiles."""
    for loop in flow.loops if flow.complete else ():
        node = loop.node
        if not (isinstance(node, cst.For) and isinstance(node.iter, cst.Call) and node in flow.scopes):
            continue
        is_plain = isinstance(node.body, cst.IndentedBlock) and file.tl(node.iter) != "static_range"
        if is_plain and loop.span and file.tl_calls(node, "dot") and not syntax.find(node, cst.Return):
            tiles = TileLoop(file, flow, loop, node, node.iter)
            if tiles.stop - tiles.first == loop.span:
                yield tiles


def grouped(found: list[tuple[Edge, Conditions]]) -> dict[Conditions, list[Edge]]:
    """Each edge under the fewest conditions, those that always apply first."""
    found = list(dict.fromkeys(found))
    for edge, given in list(found):  # one that both arms of a branch have does not depend on the branch
        for test, outcome in given:
            if (edge, given - {(test, outcome)} | {(test, not outcome)}) in found:
                found.append((edge, given - {(test, outcome)}))
    groups: dict[Conditions, list[Edge]] = {}
    for edge, given in sorted(dict.fromkeys(found), key=lambda entry: len(entry[1])):
        if not any(other == edge and fewer < given for other, fewer in found):
            groups.setdefault(given, []).append(edge)
    return groups
