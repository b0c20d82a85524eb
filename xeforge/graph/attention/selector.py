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

SMALL_TILES = ((64, 32), (64, 64))  # for a narrow band, which wastes most of a large one
LISTED_TILES = (*SMALL_TILES, (128, 64))  # a row of a tile is one word of its bitmap
ROW_TILE = (1, 32)
MATRIX_SHARE = 0.6  # of the matrix units' peak, which the softmax between the products leaves
QUERY_COST, KEY_COST = 24, 16  # in scores: of updating a query's results in a round, and of loading a key
BITMAP_COST, FORMULA_COST = 0.15, 0.5  # of masking a score, relative to computing it
LEAST_SECONDS = 3e-6  # no kernel takes less
RIVAL_WITHIN = 2.0  # the model cannot tell costs that close apart
ENOUGH_FULL_TILES = 0.3
FEW_QUERIES = 16
PROGRAMS_TO_A_CORE = 3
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
        listed = {
            _listed(segment, seen, _fitted(segment, tile, context), context): 0 for tile in LISTED_TILES
        }
        found = sorted(listed, key=lambda walk: _seconds(walk, segment, seen, context))[:2]
        found.append(Walk(has_full_tiles=False))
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
    lowest, highest = segment.band.lowest, segment.band.highest
    walk = Walk("band", share=0.5, longest="last" if lowest is None else "first" if highest is None else None)
    if seen:
        tiling = seen.tiling(*LISTED_TILES[0])
        is_narrow = lowest is not None and tiling.full < ENOUGH_FULL_TILES
        # A wide band counts as its scores alone, as the library's causal attention does.
        share = tiling.visited if is_narrow else seen.density
        walk = replace(walk, has_full_tiles=not is_narrow, share=share)
    return _split_if_few(walk, segment, context)


def _listed(segment: Attend, seen: Survey, tile: tuple[int, int], context: Context) -> Walk:
    tiling = seen.tiling(*tile)
    walk = Walk("tiles", tile, tiling.full >= ENOUGH_FULL_TILES, seen.longest, share=tiling.visited)
    # With enough other programs, a long row that starts first ends no later than they do.
    programs = extent(segment.batch + segment.rows).hint / tile[0]
    is_hidden = programs > PROGRAMS_TO_A_CORE * context.device.cores * tiling.excess
    if is_hidden or not any(tiling.long) or segment.root.floor is not NO_FLOOR:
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
    if splits < 2 or 2 * programs > context.device.cores or may_redo:
        return walk
    return replace(walk, tile=tile, splits=splits, long=(count, 0))


def _seconds(walk: Walk, segment: Attend, seen: Survey, context: Context) -> float:
    node, device = segment.root, context.device
    scores, dtype = node.logits.size.hint, node.args[0].dtype
    depth = node.args[0].shape[-1].hint + node.args[2].shape[-1].hint
    # Lists delay the first load, and take a launch of their own if the mask can change.
    listing = (walk.kind in ("tiles", "rows")) * (0.25 + bool(segment.mask_reads))
    overhead = LEAST_SECONDS * (1 + listing + (walk.splits > 1))
    if walk.kind == "rows":  # It fetches each allowed key for one query, from the cache at best.
        fetched = scores * seen.density * depth * item_bytes(dtype) / (2 * device.bandwidth)
        return overhead + fetched + 2 * depth * scores * walk.share / device.peak_flops("vector")
    m, n = walk.tile or SMALL_TILES[0]
    if walk.kind == "dense":
        visited, masking = 1.0, FORMULA_COST
    else:
        tiling = seen.tiling(m, n)
        visited, masking = tiling.visited, BITMAP_COST * (1 - tiling.full)
    cost = 1 + QUERY_COST / n + KEY_COST / m + masking
    busy = min(scores / extent(segment.columns).hint / m / device.cores, 1.0)
    return overhead + 2 * depth * scores * visited * cost / busy / (MATRIX_SHARE * device.peak_flops(dtype))
