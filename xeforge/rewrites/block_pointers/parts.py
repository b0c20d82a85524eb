"""What a block pointer knew and a tensor of pointers does not: its indices, extents and strides.

Where the author's own expression still holds, it is repeated. Otherwise the part gets a variable beside the
pointer's, which every assignment of the pointer then has to keep up.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import libcst as cst

from xeforge.rewrites.block_pointers.flow import Flow
from xeforge.source import syntax
from xeforge.source.file import SourceFile

_KINDS = ("index", "extent", "stride")


@dataclass(frozen=True)
class Part:
    kind: Literal["index", "extent", "stride"]
    axis: int

    def __lt__(self, other: "Part") -> bool:
        return (self.axis, _KINDS.index(self.kind)) < (other.axis, _KINDS.index(other.kind))


class Parts:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.definitions = flow, flow.definitions
        self.needed: dict[cst.Name, set[Part]] = defaultdict(set)  # by the target or parameter that sets them
        self._names: dict[tuple[object, str, Part], str] = {}

    def value(self, pointer: cst.Name, part: Part) -> tuple[str, bool]:
        """The text of a part where a pointer is read, and whether that is its variable."""
        if part.kind != "index" and (known := self._known(pointer, part)):
            return syntax.canonical(known), False
        for binding in self.definitions.bindings(pointer):
            self.needed[binding].add(part)
        return self.name(pointer, part), True

    def name(self, pointer: cst.Name, part: Part) -> str:
        kernel = self.definitions.owner(pointer)
        key = kernel, pointer.value, part
        if kernel and key not in self._names:
            taken = {name.value for name, _ in syntax.variables(kernel.node)} | self.flow.file.imports.keys()
            taken |= {name for (owner, _, _), name in self._names.items() if owner is kernel}
            wanted = f"{_stem(pointer.value)}_{_label(part, self.flow.rank(pointer))}"
            self._names[key] = syntax.fresh_name(wanted, taken)
        return self._names[key]

    def _known(self, pointer: cst.Name, part: Part) -> cst.BaseExpression | None:
        """The one expression that gave the part, if it gives the same here."""
        reads, found = [pointer], []
        for read in reads:
            for binding in filter(self.flow.migrates, self.definitions.bindings(read)):
                value = self.definitions.assigned(binding)
                if value in self.flow.axes:
                    found += [getattr(axis, part.kind) for axis in self.flow.axes[value][part.axis :][:1]]
                elif self.definitions.is_parameter(binding):
                    found.append(self._passed(binding, part))
                elif isinstance(source := moved_from(self.flow, value), cst.Name):
                    reads += [source] * (source not in reads)
                else:
                    return None
        if not found or not all(each and syntax.same(each, found[0]) for each in found):
            return None
        unchanged = all(
            self.definitions.unchanged(found[0], binding, read)
            for read in reads
            for binding in filter(self.flow.migrates, self.definitions.bindings(read))
        )
        return found[0] if unchanged and is_cheap(self.flow.file, found[0]) else None

    def _passed(self, parameter: cst.Name, part: Part) -> cst.BaseExpression | None:
        """A literal that all callers agree on, or another parameter to which they all pass the part."""
        helper = self.definitions.owner(parameter)
        given = {
            call: self._known(pointer, part)
            for call, pointer in self.definitions.arguments(parameter)
            if isinstance(pointer, cst.Name) and self.flow.migrates(pointer)
        }
        known = {call: value for call, value in given.items() if value}
        if not helper or len(known) < len(given):
            return None
        if len(numbers := {syntax.literal(each) for each in known.values()}) == 1 and None not in numbers:
            return next(iter(known.values()))
        for place, name in enumerate(helper.parameters):
            pairs = ((syntax.argument(call, place, name), value) for call, value in known.items())
            if all(passed and syntax.same(passed, value) for passed, value in pairs):
                return cst.Name(name)
        return None


def moved_from(flow: Flow, value: cst.BaseExpression | None) -> cst.BaseExpression | None:
    """What an `advance` moves; any other value stands for itself."""
    return flow.calls[value].subject if value in flow.calls and value else value


def is_cheap(file: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether it is plain arithmetic, which may be written twice."""
    called = {file.tl(call) or syntax.dotted(call.func) for call in syntax.find(node, cst.Call)}
    return called <= {"min", "max", "minimum", "maximum", "cdiv", "cast"}


def _stem(name: str) -> str:
    words = [word for word in name.split("_") if word.lower() not in ("", "p", "block", "ptr", "ptrs")]
    return "_".join(words) if words and not words[0][0].isdigit() else name


def _label(part: Part, rank: int) -> str:
    if rank == 2 and part.axis < 2:
        axis = ("row", "col")[part.axis]
        return f"{axis}s" if part.kind == "index" else f"{axis}_{part.kind}"
    return part.kind if rank == 1 else f"{part.kind}{part.axis}"
