"""Batched products and PyTorch's fused attention. They stay library calls, but with known sizes."""

from typing import Any

from xeforge.graph.attention.nodes import LibraryAttention, MatMul
from xeforge.graph.builder import Builder, Lowering, example, only
from xeforge.graph.nodes import Node, Scalar, permute, reshape, with_rank
from xeforge.graph.operators import products
from xeforge.graph.sizes import ONE, atom


def _batched(b: Builder, left: Node, right: Node) -> Node:
    rank = max(len(left.shape), len(right.shape))
    left, right = with_rank(left, rank), with_rank(right, rank)
    b.scope.equate(left.shape[-1], right.shape[-2])
    batch = map(b.broadcast, zip(b.shape(left)[:-2], b.shape(right)[:-2], strict=True))
    return MatMul(
        name=b.scope.names.new("matmul_out"),
        template="torch.matmul({0}, {1})",
        args=(left, right),
        shape=(*batch, left.shape[-2], right.shape[-1]),
        dtype=left.dtype,
        label="matmul",
    )


def _matmul(b: Builder, input: Any, other: Any) -> Node | tuple[Node, ...]:
    if len(input.shape) < 2 or len(other.shape) < 2 or (len(other.shape) == 2 and other.from_weights):
        return products.OPERATORS["matmul"](b, input, other)
    return _batched(b, input, other)


def _baddbmm(b: Builder, input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Node:
    scaled = b.map("mul", _batched(b, batch1, batch2), alpha)
    return scaled if b.constant(beta) == 0 else b.map("add", scaled, b.map("mul", input, beta))


def _einsum(b: Builder, equation: Any, *operands: Any) -> Node:
    """Two operands with one letter summed over, and for the second one letter of its own."""
    operands, (left, right, result) = products.read_einsum(equation, operands)
    summed = [letter for letter in left + right if letter not in result]
    rows = [letter for letter in result if letter not in right]
    columns = [letter for letter in result if letter not in left]
    only(rows and len(columns) == 1 and len(summed) == 2 and summed[0] == summed[1])
    row = max(rows, key=lambda letter: (operands[0].shape[left.index(letter)].hint, left.index(letter)))
    batch = [letter for letter in result if letter not in (row, *columns)]

    def arranged(node: Node, letters: str, wanted: list[str]) -> Node:
        moved = permute(node, [letters.index(letter) for letter in wanted if letter in letters])
        return reshape(
            moved, [node.shape[letters.index(each)] if each in letters else ONE for each in wanted]
        )

    product = _batched(
        b,
        arranged(operands[0], left, [*batch, row, summed[0]]),
        arranged(operands[1], right, [*batch, summed[0], *columns]),
    )
    return permute(product, [[*batch, row, *columns].index(letter) for letter in result])


def _fused(
    b: Builder,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: Any = 0.0,
    is_causal: Any = False,
    *,
    scale: Any = None,
    enable_gqa: Any = False,
) -> Node:
    rank = len(query.shape)
    only(
        len(key.shape) == len(value.shape) == rank and isinstance(is_causal, bool) and example(dropout_p) == 0
    )
    b.constant(dropout_p)
    b.scope.equate(query.shape[-1], key.shape[-1])
    b.scope.equate(key.shape[-2], value.shape[-2])
    if value.shape[-1].hint == query.shape[-1].hint:
        b.scope.equate(query.shape[-1], value.shape[-1])
    batch = []
    for dim, sizes in enumerate(zip(*(b.shape(each)[:-2] for each in (query, key, value)), strict=True)):
        if enable_gqa and dim == rank - 3:
            for size in sizes[1:]:
                b.scope.require(f"{b.scope.code(sizes[0])} % {atom(b.scope.code(size))} == 0")
            batch.append(sizes[0])
        else:
            batch.append(b.broadcast(sizes))
    options = ["{0}, {1}, {2}"] + ["is_causal=True"] * is_causal + ["enable_gqa=True"] * bool(enable_gqa)
    if attn_mask is not None:
        scores = (*batch, query.shape[-2], key.shape[-2])
        for own, whole in zip(b.shape(attn_mask)[::-1], scores[::-1], strict=False):
            if own != ONE:
                b.scope.equate(own, whole if own.hint == whole.hint else ONE)
        options.append("attn_mask={3}")
    if scale is None:
        head = query.shape[-1]
        factor: Node = Scalar(hint=head.hint**-0.5, code=f"{atom(b.scope.code(head))} ** -0.5")
    else:
        factor = b.scalar(scale)
        options.append(f"scale={b.code(scale)}")
    assert isinstance(factor, Scalar)
    return LibraryAttention(
        name=b.scope.names.new("attention_out"),
        template=f"torch.nn.functional.scaled_dot_product_attention({', '.join(options)})",
        args=(query, key, value) if attn_mask is None else (query, key, value, attn_mask),
        shape=(*batch, query.shape[-2], value.shape[-1]),
        dtype=query.dtype,
        label="scaled_dot_product_attention",
        scale=factor,
        is_causal=is_causal,
    )


OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    "baddbmm": _baddbmm,
    "einsum": _einsum,
    "scaled_dot_product_attention": _fused,
}
