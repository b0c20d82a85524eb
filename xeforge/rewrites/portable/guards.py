"""Tests for one vendor's GPU: demands are dropped, and branches that choose the kernel are widened."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.branches import ends_with, is_shared, means_any_gpu, vendor_tests
from xeforge.rewrites.portable.conditions import on_nvidia_alone, truth
from xeforge.rewrites.portable.hazard import Hazard, replacing, shown
from xeforge.rewrites.portable.helpers import CAN_LAUNCH
from xeforge.rewrites.portable.inputs import device_at
from xeforge.rewrites.portable.options import names_amd_option
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.purity import is_pure

_RULE = "vendor-guard"
_POLITE_ENDS = {"SkipTest", "SystemExit"}  # still wanted where there is no GPU at all
_SKIPS = ("pytest.mark.skipif", "unittest.skipIf", "unittest.skipUnless")


def vendor_demands(file: SourceFile) -> Iterator[Hazard]:
    """Triton itself refuses a tensor that its kernels cannot reach, so nothing is lost."""
    for node in file.find_any(cst.Assert, cst.If):
        if _is_demand(file, node) and is_shared(file, node):
            fails = isinstance(node, cst.If)  # the value of the test that raises
            passing = [vendor for vendor in vendors.VENDORS if truth(file, node.test, vendor) is not fails]
            mend = functools.partial(_drop_demand, node=node, rest=_on_the_wanted_gpu(file, node.test))
            yield Hazard(_RULE, node, f"{shown(node.test)} demands one vendor's GPU.", mend, passing)


def _is_demand(file: SourceFile, node: cst.Assert | cst.If) -> bool:
    if isinstance(node, cst.If) and not ends_with(node.body, cst.Raise):
        return False
    if isinstance(node, cst.If) and _POLITE_ENDS & {name.value for name in syntax.find(node.body, cst.Name)}:
        return False
    rest = _on_the_wanted_gpu(file, node.test)
    return rest is not node.test and rest is not isinstance(node, cst.If)


def _drop_demand(edits: Edits, node: cst.Assert | cst.If, rest: cst.BaseExpression | bool) -> None:
    file = edits.file
    if not isinstance(rest, bool):
        edits.replace(node.test, rest)
    elif isinstance(file.parent(node), cst.If) or getattr(node, "orelse", None):
        _skip_branch(edits, node)
    elif syntax.simple(statement := file.statement_of(node)) or statement is node:
        edits.remove(_with_empty_shells(file, statement))
    else:
        edits.replace(node, cst.Pass())


def _with_empty_shells(file: SourceFile, statement: cst.BaseStatement) -> cst.BaseStatement:
    """The outermost loop or branch that has nothing else to do."""
    block = file.parent(statement)
    shell = block and file.parent(block)
    if isinstance(shell, cst.For | cst.If) and len(shell.body.body) == 1 and not shell.orelse:
        is_elif = isinstance(file.parent(shell), cst.If)
        if not is_elif and is_pure(file, shell.iter if isinstance(shell, cst.For) else shell.test):
            return _with_empty_shells(file, shell)
    return statement


def _skip_branch(edits: Edits, branch: cst.CSTNode) -> None:
    """Take a dead branch out of a chain of `if`, `elif` and `else`."""
    assert isinstance(branch, cst.If)
    above, rest = edits.file.parent(branch), branch.orelse
    if isinstance(above, cst.If):
        edits.update(above, lambda node: node.with_changes(orelse=rest))
    elif isinstance(rest, cst.If):
        edits.replace(branch, rest)
    elif rest is not None:
        lines = [
            line if isinstance(line, cst.BaseStatement) else cst.SimpleStatementLine([line])
            for line in rest.body.body
        ]
        edits.replace(branch, lines)


def _on_the_wanted_gpu(file: SourceFile, test: cst.BaseExpression) -> cst.BaseExpression | bool:
    """What is left of a condition once its vendor tests are taken as met."""
    if known := vendors.vendor_test(file, test):
        return known[0]
    if (there := on_nvidia_alone(file, test)) is not None:
        return there
    match test:
        case cst.UnaryOperation(operator=cst.Not(), expression=inner):
            rest = _on_the_wanted_gpu(file, inner)
            if isinstance(rest, bool):
                return not rest
            return test if rest is inner else test.with_changes(expression=syntax.operand(rest))
        case cst.BooleanOperation(left=left, right=right, operator=operator):
            first, second = _on_the_wanted_gpu(file, left), _on_the_wanted_gpu(file, right)
            deciding = isinstance(operator, cst.Or)
            if first is deciding or second is deciding:
                return deciding
            if isinstance(first, bool) or isinstance(second, bool):
                rest = second if isinstance(first, bool) else first
                bracketed = not isinstance(rest, bool) and test.lpar and not rest.lpar
                return syntax.operand(rest) if bracketed and not isinstance(rest, bool) else rest
            return test if (first, second) == (left, right) else test.with_changes(left=first, right=second)
        case cst.Call(
            func=cst.Name("all" | "any"), args=[cst.Arg(value=cst.GeneratorExp() | cst.ListComp() as each)]
        ):
            rest = _on_the_wanted_gpu(file, each.elt)
            if isinstance(rest, bool):
                return rest
            return test if rest is each.elt else syntax.replaced(test, {each.elt: rest})
    return test


def vendor_branches(file: SourceFile) -> Iterator[Hazard]:
    """Otherwise another vendor's GPU would quietly take the branch that was meant for the CPU."""
    for node in file.find_any(cst.If, cst.IfExp, cst.Call, cst.Assign):
        is_demand = isinstance(node, cst.If) and _is_demand(file, node)
        if isinstance(node, cst.If | cst.IfExp) and not is_demand and means_any_gpu(file, node):
            test = node.test
        elif isinstance(node, cst.Call) and file.qualified(node) in _SKIPS and node.args:
            test = node.args[0].value
        elif isinstance(node, cst.Assign) and _is_gpu_switch(file, node):
            test = node.value
        else:
            continue
        parts = vendor_tests(file, test)
        serves_all = len(vendors.mentioned(test)) == 2 and "TRITON_INTERPRET" in syntax.code(test)
        if parts and not serves_all and is_shared(file, node):
            cause = f"{shown(test)} treats other vendors' GPUs as no GPU."
            mend = functools.partial(_accept_any_gpu, parts=parts)
            yield Hazard(_RULE, test, cause, mend, vendors.mentioned(*parts) or vendors.VENDORS)


def _is_gpu_switch(file: SourceFile, assign: cst.Assign) -> bool:
    """Whether it is like `HAS_GPU = torch.cuda.is_available()`, in a file that knows no other vendor."""
    member = vendors.vendor_member(file, assign.value) if isinstance(assign.value, cst.Call) else None
    if member is None or member[1] != "is_available":
        return False
    others = (vendors.vendor_member(file, node) for node in file.find(cst.Call))
    return all(each[0] == member[0] and "." not in each[1] for each in others if each)


def _accept_any_gpu(edits: Edits, parts: list[cst.CSTNode]) -> None:
    for part in parts:
        if isinstance(part, cst.Call) and syntax.dotted(part.func) == "hasattr":
            continue  # every supported PyTorch has both vendors' modules
        holds, device = vendors.vendor_test(edits.file, part) or (True, None)
        if device and device.startswith("torch."):
            edits.need_import("torch")
        asked = f"{edits.need(CAN_LAUNCH)}({device or device_at(edits, part)})"
        edits.replace(part, asked if holds else f"not {asked}")


def nvidia_or_amd(file: SourceFile) -> Iterator[Hazard]:
    """Where the choice is between those two, an Intel GPU is better served by NVIDIA's arm."""
    for node in file.find_any(cst.If, cst.IfExp):
        if node.orelse and on_nvidia_alone(file, node.test):
            rest: cst.CSTNode | None = node.orelse
            while isinstance(rest, cst.If) and truth(file, rest.test, "xpu") is False:
                rest = rest.orelse
            refused = rest is None or (isinstance(rest, cst.Else) and ends_with(rest.body, cst.Raise))
            if (refused or (rest and names_amd_option(file, rest))) and is_shared(file, node):
                cause = f"{shown(node.test)} leaves an Intel GPU with " + (
                    "no branch." if refused else "AMD's settings."
                )
                mend = replacing(node.test, lambda edits: f"not {edits.spell('torch.version.hip')}")
                yield Hazard(_RULE, node.test, cause, mend, ["cuda"])
