"""Tables of `data_ptr()` values, which overflow int64 where addresses have their top bit set."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable.branches import is_reached
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

_MAKERS = ("torch.tensor", "torch.as_tensor", "torch.LongTensor")


def signed_address_tables(file: SourceFile) -> Iterator[Hazard]:
    for call in file.find(cst.Call):
        if not (call.args and file.qualified(call) in _MAKERS):
            continue
        dtype = syntax.argument(call, None, "dtype")
        signed = dtype is None or file.qualified(dtype) in ("torch.int64", "torch.long")
        if signed and _holds_addresses(file, call.args[0].value) and is_reached(file, call, "xpu"):
            safe = file.qualified(call) != "torch.LongTensor" and _is_only_launched(file, call)
            mend = functools.partial(_make_unsigned, call=call) if safe else None
            yield Hazard("addresses-are-unsigned", call, "This table holds addresses as int64.", mend)


def _holds_addresses(file: SourceFile, items: cst.BaseExpression) -> bool:
    parts = [items]
    for use, _ in file.uses_of(items) if isinstance(items, cst.Name) else ():
        match syntax.simple(file.statement_of(use)):
            case cst.Assign(targets=[cst.AssignTarget(target=owner)], value=value) if owner is use:
                parts.append(value)
            case cst.AugAssign(target=owner, value=value) if owner is use:
                parts.append(value)
            case cst.Expr(value=cst.Call(func=cst.Attribute(value=owner), args=[added])) if owner is use:
                parts.append(added.value)
    return any(_is_address(file, call) for part in parts for call in syntax.find(part, cst.Call))


def _is_address(file: SourceFile, call: cst.Call) -> bool:
    """A difference or a remainder of addresses is small."""
    parent = file.parent(call)
    small = isinstance(parent, cst.BinaryOperation) and not isinstance(parent.operator, cst.Add)
    return isinstance(call.func, cst.Attribute) and call.func.attr.value == "data_ptr" and not small


def _is_only_launched(file: SourceFile, table: cst.BaseExpression) -> bool:
    """PyTorch can move a uint64 tensor, but do little else with it."""
    match parent := file.parent(table):
        case cst.Attribute(attr=cst.Name("to" | "cuda" | "xpu")) if isinstance(
            moved := file.parent(parent), cst.Call
        ):
            retyped = any(file.qualified(each.value) in ("torch.int64", "torch.long") for each in moved.args)
            return not retyped and _is_only_launched(file, moved)
        case cst.Arg():
            return isinstance(getattr(file.parent(parent), "func", None), cst.Subscript)
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]) if file.definition(name):
            reads = [use for use, written in file.uses_of(name) if not written]
            return bool(reads) and all(
                isinstance(file.parent(read), cst.Arg) and _is_only_launched(file, read) for read in reads
            )
    return False


def _make_unsigned(edits: Edits, call: cst.Call) -> None:
    unsigned = syntax.expression(edits.spell("torch.uint64"))
    if dtype := syntax.argument(call, None, "dtype"):
        edits.replace(dtype, unsigned)
    else:
        edits.update(
            call, lambda node: syntax.with_arguments(node, [*node.args, syntax.keyword("dtype", unsigned)])
        )
