"""Makes Triton's interpreter read a kernel as the compiler does.

As shipped, it gives `and`, `or`, `not`, `min` and `max` their Python meaning, under which every block is
true, and it combines the elements of a custom reduction or scan one at a time.
"""

import ast
import functools
import inspect
import textwrap
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

# How many operations kernels have executed in this process. Calls count more, since they cost more.
tally = types.SimpleNamespace(operations=0)
_WEIGHTS: dict[type, int] = {ast.Call: 3, ast.BinOp: 1, ast.Compare: 1, ast.Subscript: 1}


def read_as_compiler() -> None:
    transform = interpreter.FunctionRewriter._transform_ast
    interpreter.FunctionRewriter._transform_ast = lambda self, source: ast.fix_missing_locations(
        _Elementwise().visit(transform(self, source))
    )
    convert = interpreter._implicit_cvt  # a float argument is a float32, and promotes 16-bit blocks
    interpreter._implicit_cvt = lambda arg: (
        _tensor(np.array([arg], np.float32), tl.float32, False) if isinstance(arg, float) else convert(arg)
    )
    # The interpreter lends its own globals to every kernel.
    interpreter._xeforge_tally = tally
    for helper in (_logical, _negated, _extreme, _as_tensor):
        setattr(interpreter, f"_xeforge{helper.__name__}", helper)
    for owner, name, whole in (
        (interpreter.ReduceOps, "generic_reduce", _reduce_in_pairs),
        (interpreter.ScanOps, "generic_scan", _scan_by_doubling),
    ):
        setattr(owner, name, _by_blocks(whole, getattr(owner, name)))


class _Elementwise(ast.NodeTransformer):
    def visit_Assign(self, node: ast.stmt) -> list[ast.AST]:
        weight = ast.Constant(sum(_WEIGHTS.get(type(part), 0) for part in ast.walk(node)))
        total = ast.Attribute(ast.Name("_xeforge_tally", ast.Load()), "operations", ast.Store())
        return [ast.copy_location(ast.AugAssign(total, ast.Add(), weight), node), self.generic_visit(node)]

    visit_AugAssign = visit_Return = visit_Assign

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        nothing = ast.arguments([], [], None, [], [], None, [])
        operands = [ast.Lambda(nothing, self.visit(value)) for value in node.values]
        return _call(_logical, node, ast.Constant(isinstance(node.op, ast.Or)), *operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call(_negated, node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node.func:
            case ast.Name(id="min" | "max") if not node.keywords:
                return _call(_extreme, node, node.func, *node.args)
            case ast.Attribute(attr="to"):  # a loop's counter is a bare number here
                node.func.value = _call(_as_tensor, node, node.func.value)
        return node


def _call(helper: Callable[..., Any], place: ast.AST, *args: ast.expr) -> ast.Call:
    return ast.copy_location(
        ast.Call(ast.Name(f"_xeforge{helper.__name__}", ast.Load()), list(args), []), place
    )


def _logical(is_or: bool, *operands: Callable[[], Any]) -> Any:
    tensors = []
    for operand in operands:
        if isinstance(value := operand(), tl.tensor):
            tensors.append(value)
        elif bool(value) == is_or:
            return value
    if not tensors:
        return value
    return functools.reduce(lambda a, b: _truth(a) | _truth(b) if is_or else _truth(a) & _truth(b), tensors)


def _truth(value: Any) -> Any:
    data = value.handle.data != 0
    return _tensor(data, tl.int1, value.type.is_block())


def _negated(value: Any) -> Any:
    if not isinstance(value, tl.tensor):
        return not value
    return _tensor(value.handle.data == 0, tl.int1, value.type.is_block())


def _extreme(function: Callable[..., Any], *values: Any) -> Any:
    if not ((function is min or function is max) and any(isinstance(each, tl.tensor) for each in values)):
        return function(*values)
    return functools.reduce(tl.minimum if function is min else tl.maximum, values)


def _as_tensor(value: Any) -> Any:
    return interpreter.interpreter_semantic.to_tensor(value) if isinstance(value, int | float) else value


def _tensor(data: Any, dtype: Any, is_block: bool = True) -> Any:
    return tl.tensor(TensorHandle(data, dtype), tl.block_type(dtype, list(data.shape)) if is_block else dtype)


def _by_blocks(whole: Callable[..., Any], one_by_one: Callable[..., Any]) -> Callable[..., Any]:
    def combine(operation: Any, operands: Any) -> Any:
        return (one_by_one if _branches(operation.combine_fn.fn) else whole)(operation, operands)

    return combine


@functools.cache
def _branches(function: Callable[..., Any]) -> bool:
    """A condition needs single elements."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    return any(isinstance(node, ast.If | ast.IfExp | ast.While) for node in ast.walk(tree))


def _combined(operation: Any, operands: Any, left: list[Any], right: list[Any]) -> list[Any]:
    dtypes = [each.dtype for each in operands]
    results = operation.combine_fn(
        *(_tensor(data, dtype) for data, dtype in zip(left + right, dtypes * 2, strict=True))
    )
    return [
        np.broadcast_to(_as_tensor(each).handle.data, model.shape).astype(model.dtype)
        for each, model in zip(
            results if isinstance(results, tuple | tl.tuple) else [results], left, strict=True
        )
    ]


def _reduce_in_pairs(operation: Any, operands: Any) -> list[Any]:
    axis, shape = operation.axis, operands[0].handle.data.shape
    arrays = [
        each.handle.data.reshape(-1) if axis is None else np.moveaxis(each.handle.data, axis, 0)
        for each in operands
    ]
    while len(arrays[0]) > 1:
        arrays = _combined(
            operation, operands, [each[::2] for each in arrays], [each[1::2] for each in arrays]
        )
    if operation.keep_dims:
        arrays = [
            each.reshape([1] * len(shape)) if axis is None else np.moveaxis(each, 0, axis) for each in arrays
        ]
    pairs = zip(arrays, operands, strict=True)
    return [operation.to_tensor(data if operation.keep_dims else data[0], each.dtype) for data, each in pairs]


def _scan_by_doubling(operation: Any, operands: Any) -> list[Any]:
    arrays = [np.moveaxis(each.handle.data, operation.axis, 0) for each in operands]
    for step in (1 << power for power in range(len(arrays[0]).bit_length() - 1)):
        joined = _combined(operation, operands, [np.roll(each, step, 0) for each in arrays], arrays)
        arrays = [np.concatenate([old[:step], new[step:]]) for old, new in zip(arrays, joined, strict=True)]
    pairs = zip(arrays, operands, strict=True)
    return [operation.to_tensor(np.moveaxis(data, 0, operation.axis), each.dtype) for data, each in pairs]
