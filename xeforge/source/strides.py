"""Whether a kernel reads a tensor in any layout, and the edit that makes it do so for a matrix."""

from collections.abc import Iterator, Sequence

import libcst as cst

from xeforge.source import syntax
from xeforge.source.affine import block_of
from xeforge.source.dataflow import Dataflow
from xeforge.source.edits import Edits
from xeforge.source.evaluation import analyse
from xeforge.source.file import SourceFile, parsed
from xeforge.source.symbolic import ZERO, Poly, Symbol, of

_PROMISES = ("multiple_of", "max_contiguous", "assume")


def follows_strides(flow: Dataflow, pointer: str, strides: Sequence[str]) -> bool:
    """Whether each load of `pointer` gives every stride an index, and the strides serve nothing else."""
    symbols = {Symbol(name) for name in strides}
    indices: list[Poly] = []
    for access in flow.accesses:
        rest = access.offset
        for symbol in symbols if access.pointer == pointer else ():
            index, rest = rest.divide(of(symbol))
            indices.append(index)
        if access.pointer is None or (access.pointer == pointer and (rest or not access.direct)):
            return False
    addresses = [each.address for each in flow.accesses if each.pointer != pointer]
    uses = [*indices, *addresses, *(each.mask or ZERO for each in flow.accesses)]
    uses += [*(each.value for each in flow.writes), *(loop.span or ZERO for loop in flow.loops)]
    is_promised = any(word.value in _PROMISES for word in syntax.find(flow.kernel.node, cst.Name))
    is_used = any(not symbols.isdisjoint(each.all_atoms) for each in uses)
    # A stride without an index means that the kernel counts through two axes as one.
    return bool(indices) and all(indices) and not is_used and not is_promised


def restrided(
    file: SourceFile, flow: Dataflow, pointer: str, pitch: Poly, names: Sequence[str]
) -> Edits | None:
    """Puts two named strides in place of `pitch` and 1. It is a guess, which analysis then checks."""
    edits, (rows, columns) = Edits(file), names
    for term in _offset_terms(flow, pointer):
        factors = [each for each in syntax.find(term, cst.Name) if flow.values.get(each) == pitch]
        if factors and not flow.values[term].divide(pitch)[1]:
            edits.replace(factors[-1], rows)
        else:
            edits.replace(term, f"{syntax.code(syntax.operand(term))} * {columns}")
    changed = parsed(edits.apply())
    pointers = {each.pointer for each in flow.accesses if each.pointer}
    after = analyse(changed, changed.kernels[flow.kernel.name], pointers)
    blocks = [block_of(each) for each in after.accesses if each.pointer == pointer]
    is_matrix = all(
        block
        and block.base == of(Symbol(pointer))
        and (of(Symbol(columns)), pitch) in [(span.stride, span.extent) for span in block.spans]
        for block in blocks
    )
    return edits if is_matrix and follows_strides(after, pointer, names) else None


def _offset_terms(flow: Dataflow, pointer: str) -> Iterator[cst.BaseExpression]:
    """Whatever the kernel's text adds to the pointer, or to an address that is made from it."""

    def is_address(node: cst.CSTNode) -> bool:
        return of(Symbol(pointer)) in flow.values.get(node, ZERO).summands()

    for node in syntax.walk(flow.kernel.node.body):
        match node:
            case cst.BinaryOperation(left, cst.Add(), right) | cst.AugAssign(left, cst.AddAssign(), right):
                if is_address(left) != is_address(right):
                    yield from _summands(right if is_address(left) else left)


def _summands(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add):
        return [*_summands(node.left), *_summands(node.right)]
    return [node]
