"""The attention kernel: a program takes a tile of queries, and walks the keys that its mask leaves."""

from dataclasses import replace

from xeforge.codegen.attention.heads import (
    count_sequences,
    cut_head,
    declare_lengths,
    find_head,
    output_of,
)
from xeforge.codegen.attention.lists import Lists
from xeforge.codegen.attention.loops import redo_empty_rows, walk_band, walk_lists
from xeforge.codegen.attention.shares import Shares, store_share, take_share
from xeforge.codegen.attention.step import Stepper
from xeforge.codegen.kernel import Kernel, Strided
from xeforge.codegen.tile import Tile
from xeforge.facts import Config, distinct, item_bytes
from xeforge.graph.attention.logits import NO_FLOOR
from xeforge.graph.attention.segment import Attend
from xeforge.graph.attention.selector import SMALL_TILES, priors
from xeforge.proposal import Context

CACHE_SHARE = 1 / 3  # of the L2, for the keys and values of the heads that are under way together
MOST_TOGETHER = 64
MOST_DESCRIBED_DIMS = 5


def write_walk(
    kernel: Kernel,
    segment: Attend,
    lists: Lists | None,
    shares: Shares | None,
    descriptors: bool,
    context: Context,
) -> None:
    node, tile = segment.root, Tile(kernel, coarse=False)
    q, k, v = node.args[:3]
    declare_lengths(kernel, node)
    _choose_tile(kernel, segment, shares, context)
    kernel.write(
        "first = tile * BLOCK_M",
        f"row = {kernel.widened('first')} + tl.arange(0, BLOCK_M)[:, None]",
        "row_mask = row < queries",
    )
    tile.bind(segment.batch, kernel.let("wide_sequence", kernel.widened("sequence")))
    tile.bind(segment.rows, "row", "row_mask")
    tensors = {"q": q, "k": k, "v": v, "out": output_of(node)}
    heads = {name: find_head(kernel, name, operand, node) for name, operand in tensors.items()}
    key_parts = value_parts = cut_head(kernel, "HEAD", q.shape[-1])
    if v.shape[-1].hint != q.shape[-1].hint:
        value_parts = cut_head(kernel, "VALUE_HEAD", v.shape[-1])
    elif (value_head := kernel.scope.code(v.shape[-1])) != kernel.constants["HEAD"]:
        kernel.conditions.append(f"{value_head} == {kernel.constants['HEAD']}")
    is_intel, is_described = context.device.vendor == "xpu", descriptors and node.walk.kind != "rows"
    is_hosted = not is_intel and len(node.shape) <= MOST_DESCRIBED_DIMS
    if is_described:
        fits = kernel.helpers.link("_heads_fit_descriptors({})")
        kernel.constants["DESCRIPTORS"] = tuple(Strided(tensor, fits) for tensor in tensors.values())
        kernel.needs_scratch = not is_hosted
    precision = "ieee" if context.precision == "keep" else "tf32"
    stepper = Stepper(
        tile, segment, key_parts, value_parts, is_described, heads if is_hosted else None, precision
    )
    stepper.begin()
    kernel.write("")
    if lists:
        walk_lists(stepper, lists, may_branch=not is_intel)
    else:
        walk_band(stepper, may_branch=not is_intel)
    if node.walk.kind != "dense" and node.floor is not NO_FLOOR:
        redo_empty_rows(stepper)
    kernel.write("")
    if shares:
        with kernel.block("if is_shared"):
            store_share(kernel, shares, value_parts, stepper.value_head)
        with kernel.block("else"):
            stepper.finish()
    else:
        stepper.finish()
    _configure(kernel, segment, context)


def _choose_tile(kernel: Kernel, segment: Attend, shares: Shares | None, context: Context) -> None:
    """The longest walks go first, or the device would idle while the last of them ends."""
    node, walk = segment.root, segment.root.walk
    height = walk.tile[0] if walk.tile else 'meta["BLOCK_M"]'
    programs, count, slot = f"triton.cdiv({kernel.values['queries']}, {height})", "tiles", "tile"
    kernel.write("tiles = tl.cdiv(queries, BLOCK_M)")
    if shares:
        programs = f"({programs} + {kernel.scope.code(shares.long_tiles)} * {walk.splits - 1})"
        count, slot = "programs", "slot"
        kernel.write("programs = tiles + long_tiles * (SPLITS - 1)")
    kernel.grid = f"{'lambda meta: ' * (not walk.tile)}({count_sequences(kernel, node)} * {programs},)"
    kernel.write(f"sequence, {slot} = tl.program_id(0) // {count}, tl.program_id(0) % {count}")
    head_bytes = sum(
        arg.shape[-2].hint * arg.shape[-1].hint * item_bytes(arg.dtype) for arg in node.args[1:3]
    )
    together = int(CACHE_SHARE * (context.device.l2_bytes or 0) / head_bytes)
    if walk.longest and together > 1:
        order = f"sequence, {slot}, tl.num_programs(0) // {count}, {count}, {min(together, MOST_TOGETHER)}"
        kernel.write("# As many heads as the cache holds go through their tiles side by side.")
        kernel.write(f"sequence, {slot} = tl.swizzle2d({order})")
    if shares:
        take_share(kernel, walk, shares)
    elif walk.longest == "last":
        kernel.write("tile = tiles - 1 - tile  # The last queries see the most keys, so they go first.")


def _configure(kernel: Kernel, segment: Attend, context: Context) -> None:
    node, walk = segment.root, segment.root.walk
    row_bytes = max(arg.shape[-1].hint * item_bytes(arg.dtype) for arg in node.args[:3])
    m, n = walk.tile or ((64, 32) if row_bytes <= 256 else (32, 32) if row_bytes <= 512 else (16, 16))
    kernel.elsewhere = Config({"BLOCK_M": m, "BLOCK_N": n}, num_warps=8 if m > 64 else 4, num_stages=1)
    if walk.kind == "rows":
        warps = max(row_bytes // 128, 1).bit_length()
        configs = [replace(kernel.elsewhere, num_warps=1 << each) for each in (warps, warps - 1, warps + 1)]
    else:
        configs = [
            replace(prior, tiles={"BLOCK_M": prior.tiles["m"], "BLOCK_N": prior.tiles["n"]})
            for tile in ([walk.tile] if walk.tile or walk.has_full_tiles else SMALL_TILES)
            for prior in priors(segment, context, tile)
        ]
    if walk.tile:
        configs = [replace(config, tiles=kernel.elsewhere.tiles) for config in configs]
    kernel.space = tuple(distinct(configs))
    # Decoding meets every length, so the autotuner tells only their powers of two apart.
    kernel.values["size_class"] = f"({kernel.values['queries']} * {kernel.values['keys']}).bit_length()"
    kernel.keys[:] = ["HEAD", "size_class"]
