"""Long rows of keys, shared among several programs whose results a second kernel joins in a fixed order."""

from dataclasses import dataclass

from xeforge.codegen.attention.heads import (
    Part,
    count_sequences,
    cut_head,
    declare_lengths,
    find_head,
    normalise,
    output_of,
    store_part,
)
from xeforge.codegen.kernel import Kernel
from xeforge.facts import Config
from xeforge.graph.attention.nodes import Walk
from xeforge.graph.attention.segment import Attend
from xeforge.graph.nodes import Node
from xeforge.graph.sizes import Scope, Size, product


@dataclass(frozen=True)
class Shares:
    sums: Node  # of weighted values
    statistics: Node  # each query's peak, then its total weight
    long_tiles: Size


def lay_out_shares(segment: Attend, scope: Scope) -> Shares:
    node, walk = segment.root, segment.root.walk
    assert walk.tile
    *batch, queries, _ = node.logits.shape
    m = walk.tile[0]
    long_tiles = scope.derive("long_tiles", f"min(({{n}} + {m - 1}) // {m}, {sum(walk.long)})", n=queries)
    slots = (product(batch) * long_tiles, Size(walk.splits))
    return Shares(
        Node(shape=(*slots, Size(m), node.shape[-1])), Node(shape=(*slots, Size(2), Size(m))), long_tiles
    )


def take_share(kernel: Kernel, walk: Walk, shares: Shares) -> None:
    """From the program's slot, its tile and share. The shares of long tiles go first."""
    kernel.values["long_tiles"] = kernel.scope.code(shares.long_tiles)
    kernel.constants["SPLITS"] = str(walk.splits)
    kernel.write(
        "is_shared = slot < long_tiles * SPLITS",
        "shares = tl.where(is_shared, SPLITS, 1)",
        "share = slot % shares",
        "tile = tl.where(is_shared, slot // SPLITS, slot - long_tiles * (SPLITS - 1))",
        *_rotation(walk),
    )


def store_share(kernel: Kernel, shares: Shares, parts: list[Part], head: str) -> None:
    kernel.write("slots = (sequence.to(tl.int64) * long_tiles * SPLITS + slot) * BLOCK_M")
    statistics, sums = _addresses(kernel, shares, head)
    kernel.write(f"tl.store({statistics}, peak)", f"tl.store({statistics} + BLOCK_M, total)")
    for part in parts:
        kernel.write(f"tl.store({sums} + {part.dims}, acc{part.suffix}, mask={part.mask})")


def write_join(kernel: Kernel, segment: Attend, shares: Shares) -> None:
    node, walk = segment.root, segment.root.walk
    assert walk.tile
    declare_lengths(kernel, node)
    del kernel.values["keys"]
    kernel.allocates = False
    kernel.values["long_tiles"] = kernel.scope.code(shares.long_tiles)
    kernel.constants |= {"SPLITS": str(walk.splits), "BLOCK_M": str(walk.tile[0])}
    kernel.grid = f"({count_sequences(kernel, node)} * {kernel.values['long_tiles']},)"
    kernel.elsewhere = Config(num_warps=4 if walk.tile[0] <= 16 else 8, num_stages=1)
    kernel.space = (kernel.elsewhere,)
    kernel.write(
        "sequence, tile = tl.program_id(0) // long_tiles, tl.program_id(0) % long_tiles",
        *["tiles = tl.cdiv(queries, BLOCK_M)"] * bool(walk.long[1]),
        *_rotation(walk),
        "row = tile * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]",
        "row_mask = row < queries",
    )
    find_head(kernel, "out", output_of(node), node)
    parts = cut_head(kernel, "HEAD", node.shape[-1])
    kernel.write("slots = tl.program_id(0).to(tl.int64) * SPLITS * BLOCK_M")
    statistics, sums = _addresses(kernel, shares, "HEAD")
    kernel.write(f"peak = tl.load({statistics})")
    with kernel.block("for share in tl.static_range(1, SPLITS)"):
        kernel.write(f"peak = tl.maximum(peak, tl.load({statistics} + share * 2 * BLOCK_M))")
    kernel.write("total = tl.zeros([BLOCK_M], tl.float32)")
    kernel.write(*(f"acc{part.suffix} = tl.zeros([BLOCK_M, {part.width}], tl.float32)" for part in parts))
    with kernel.block(f"for share in tl.range(SPLITS, loop_unroll_factor={2 if walk.tile[0] > 16 else 4})"):
        exp = "tl.exp2" if node.scale else "tl.exp"
        kernel.write(
            f"decay = {exp}(tl.load({statistics} + share * 2 * BLOCK_M) - peak)",
            f"total += decay * tl.load({statistics} + (share * 2 + 1) * BLOCK_M)",
        )
        for part in parts:
            address = f"{sums} + share * BLOCK_M * HEAD + {part.dims}"
            kernel.call(
                f"acc{part.suffix} += decay[:, None] * tl.load", address, f"mask={part.mask}", "other=0.0"
            )
    normalise(kernel, node, parts)
    for part in parts:
        store_part(kernel, part)
    kernel.keys.clear()


def _addresses(kernel: Kernel, shares: Shares, head: str) -> tuple[str, str]:
    statistics = f"{kernel.pointer(shares.statistics)} + slots * 2 + tl.arange(0, BLOCK_M)"
    sums = f"{kernel.pointer(shares.sums)} + (slots + tl.arange(0, BLOCK_M)[:, None]) * {head}"
    return kernel.let("statistics", statistics), kernel.let("sums", sums)


def _rotation(walk: Walk) -> list[str]:
    last = walk.long[1]
    return [f"tile = (tile + (tiles - 1) * {last}) % tiles  # The last {last} are long too."] * bool(last)
