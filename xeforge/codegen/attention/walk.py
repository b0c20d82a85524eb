"""The attention kernel: a program takes a tile of queries, and walks the keys that its mask leaves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from xeforge.codegen.attention.heads import (
    all_of,
    count_sequences,
    cut_head,
    declare_lengths,
    find_head,
    output_of,
)
from xeforge.codegen.attention.lists import Lists, find_lists
from xeforge.codegen.attention.shares import Shares, store_share, take_share
from xeforge.codegen.attention.step import LOWEST, Stepper
from xeforge.codegen.kernel import Kernel, Strided
from xeforge.codegen.tile import Tile
from xeforge.facts import Config, item_bytes
from xeforge.graph.attention.logits import NO_FLOOR
from xeforge.graph.attention.segment import Attend
from xeforge.graph.attention.selector import priors
from xeforge.graph.sizes import atom
from xeforge.proposal import Context

NEGLIGIBLE = 64.0  # a logit this far below its row's peak has no weight in float32, however many there are
LN_2 = 0.6931471805599453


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
    _choose_tile(kernel, segment, shares)
    kernel.write(
        "first = tile * BLOCK_M",
        f"row = {kernel.widened('first')} + tl.arange(0, BLOCK_M)[:, None]",
        "row_mask = row < queries",
    )
    tile.bind(segment.batch, kernel.let("wide_sequence", kernel.widened("sequence")))
    tile.bind(segment.rows, "row", "row_mask")
    tensors = {"q": q, "k": k, "v": v, "out": output_of(node)}
    for name, operand in tensors.items():
        find_head(kernel, name, operand, node)
    key_parts = value_parts = cut_head(kernel, "HEAD", q.shape[-1])
    if v.shape[-1].hint != q.shape[-1].hint:
        value_parts = cut_head(kernel, "VALUE_HEAD", v.shape[-1])
    elif (value_head := kernel.scope.code(v.shape[-1])) != kernel.constants["HEAD"]:
        kernel.conditions.append(f"{value_head} == {kernel.constants['HEAD']}")
    # On NVIDIA GPUs a descriptor takes time to make, which a single tile does not earn back.
    described = list(tensors) if context.device.vendor == "xpu" else ["k", "v"]
    described *= descriptors and node.walk.kind != "rows"
    if described:
        fits = kernel.helpers.link("_heads_fit_descriptors({})")
        kernel.constants["DESCRIPTORS"] = tuple(Strided(tensors[name], fits) for name in described)
        kernel.needs_scratch = True
    precision = "ieee" if context.precision == "keep" else "tf32"
    stepper = Stepper(tile, segment, key_parts, value_parts, described, precision)
    stepper.begin()
    kernel.write("")
    if lists:
        _walk_lists(stepper, lists)
    else:
        _walk_band(stepper)
    if node.walk.kind != "dense" and node.floor is not NO_FLOOR:
        _redo_empty_rows(stepper)
    kernel.write("")
    if shares:
        with kernel.block("if is_shared"):
            store_share(kernel, shares, value_parts, stepper.value_head)
        with kernel.block("else"):
            stepper.finish()
    else:
        stepper.finish()
    _configure(kernel, segment, context)


def _choose_tile(kernel: Kernel, segment: Attend, shares: Shares | None) -> None:
    node, walk = segment.root, segment.root.walk
    height = walk.tile[0] if walk.tile else 'meta["BLOCK_M"]'
    programs = f"triton.cdiv({kernel.values['queries']}, {height})"
    kernel.write("tiles = tl.cdiv(queries, BLOCK_M)")
    if shares:
        take_share(kernel, walk, shares)
        programs = f"({programs} + {kernel.scope.code(shares.long_tiles)} * {walk.splits - 1})"
    else:
        kernel.write("sequence, tile = tl.program_id(0) // tiles, tl.program_id(0) % tiles")
        if walk.kind != "dense" and segment.band.highest is not None and segment.band.lowest is None:
            kernel.write("tile = tiles - 1 - tile  # The last queries see the most keys, so they go first.")
    kernel.grid = f"{'lambda meta: ' * (not walk.tile)}({count_sequences(kernel, node)} * {programs},)"


@contextmanager
def _loop(stepper: Stepper, begin: str, end: str, start: str = "step * BLOCK_N") -> Iterator[None]:
    """Over the program's share of a range, with `start` at a tile's first key."""
    kernel = stepper.kernel
    if stepper.segment.root.walk.splits > 1:
        kernel.write(kernel.helpers.link("since, until = _share({}, {}, share, shares)").format(begin, end))
        begin, end = "since", "until"
    with kernel.block(f"for step in range({begin}, {end})"):
        kernel.write(f"start = {start}")
        yield


def _walk_band(stepper: Stepper) -> None:
    """Tiles within the band need no test of it, and those at its edges do. With no bounds it has all keys."""
    kernel, segment, node = stepper.kernel, stepper.segment, stepper.segment.root
    is_dense = node.walk.kind == "dense"
    lowest = None if is_dense else _bound(kernel, "lowest", segment.band.lowest)
    highest = None if is_dense else _bound(kernel, "highest", segment.band.highest)
    # A finite fill gives masked keys a weight, so where none are skipped the logits are taken as written.
    as_written = segment.term if is_dense and node.floor is not NO_FLOOR else None
    rest = () if as_written else segment.tests if is_dense else segment.band.rest

    def at_edges() -> list[str]:
        tests = ["col_mask", *all_of(stepper.tile, rest)]
        bounds = ((">=", lowest), ("<=", highest))
        return tests + [f"(col {sign} row{bound})" for sign, bound in bounds if bound is not None]

    def keys_before(position: str) -> str:
        return "keys" if highest is None else f"tl.maximum(tl.minimum({position}{highest}, keys), 0)"

    begin = "0" if lowest is None else "begin"
    if lowest is not None:
        kernel.write(f"begin = tl.maximum(first{lowest}, 0) // BLOCK_N")
    kernel.write(f"end = tl.cdiv({keys_before('first + BLOCK_M')}, BLOCK_N)")
    edges = (begin, "end", "step * BLOCK_N")
    if node.walk.has_full_tiles:
        full_end = f"{keys_before('first + 1')} // BLOCK_N"
        if lowest is None:
            kernel.write(f"full_end = {full_end}")
            edges = ("full_end", "end", "step * BLOCK_N")
        else:
            kernel.write(
                f"full_begin = tl.minimum(tl.cdiv(tl.maximum(first + BLOCK_M - 1{lowest}, 0), BLOCK_N), end)",
                f"full_end = tl.maximum({full_end}, full_begin)",
            )
            skipping = "tl.where(step < full_begin, step, step + full_end - full_begin) * BLOCK_N"
            edges = ("begin", "end - (full_end - full_begin)", skipping)
        with _loop(stepper, "0" if lowest is None else "full_begin", "full_end"):
            stepper.step(lambda: all_of(stepper.tile, rest), is_whole=True, logits=as_written)
    with _loop(stepper, *edges):
        stepper.step(at_edges, is_whole=False, logits=as_written)


def _bound(kernel: Kernel, stem: str, code: str | None) -> str | None:
    """As a term to append to a position."""
    if code is None:
        return None
    name = kernel.parameter(stem, code)
    if name.isidentifier():
        kernel.conditions.append(f"isinstance({code}, int) and abs({code}) < 2**30")
    return "" if name == "0" else f" - {name[1:]}" if name.startswith("-") else f" + {name}"


def _walk_lists(stepper: Stepper, lists: Lists) -> None:
    kernel, segment = stepper.kernel, stepper.segment
    mask_number = stepper.tile.offset(segment.mask_batch)
    find_lists(kernel, lists, f"({atom(mask_number)} * tiles + tile)" if mask_number else "tile")
    if segment.root.walk.has_full_tiles:
        with _loop(stepper, "0", "tl.load(full_list)", "tl.load(full_list + 1 + step) * BLOCK_N"):
            stepper.step(list, is_whole=True)
    with _loop(stepper, "0", "tl.load(tile_list)", "tl.load(tile_list + 1 + step) * BLOCK_N"):
        kernel.write("words = tl.load(bitmaps + step * BLOCK_M)")
        stepper.step(lambda: ["(words & bit[None, :]) != 0"], is_whole=False)


def _redo_empty_rows(stepper: Stepper) -> None:
    kernel, node = stepper.kernel, stepper.segment.root
    peak = f"peak[:, None] * {LN_2}" if node.scale else "peak[:, None]"
    # Half the lowest number is still far below any logit, and the peak of an empty row lies under it.
    least = f"tl.maximum({kernel.scalar(node.floor)} + {NEGLIGIBLE}, 0.5 * {LOWEST})"
    kernel.write(
        "",
        "# The fill is finite, so masked keys count in a row with nothing better. Its tile starts again.",
        f"redo = tl.max((row_mask & ({peak} <= {least})).to(tl.int32)) != 0",
        f"peak, total = tl.where(redo, {LOWEST}, peak), tl.where(redo, 0.0, total)",
        *(f"acc{part.suffix} = tl.where(redo, 0.0, acc{part.suffix})" for part in stepper.value_parts),
    )
    with kernel.block("for start in tl.range(0, tl.where(redo, keys, 0), BLOCK_N, num_stages=1)"):
        stepper.step(lambda: ["col_mask"], is_whole=False, logits=stepper.segment.term)


def _configure(kernel: Kernel, segment: Attend, context: Context) -> None:
    node, walk = segment.root, segment.root.walk
    row_bytes = max(arg.shape[-1].hint * item_bytes(arg.dtype) for arg in node.args[:3])
    m, n = walk.tile or ((64, 32) if row_bytes <= 256 else (32, 32) if row_bytes <= 512 else (16, 16))
    kernel.elsewhere = Config({"BLOCK_M": m, "BLOCK_N": n}, num_warps=8 if m > 64 else 4, num_stages=1)
    if walk.kind == "rows":
        warps = max(row_bytes // 128, 1).bit_length()
        configs = [replace(kernel.elsewhere, num_warps=1 << each) for each in (warps, warps - 1, warps + 1)]
    else:
        # A narrow band wastes most of a large tile.
        fitted = walk.tile or (None if walk.has_full_tiles else (64, 32))
        configs = [
            replace(prior, tiles={"BLOCK_M": prior.tiles["m"], "BLOCK_N": prior.tiles["n"]})
            for prior in priors(segment, context, fitted)
        ]
    if walk.tile:
        configs = [replace(config, tiles=kernel.elsewhere.tiles) for config in configs]
    kernel.space = tuple(config for place, config in enumerate(configs) if config not in configs[:place])
    # Decoding meets every length, so the autotuner tells only their powers of two apart.
    kernel.values["size_class"] = f"({kernel.values['queries']} * {kernel.values['keys']}).bit_length()"
    kernel.keys[:] = ["HEAD", "size_class"]
