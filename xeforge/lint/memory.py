"""Stores past the end, offsets that wrap, and descriptors that Intel's block loads get wrong."""

import math
from collections.abc import Collection, Iterator

import libcst as cst

from xeforge.lint.host import host_code
from xeforge.lint.numbers import number
from xeforge.rewrites.portable.flows import flow_of, outermost
from xeforge.rewrites.portable.hazard import Hazard, shown
from xeforge.source import syntax
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.file import Kernel, SourceFile
from xeforge.source.symbolic import Lane, Poly, ProgramId, Symbol, conjuncts

_MAKERS = ("empty", "zeros", "ones", "rand", "randn")
_WRAP = 2**31


def unmasked_stores(file: SourceFile) -> Iterator[Hazard]:
    for kernel in outermost(file):
        stores = file.tl_calls(kernel.node.body, "store")
        if all(_is_held_back(file, kernel, call) for call in stores):
            continue
        flow = flow_of(file, kernel)
        for store in flow.writes:
            bare = store.kind == "store" and store.direct and store.mask is None and not store.conditions
            if bare and store.pointer and (sign := _may_be_partial(file, flow, store)):
                yield Hazard("mask-every-store", store.call, f"This store has no mask, though {sign}.")


def _is_held_back(file: SourceFile, kernel: Kernel, store: cst.Call) -> bool:
    """By what its text shows, which spares following the kernel."""
    branch = file.enclosing(store, cst.If)
    is_masked = syntax.argument(store, 2, "mask") or syntax.argument(store, 3, "boundary_check")
    return bool(is_masked or (branch and file.place(branch) in file.span(kernel.node)))


def _may_be_partial(file: SourceFile, flow: Dataflow, store: Access) -> str | None:
    """The sign that the last block of a store can reach past the end."""
    lanes = [atom for atom in store.address.atoms if isinstance(atom, Lane)]
    tiled = {
        atom
        for lane in lanes
        for atom in store.address.divide(lane.size)[0].atoms
        if isinstance(atom, ProgramId)
    }
    bounds = [
        part for each in flow.accesses for part in conjuncts(each.mask) if part.arguments_of("positive")
    ]
    for lane in lanes:
        padded = bool(store.address.divide(lane.size)[0]) and not tiled  # its rows are a whole block long
        for bound in bounds:
            same = any(lane.size == other.size for other in bound.lanes)
            grid = {atom for atom in bound.all_atoms if isinstance(atom, ProgramId)}
            if (tiled & grid and bound.lanes) or (
                same and not padded and not tiled and _starts_rows(store, bound)
            ):
                return "another access over the same range has one"
    axes = {each.axis for each in tiled}
    for site in file.sites_of(flow.kernel):
        grid_code = file.value_of(site.grid)
        sizes = getattr(grid_code.body if isinstance(grid_code, cst.Lambda) else grid_code, "elements", ())
        rounded = any(
            file.qualified(file.value_of(sizes[axis].value)) == "triton.cdiv"
            for axis in axes
            if axis < len(sizes)
        )
        if rounded and not _checks_divisibility(file, flow.kernel):
            return "its grid is rounded up"
    return None


def _starts_rows(store: Access, bound: Poly) -> bool:
    """Whether the store's rows lie a run-time length apart, and the bound is one on its columns."""
    return any(isinstance(atom, ProgramId) for atom in store.address.all_atoms) and not any(
        isinstance(atom, ProgramId) for atom in bound.all_atoms
    )


def _checks_divisibility(file: SourceFile, kernel: Kernel) -> bool:
    return any(isinstance(node, cst.Modulo) for code in host_code(file, kernel) for node in syntax.walk(code))


def narrow_offsets(file: SourceFile) -> Iterator[Hazard]:
    """Nearly every kernel has these, so they are notes."""
    for kernel in outermost(file):
        if access := _first_narrow(file, kernel, _strides(kernel)):
            yield Hazard("narrow-offsets", access.call, f"`{kernel.name}` computes its offsets in 32 bits.")


def wrapping_offsets(file: SourceFile) -> Iterator[Hazard]:
    """Where the file shows that its tensors can be large: it makes one, or it widens an offset."""
    largest = _largest_tensor(file)
    for kernel in outermost(file):
        for call in file.find(cst.Call, kernel.node.body):
            match call:
                case cst.Call(func=cst.Attribute(value=inner, attr=cst.Name("to")), args=[dtype]) if file.tl(
                    dtype.value
                ) == "int64" and not isinstance(inner, cst.Call):
                    value = flow_of(file, kernel).values.get(inner)
                    if value and _may_wrap(value, _strides(kernel)) and not _is_scaled(file, call):
                        cause = f"{shown(call)} is widened after a product that may have wrapped by then."
                        yield Hazard("offsets-wrap-at-32-bits", call, cause)
        if largest >= _WRAP and (access := _first_narrow(file, kernel, kernel.parameters)):
            cause = f"The file makes a tensor of {largest} elements, and this offset is int32."
            yield Hazard("offsets-wrap-at-32-bits", access.call, cause)


def _is_scaled(file: SourceFile, node: cst.CSTNode) -> bool:
    """What is multiplied later is an index, and no offset yet."""
    match parent := file.parent(node):
        case cst.Subscript():
            return _is_scaled(file, parent)
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]) if isinstance(node, cst.Call):
            return any(_is_scaled(file, use) for use, written in file.uses_of(name) if not written)
    return isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, cst.Multiply)


def _strides(kernel: Kernel) -> set[str]:
    return set(kernel.parameters) - kernel.constexprs


def _first_narrow(file: SourceFile, kernel: Kernel, factors: Collection[str]) -> Access | None:
    accesses = flow_of(file, kernel).accesses
    return next((each for each in accesses if each.direct and _may_wrap(each.address, factors)), None)


def _may_wrap(value: Poly, factors: Collection[str]) -> bool:
    """Whether it is int32, and multiplies a program id by one of these parameters."""
    return not value.wide and any(
        any(isinstance(atom, ProgramId) for atom in term.all_atoms)
        and any(isinstance(atom, Symbol) and atom.name in factors for atom in term.atoms)
        for term in value.summands()
    )


def _largest_tensor(file: SourceFile) -> int:
    sizes = [0]
    for call in file.find(cst.Call):
        if (file.qualified(call) or "").removeprefix("torch.") in _MAKERS:
            given = [file.value_of(each.value) for each in call.args if not each.keyword]
            sides = [each.value for each in getattr(given[0], "elements", ())] or given if given else []
            known = [side for each in sides if isinstance(side := number(file, each, {}), int)]
            sizes.append(math.prod(known))
    return max(sizes)


def risky_descriptors(file: SourceFile) -> Iterator[Hazard]:
    for kernel in outermost(file):
        annotations = {each.name.value: each.annotation for each in kernel.node.params.params}
        for call in file.tl_calls(kernel.node.body, "make_tensor_descriptor"):
            given = syntax.argument(call, 2, "strides")
            strides = [each.value for each in getattr(given and file.value_of(given), "elements", ())]
            if not strides:
                continue
            annotation = annotations.get(syntax.dotted(strides[-1]) or "")
            if annotation and file.tl(annotation.annotation) in ("int32", "int64"):
                cause = f"The last stride, {shown(strides[-1])}, is annotated, so it is never known to be 1."
                yield Hazard("descriptor-layout", call, cause)
            if len(strides) > 2 and _is_padded_constant(file, kernel, strides[-2], call):
                yield Hazard(
                    "one-matrix-a-descriptor", call, "This one has 3 or more axes and constant strides."
                )
            if len(strides) > 1 and not _is_pitch_checked(file, kernel, call, strides[-2]):
                cause = f"Nothing on the host checks the pitch {shown(strides[-2])}."
                yield Hazard("descriptor-pitch-alignment", call, cause)


def _is_padded_constant(file: SourceFile, kernel: Kernel, pitch: cst.BaseExpression, call: cst.Call) -> bool:
    shape = syntax.argument(call, 1, "shape")
    extents = getattr(shape and file.value_of(shape), "elements", [])
    constant = syntax.names_read(pitch) <= kernel.constexprs
    return constant and bool(extents) and not syntax.same(extents[-1].value, pitch)


def _is_pitch_checked(file: SourceFile, kernel: Kernel, call: cst.Call, pitch: cst.BaseExpression) -> bool:
    """32 elements of any type of 2 bytes or more are a legal pitch."""
    if isinstance(elements := number(file, pitch, {}), int):
        return elements >= 32 and elements % 8 == 0
    asserted = any(syntax.find(each, cst.Modulo) for each in file.tl_calls(kernel.node.body, "static_assert"))
    switched = file.enclosing(call, cst.If) is not None and not file.sites_of(kernel)
    return asserted or switched or _checks_divisibility(file, kernel)
