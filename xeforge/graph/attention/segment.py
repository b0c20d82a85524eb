"""An attention as a segment: its expressions over the axes of the scores."""

from dataclasses import dataclass

from xeforge.graph.attention.bands import Band, Test, find_band, tests_of
from xeforge.graph.attention.nodes import Attention, Slot, Walk
from xeforge.graph.nodes import Leaf, Map, Node, base, rewrite
from xeforge.graph.segments import Segment
from xeforge.graph.sizes import ONE
from xeforge.graph.terms import Axis, Load, Term, axes_of, expression, extent

LARGEST_TABLE = 8192  # elements


@dataclass(frozen=True, eq=False)
class Attend(Segment):
    """Its term is the logits."""

    root: Attention
    batch: tuple[Axis, ...]
    rows: tuple[Axis, ...]
    columns: tuple[Axis, ...]
    unmasked: Term
    tests: tuple[Test, ...]  # a key is allowed where all hold
    band: Band

    @property
    def mask_reads(self) -> list[Load]:
        terms = (term for test in self.tests for term in test.term.terms)
        return list(dict.fromkeys(term for term in terms if isinstance(term, Load)))

    @property
    def mask_batch(self) -> tuple[Axis, ...]:
        """The batch's axes along which the mask differs."""
        used = {axis for test in self.tests for axis in _axes(test.term)}
        return tuple(axis for axis in self.batch if axis in used)

    def can_keep_lists(self, walk: Walk) -> bool:
        """Whether the mask follows from sizes, and from buffers small enough to compare at each call."""
        tables = {load.node for load in self.mask_reads}
        limit = min(LARGEST_TABLE, extent(self.rows + self.columns).hint // 64) * (walk.kind == "tiles")
        are_buffers = all(isinstance(t, Leaf) and t.is_weight and "int" not in t.dtype for t in tables)
        return are_buffers and sum(table.size.hint for table in tables) <= limit

    def is_planar(self, term: Term) -> bool:
        """Whether it depends on both the query and the key."""
        return not (_axes(term).isdisjoint(self.rows) or _axes(term).isdisjoint(self.columns))


def attend(node: Attention) -> Attend:
    def filled(slot: Node, _: Node) -> Node | None:
        return node.args[slot.number] if isinstance(slot, Slot) and slot.number is not None else None

    parts = rewrite([part for part in (node.logits, node.unmasked, node.allowed) if part], filled)
    stored, shape = set(map(base, node.args[3:])), node.logits.shape
    together, position = expression(
        Map(op="attend", args=parts, shape=shape), lambda each: each in stored or isinstance(each, Slot)
    )
    pending = iter(position)
    *batch, rows, columns = (() if size == ONE else axes_of((next(pending),)) for size in shape)
    logits, unmasked, *allowed = together.args
    tests = [test for term in allowed for test in tests_of(term)]
    band = find_band(tests, rows, columns)
    return Attend(node, logits, position, sum(batch, ()), rows, columns, unmasked, tuple(tests), band)


def _axes(term: Term) -> set[Axis]:
    return {axis for inner in term.terms for axis in axes_of(inner.index)}
