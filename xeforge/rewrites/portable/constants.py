"""Plain globals that a kernel reads. Triton 3 admits only those made with `tl.constexpr(...)`."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

_NUMPY_FLOATS = {f"numpy.{name}" for name in ("pi", "e", "inf", "log", "log2", "log10", "sqrt", "exp")}


def plain_globals(file: SourceFile) -> Iterator[Hazard]:
    bodies = {kernel.node.body for kernel in file.kernels.values()}
    for assign in file.find_any(cst.Assign, cst.AnnAssign):
        for target, value in _bound(assign):
            if file.own_scope(target) is not file.module or not _is_plain(file, value):
                continue
            name, uses = target.value, file.uses_of(target)
            lines = [file.statement_of(use) for use, written in uses if written]
            inside = [
                use for use, written in uses if not written and bodies.intersection(file.ancestors(use))
            ]
            others = (line for line in lines if line is not file.statement_of(target))
            if not inside or any(file.tl_calls(line, "constexpr") for line in others):
                continue
            fixed = len(lines) == 1 and name not in file.shared_names
            shares_value = isinstance(assign, cst.Assign) and len(assign.targets) > 1
            alone = len(inside) == len(uses) - 1 and not shares_value
            mend = functools.partial(_make_constexpr, value=value, reads=inside, alone=alone)
            cause = f"A kernel reads `{name}`, which is a plain global."
            yield Hazard("kernel-globals-are-constexpr", target, cause, mend if fixed else None)


def _bound(assign: cst.Assign | cst.AnnAssign) -> Iterator[tuple[cst.Name, cst.BaseExpression]]:
    """Each name with its own value, in `a = b = 1` and `a, b = 1, 2` too."""
    for each in assign.targets if isinstance(assign, cst.Assign) else [assign]:
        match each.target, assign.value:
            case cst.Name() as name, cst.BaseExpression() as value:
                yield name, value
            case cst.Tuple(names), cst.Tuple(values) if not syntax.find(assign, cst.StarredElement):
                pairs = zip(names, values, strict=False)
                yield from ((a.value, b.value) for a, b in pairs if isinstance(a.value, cst.Name))


def _is_plain(file: SourceFile, node: cst.BaseExpression, depth: int = 0) -> bool:
    """Whether it is certainly a Python number, truth value or string, or a tuple of those."""
    match node:
        case _ if depth > 8:
            return False
        case cst.BaseNumber() | cst.SimpleString() | cst.Name(value="True" | "False"):
            return True
        case cst.UnaryOperation(expression=inner):
            return _is_plain(file, inner, depth + 1)
        case cst.Comparison():
            return True
        case cst.Tuple(elements=items):
            return all(_is_plain(file, each.value, depth + 1) for each in items)
        case cst.Call(func=cst.Name("min" | "max" | "abs"), args=given):
            return all(_is_plain(file, each.value, depth + 1) for each in given)
        case cst.BinaryOperation() | cst.BooleanOperation():
            return _is_plain(file, node.left, depth + 1) and _is_plain(file, node.right, depth + 1)
        case cst.IfExp(body=left, orelse=right):
            return _is_plain(file, left, depth + 1) and _is_plain(file, right, depth + 1)
        case cst.Name() if value := file.definition(node):
            return _is_plain(file, value, depth + 1)
        case cst.Call(func=cst.Name("int" | "float" | "bool" | "len")):
            return True
        case cst.Call() | cst.Attribute() if file.qualified(node) in _NUMPY_FLOATS:
            return all(_is_plain(file, each.value, depth + 1) for each in getattr(node, "args", ()))
        case cst.Attribute(value=cst.Call() as call):
            return file.qualified(call) in ("torch.finfo", "torch.iinfo")
    return (file.qualified(node) or "").startswith(("math.", "triton.next_power_of_2", "triton.cdiv"))


def _make_constexpr(edits: Edits, value: cst.BaseExpression, reads: list[cst.Name], alone: bool) -> None:
    """Host code that reads it too keeps its plain number, and the kernels get a twin."""
    constexpr, name = edits.spell("triton.language.constexpr"), reads[0].value
    if alone:
        bare = isinstance(value, cst.Tuple) and not value.lpar
        edits.replace(value, f"{constexpr}({syntax.code(syntax.operand(value) if bare else value)})")
        return
    twin = syntax.fresh_name(f"{name}_CONSTEXPR", edits.file.names)
    edits.insert_after(edits.file.statement_of(value), f"{twin} = {constexpr}({name})")
    for read in reads:
        edits.replace(read, read.with_changes(value=twin))
