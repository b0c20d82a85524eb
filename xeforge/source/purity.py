"""Whether code can be moved or left out without anything else noticing."""

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import SourceFile

METADATA = frozenset(
    {"shape", "size", "stride", "numel", "nelement", "dim", "ndim", "dtype", "device", "element_size"}
    | {"is_contiguous", "is_cuda", "is_xpu", "new_empty", "new_zeros", "new_ones", "new_full"}
)
VIEWS = frozenset(
    {"view", "reshape", "flatten", "contiguous", "detach", "squeeze", "unsqueeze", "t", "transpose"}
    | {"permute", "expand", "expand_as", "view_as"}
)

_METHODS = METADATA | VIEWS | {"to", "float", "half", "bfloat16", "clone", "item", "bit_length", "type_as"}
_BUILTINS = frozenset(
    {"int", "float", "bool", "min", "max", "abs", "len", "tuple", "dict", "isinstance", "round"}
)
_QUERIES = frozenset(
    {"_capped_on", "_core_count", "_fits_descriptor", "_kernel_device", "_can_launch", "_backend"}
    | {"_keeps_alignment", "_matrix_fits_descriptor", "_within_32_bits"}
)
_FUNCTIONS = ("math.", "triton.cdiv", "triton.next_power_of_2", "triton.Config", "triton.language.")
_TORCH = ("empty", "zeros", "ones", "full", "arange", "tensor", "device", "finfo", "sqrt", "rsqrt", "clone")
_CACHES = ("functools.cache", "functools.lru_cache")
_EFFECTS = ("store", "atomic", "device_print", "device_assert", "static_assert", "debug_barrier")


def is_pure(file: SourceFile, node: cst.CSTNode) -> bool:
    """Whether evaluating an expression changes nothing that already exists."""
    if isinstance(node, cst.Lambda):
        return True
    if isinstance(node, cst.NamedExpr | cst.Yield | cst.Await):
        return False
    if isinstance(node, cst.Call) and not _is_pure_call(file, node):
        return False
    return all(is_pure(file, child) for child in syntax.children(node))


def _is_pure_call(file: SourceFile, call: cst.Call) -> bool:
    if syntax.argument(call, None, "out") is not None:
        return False
    if name := file.qualified(call):
        if name.startswith("torch."):
            return name.removeprefix("torch.").removesuffix("_like") in _TORCH
        return name.startswith(_FUNCTIONS) and not name.rpartition(".")[2].startswith(_EFFECTS)
    match call.func:
        case cst.Attribute(attr=cst.Name(value=method)):
            return method in _METHODS
        case cst.Name(value=called) if helper := file.kernels.get(called):
            calls = syntax.find(helper.node.body, cst.Call)
            return all(syntax.dotted(each.func) != called and _is_pure_call(file, each) for each in calls)
        case cst.Name(value=called):
            is_builtin = called in _BUILTINS and not file.writes(called)
            return called in _QUERIES or is_builtin or _is_formula(file, called)
    return False


def _is_formula(file: SourceFile, name: str) -> bool:
    """Whether it is a function of the file that only chooses and computes a value, such as a tile."""
    match [file.parent(write) for write in file.writes(name)]:
        case [cst.FunctionDef(body=body, decorators=decorators)]:
            called = (each.func for each in syntax.find(body, cst.Call))
            return (
                all(file.qualified(each.decorator) in _CACHES for each in decorators)
                and not any(isinstance(each, cst.Name) and file.writes(each.value) for each in called)
                and _only_computes(file, body)
            )
    return False


def _only_computes(file: SourceFile, node: cst.CSTNode | None) -> bool:
    match node:
        case cst.BaseSuite() | cst.SimpleStatementLine():
            return all(_only_computes(file, each) for each in node.body)
        case cst.If(test=test, body=body, orelse=orelse):
            return is_pure(file, test) and _only_computes(file, body) and _only_computes(file, orelse)
        case cst.Else(body=body):
            return _only_computes(file, body)
        case cst.Return() | cst.Expr():
            return is_pure(file, node)
    return node is None or only_binds(file, node)


def is_check(file: SourceFile, statement: cst.CSTNode) -> bool:
    """Whether a statement only raises an error on a condition."""
    match syntax.simple(statement) or statement:
        case cst.Assert(test=test):
            return is_pure(file, test)
        case cst.If(test=test, body=body, orelse=None) if len(body.body) == 1:
            return isinstance(syntax.simple(body.body[0]) or body.body[0], cst.Raise) and is_pure(file, test)
    return False


def only_binds(file: SourceFile, statement: cst.CSTNode) -> bool:
    """Whether all that a statement does is to give names a value."""
    match syntax.simple(statement) or statement:
        case cst.Assign(targets=targets, value=value):
            stores = (part for each in targets for part in syntax.walk(each))
            return is_pure(file, value) and not any(
                isinstance(part, cst.Attribute | cst.Subscript) for part in stores
            )
        case cst.AnnAssign(target=cst.Name(), value=cst.BaseExpression() as value):
            return is_pure(file, value)
        case cst.FunctionDef():
            return True
    return False
