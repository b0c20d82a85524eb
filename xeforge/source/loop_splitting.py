"""Splits a loop in two: the rounds in which its masks are on in every lane run first, without those masks."""

from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.definitions import Definitions
from xeforge.source.edges import Edge, Gate, TileLoop, grouped
from xeforge.source.edits import Edits
from xeforge.source.ordering import Conditions, never_negative
from xeforge.source.purity import is_pure
from xeforge.source.symbolic import ONE, Poly, apply


class Split:
    def __init__(self, tiles: TileLoop) -> None:
        self.tiles, self.file, self.values = tiles, tiles.file, tiles.flow.values
        self.definitions = Definitions(tiles.file)
        self.spares_a_select = False  # masks on loads alone cost too little to repeat a loop for
        self._changes = Edits(tiles.file)  # they turn the loop's body into the first loop's
        self._relied_on: list[tuple[Edge, Conditions]] = []
        self._seen: set[cst.CSTNode] = set()
        for gate in tiles.gates:
            self._open(gate)
        self.edges = grouped(self._relied_on)

    def reach(self, edge: Edge) -> Poly:
        """An edge holds in every lane for the first `reach // edge.pace` rounds."""
        return edge.least + edge.pace - ONE

    def edits(self) -> Edits | None:
        tiles, edits = self.tiles, Edits(self.file)
        names = {name.value for name, _ in syntax.variables(tiles.flow.kernel.node)}
        name = syntax.fresh_name("unmasked_end", names)
        if not (lines := self._bound(name, edits.spell("triton.language"))):
            return None
        unmasked: Any = tiles.node.body.visit(self._changes)
        body = _without_dead_lines(self, unmasked.visit(_Cleaning()))
        first = tiles.node.with_changes(iter=tiles.between(None, name), body=body, leading_lines=())
        comment = (
            "# The first loop takes the tiles that lie wholly inside the masks, and the second the rest."
        )
        edits.insert_before(tiles.node, [*syntax.statements("\n".join([comment, *lines])), first])
        edits.replace(tiles.node.iter, tiles.between(name, None))
        return edits

    def _bound(self, name: str, tl: str) -> list[str] | None:
        """The lines that find the least of the limits, and round it down to the start of a round."""
        tiles, limits, is_forward = self.tiles, [], True
        for given, edges in self.edges.items():
            for edge in edges:
                reach = self.reach(edge)
                reach = reach if edge.pace == tiles.step else apply("//", reach, edge.pace) * tiles.step
                if not never_negative(tiles.first + reach - tiles.stop, tiles.sizes):
                    limits.append((given, tiles.spell(tiles.first + reach, tl) or ""))
                    is_forward &= never_negative(reach, tiles.sizes)
        if not (step := tiles.spell(tiles.step, tl)) or not all(text for _, text in limits):
            return None
        stop, first = syntax.canonical(tiles.stop_node), _operand(tiles.first_text)
        lines = tiles.narrowed(name, stop, f"{tl}.minimum", list(dict.fromkeys(limits)))
        is_short = len(lines) == 1 and not tiles.first
        whole = lines.pop().removeprefix(f"{name} = ") if is_short else name if lines else stop
        whole = f"{whole} - {first}" if tiles.first else whole
        whole = _operand(whole) if is_forward else f"{tl}.maximum({whole}, 0)"
        whole += "" if tiles.step == ONE else f" // {_operand(step)} * {_operand(step)}"
        whole = f"{first} + {whole}" if tiles.first else whole
        return lines if whole == name else [*lines, f"{name} = {whole}"]

    def _open(self, gate: Gate) -> None:
        if gate.passed is None:
            if self._holds(gate.test, gate.wanted):
                self._changes.update(gate.call, _without_mask(gate, self.file.tl(gate.call) == "load"))
            else:
                self._thin(gate.test)
        elif self._keeps_shape(gate):
            if self._holds(gate.test, gate.wanted):
                self._choose(gate)
                self.spares_a_select = True
            elif gate.wanted:
                self.spares_a_select |= self._thin(gate.test)

    def _keeps_shape(self, gate: Gate) -> bool:
        """Whether the chosen arm alone can stand for a `where`, which also broadcasts and promotes."""
        assert gate.passed
        others = [each.value for each in gate.call.args if each.value not in (gate.test, gate.passed)]
        passed, lanes = self.values[gate.passed], self.values[gate.call].lanes
        if not all(self.values[each].uniform for each in others):
            return False
        return passed.lanes == lanes or (not passed and self._addition(gate.call) is not None)

    def _addition(self, call: cst.Call) -> tuple[cst.CSTNode, str] | None:
        """The sum that a `where` is a term of, and the field of its other term, if that has all the lanes."""
        term: cst.CSTNode = call
        while isinstance(total := self.file.parent(term), cst.Subscript):
            term = total
        if total and isinstance(getattr(total, "operator", None), cst.Add | cst.AddAssign):
            side = "target" if isinstance(total, cst.AugAssign) else "left"
            side = "right" if getattr(total, side) is term else side
            if set(self.values[term].lanes) <= set(self.values[getattr(total, side)].lanes):
                return total, side
        return None

    def _choose(self, gate: Gate) -> None:
        assert gate.passed
        if self.values[gate.passed] or not (addition := self._addition(gate.call)):
            place = [each.value for each in gate.call.args].index(gate.passed)
            is_whole = isinstance(self.file.parent(gate.call), cst.BaseSmallStatement | cst.Arg)
            wrap = _unbroken if is_whole else syntax.operand
            self._changes.update(gate.call, lambda call: wrap(call.args[place].value))
        elif addition[1] == "target":
            self._changes.remove(self.file.statement_of(gate.call))
        else:
            self._changes.update(addition[0], _only(addition[1]))

    def _holds(self, test: cst.BaseExpression, wanted: bool) -> bool:
        edges = list(self.tiles.edges(test, wanted))
        closing = [(edge, given) for edge, given in edges if edge and edge.closes]
        if len(closing) == len(edges):
            self._relied_on += closing
        return len(closing) == len(edges)

    def _thin(self, test: cst.BaseExpression) -> bool:
        """Drops the operands of `&` that hold, from a test that does not hold as a whole. True if any."""
        if test in self._seen:
            return False
        self._seen.add(test)
        if isinstance(test, cst.BinaryOperation) and isinstance(test.operator, cst.BitAnd):
            for kept, gone in (("left", "right"), ("right", "left")):
                if self._holds(getattr(test, gone), True):
                    self._changes.update(test, _only(kept))
                    self._thin(getattr(test, kept))
                    return True
            return self._thin(test.left) | self._thin(test.right)
        bindings = self.definitions.bindings(test) if isinstance(test, cst.Name) else []
        values = [self.definitions.assigned(each) for each in bindings if self._is_only_a_mask(each)]
        return sum(self._thin(value) for value in values if value) > 0

    def _is_only_a_mask(self, binding: cst.Name) -> bool:
        """Whether a variable of the loop may lose lanes, because whatever reads it broadcasts it."""
        tests = {gate.test for gate in self.tiles.gates if not gate.passed or self._keeps_shape(gate)}
        pending = [binding]
        for each in pending:
            if self.tiles.node not in self.file.ancestors(each) or each.value in self.tiles.loop.carried:
                return False
            for read in self.definitions.reads(each):
                top: Any = read
                while isinstance(getattr(self.file.parent(top), "operator", None), cst.BitAnd):
                    top = self.file.parent(top)
                if isinstance(assign := self.file.parent(top), cst.Assign) and syntax.assignment(assign):
                    pending += [
                        name for name in syntax.find(assign.targets[0], cst.Name) if name not in pending
                    ]
                elif top not in tests:
                    return False
        return True


class _Cleaning(cst.CSTTransformer):
    """Removes `x = x`, comments, which stay with the second loop, and branches that no longer differ."""

    def leave_EmptyLine(self, original_node: Any, updated_node: Any) -> Any:
        return cst.RemoveFromParent() if updated_node.comment else updated_node

    def leave_IndentedBlock(self, original_node: Any, updated_node: Any) -> Any:
        return updated_node.with_changes(body=[new for each in updated_node.body for new in _cleaned(each)])


def _cleaned(statement: Any) -> Sequence[Any]:
    if (assigned := syntax.assignment(statement)) and syntax.dotted(assigned[1]) == assigned[0]:
        return []
    if isinstance(statement, cst.If) and isinstance(statement.body, cst.IndentedBlock):
        if isinstance(statement.orelse, cst.If):
            rest = _cleaned(statement.orelse)
            if list(rest) != [statement.orelse]:
                statement = statement.with_changes(orelse=cst.Else(cst.IndentedBlock(rest)) if rest else None)
        otherwise = (
            statement.orelse.body.body if isinstance(statement.orelse, cst.Else) else [statement.orelse]
        )
        texts = [
            [syntax.code(each).strip() for each in arm if each] for arm in (statement.body.body, otherwise)
        ]
        if texts[0] == texts[1]:
            return list(statement.body.body)
        if not texts[1]:
            return [statement.with_changes(orelse=None)]
    return [statement]


def _without_dead_lines(split: Split, body: Any) -> Any:
    """Leaves out what only the masks needed."""
    carried = split.tiles.loop.carried.keys()
    while dead := list(_dead_lines(split, body, syntax.names_read(body) | carried)):
        body = syntax.replaced(body, dict.fromkeys(dead, cst.RemovalSentinel.REMOVE)).visit(_Cleaning())  # type: ignore[arg-type]
    return body


def _dead_lines(split: Split, body: cst.CSTNode, live: set[str]) -> Iterator[cst.CSTNode]:
    lines = {
        line: found
        for line in syntax.find(body, cst.SimpleStatementLine)
        if (found := syntax.assignment(line))
    }
    for line, (name, value) in lines.items():
        own = [each for each, found in lines.items() if found[0] == name]
        reads = [
            sum(each.value == name and not written for each, written in syntax.variables(node))
            for node in (body, *own)
        ]
        is_unread = name not in live or (reads[0] == sum(reads[1:]) and name not in split.tiles.loop.carried)
        if is_unread and is_pure(split.file, value):
            yield line


def _without_mask(gate: Gate, is_load: bool) -> Any:
    fill = syntax.argument(gate.call, 2, "other") if is_load else None
    kept = [each.value not in (gate.test, fill) for each in gate.call.args]
    return lambda call: syntax.with_arguments(
        call, [each for each, keep in zip(call.args, kept, strict=True) if keep]
    )


def _only(side: str) -> Any:
    return lambda node: _unbroken(syntax.operand(getattr(node, side)) if node.lpar else getattr(node, side))


def _unbroken(node: cst.BaseExpression) -> cst.BaseExpression:
    return syntax.operand(node) if "\n" in syntax.code(node) else node


def _operand(text: str) -> str:
    return syntax.code(syntax.operand(syntax.expression(text)))
