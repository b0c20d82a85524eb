"""What an attention's kernels share: where a head lies in each tensor, and how its last dimension is cut."""

from dataclasses import dataclass

from xeforge.codegen.kernel import Kernel, Strided
from xeforge.codegen.tile import Tile
from xeforge.graph.attention.bands import Test
from xeforge.graph.attention.nodes import Attention
from xeforge.graph.nodes import Node, permute
from xeforge.graph.sizes import ONE, Size, atom, product

LOCALS = """
    queries keys sequence first slot programs long_tiles is_shared shares tiles key_tiles step steps start
    begin leading inner since until scores weights decay peak new_peak total allowed present listed words
    bit redo entry entries is_partial halves tile_list count bitmaps by_tile some slots place columns
    size_class q_ptr k_ptr v_ptr out_ptr HEAD VALUE_HEAD CHUNK SPLITS
"""
SMALLEST_PART = 16


@dataclass(frozen=True)
class Part:
    """Some of a head's elements: a power of two of them, of which the last may lie outside."""

    suffix: str
    width: str
    first: str
    dims: str  # their positions, as a row
    mask: str


def declare_lengths(kernel: Kernel, node: Attention) -> None:
    kernel.names.taken.update(LOCALS.split())
    kernel.values |= dict(
        zip(("queries", "keys"), map(kernel.scope.code, node.logits.shape[-2:]), strict=True)
    )


def count_sequences(kernel: Kernel, node: Attention) -> str:
    """The host's expression for heads times batch."""
    return kernel.scope.code(product(node.logits.shape[:-2]))


def cut_head(kernel: Kernel, name: str, size: Size) -> list[Part]:
    """A head of 80 is 64 and 16, since padding it to 128 would waste most of a product."""
    code, whole = kernel.scope.code(size), 1 << (size.hint - 1).bit_length()
    kernel.constants[name] = code
    kernel.conditions.append(f"{code} <= {max(whole, 64)}")
    padded = f"triton.next_power_of_2({code})"
    widths = {"": f"max({padded}, {SMALLEST_PART})"}
    if whole > 2 * SMALLEST_PART and size.hint <= whole * 3 // 4:
        main = kernel.scope.define("head_part", f"max({padded} // 2, {SMALLEST_PART})")
        widths = {"": main, "_tail": f"triton.next_power_of_2(max({code} - {main}, {SMALLEST_PART}))"}
    parts = []
    for suffix, width in widths.items():
        stem = name.lower().removesuffix("head")
        constant, dims = f"{name}{suffix.upper() or '_BLOCK'}", f"{stem}dims{suffix}"
        first = f"{name}_BLOCK" if suffix else "0"
        kernel.constants[constant] = width
        kernel.names.taken |= {constant, dims, *(f"{each}{suffix}" for each in ("q", "k", "v", "acc", "out"))}
        kernel.write(f"{dims} = {f'{first} + ' * bool(suffix)}tl.arange(0, {constant})[None, :]")
        parts.append(Part(suffix, constant, first, dims, f"({dims} < {name})"))
    return parts


def find_head(kernel: Kernel, name: str, operand: Node, node: Attention) -> list[str]:
    """Declare `{name}_ptr` with its strides, and move it to the head of `sequence`, whose index it gives."""
    batch, code = node.logits.shape[:-2], kernel.scope.code
    strides = [f"{name}_stride{dim}" for dim in range(len(batch))]
    kernel.names.taken.update(strides, (f"{name}_row", f"{name}_col"))
    kernel.pointers[f"{name}_ptr"] = Strided(operand, stem=f"{name}_heads")
    kernel.values[", ".join([*strides, f"{name}_row", f"{name}_col"])] = Strided(operand, "*{}.stride()")
    sizes = [kernel.size(size) if dim else "" for dim, size in enumerate(batch)]
    places = kernel.digits("sequence", sizes, ["batch", *["head"] * len(batch)])
    offsets, index = [], []
    for place, stride, own, whole in zip(places, strides, operand.shape, batch, strict=False):
        if own == ONE or whole == ONE:
            index.append("0")
            continue
        if kernel.scope.resolve(own) != kernel.scope.resolve(whole):
            group = kernel.parameter("group_size", f"{code(whole)} // {atom(code(own))}")
            place = kernel.let("shared_head", f"{place} // {group}")
        offsets.append(f"{place}.to(tl.int64) * {stride}")
        index.append(place)
    if offsets:
        kernel.write(f"{name}_ptr += {' + '.join(offsets)}")
    return index


def output_of(node: Attention) -> Node:
    """With its dimensions in the order of the scores'."""
    return permute(node, [node.order.index(dim) for dim in range(len(node.order))])


def normalise(kernel: Kernel, node: Attention, parts: list[Part]) -> None:
    if node.empty_rows_are_zero:
        kernel.write("total = tl.where(total == 0.0, 1.0, total)  # A query that sees no key gives zeros.")
    for part in parts:
        kernel.write(f"out{part.suffix} = (acc{part.suffix} / total[:, None]).to(out_ptr.dtype.element_ty)")


def store_part(kernel: Kernel, part: Part) -> None:
    address = f"out_ptr + row.to(tl.int64) * out_row + {part.dims} * out_col"
    kernel.call("tl.store", address, f"out{part.suffix}", f"mask=row_mask & {part.mask}")


def all_of(tile: Tile, tests: tuple[Test, ...]) -> list[str]:
    return [atom(tile.truth(test.term, test.wanted)) for test in tests]
