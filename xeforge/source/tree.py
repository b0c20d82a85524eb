"""A syntax tree, indexed so that what lies above and below a node is found without a walk."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import libcst as cst

from xeforge.source import syntax


class Tree:
    """Its tables are keyed by `id`, as a node's own hash is written in Python, and slow."""

    def __init__(self, module: cst.Module) -> None:
        self.module = module
        self.nodes: list[cst.CSTNode] = []  # as `syntax.walk` gives them
        self._parents: dict[int, cst.CSTNode] = {}
        self._places: dict[int, int] = {}  # in `nodes`
        self._by_type: dict[type, list[int]] = defaultdict(list)
        self._by_kind: dict[object, list[int]] = {}  # with subclasses
        pending: list[cst.CSTNode] = [module]
        while pending:
            node = pending.pop()
            self._places[id(node)] = len(self.nodes)
            self._by_type[type(node)].append(len(self.nodes))
            self.nodes.append(node)
            for child in reversed(syntax.children(node)):
                self._parents[id(child)] = node
                pending.append(child)

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(id(node))

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while (above := self._parents.get(id(node))) is not None:
            yield (node := above)

    def enclosing(self, node: cst.CSTNode, kind: type[syntax.Node]) -> syntax.Node | None:
        return next((above for above in self.ancestors(node) if isinstance(above, kind)), None)

    def statement_of(self, node: cst.CSTNode) -> cst.BaseStatement:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, cst.BaseStatement))

    def siblings(self, statement: cst.CSTNode) -> list[Any]:
        """The statements of the block that holds this one."""
        return list(getattr(self.parent(statement), "body", ()))

    def in_place_of(self, node: cst.CSTNode, new: cst.BaseExpression) -> cst.BaseExpression:
        """The new expression, in brackets if what surrounds the node could bind part of it."""
        stands_alone = isinstance(self.parent(node), cst.Arg | cst.Element | cst.BaseSmallStatement)
        return new if stands_alone else syntax.operand(new)

    def find(self, kind: type[syntax.Node], within: cst.CSTNode | None = None) -> list[syntax.Node]:
        """What `syntax.find` gives, for the whole tree or for one node."""
        if within is not None and id(within) not in self._places:
            return syntax.find(within, kind)
        places = self._places_of(kind)
        if within is not None:
            span = self.span(within)
            places = places[bisect.bisect_left(places, span.start) : bisect.bisect_left(places, span.stop)]
        found: list[Any] = [self.nodes[place] for place in places]
        return found

    def find_any(self, *kinds: type) -> list[Any]:
        return [self.nodes[place] for place in self._places_of(kinds)]

    def place(self, node: cst.CSTNode) -> int:
        return self._places[id(node)]

    def span(self, node: cst.CSTNode) -> range:
        """The places of a node and of all below it; none for a node of another tree."""
        if id(node) not in self._places:
            return range(0)
        last = node
        while below := syntax.children(last):
            last = below[-1]
        return range(self.place(node), self.place(last) + 1)

    def _places_of(self, kinds: type | tuple[type, ...]) -> list[int]:
        if kinds not in self._by_kind:
            wanted = (places for each, places in self._by_type.items() if issubclass(each, kinds))
            self._by_kind[kinds] = sorted(place for places in wanted for place in places)
        return self._by_kind[kinds]
