"""Host code that compiles a kernel ahead, sizes its grid by the registers, and launches what was compiled."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import helpers
from xeforge.rewrites.portable.branches import is_shared
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, SourceFile

_OFFERED = ("n_regs", "n_spills", "_init_handles", "metadata.shared")  # by the stand-in


def warmed_up_kernels(file: SourceFile) -> Iterator[Hazard]:
    for assign in file.find(cst.Assign):
        match assign:
            case cst.Assign(
                targets=[cst.AssignTarget(target=cst.Name() as name)],
                value=cst.Call(func=cst.Attribute(value=cst.Name(owner), attr=cst.Name("warmup"))) as call,
            ) if owner in file.kernels and is_shared(file, call):
                yield from _uses(file, file.kernels[owner], call, name)


def _uses(file: SourceFile, kernel: Kernel, warmup: cst.Call, variable: cst.Name) -> Iterator[Hazard]:
    reads = [use for use, written in file.uses_of(variable) if not written]
    members = {_member(file, read) for read in reads} - {""}
    is_plain = not (kernel.autotune or kernel.heuristics) and members <= set(_OFFERED)
    is_short = any(_leaves_out_constexprs(file, kernel, read) for read in reads)
    in_order = not is_short or kernel.constexprs == set(kernel.parameters[-len(kernel.constexprs) :])
    mend = functools.partial(_stand_in, warmup=warmup, kernel=kernel) if is_plain and in_order else None
    if is_short:
        cause = "What this compiles is launched without its constexprs, which Triton 3.3 and later need."
        yield Hazard("removed-triton-api", warmup, cause, mend)
    if "n_regs" in members:
        cause = "`n_regs` is read from what this compiles. On Intel's GPUs it is no count, and often 0."
        yield Hazard("vendor-property", warmup, cause, mend, ["cuda"])


def _member(file: SourceFile, node: cst.CSTNode) -> str:
    """`b.c` where `a` stands in `a.b.c`."""
    while isinstance(above := file.parent(node), cst.Attribute):
        node = above
    return (syntax.dotted(node) or "").partition(".")[2]


def _leaves_out_constexprs(file: SourceFile, kernel: Kernel, read: cst.Name) -> bool:
    indexed = file.parent(read)
    launch = file.parent(indexed) if isinstance(indexed, cst.Subscript) else None
    if not isinstance(launch, cst.Call) or any(each.star for each in launch.args):
        return False
    return sum(not each.keyword for each in launch.args) < len(kernel.parameters)


def _stand_in(edits: Edits, warmup: cst.Call, kernel: Kernel) -> None:
    stand_in, first = cst.Name(edits.need(helpers.WARMED_UP)), cst.Arg(cst.Name(kernel.name))
    edits.update(
        warmup, lambda new: syntax.with_arguments(new.with_changes(func=stand_in), [first, *new.args])
    )
