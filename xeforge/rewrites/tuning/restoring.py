"""Tuning runs a kernel many times, so what one run changes for the next must be put back."""

import math

import libcst as cst

from xeforge.rewrites.each_kernel import Study
from xeforge.source import syntax
from xeforge.source.dataflow import Access
from xeforge.source.symbolic import Lane, Symbol


def to_restore(study: Study) -> list[str]:
    """The tensors that it writes and may also read, under whichever parameter and in whichever call."""
    reading, writing = _reached(study, but="store"), _reached(study, but="load")
    return [
        name
        for name in study.kernel.parameters
        if name in writing and any(_may_overwrite(study, name, other) for other in reading)
    ]


def can_restore(study: Study) -> bool:
    """Triton fails on a tensor that is left out."""
    return not any(_is_optional(study, name) for name in to_restore(study))


def _reached(study: Study, but: str) -> set[str]:
    """The parameters behind every kind of access but one."""
    given = {name for launch in study.launches for name in launch.tensors}
    accesses = (each for each in study.flow.accesses if each.kind != but)
    reached = {name for each in accesses for name in _pointers(study, each) or given}
    return reached if study.flow.complete else reached | given


def _pointers(study: Study, access: Access) -> set[str]:
    """An optional tensor that was left out is no known pointer, but its address shows it."""
    absent = (name for launch in study.launches for name, value in launch.scalars.items() if value is None)
    return {access.pointer} if access.pointer else {n for n in absent if Symbol(n) in access.address.atoms}


def _may_overwrite(study: Study, written: str, read: str) -> bool:
    """Whether it may be the input, as in `out=x`. A larger tensor, such as a cache, is taken not to be."""
    seen = [each.tensors for each in study.launches if {written, read} <= each.tensors.keys()]
    if written == read or any(each[written].buffer == each[read].buffer for each in seen):
        return True
    if not study.may_share(written, read):
        return False
    if _is_optional(study, written) or not seen:
        return not _blocks(study, written).isdisjoint(_blocks(study, read))
    return any(math.prod(each[written].shape) <= math.prod(each[read].shape) for each in seen)


def _blocks(study: Study, name: str) -> set[tuple[Lane, ...]]:
    return {each.address.lanes for each in study.flow.accesses if name in _pointers(study, each)}


def _is_optional(study: Study, name: str) -> bool:
    """Whether it was left out, or the kernel can do without it and the file asks whether it is None."""
    if not all(name in launch.tensors for launch in study.launches):
        return True
    if not all(each.conditions for each in study.flow.accesses if each.pointer == name):
        return False
    scopes: list[tuple[cst.CSTNode | None, str | None]] = [(study.kernel.node, name)]
    scopes += [
        (site.function, syntax.dotted(site.arguments[name]))
        for site in study.file.sites_of(study.kernel)
        if name in site.arguments
    ]
    return any(
        syntax.dotted(test.comparisons[0].comparator) == "None"
        and variable in (syntax.dotted(test.left), *map(syntax.literal, syntax.find(test, cst.SimpleString)))
        for scope, variable in scopes
        for test in study.file.find(cst.Comparison, scope)
    )
