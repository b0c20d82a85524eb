"""What a kernel computes and which memory it touches. `evaluation.analyse` finds it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import libcst as cst

from xeforge.facts import Launch, Scalar
from xeforge.source.file import Kernel
from xeforge.source.symbolic import Counter, Operation, Poly, Symbol, apply, of


@dataclass(frozen=True)
class Carried:
    """A variable that each round of a loop hands to the next."""

    initial: Poly
    current: Poly  # as a round begins
    updated: Poly  # as it ends


@dataclass(frozen=True, eq=False)
class Loop:
    """It runs while `counter * step < span`. Both are None where the rounds cannot be counted."""

    node: cst.For | cst.While
    span: Poly | None
    step: Poly | None
    carried: dict[str, Carried] = field(default_factory=dict)

    @property
    def counter(self) -> Poly:
        return of(Counter(self.node))

    @property
    def rounds(self) -> Poly | None:
        if self.span is None or self.step is None:
            return None
        return self.span if self.step.constant == 1 else apply("cdiv", self.span, self.step)


@dataclass(frozen=True, eq=False)
class Access:
    kind: str  # "load", "store", "atomic_add", ...
    call: cst.Call
    address: Poly
    mask: Poly | None
    fill: Poly | None  # a load's `other`
    value: Poly  # what a load gives, or what is written
    loops: tuple[Loop, ...]  # outermost first
    conditions: tuple[Poly, ...]  # of the `if` statements around it
    direct: bool  # a pointer access in the kernel's own text, not in a helper or through a descriptor
    pointer: str | None = None  # the parameter that it reaches; None means that it may be any

    @property
    def writes(self) -> bool:
        return self.kind != "load"

    @property
    def offset(self) -> Poly:
        """Elements from the start of `pointer`."""
        return self.address - of(Symbol(self.pointer)) if self.pointer else self.address


@dataclass(frozen=True, eq=False)
class Dataflow:
    kernel: Kernel
    accesses: tuple[Access, ...]
    loops: tuple[Loop, ...]  # helpers' loops included
    operations: tuple[Operation, ...]
    values: Mapping[cst.CSTNode, Poly]  # of each expression in the kernel's own text
    scopes: Mapping[cst.CSTNode, Mapping[str, Poly]]  # the variables as each statement begins
    constants: Mapping[str, int]  # named sizes that are no parameters; they stay symbols in `values`
    complete: bool  # False if it runs code that cannot be followed, which may touch any memory

    def scalars(self, launch: Launch) -> dict[str, Scalar]:
        """The value of each symbol that is a number in this launch."""
        return {**self.constants, **launch.scalars}

    @property
    def loads(self) -> tuple[Access, ...]:
        return tuple(access for access in self.accesses if not access.writes)

    @property
    def writes(self) -> tuple[Access, ...]:
        return tuple(access for access in self.accesses if access.writes)

    @property
    def dots(self) -> tuple[Operation, ...]:
        return tuple(operation for operation in self.operations if operation.name == "dot")
