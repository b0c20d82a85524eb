"""A mask as lists of tiles with bitmaps, built on the device so that the host never waits for it."""

from dataclasses import dataclass

from xeforge.codegen.attention.heads import all_of, declare_lengths
from xeforge.codegen.kernel import Kernel
from xeforge.codegen.tile import Tile
from xeforge.facts import Config
from xeforge.graph.attention.segment import LARGEST_TABLE, Attend
from xeforge.graph.nodes import Node
from xeforge.graph.sizes import Scope, Size
from xeforge.graph.terms import extent

CHUNK_ELEMENTS = 16384  # of the mask, in one round of the loop
MOST_CHUNK_TILES = 64
COMPARED_AT_ONCE = 2048


@dataclass(frozen=True)
class Lists:
    """Each tile of queries has a list: its length, its entries, and a spare one that is read but never used.

    An entry is twice the number of a tile of keys, plus one if that is only partly allowed.
    """

    tiles: Node
    bitmaps: Node  # for each entry, a word for each query
    is_kept: bool
    tables: tuple[Node, ...]  # the buffers that the mask is made from, if it is kept
    snapshot: Node | None  # each program's copy of those


def lay_out_lists(segment: Attend, scope: Scope, may_cache: bool) -> Lists:
    assert segment.root.walk.tile
    (m, n), (queries, keys) = segment.root.walk.tile, segment.root.logits.shape[-2:]
    strips = extent(segment.mask_batch) * scope.derive("query_tiles", f"({{n}} + {m - 1}) // {m}", n=queries)
    key_tiles = scope.derive("key_tiles", f"({{n}} + {n - 1}) // {n}", n=keys)
    is_kept = may_cache and segment.can_keep_lists(segment.root.walk)
    tables = tuple(dict.fromkeys(load.node for load in segment.mask_reads)) * is_kept
    sizes = {f"t{place}": table.size for place, table in enumerate(tables)}
    total = tables and scope.derive("table_size", " + ".join(f"{{{name}}}" for name in sizes), **sizes)
    return Lists(
        Node(shape=(strips, scope.derive("list_size", "{n} + 2", n=key_tiles)), dtype="int32"),
        Node(shape=(strips, key_tiles, Size(m)), dtype=f"int{n}"),
        is_kept,
        tables,
        Node(shape=(strips, total)) if total else None,
    )


def find_lists(kernel: Kernel, lists: Lists, strip: str) -> None:
    """Point at the list of one tile of queries."""
    kernel.write(
        "key_tiles = tl.cdiv(keys, BLOCK_N)",
        f"place = {strip}.to(tl.int64)",
        f"tile_list = {kernel.pointer(lists.tiles)} + place * (key_tiles + 2)",
        f"bitmaps = {kernel.pointer(lists.bitmaps)} + place * key_tiles * BLOCK_M",
        "bitmaps += tl.arange(0, BLOCK_M)[:, None]",
    )


def write_lists(kernel: Kernel, segment: Attend, lists: Lists) -> None:
    walk, tile = segment.root.walk, Tile(kernel, coarse=False)
    assert walk.tile
    m, n = walk.tile
    declare_lengths(kernel, segment.root)
    chunk = min(max(CHUNK_ELEMENTS // (m * n), 1), MOST_CHUNK_TILES)
    kernel.constants |= {"BLOCK_M": str(m), "BLOCK_N": str(n), "CHUNK": str(chunk)}
    kernel.more_outputs, kernel.is_kept, kernel.snapshot = [lists.bitmaps], lists.is_kept, lists.snapshot
    kernel.grid = f"({kernel.scope.code(lists.tiles.shape[0])},)"
    kernel.elsewhere = Config(num_warps=16 if m > 1 else 4, num_stages=1)
    kernel.space = (kernel.elsewhere,)
    if lists.snapshot:
        _leave_if_unchanged(kernel, lists, lists.snapshot)
    kernel.write("tiles = tl.cdiv(queries, BLOCK_M)")
    find_lists(kernel, lists, "tl.program_id(0)")
    if segment.mask_batch:
        tile.bind(
            segment.mask_batch, kernel.let("mask_number", f"{kernel.widened('tl.program_id(0)')} // tiles")
        )
    kernel.write(
        f"row = {kernel.widened('tl.program_id(0)')} % tiles * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]",
        "row_mask = row < queries",
        f"bit = tl.full([BLOCK_N], 1, tl.{lists.bitmaps.dtype}) << tl.arange(0, BLOCK_N)",
        "count = 0",
    )
    with kernel.block("for first in range(0, key_tiles, CHUNK)"):
        kernel.write(
            "col = first * BLOCK_N + tl.arange(0, CHUNK * BLOCK_N)[None, :]", "col_mask = col < keys"
        )
        tile.bind(segment.rows, "row", "row_mask")
        tile.bind(segment.columns, "col", "col_mask")
        kernel.every("allowed", ["row_mask", "col_mask", *all_of(tile, segment.tests)])
        kernel.write(
            "by_tile = tl.reshape(allowed, [BLOCK_M, CHUNK, BLOCK_N])",
            "words = tl.sum(tl.where(by_tile, bit[None, None, :], 0), 2)",
            "some = tl.max((words != 0).to(tl.int32), 0)",
            "entries = 2 * (first + tl.arange(0, CHUNK))",
            "entries += tl.max(((words != -1) & row_mask).to(tl.int32), 0)",
            "slots = count + tl.cumsum(some, 0)",
            "tl.store(tile_list + slots, entries, mask=some != 0)",
            "tl.store(bitmaps + (slots[None, :] - 1) * BLOCK_M, words, mask=some[None, :] != 0)",
            "count += tl.sum(some)",
        )
    kernel.write("tl.store(tile_list, count)")
    kernel.keys.clear()


def _leave_if_unchanged(kernel: Kernel, lists: Lists, snapshot: Node) -> None:
    """Each program has its own copy of the buffers, so none waits. A new copy is NaN, and equals nothing."""
    size = snapshot.shape[1]
    kernel.conditions.append(f"{kernel.scope.code(size)} <= {32 * LARGEST_TABLE}")
    kernel.write(
        f"seen = {kernel.pointer(snapshot)} + tl.program_id(0).to(tl.int64) * {kernel.size(size)}",
        "stale = 0",
    )
    for table in lists.tables:
        length = kernel.size(table.size)
        with kernel.block(f"for start in range(0, {length}, {COMPARED_AT_ONCE})"):
            index = kernel.let("element", f"start + tl.arange(0, {COMPARED_AT_ONCE})")
            inside = kernel.let("inside", f"{index} < {length}")
            now = kernel.let(
                "now", f"tl.load({kernel.pointer(table)} + {index}, mask={inside}, other=0).to(tl.float32)"
            )
            differs = kernel.let("differs", f"{now} != tl.load(seen + {index}, mask={inside}, other=0.0)")
            kernel.write(
                f"stale += tl.sum({differs}.to(tl.int32))", f"tl.store(seen + {index}, {now}, mask={differs})"
            )
        if table is not lists.tables[-1]:
            kernel.write(f"seen += {length}")
    with kernel.block("if stale == 0"):
        kernel.write("return")
    kernel.write("")
