"""Makes neighbouring lanes, and neighbouring programs, touch neighbouring memory."""

import functools

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.affine import Span, block_of, unwrap
from xeforge.source.dataflow import Access
from xeforge.source.edits import Edits
from xeforge.source.launch_edits import grid_calls, merged_sizes, renumbered, replace_grid
from xeforge.source.launch_values import grids_of
from xeforge.source.masks import masked
from xeforge.source.padding import is_discarded
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ONE, Lane, Poly, ProgramId, Result, apply, of, sources

_BOTH = frozenset([ProgramId(0), ProgramId(1)])


def coalesce_accesses(source: str, context: Context) -> Proposal[str] | None:
    source, unwrapped = rewrite_kernels(source, context, _mask_wrapped_index)
    source, reordered = rewrite_kernels(source, context, _walk_along_rows)
    changes = {
        "masks-instead-of-modulo": unwrapped
        and f"mask the edges of {unwrapped} instead of wrapping its indices",
        "coalesce-accesses": reordered and f"let consecutive programs of {reordered} walk along a row",
    }
    made = {pattern: text for pattern, text in changes.items() if text}
    reason = f"Keep neighbouring accesses contiguous: {', and '.join(made.values())}."
    certain = all(context.knowledge.favours(pattern, context.device) for pattern in made)
    return Proposal(source, reason, tuple(made), certain) if made else None


def _is_dense(study: Study, span: Span) -> bool:
    return span.stride.evaluate(study.launch.scalars if study.launch else {}) == 1


def _mask_wrapped_index(study: Study) -> Edits | None:
    """`% M` hides from the compiler that lanes are adjacent, so it loads them one by one."""
    for load in study.flow.loads:
        block = block_of(load)
        # A product's vectors, such as its bias, are too small to matter.
        spans = block.spans if block and (len(block.spans) > 1 or not study.flow.dots) else ()
        for span in (each for each in spans if each.wrapped and _is_dense(study, each)):
            if edits := _unwrap(study, span):
                return edits
    return None


def _unwrap(study: Study, span: Span) -> Edits | None:
    flow, edits = study.flow, Edits(study.file)

    def is_wrap(value: Poly) -> bool:
        found = unwrap(value.atom) if value.atom else None
        lane = of(value.lanes[0]) if found else ONE
        return found == (span.start + lane, span.extent) and value.lanes[0].size == span.size

    def wraps(*values: Poly | None) -> bool:
        return any(is_wrap(of(atom)) for value in values if value for atom in value.all_atoms)

    uses = [
        each for operation in flow.operations if operation.name != "carried" for each in operation.arguments
    ]
    carried = (atom.operation for atom in sources(*uses) if isinstance(atom, Result))
    live = {*carried, *(operation for operation in flow.operations if operation.name != "carried")}
    if any(wraps(*(each.arguments[1:] if each.name == "load" else each.arguments)) for each in live):
        return None  # it is used for more than the addresses of loads
    for load in (each for each in flow.loads if wraps(each.address)):
        block = block_of(load) if load.direct else None
        spans = [each for each in (block.spans if block else ()) if _same_indices(each, span)]
        if len(spans) != 1 or span.extent is None or not is_discarded(flow, load, spans[0], span.extent):
            return None
        if (bound := _bound(study, edits, load, spans[0])) is None:
            return None
        edits.update(load.call, functools.partial(masked, condition=bound))

    found = False
    for node in (node for node, value in flow.values.items() if is_wrap(value)):
        if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Modulo):
            index = node.left
        elif isinstance(node, cst.Call) and study.file.tl(node) in ("minimum", "where"):
            index = next(
                each.value
                for each in node.args
                if flow.values[each.value] == span.start + of(flow.values[node].lanes[0])
            )
        else:
            continue
        edits.replace(node, study.file.in_place_of(node, index.with_changes(lpar=(), rpar=())))
        found = True
    return edits if found else None


def _same_indices(span: Span, other: Span) -> bool:
    return (span.start, span.size, span.extent) == (other.start, other.size, other.extent)


def _bound(study: Study, edits: Edits, load: Access, span: Span) -> str | None:
    """`index < extent` for one axis of a load, in the variables that it has once nothing wraps."""
    scope, tl = study.flow.scopes[study.file.statement_of(load.call)], edits.spell("triton.language")
    speller, index = Speller(scope, tl), span.start + of(Lane(span.size, -1))
    start, size, extent = (speller.spell(each) for each in (span.start, span.size, span.extent or ONE))
    names = [
        name
        for name, value in scope.items()
        if value == index or (value.atom and unwrap(value.atom) == (index, span.extent))
    ]
    if not extent or not (names or (start and size)):
        return None
    rank = -load.address.lanes[0].axis
    place = ", ".join(":" if axis == span.lane.axis else "None" for axis in range(-rank, 0))
    vector = names[0] if names else f"({start} + {tl}.arange(0, {size}))"
    return f"{vector}[{place}] < {extent}" if rank > 1 else f"{vector} < {extent}"


def _walk_along_rows(study: Study) -> Edits | None:
    """The first axis of a grid runs fastest, so it should be the one that moves along memory.

    The two axes are merged rather than swapped: CUDA allows no more than 65535 programs on the second.
    """
    file, flow, edits = study.file, study.flow, Edits(study.file)
    calls, grids = grid_calls(file, study.kernel), grids_of(file, flow)
    spans = [_dense_span(study, access) for access in flow.accesses if len(access.address.atoms & _BOTH) == 2]
    if flow.dots or not (calls and grids and spans) or file.tl_calls(study.kernel.node, "num_programs"):
        return None
    if not all(span and span.extent and span.start == of(ProgramId(1)) * span.size for span in spans):
        return None
    assert spans[0] and spans[0].extent
    count = apply("cdiv", spans[0].extent, spans[0].size)
    first = next(each for each in study.kernel.body if not calls.keys().isdisjoint(syntax.walk(each)))
    tl = edits.spell("triton.language")
    text = Speller(flow.scopes[first], tl).spell(count)
    if not (text and count.uniform and all(grid.has_size(1, count) for grid in grids)):
        return None

    blocks = study.fresh_name("blocks_per_row")
    edits.insert_before(first, f"{blocks} = {text}  # consecutive programs take consecutive blocks")
    for call, axis in calls.items():
        if axis < 2:
            new = syntax.expression(f"{tl}.program_id(0) {'%' if axis else '//'} {blocks}")
            edits.replace(call, file.in_place_of(call, new))
    for node, moved in renumbered(calls, (0, 1)).items():
        edits.replace(node, moved)
    for grid in grids:
        replace_grid(edits, grid, merged_sizes(grid, (0, 1)))
    return edits


def _dense_span(study: Study, access: Access) -> Span | None:
    block = block_of(access)
    return next((span for span in (block.spans if block else ()) if _is_dense(study, span)), None)
