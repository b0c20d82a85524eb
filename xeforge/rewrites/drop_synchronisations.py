"""Removes waits for the device: one stream runs its work in order, and reading a result waits by itself."""

import libcst as cst

from xeforge.problem.harness import harness_lines
from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import may_change
from xeforge.rewrites.portable.helpers import BACKEND
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile, parsed
from xeforge.source.purity import is_pure
from xeforge.source.tidy import tidied

_WAITS = ("torch.cuda.synchronize", "torch.xpu.synchronize", "torch.accelerator.synchronize")
# With any of these, work may run or be read out of order.
_UNORDERED = frozenset({"Stream", "stream", "Event", "non_blocking", "pin_memory", "distributed"})
_CLOCKS = ("time.", "timeit.", "datetime.")


def drop_synchronisations(source: str, context: Context) -> Proposal[str] | None:
    file = parsed(source)
    if any(node.value in _UNORDERED for node in file.find(cst.Name)):
        return None
    edits = Edits(file)
    for function in _wrappers(file, context):
        calls = syntax.find(function, cst.Call)
        if _feeds_a_clock(file, function):
            continue
        for call in (call for call in calls if _is_wait(file, call)):
            statement = file.statement_of(call)
            if isinstance(line := syntax.simple(statement), cst.Expr) and line.value is call:
                edits.remove(_with_its_guard(file, statement))
    reason = "Do not wait for the device: later work is queued behind the kernels, so the host can run ahead."
    return Proposal(tidied(file, edits.apply()), reason, ("drop-synchronisations",)) if edits else None


def _wrappers(file: SourceFile, context: Context) -> list[cst.FunctionDef]:
    """The functions that were seen to launch kernels, and a `Model`'s whole file. Tests are none of them."""
    tests = harness_lines(file.source)
    launching = {site.function for site in file.sites if may_change(site.kernel.name, context)}
    functions = file.find(cst.FunctionDef)
    return [
        each for each in functions if (each in launching or file.has_model) and file.line(each) not in tests
    ]


def _is_wait(file: SourceFile, call: cst.Call) -> bool:
    match call.func:
        case cst.Attribute(value=cst.Call(func=cst.Name(BACKEND.name)), attr=cst.Name("synchronize")):
            return True
    return file.qualified(call) in _WAITS


def _feeds_a_clock(file: SourceFile, function: cst.FunctionDef) -> bool:
    """Whether it reads the time, or is called by a function that does."""
    callers = (file.enclosing(read, cst.FunctionDef) for read in file.reads(function.name.value))
    calls = (call for each in (function, *callers) if each for call in syntax.find(each, cst.Call))
    return any((file.qualified(call) or "").startswith(_CLOCKS) for call in calls)


def _with_its_guard(file: SourceFile, statement: cst.BaseStatement) -> cst.BaseStatement:
    branch = file.enclosing(statement, cst.If)
    if (
        branch is None
        or branch.orelse
        or list(branch.body.body) != [statement]
        or isinstance(file.parent(branch), cst.If)
    ):
        return statement
    return branch if is_pure(file, branch.test) else statement
