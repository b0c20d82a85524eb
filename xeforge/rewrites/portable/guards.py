"""Tests for one vendor's GPU: demands are dropped, and branches that choose the kernel are widened."""

import libcst as cst

from xeforge.rewrites.portable import vendors
from xeforge.rewrites.portable.helpers import CAN_LAUNCH
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile


def drop_vendor_demands(file: SourceFile) -> Edits:
    """Triton itself refuses a tensor that its kernels cannot reach, so nothing is lost."""
    edits = Edits(file)
    for node in file.nodes:
        match node:
            case cst.Assert(test=test):
                harmless = True
            case cst.If(test=test, body=body) if isinstance(
                syntax.simple(body.body[-1]) or body.body[-1], cst.Raise
            ):
                harmless = False
            case _:
                continue
        rest = _on_the_wanted_gpu(file, test)
        if rest is test or rest is (not harmless):
            continue
        if not isinstance(rest, bool):
            edits.replace(test, rest)
        elif isinstance(file.parent(node), cst.If) or getattr(node, "orelse", None):
            _skip_branch(edits, node)
        elif syntax.simple(statement := file.statement_of(node)) or statement is node:
            edits.remove(statement)
        else:
            edits.replace(node, cst.Pass())
    return edits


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


def widen_vendor_branches(file: SourceFile) -> Edits:
    """Otherwise another vendor's GPU would quietly take the branch that was meant for the CPU."""
    edits = Edits(file)
    for branch in file.nodes:
        if not isinstance(branch, cst.If):
            continue
        tests = {
            part: known for part in syntax.walk(branch.test) if (known := vendors.vendor_test(file, part))
        }
        if not tests or vendors.is_deliberate(file, branch) or not _chooses_the_kernel(file, branch):
            continue
        for part, (holds, device) in tests.items():
            if isinstance(part, cst.Call) and syntax.dotted(part.func) == "hasattr":
                continue  # every supported PyTorch has both vendors' modules
            asked = f"{edits.need(CAN_LAUNCH)}({device or vendors.device_at(edits, part)})"
            edits.replace(part, asked if holds else f"not {asked}")
    return edits


def _chooses_the_kernel(file: SourceFile, branch: cst.If) -> bool:
    """Whether its arms launch, leave, move tensors or wait, as opposed to picking a setting."""
    launchers = {site.function.name.value for site in file.sites if site.function} | set(file.kernels)
    arms = [branch.body, *([branch.orelse] if branch.orelse else [])]
    for node in (node for arm in arms for node in syntax.walk(arm)):
        if isinstance(node, cst.Raise) or vendors.named_vendor(node) or vendors.vendor_member(file, node):
            return True
        if isinstance(node, cst.Return) and node.value is not None and syntax.literal(node.value) is None:
            return True
        if isinstance(node, cst.Name) and node.value in (*launchers, *vendors.VENDORS, "to"):
            return True
    return False
