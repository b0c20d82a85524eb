"""Teaches a front end from before tensor descriptors to compile their tiles as block pointers.

A descriptor becomes the tuple (block type, base, *shape, *strides), which that front end can pass around.
A current compiler folds a transposition or a reshape into the load before it, so this does too.
The code is never run: only its registers, shared memory and instructions are of interest.
"""

from __future__ import annotations

import ast
import functools
import math
import re
from typing import Any

import triton.language as tl
from triton._C.libtriton import intel
from triton.compiler.code_generator import CodeGenerator
from triton.language import core, semantic

_HOST_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[([\d, ]+)\].*>")
_ALIGNED = [["tt.divisibility", 16]]

_permute, _reshape = semantic.permute, semantic.reshape
_start_range, _apply = core.range.__init__, CodeGenerator._apply_binary_method


def spell_out_arguments(signature: dict[str, Any], constants: dict[Any, Any], hints: dict[Any, Any]) -> None:
    """Give each descriptor that the host made the same form as one made in the kernel."""
    for place, (name, kind) in enumerate(signature.items()):
        if found := _HOST_DESCRIPTOR.fullmatch(str(kind)):
            sizes = [int(size) for size in found[2].split(",")]
            rank = len(sizes)
            signature[name] = ("constexpr", f"*{found[1]}", *["i32"] * rank, *["i64"] * rank)
            constants[place, 0] = _block_type(tl.dtype(found[1]), sizes)
            hints.update({(place, part): _ALIGNED for part in range(1, 2 + 2 * rank)})


def _block_type(element: Any, sizes: Any) -> Any:
    block = tl.block_type(element, _plain(sizes))
    block.type = tl.constexpr  # every member of a tuple is asked for its type
    return block


def _plain(values: Any) -> list[Any]:
    return [core._unwrap_if_constexpr(value) for value in values]


def _make(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: Any = None, _builder: Any = None
) -> Any:
    sizes = (semantic.to_tensor(size, _builder) for size in (*shape, *strides))
    block = tl.constexpr(_block_type(base.dtype.element_ty, block_shape))
    return core.tuple([block, base, *sizes], core.tuple_type([tl.constexpr] * (2 + 2 * len(shape))))


def _pointer(descriptor: Any, offsets: Any, transposed: bool, builder: Any) -> Any:
    """A block pointer without the leading axes that the block is one element long in."""
    block, base, *rest = _plain(descriptor)
    rank = len(block.shape)
    strides = [*rest[rank:-1], tl.constexpr(1)]
    starts = [semantic.cast(semantic.to_tensor(each, builder), tl.int32, builder) for each in offsets]
    axes = list(zip(rest[:rank], strides, starts, block.shape))  # noqa: B905 (it may run on Python 3.9)
    while len(axes) > 2 and axes[0][-1] == 1:
        _, stride, start, _ = axes.pop(0)
        base = semantic.add(base, semantic.mul(start, stride, False, builder), False, builder)
    order = list(reversed(range(len(axes))))
    if transposed:
        axes, order = axes[::-1], order[::-1]
    return semantic.make_block_ptr(base, *zip(*axes), order, builder)  # noqa: B905


def _read(descriptor: Any, offsets: Any, transposed: bool, builder: Any) -> Any:
    pointer = _pointer(descriptor, offsets, transposed, builder)
    every_axis = tuple(range(len(pointer.type.element_ty.shape)))
    tile = tl.load(pointer, boundary_check=every_axis, _builder=builder)
    if len(every_axis) == 2:
        tile.read_transposed = functools.partial(_read, descriptor, offsets, not transposed, builder)
    return tile


def _load(descriptor: Any, offsets: Any, _builder: Any = None) -> Any:
    # Its prefetching pass aborts on a pointer that the loop does not carry. Prefetches fill no registers.
    intel.passes.ttgpuir.add_pipeline = lambda *arguments: None
    return reshape(_read(descriptor, offsets, False, _builder), descriptor.block_shape, False, _builder)


def _store(descriptor: Any, offsets: Any, value: Any, _builder: Any = None) -> None:
    pointer = _pointer(descriptor, offsets, False, _builder)
    block = pointer.type.element_ty
    value = semantic.cast(reshape(value, block.shape, False, _builder), block.element_ty, _builder)
    tl.store(pointer, value, boundary_check=tuple(range(len(block.shape))), _builder=_builder)


def permute(tile: Any, dims: Any, builder: Any) -> Any:
    if hasattr(tile, "read_transposed") and _plain(dims) == [1, 0]:
        return tile.read_transposed()
    return _permute(tile, dims, builder)


def reshape(tile: Any, shape: Any, can_reorder: bool, builder: Any) -> Any:
    shape, tile = _plain(shape), getattr(tile, "before_reshape", tile)
    if _plain(tile.shape) == shape:
        return tile
    result = _reshape(tile, shape, can_reorder, builder)
    if hasattr(tile, "read_transposed") and math.prod(shape[:-2]) == 1:
        result.before_reshape = tile
    return result


def _range(self: Any, *args: Any, **hints: Any) -> None:
    _start_range(
        self, *args, **{name: hints[name] for name in hints.keys() - {"warp_specialize", "disable_licm"}}
    )


def _binary(generator: Any, method: str, left: Any, right: Any) -> Any:
    """A plain number on the left of a constexpr would answer NotImplemented."""
    is_plain = isinstance(left, (int, float)) and isinstance(right, tl.constexpr)
    return _apply(generator, method, tl.constexpr(left) if is_plain else left, right)


def _boolean(generator: Any, node: ast.BoolOp) -> Any:
    """It takes neither `a and b and c` nor plain booleans, and a constant does not end its evaluation."""
    is_and, tensors = isinstance(node.op, ast.And), []
    for value in map(generator.visit, node.values):
        if isinstance(value, core.tensor):
            tensors.append(value)
        elif bool(value) != is_and:
            return value
    join = functools.partial(generator._apply_binary_method, "logical_and" if is_and else "logical_or")
    return functools.reduce(join, tensors) if tensors else value


tl.make_tensor_descriptor = core.builtin(_make)
core.tuple.load, core.tuple.store = core.builtin(_load), core.builtin(_store)
core.tuple.block_shape = property(lambda self: core.tuple([*map(tl.constexpr, _plain(self)[0].shape)]))
core.tuple.dtype = property(lambda self: _plain(self)[0].element_ty)
semantic.permute, semantic.reshape = permute, reshape
core.range.__init__, CodeGenerator.visit_BoolOp = _range, _boolean
CodeGenerator._apply_binary_method = _binary
