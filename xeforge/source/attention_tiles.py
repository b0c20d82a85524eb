"""The tiles of a FlashAttention kernel that may take any size.

Its loop's bounds mention the tiles, which `tiles.free_tiles` alone must take for meaning. Here they are shown
to leave out idle rounds only, and a loop that was split is put together again.
"""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow
from xeforge.source.edges import WIDEST_WINDOW, Edge, TileLoop, tile_loops
from xeforge.source.edits import Edits
from xeforge.source.evaluation import analyse
from xeforge.source.file import SourceFile
from xeforge.source.idle_rounds import idle_edges, survives_masked_start
from xeforge.source.loop_splitting import Split
from xeforge.source.ordering import Conditions, cases, never_negative
from xeforge.source.symbolic import ONE, ZERO, Atom, Poly, Result, apply, of, sources
from xeforge.source.tiles import Sweep, free_tiles, name_of, sweeps_of


def is_attention(flow: Dataflow) -> bool:
    """Whether its dots are scores of two tiles, and exponentials of those scores times a third."""
    if len(flow.dots) < 2 or len({dot.lanes for dot in flow.dots[::2]}) != 1:
        return False
    scores, output = flow.dots[:2]
    behind = set(sources(output.arguments[0]))
    is_fed = any(isinstance(atom, Result) and atom.operation is scores for atom in behind)
    return is_fed and any(getattr(atom, "function", "") in ("exp", "exp2") for atom in behind)


def attention_tiles(file: SourceFile, flow: Dataflow) -> dict[str, list[Sweep]]:
    """The tiles of queries and of keys, as `free_tiles` gives tiles; or none."""
    loops = list(tile_loops(file, flow))
    if len(loops) == 2:
        loops = list(_rejoined(*loops))
    if len(loops) != 1 or len(loops[0].flow.dots) != 2:
        return {}
    [tiles] = loops
    names = [name_of(lane.size) for lane in tiles.flow.dots[0].lanes]
    sweeps = list(dict.fromkeys(sweep for access in tiles.flow.accesses for sweep in sweeps_of(access)))
    by_name = [[each for each in sweeps if name_of(each.lane.size) == name] for name in names]
    if (
        len(set(names)) != 2
        or not all(by_name)
        or not all(_covers(tiles, *each) for each in itertools.product(*by_name))
    ):
        return {}
    free = free_tiles(tiles.flow, covering=tiles.loop)
    if not free.keys() >= set(names):
        return {}
    # Where the loop starts says nothing about the grid.
    keys = [replace(each, number=tiles.loop.counter) for each in free[str(names[1])]]
    return {str(names[0]): free[str(names[0])], str(names[1]): keys}


def _covers(tiles: TileLoop, queries: Sweep, keys: Sweep) -> bool:
    """Whether keys past the end count for nothing, and the loop leaves out no round that counts."""
    size, counter = keys.lane.size, tiles.loop.counter
    if keys.number.divide(counter)[0] != ONE or tiles.step not in (size, ONE):
        return False
    start = (keys.number - counter) * size
    if start * tiles.step != tiles.first * size:
        return False
    idle = [
        (edge, given) for given, edges in idle_edges(tiles).items() for edge in edges if edge.pace == size
    ]
    closing = [(start + edge.most, given) for edge, given in idle if edge.closes]
    ends = [
        keys.extent,
        *([(queries.number + ONE) * queries.lane.size] if queries.extent == keys.extent else []),
    ]
    if not any(end in ends and not given for end, given in closing):
        return False
    opening = [(edge, given) for edge, given in idle if not edge.closes]
    if opening and not survives_masked_start(tiles):
        return False  # it is right only for tiles that leave each row a key in the first round
    return _ends_late(tiles, size, [(keys.extent, frozenset()), *closing]) and _starts_early(
        tiles, start, opening
    )


def _ends_late(tiles: TileLoop, size: Poly, ends: list[tuple[Poly, Conditions]]) -> bool:
    def reaches(stop: Poly, end: Poly) -> bool:
        if tiles.step == size:
            return never_negative(stop - end, tiles.sizes)
        rounded = stop.arguments_of("cdiv")
        return bool(rounded and rounded[1] == size and never_negative(rounded[0] - end, tiles.sizes))

    return all(
        any(needs <= given and reaches(stop, end) for end, needs in ends)
        for stop, given in cases(tiles.stop.mapped(_uncapped), "minimum")
    )


def _starts_early(tiles: TileLoop, start: Poly, opening: list[tuple[Edge, Conditions]]) -> bool:
    if not tiles.first:
        return True
    rounded = tiles.first.divide(tiles.step)[0].arguments_of("//")
    return bool(rounded and tiles.first == apply("//", rounded[0], tiles.step) * tiles.step) and all(
        first == ZERO
        or any(
            needs <= given and never_negative(start + edge.pace - edge.most - first, tiles.sizes)
            for edge, needs in opening
        )
        for first, given in cases((rounded or (ZERO,))[0].mapped(_uncapped), "maximum")
    )


def _uncapped(atom: Atom) -> Poly | None:
    parts = of(atom).arguments_of("minimum") or ()
    return parts[0] if parts[1:] == (WIDEST_WINDOW,) else None


def _rejoined(first: TileLoop, second: TileLoop) -> Iterator[TileLoop]:
    """The one loop that splits into just these two, if there is one."""
    file, kernel, edits = first.file, first.flow.kernel, Edits(first.file)
    siblings: list[Any] = list(getattr(file.parent(first.node), "body", ()))
    if not isinstance(first.stop_node, cst.Name) or second.node not in siblings:
        return
    for statement in siblings:
        if statement is first.node or syntax.names_written(statement) == {first.stop_node.value}:
            edits.remove(statement)
    edits.replace(second.call, second.between(first.first_text, None))
    joined = SourceFile(edits.apply())
    pointers = {access.pointer for access in first.flow.accesses if access.pointer}
    for tiles in tile_loops(joined, analyse(joined, joined.kernels[kernel.name], pointers)):
        if (again := Split(tiles).edits()) and ast.dump(ast.parse(again.apply())) == ast.dump(
            ast.parse(file.source)
        ):
            yield tiles
