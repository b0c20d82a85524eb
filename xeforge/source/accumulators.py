"""Makes a product's accumulator start at zero. Triton prefetches across a flattened loop only then."""

import libcst as cst

from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow, Loop
from xeforge.source.edits import Edits
from xeforge.source.symbolic import ZERO, Poly, Result, Symbol, of, sources


def head_starts(flow: Dataflow) -> list[tuple[Loop, str]]:
    """The variables that a loop adds dots to, and that hold something before it, such as a bias."""
    return [
        (loop, name)
        for loop in flow.loops
        for name, carried in loop.carried.items()
        if any(isinstance(atom, Result) and atom.operation.name == "dot" for atom in carried.updated.atoms)
        and carried.current.atom in carried.updated.atoms
        and not _is_zeros(carried.initial)
    ]


def add_after_loop(edits: Edits, flow: Dataflow, loop: Loop, name: str) -> None:
    """Move the `bias` of `acc = zeros + bias` or `acc += bias` behind the loop, if the sum stays."""
    file, carried = edits.file, loop.carried[name]
    siblings = file.siblings(loop.node)
    earlier = siblings[: siblings.index(loop.node)]
    start = next((each for each in reversed(earlier) if name in syntax.names_written(each)), None)
    if start is None or loop.node not in flow.scopes:
        return
    between = earlier[earlier.index(start) + 1 :]
    others = [each.updated for other, each in loop.carried.items() if other != name]
    is_read = carried.current.atom in set(sources(carried.updated - carried.current, *others))
    if is_read or name in syntax.names_read(*between):
        return
    if any(
        set(file.ancestors(write.call)) & {loop.node, *between} or not write.direct for write in flow.writes
    ):
        return
    small = syntax.simple(start)
    total = getattr(small, "value", None)
    if isinstance(small, cst.AugAssign) and isinstance(small.operator, cst.AddAssign):
        pairs: list[tuple[cst.BaseExpression, cst.BaseExpression]] = [(small.target, small.value)]
    elif (
        isinstance(small, cst.Assign)
        and isinstance(total, cst.BinaryOperation)
        and isinstance(total.operator, cst.Add)
    ):
        pairs = [(total.left, total.right), (total.right, total.left)]
    else:
        return
    for zeros, addend in pairs:
        value = flow.values[zeros]
        is_accumulator = _is_zeros(value, "float32") and value.lanes == carried.initial.lanes
        if is_accumulator and syntax.names_read(addend).isdisjoint(syntax.names_written(loop.node, *between)):
            if syntax.dotted(zeros) == name:
                edits.remove(start)
            else:
                edits.replace(total or start, zeros)
            edits.insert_after(loop.node, f"{name} += {syntax.code(addend)}")
            return


def _is_zeros(value: Poly, dtype: str | None = None) -> bool:
    full = value.arguments_of("full")
    return bool(full and full[0] == ZERO and (not dtype or full[1] == of(Symbol(f"triton.language.{dtype}"))))
