"""What the Python around the kernels takes for granted."""

from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable.hazard import Hazard
from xeforge.rewrites.portable.narrow import dot_columns
from xeforge.source import syntax
from xeforge.source.file import Kernel, Site, SourceFile

_STARTERS = ("set_start_method", "get_context")
_LAYOUT_WORDS = {"stride", "contiguous", "is_contiguous", "memory_format"}


def host_code(file: SourceFile, kernel: Kernel) -> list[cst.CSTNode]:
    """Its decorators, the functions that launch it, and the file's host functions that those name."""
    found: list[cst.CSTNode] = [*kernel.node.decorators]
    found += dict.fromkeys(site.function or site.statement for site in file.sites_of(kernel))
    for code in found:
        writes = (
            write for name in syntax.names_read(code) - file.kernels.keys() for write in file.writes(name)
        )
        found += [
            each
            for each in map(file.parent, writes)
            if isinstance(each, cst.FunctionDef) and each not in found
        ]
    return found


def process_settings(file: SourceFile) -> Iterator[Hazard]:
    for node in file.find_any(cst.AssignTarget, cst.Call):
        match node:
            case cst.AssignTarget(target=cst.Subscript(slice=[only])) if (
                "ZE_AFFINITY_MASK" not in file.source
            ):
                if syntax.literal(getattr(only.slice, "value", None)) == "CUDA_VISIBLE_DEVICES":
                    yield Hazard("visible-devices", node, "CUDA_VISIBLE_DEVICES chooses the card.")
            case cst.Call(func=cst.Attribute(attr=cst.Name(value=name)), args=[first, *_]) if (
                name in _STARTERS
            ):
                if syntax.literal(first.value) == "fork":
                    yield Hazard("no-fork-after-start", node, 'The start method is "fork".')


def uncapped_blocks(file: SourceFile) -> Iterator[Hazard]:
    for site in file.sites:
        if file.tl_calls(site.kernel.node.body, "dot"):
            continue
        for name in sorted(site.kernel.constexprs & site.bound.keys()):
            block = file.value_of(site.arguments[name])
            if file.qualified(block) == "triton.next_power_of_2" and not _is_limited(site, block):
                yield Hazard("uncapped-row-block", block, f"`{name}` has no upper limit.")


def _is_limited(site: Site, block: cst.BaseExpression) -> bool:
    """Whether an assertion, or a test that raises, mentions the block or the size that it is made from."""
    names = syntax.names_read(block) - {"triton"}
    names |= {
        each.value
        for name, each in site.arguments.items()
        if name in site.kernel.constexprs and isinstance(each, cst.Name)
    }
    checks = [
        node.test
        for node in syntax.walk(site.function or site.statement)
        if isinstance(node, cst.Assert) or (isinstance(node, cst.If) and syntax.find(node.body, cst.Raise))
    ]
    orderings = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)
    return any(
        names & syntax.names_read(test) and any(isinstance(part, orderings) for part in syntax.walk(test))
        for test in checks
    )


def tiles_without_a_floor(file: SourceFile) -> Iterator[Hazard]:
    for site in file.sites:
        for name in sorted(dot_columns(file, site.kernel) & site.bound.keys()):
            tile = file.value_of(site.arguments[name])
            calls = {file.qualified(call) or syntax.dotted(call.func) for call in syntax.find(tile, cst.Call)}
            if "triton.next_power_of_2" in calls and "max" not in calls:
                yield Hazard(
                    "dot-tile-follows-size", tile, f"`{name}` is the N of a dot, and has no lower limit."
                )


def assumed_strides(file: SourceFile) -> Iterator[Hazard]:
    for site in (each for each in file.sites if each.function and not each.function.decorators):
        words = {name.value for code in host_code(file, site.kernel) for name in syntax.find(code, cst.Name)}
        given = [
            value
            for value in site.arguments.values()
            if isinstance(value, cst.Name) and _is_callers_tensor(file, value)
        ]
        if given and not words & _LAYOUT_WORDS:
            yield Hazard("strides-are-assumed", site.call, f"`{given[0].value}` is taken to be contiguous.")


def _is_callers_tensor(file: SourceFile, name: cst.Name) -> bool:
    uses = file.uses_of(name)
    is_parameter = all(isinstance(file.parent(use), cst.Param) for use, written in uses if written)
    read = {parent.attr.value for use, _ in uses if isinstance(parent := file.parent(use), cst.Attribute)}
    return is_parameter and bool(read & {"shape", "numel", "size", "device"})
