"""Questions about the GPU, which each vendor answers under other names or in another form."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import helpers, vendors
from xeforge.rewrites.portable.branches import is_reached, is_shared
from xeforge.rewrites.portable.hazard import Hazard, Mend, replacing, shown
from xeforge.rewrites.portable.inputs import device_asked
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.snippets import CORE_COUNT, Snippet

# Each property's helper, and what follows the call. The last four are keys of Triton's own dictionary.
_ANSWERS: dict[str, tuple[Snippet, str]] = {
    "multi_processor_count": (CORE_COUNT, ""),
    "gpu_subslice_count": (CORE_COUNT, ""),
    "major": (helpers.CAPABILITY, "[0]"),
    "minor": (helpers.CAPABILITY, "[1]"),
    "name": (helpers.DEVICE_NAME, ""),
    "total_memory": (helpers.MEMORY_BYTES, ""),
    "L2_cache_size": (helpers.CACHE_BYTES, ""),
    "last_level_cache_size": (helpers.CACHE_BYTES, ""),
    "local_mem_size": (helpers.SHARED_BYTES, ""),
    "shared_memory_per_block": (helpers.DEFAULT_SHARED_BYTES, ""),
    "shared_memory_per_block_optin": (helpers.SHARED_BYTES, ""),
    "shared_memory_per_multiprocessor": (helpers.CORE_SHARED_BYTES, ""),
    "warp_size": (helpers.WARP_LANES, ""),
    "max_threads_per_multi_processor": (helpers.CORE_LANES, ""),
    "regs_per_multiprocessor": (helpers.CORE_REGISTERS, ""),
    "max_num_regs": (helpers.CORE_REGISTERS, ""),
    "warpSize": (helpers.WARP_LANES, ""),
    "multiprocessor_count": (CORE_COUNT, ""),
    "max_shared_mem": (helpers.SHARED_BYTES, ""),
}
_CUDA_ONLY_KEYS = ("max_num_regs", "warpSize")
_ORDERINGS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)


def device_properties(file: SourceFile) -> Iterator[Hazard]:
    for call in file.find(cst.Call):
        vendor, member = vendors.vendor_member(file, call) or ("", "")
        of_triton = vendors.asks_driver(file, call, "utils.get_device_properties")
        if (of_triton or member == "get_device_properties") and is_shared(file, call):
            yield from _properties(file, call, None if of_triton else vendor)
        elif (vendor, member) == ("cuda", "get_device_capability") and is_shared(file, call):
            cause = f"{shown(call)} asks for NVIDIA's compute capability."
            yield Hazard("capability-check", call, cause, _asking(call, call, helpers.CAPABILITY), ["cuda"])


def _asking(node: cst.CSTNode, call: cst.Call, helper: Snippet, suffix: str = "") -> Mend:
    return replacing(node, lambda edits: f"{edits.need(helper)}({device_asked(edits, call)}){suffix}")


def _properties(file: SourceFile, call: cst.Call, vendor: str | None) -> Iterator[Hazard]:
    """`vendor` is None for the dictionary of Triton's driver."""
    variable = _variable(file, call)
    uses = [use for use, written in file.uses_of(variable) if not written] if variable else [call]
    readers = {file.parent(use) or use: _property_read(file.parent(use)) for use in uses}
    unknown = {reader: name for reader, name in readers.items() if name not in _ANSWERS}
    cause = f"{shown(call.func)} describes one vendor's GPUs."
    if readers and not unknown:
        mend = functools.partial(_answer, call=call, readers=readers, variable=variable)
        owner = vendor or ("cuda" if set(readers.values()) & set(_CUDA_ONLY_KEYS) else None)
        yield Hazard("vendor-property", call, cause, mend, [owner] if owner else vendors.VENDORS)
        return
    if vendor and (not readers or "" in readers.values()):  # it is handed on, so anything may be read
        yield Hazard("vendor-property", call, cause, None, [vendor])
    for reader, name in readers.items():
        if name and is_shared(file, reader) and (vendor or name in _CUDA_ONLY_KEYS):
            known = _asking(reader, call, *_ANSWERS[name]) if name in _ANSWERS else None
            cause = f"`{name}` is read from one vendor's description of its GPUs."
            yield Hazard("vendor-property", reader, cause, known, [vendor or "cuda"])


def _variable(file: SourceFile, call: cst.Call) -> cst.Name | None:
    """The variable that holds the call's result and nothing else."""
    statement = file.statement_of(call)
    name = syntax.find(statement, cst.Name)[0]
    return name if syntax.assignment(statement) and file.definition(name) is call else None


def _property_read(reader: cst.CSTNode | None) -> str:
    match reader:
        case cst.Attribute(attr=cst.Name(value=name)):
            return name
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=cst.SimpleString() as key))]):
            return key.raw_value
    return ""


def _answer(edits: Edits, call: cst.Call, readers: dict[cst.CSTNode, str], variable: cst.Name | None) -> None:
    for reader, name in readers.items():
        _asking(reader, call, *_ANSWERS[name])(edits)
    if variable:
        edits.remove(edits.file.statement_of(variable))


def architecture_checks(file: SourceFile) -> Iterator[Hazard]:
    """A target's `arch` is a number on NVIDIA's GPUs, and a dictionary on Intel's."""
    for node in file.find(cst.Attribute):
        if node.attr.value != "arch":
            continue
        if vendors.is_target(file, node.value) and _is_counted(file, node) and is_reached(file, node, "xpu"):
            target = syntax.code(node.value)
            mend = replacing(node, f'({target}.arch if {target}.backend == "cuda" else 80)')
            yield Hazard("capability-check", node, f"{shown(node)} is taken for a number.", mend, ["cuda"])


def _is_counted(file: SourceFile, node: cst.BaseExpression) -> bool:
    match parent := file.parent(node):
        case cst.Comparison(comparisons=[first, *_]):
            return isinstance(first.operator, _ORDERINGS)
        case cst.ComparisonTarget(operator=operator):
            return isinstance(operator, _ORDERINGS)
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]):
            reads = (use for use, written in file.uses_of(name) if not written)
            return not isinstance(node, cst.Name) and any(_is_counted(file, read) for read in reads)
    return isinstance(parent, cst.BinaryOperation)


def driver_questions(file: SourceFile) -> Iterator[Hazard]:
    """Right on every GPU, but Triton's interpreter has no driver to ask."""
    for call in file.find(cst.Call):
        if vendors.asks_driver(file, call, "get_current_target") and is_shared(file, call):
            mend = replacing(call.func, lambda edits: edits.need(helpers.CURRENT_TARGET))
            yield Hazard("vendor-property", call, "Triton's driver is asked.", mend, vendors.VENDORS)
