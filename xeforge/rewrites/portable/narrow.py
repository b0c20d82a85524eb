"""Dots with fewer columns than Intel's matrix units take. A tile whose accesses are bounded can just grow."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.proposal import Context
from xeforge.rewrites.portable.flows import flow_of
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, SourceFile
from xeforge.source.symbolic import Symbol
from xeforge.source.tiles import name_of, sweeps_of


def dot_columns(file: SourceFile, kernel: Kernel) -> set[str]:
    """The constexprs that are the N of a dot."""
    rights = (dot.arguments[1] for dot in flow_of(file, kernel).dots if len(dot.arguments) > 1)
    names = (name_of(lane.size) for right in rights for lane in right.lanes if lane.axis == -1)
    return {name for name in names if name and name in kernel.constexprs}


def narrow_tiles(file: SourceFile, context: Context) -> Iterator[Hazard]:
    """Only those that a recorded launch shows, so that the gate checks each mend."""
    least = context.device.min_dot_n
    for kernel in file.launched if least > 1 else ():
        launches = [each for trace in context.traces for each in trace.launches if each.kernel == kernel.name]
        seen = [each.scalars | config.tiles for each in launches for config in (each.config, *each.configs)]
        small = {name for each in seen for name, size in each.items() if type(size) is int and size < least}
        for name in sorted(small & dot_columns(file, kernel) if small & kernel.constexprs else ()):
            for value in _sources(file, kernel, name) if _is_bounded(file, kernel, name) else ():
                known = syntax.literal(value)
                if not _has_floor(value, least) and (known is None or known < least):
                    mend = functools.partial(_raise, value=value, least=least)
                    yield Hazard("dot-minimum-n", value, f"`{name}` is narrow.", mend, keeps_results=False)


def _is_bounded(file: SourceFile, kernel: Kernel, name: str) -> bool:
    """Whether a mask or a remainder holds each access along the tile, so that spare lanes touch nothing."""
    return all(
        any(sweep.lane.size == lane.size for sweep in sweeps_of(access))
        for access in flow_of(file, kernel).accesses
        for lane in access.address.lanes
        if lane.size.atom == Symbol(name)
    )


def _sources(file: SourceFile, kernel: Kernel, name: str) -> list[cst.BaseExpression]:
    """Where the tile gets its value. At a variable's definition, the grid sees the change as well."""
    given = [file.value_of(site.arguments[name]) for site in file.sites_of(kernel) if name in site.bound]
    chosen: list[cst.CSTNode] = [each for each in (kernel.autotune, kernel.heuristics) if each]
    for code in chosen:
        statements = (
            file.statement_of(write) for read in syntax.names_read(code) for write in file.writes(read)
        )
        chosen += [each for each in statements if each not in chosen and file.parent(each) is file.module]
        for item in syntax.find(code, cst.DictElement):
            if syntax.literal(item.key) == name:
                given.append(item.value.body if isinstance(item.value, cst.Lambda) else item.value)
    return list(dict.fromkeys(given))


def _has_floor(value: cst.BaseExpression, least: int) -> bool:
    is_maximum = isinstance(value, cst.Call) and syntax.dotted(value.func) == "max"
    return is_maximum and any(syntax.literal(each.value, 0) >= least for each in value.args)  # type: ignore[attr-defined]


def _raise(edits: Edits, value: cst.BaseExpression, least: int) -> None:
    edits.replace(
        value, str(least) if isinstance(value, cst.Integer) else f"max({syntax.code(value)}, {least})"
    )
