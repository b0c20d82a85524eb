"""Where a plan's segments begin and end, and the moves that change that."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from xeforge.graph.epilogues import choose_epilogues
from xeforge.graph.nodes import Linear, Map, Node, Reduce, upstream
from xeforge.graph.plan import Plan
from xeforge.graph.schedule import must_store
from xeforge.graph.terms import expression


@dataclass(frozen=True)
class Scheme:
    """Operators go by their place among the plan's nodes, which no move changes."""

    in_triton: frozenset[int] = frozenset()  # products that take what follows as their epilogue
    cuts: frozenset[int] = frozenset()  # operators that end their segment


@dataclass(frozen=True)
class Move:
    scheme: Scheme
    reason: str


class Schemes:
    """The schemes of one plan. Like parts, as in a stack of layers, move together."""

    def __init__(self, plan: Plan) -> None:
        self._plan = replace(plan, fused=True, triton_gemm=True)
        self._nodes = self._plan.nodes
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self._epilogues = {self._places[node]: self._epilogue(node) for node in plan.linears}

    def plan(self, scheme: Scheme) -> Plan:
        def mark(node: Node, old: Node) -> Node:
            if isinstance(node, Linear):
                return replace(node, in_library=self._places[old] not in scheme.in_triton)
            return replace(node, ends_segment=True) if self._places[old] in scheme.cuts else node

        return self._plan.rewritten(mark)

    @property
    def products(self) -> list[tuple[int, ...]]:
        """Groups of like products, those with the most to save first."""
        groups: dict[Hashable, list[int]] = {}
        for place, epilogue in self._epilogues.items():
            groups.setdefault(tuple(map(self._likeness, (place, *epilogue))), []).append(place)

        def saved(group: tuple[int, ...]) -> int:
            return sum(self._nodes[place].size.hint for place in group if self._epilogues[place])

        return sorted(map(tuple, groups.values()), key=saved, reverse=True)

    def seizures(self, scheme: Scheme, products: tuple[int, ...]) -> Iterator[Move]:
        """The products take operators from the segment after them: all that fit, then one fewer, and so on.

        Where two products compete for an operator, the one that stops short leaves it to the other.
        """
        epilogues = [self._epilogues[place] for place in products]
        what = f"{len(products)} products" if len(products) > 1 else "a product"
        for depth in range(len(epilogues[0]), 0, -1) or (0,):
            cuts = {epilogue[depth - 1] for epilogue in epilogues if depth < len(epilogue)}
            taken = ", ".join(self._nodes[place].label for place in epilogues[0][:depth])
            reason = f"Computed {what} in Triton{f', with {taken} as the epilogue' if taken else ''}."
            yield Move(Scheme(scheme.in_triton | set(products), scheme.cuts | cuts), reason)

    def repeated(self, scheme: Scheme) -> list[tuple[int, ...]]:
        """Groups of like operators that several segments compute, the last first."""
        plan = self.plan(scheme)
        stored = must_store(plan)
        choose_epilogues(plan, stored)
        counts = Counter(
            node
            for root in stored
            if isinstance(root, Map | Reduce)
            for node in {term.node for term in expression(root, stored.__contains__)[0].terms}
        )
        groups: dict[Hashable, list[int]] = {}
        for place, node in enumerate(plan.nodes):
            if counts[node] > 1 and _is_operator(node) and node not in stored:
                groups.setdefault(self._likeness(place), []).append(place)
        return [tuple(group) for group in reversed(groups.values())]

    def split(self, scheme: Scheme, operators: tuple[int, ...]) -> Move:
        label = self._nodes[operators[0]].label
        reason = f"Wrote the result of {label} once, where several kernels had computed it."
        return Move(replace(scheme, cuts=scheme.cuts | set(operators)), reason)

    def _epilogue(self, product: Linear) -> tuple[int, ...]:
        """The operators that could join it, were it the only product in Triton."""
        plan = self.plan(Scheme(frozenset([self._places[product]])))
        (gemm,) = choose_epilogues(plan, must_store(plan))
        before = set(upstream([gemm.root]))
        return tuple(
            place
            for place, node in enumerate(plan.nodes)
            if node in before and _is_operator(node) and gemm.linear in upstream([node])
        )

    def _likeness(self, place: int) -> Hashable:
        node = self._nodes[place]
        return (
            node.label,
            node.dtype,
            *(tuple(size.hint for size in each.shape) for each in (node, *node.args)),
        )


def _is_operator(node: Node) -> bool:
    return isinstance(node, Map | Reduce) and bool(node.label) and not node.from_weights
