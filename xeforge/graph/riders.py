"""A pointwise value that must be in memory is stored by the rows that first read it, as a norm's input is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xeforge.graph.nodes import Map, Node
from xeforge.graph.segments import LONG_ROW, CutError, Rows, Segment, Step, by_rows
from xeforge.graph.terms import Fold, Term, axes_of, extent, flatten


def with_riders(steps: Sequence[Step], stored: set[Node]) -> list[Step]:
    """Each saves a launch, and a pass over the value."""
    merged: list[Step] = []
    for step in steps:
        if merged and (both := _carrying(step, merged[-1], stored)):
            merged[-1] = both
        else:
            merged.append(step)
    return merged


def _carrying(rows: Step, before: Step, stored: set[Node]) -> Rows | None:
    if not (isinstance(rows, Rows) and _are_short(rows) and isinstance(before, Rows)):
        return None
    value = before.root
    if not isinstance(value, Map) or value.from_weights or value.ends_segment or value.size != rows.root.size:
        return None
    read = {flatten(each.index) for each in _outside_folds(rows.term) if each.node is value}
    if read != {flatten(rows.position)} or any(isinstance(term, Fold) for term in before.term.terms):
        return None
    try:
        both = by_rows(rows.root, stored - {value})
    except CutError:
        return None
    term = next(each for each in _outside_folds(both.term) if each.node is value)
    return replace(both, rider=Segment(value, term, both.position))


def _are_short(rows: Rows) -> bool:
    """Others are looped over, and each loop would compute the value again."""
    run_along_memory = axes_of(rows.position)[len(rows.rows) :] == rows.columns
    return bool(rows.columns) and run_along_memory and extent(rows.columns).hint <= LONG_ROW


def _outside_folds(term: Term) -> Iterator[Term]:
    reached = {term}
    for each in reversed(term.terms):
        if each in reached and not isinstance(each, Fold):
            reached.update(each.args)
            yield each
