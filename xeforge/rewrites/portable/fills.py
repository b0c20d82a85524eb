"""Masked loads with no fill value, whose masked lanes reach a reduction, a dot or an address."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable.flows import flow_of, outermost
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.edits import Edits
from xeforge.source.expressions import REDUCTIONS
from xeforge.source.file import SourceFile
from xeforge.source.symbolic import ZERO, Apply, Atom, Operation, Poly, Result, conjuncts

# Of the axes along which lanes are undefined. Unlike places, sizes survive a transpose.
Sizes = frozenset[Poly]

_WHOLE = ZERO  # stands for a mask that is one truth value
_MIXING = (*REDUCTIONS, "reduce", "cumsum", "cumprod", "associative_scan", "softmax", "sort", "histogram")


def unfilled_loads(file: SourceFile) -> Iterator[Hazard]:
    suspects = {
        call
        for kernel in file.kernels.values()
        for call in file.tl_calls(kernel.node.body, "load")
        if syntax.argument(call, 1, "mask")
        and not syntax.argument(call, 2, "other")
        and not any(each.star for each in call.args)
    }
    for kernel in outermost(file) if suspects else ():
        own = (call for each in (kernel, *file.helpers_of(kernel)) for call in file.find(cst.Call, each.node))
        if suspects.isdisjoint(own):
            continue
        flow = flow_of(file, kernel)
        for load in flow.loads:
            if load.call in suspects and load.mask and (sink := _Undefined(flow, load).sink()):
                suspects.remove(load.call)
                cause = f"The masked lanes of this load reach {sink}."
                yield Hazard(
                    "masked-load-needs-fill", load.call, cause, functools.partial(_fill, call=load.call)
                )


def _fill(edits: Edits, call: cst.Call) -> None:
    """Zero is what NVIDIA's GPUs gave. As a float it converts to every type, 8-bit floats included."""
    zero = syntax.keyword("other", cst.Float("0.0"))
    edits.update(call, lambda node: syntax.with_arguments(node, [*node.args, zero]))


def _sizes(mask: Poly) -> Sizes:
    return frozenset(
        size for part in conjuncts(mask) for size in [lane.size for lane in part.lanes] or [_WHOLE]
    )


class _Undefined:
    def __init__(self, flow: Dataflow, load: Access) -> None:
        assert load.mask and isinstance(load.value.atom, Result)
        self.flow, self.source = flow, load.value.atom.operation
        self.results: dict[Operation, Sizes] = {self.source: _sizes(load.mask)}
        self._atoms: dict[Atom, Sizes] = {}

    def sink(self) -> str | None:
        for _ in range(1 + bool(self.flow.loops)):  # a second pass sees what loops carry round
            self._atoms = {}
            for operation in self.flow.operations:
                if operation is not self.source and (sink := self._follow(operation)):
                    return sink
        return None

    def _follow(self, operation: Operation) -> str | None:
        name, arguments = operation.name, operation.arguments
        if name in ("load", "store") or name.startswith("atomic"):
            address, mask = arguments[:2] if len(arguments) > 1 else (ZERO, ZERO)
            return "an address" if self._of(address) - self._cleared(mask) else None
        sizes = self.results[operation] = self._of(*arguments)
        if not sizes or (name != "dot" and name not in _MIXING):
            return None
        lanes = arguments[0].lanes
        axis = -1 if name == "dot" else operation.axis
        mixed = {lane.size for lane in lanes if axis in (None, lane.axis)}
        return ("a dot" if name == "dot" else "a reduction") if sizes & mixed else None

    def _cleared(self, mask: Poly) -> Sizes:
        """A mask of the same extent is taken to be the same mask."""
        parts = [
            part for part in conjuncts(mask) if isinstance(part.atom, Apply | Result) and not self._of(part)
        ]
        return frozenset([_WHOLE] if parts else []).union(*map(_sizes, parts))

    def _of(self, *values: Poly) -> Sizes:
        return frozenset[Poly]().union(*(self._atom(atom) for value in values for atom in value.atoms))

    def _atom(self, atom: Atom) -> Sizes:
        if isinstance(atom, Result):
            return self.results.get(atom.operation, frozenset())
        if isinstance(atom, Apply) and atom not in self._atoms:
            if atom.function == "where" and len(atom.arguments) == 3:
                test, *arms = atom.arguments
                self._atoms[atom] = self._of(test, *arms) - (self._cleared(test) if test.lanes else set())
            else:
                self._atoms[atom] = self._of(*atom.arguments)
        return self._atoms.get(atom, frozenset())
