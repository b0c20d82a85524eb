"""The ways in which an attention could walk its keys, ordered by a model of their cost."""

import math
from dataclasses import replace

from xeforge.facts import Config, item_bytes
from xeforge.graph.attention.logits import NO_FLOOR
from xeforge.graph.attention.nodes import Slot, Walk
from xeforge.graph.attention.segment import Attend
from xeforge.graph.attention.survey import Survey
from xeforge.graph.sizes import product
from xeforge.graph.terms import Load, extent
from xeforge.proposal import Context

LISTED_TILES = ((64, 32), (128, 64))  # a row of a tile is one word of its bitmap
ROW_TILE = (1, 32)
MATRIX_SHARE = 0.5  # of the matrix units' peak, which the softmax between the products leaves
STEP_COST = 1024  # of going round the loop once, in scores
MASK_COST = 0.15  # of applying a bitmap, relative to a score
LEAST_SECONDS = 3e-6  # no kernel takes less
RIVAL_WITHIN = 2.0  # the model cannot tell costs that close apart
ENOUGH_FULL_TILES = 0.3
FEW_QUERIES = 16
MOST_SPLITS = 16
MOST_ROW_SPLITS = 8
SHORTEST_SHARE = 512  # keys


def priors(segment: Attend, context: Context, tile: tuple[int, int] | None = None) -> tuple[Config, ...]:
    node = segment.root
    head = max(arg.shape[-1].hint for arg in node.args[:3])
    # A tile of a bias is staged beside the keys and values, and takes registers too.
    loads = [
        term for term in segment.term.terms if isinstance(term, Load) and not isinstance(term.node, Slot)
    ]
    listed = segment.mask_reads if node.walk.kind == "tiles" else []
    has_bias = any(segment.is_planar(load) and load not in listed for load in loads)
    m, n = tile or (size.hint for size in node.logits.shape[-2:])
    sizes = {"m": m, "n": n, "head": max(head, 64) * (1 + has_bias)}
    dtype = max((arg.dtype for arg in node.args[:3]), key=item_bytes)
    return context.knowledge.priors(context.device, context.triton_version, "attention", sizes, dtype)


def walks(segment: Attend, seen: Survey | None, context: Context) -> list[Walk]:
    """The likeliest first, then those that only a measurement could rule out."""
    band = segment.band
    is_banded = band.lowest is not None or band.highest is not None
    if not any(segment.is_planar(test.term) for test in segment.tests):
        return [_split_if_few(Walk(), segment, context)]
    if is_banded and not any(segment.is_planar(test.term) for test in band.rest):
        found = [_band(segment, seen, context)]
    elif extent(segment.rows).hint <= FEW_QUERIES and (not seen or seen.density > 0.5):
        return [_split_if_few(Walk(), segment, context)]
    elif seen:
        found = [_listed(segment, seen, _fitted(segment, tile, context), context) for tile in LISTED_TILES]
    else:
        found = [Walk("tiles", _fitted(segment, LISTED_TILES[0], context))]
        found.append(_split_if_few(Walk("band" if is_banded else "dense"), segment, context))
        # Lists pay for reading the mask once more when several heads share it.
        return found if extent(segment.mask_batch).hint < extent(segment.batch).hint else found[::-1]
    if not seen:
        return found
    found.append(Walk("rows", ROW_TILE, has_full_tiles=False, share=seen.tiling(*ROW_TILE).visited))
    seconds = {walk: _seconds(walk, segment, seen, context) for walk in found}
    order = sorted(seconds, key=seconds.__getitem__)
    return [walk for walk in order if seconds[walk] <= RIVAL_WITHIN * seconds[order[0]]]


def _band(segment: Attend, seen: Survey | None, context: Context) -> Walk:
    walk = Walk("band", share=0.5)
    if seen:
        tiling = seen.tiling(*LISTED_TILES[0])
        is_narrow = segment.band.lowest is not None and tiling.full < ENOUGH_FULL_TILES
        # A wide band counts as its scores alone, as the library's causal attention does.
        share = tiling.visited if is_narrow else seen.density
        walk = replace(walk, has_full_tiles=not is_narrow, share=share)
    return _split_if_few(walk, segment, context)


def _listed(segment: Attend, seen: Survey, tile: tuple[int, int], context: Context) -> Walk:
    tiling = seen.tiling(*tile)
    walk = Walk("tiles", tile, tiling.full >= ENOUGH_FULL_TILES, share=tiling.visited)
    if not any(tiling.long) or segment.root.floor is not NO_FLOOR:
        return _split_if_few(walk, segment, context)
    return replace(walk, splits=min(tiling.excess, MOST_ROW_SPLITS), long=tiling.long)


def _fitted(segment: Attend, tile: tuple[int, int], context: Context) -> tuple[int, int]:
    """The tile, or as much of it as the device holds at this head size."""
    listing = replace(segment, root=replace(segment.root, walk=Walk("tiles")))
    tiles = priors(listing, context, (min(tile[0], extent(segment.rows).hint), tile[1]))[0].tiles
    return int(tiles["m"] or 0), max(int(tiles["n"] or 0), 32)


def _split_if_few(walk: Walk, segment: Attend, context: Context) -> Walk:
    """Few queries, as in decoding, would leave most cores idle."""
    *batch, queries, keys = segment.root.logits.shape
    tiles = priors(segment, context)[0].tiles
    tile = walk.tile or (int(tiles["m"] or 0), int(tiles["n"] or 0))
    count = math.ceil(queries.hint / tile[0])
    programs = product(batch).hint * count
    visited = int(keys.hint * walk.share)
    splits = min(4 * context.device.cores // programs, visited // SHORTEST_SHARE, MOST_SPLITS)
    may_redo = walk.kind != "dense" and segment.root.floor is not NO_FLOOR
    if splits < 2 or programs >= context.device.cores or may_redo:
        return walk
    return replace(walk, tile=tile, splits=splits, long=(count, 0))


def _seconds(walk: Walk, segment: Attend, seen: Survey, context: Context) -> float:
    node, device = segment.root, context.device
    scores, dtype = node.logits.size.hint, node.args[0].dtype
    depth = node.args[0].shape[-1].hint + node.args[2].shape[-1].hint
    if walk.kind == "rows":  # It fetches each allowed key for one query, from the cache at best.
        fetched = scores * seen.density * depth * item_bytes(dtype) / (2 * device.bandwidth)
        return LEAST_SECONDS + fetched + 2 * depth * scores * walk.share / device.peak_flops("vector")
    tile = walk.tile or LISTED_TILES[0]
    tiling = seen.tiling(*tile)
    cost = 1 + STEP_COST / math.prod(tile) + MASK_COST * (1 - tiling.full * walk.has_full_tiles)
    flops = 2 * depth * scores * tiling.visited
    return LEAST_SECONDS + flops * cost / (MATRIX_SHARE * device.peak_flops(dtype))
