"""Kernels without a product: pointwise, or each program takes whole rows and folds along them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xeforge.codegen.helpers import SAMPLES
from xeforge.codegen.kernel import Kernel, number
from xeforge.codegen.tile import Level, Tile
from xeforge.facts import Config
from xeforge.graph.segments import IDENTITY, LONG_ROW, Rows
from xeforge.graph.sizes import Size
from xeforge.graph.terms import Axis, Fold, Load, axes_of, extent
from xeforge.proposal import Context

LOOP_COLUMNS = 8192
ACROSS_COLUMNS = 128  # when neighbours in memory are in different rows, a tile needs many rows
SMALL_BLOCK, LARGE_BLOCK = 2048, 32768
ONE_WARP, WARP_COLUMNS = 2048, 32  # the tile of a single warp
MANY_ROWS = 2**14  # that give each core a few such warps


def write_rows(tile: Tile, segment: Rows, context: Context) -> None:
    (_write_folding if segment.folds else _write_pointwise)(tile, segment, context)


def _write_pointwise(tile: Tile, segment: Rows, context: Context) -> None:
    kernel, count = tile.kernel, extent(segment.rows)
    with _programs(kernel, count, "BLOCK", 'meta["BLOCK"]') as program:
        kernel.write(f"index = {program} * BLOCK + tl.arange(0, BLOCK)")
        mask = kernel.let("mask", f"index < {kernel.size(count)}")
        tile.store(segment, [tile.bind(segment.rows, "index", mask)])
    priors = context.knowledge.priors(
        context.device, context.triton_version, "elementwise", {"elements": count.hint}, segment.root.dtype
    )
    kernel.space = tuple(replace(prior, tiles={"BLOCK": prior.tiles["block"]}) for prior in priors)
    kernel.elsewhere = Config({"BLOCK": SMALL_BLOCK})


def _write_folding(tile: Tile, segment: Rows, context: Context) -> None:
    kernel, rows = tile.kernel, extent(segment.rows)
    main = [fold for fold in segment.folds if fold.index] or segment.folds
    length = max((extent(fold.over) for fold in main), key=lambda size: size.hint)
    along = _runs_along_memory(main)
    # Holding a row pays when it is used more than once. Loops serve rows of any length.
    held = length.hint <= (LONG_ROW if along else ACROSS_COLUMNS) and bool(segment.columns or main[1:])
    is_tall = not (held or along or kernel.sampled) and rows.hint >= MANY_ROWS
    single = in_one_warp(ONE_WARP, "BLOCK", context) if is_tall else []
    limit = LARGE_BLOCK if held else LOOP_COLUMNS if along else WARP_COLUMNS if single else ACROSS_COLUMNS
    columns = f"triton.next_power_of_2({kernel.scope.code(length)})"
    if held:
        kernel.conditions.append(f"{kernel.scope.code(length)} <= {limit}")
    kernel.constants["COLS"] = columns if held else f"min({columns}, {limit})"

    kernel.write("ROWS: tl.constexpr = (BLOCK + COLS - 1) // COLS")
    with _programs(kernel, rows, "ROWS", 'max(meta["BLOCK"] // meta["COLS"], 1)') as program:
        kernel.write(
            f"row = {program} * ROWS + tl.arange(0, ROWS)[:, None]", f"row_mask = row < {kernel.size(rows)}"
        )
        kernel.write(f"col = {kernel.widened('tl.arange(0, COLS)')}[None, :]")
        if held:
            kernel.write(f"col_mask = col < {kernel.size(length)}")
        row = tile.bind(segment.rows, "row", "row_mask")
        for fold in segment.folds:
            if held and extent(fold.over) == length:
                tile.bind(axes_of(fold.over), "col", "col_mask")
                kernel.known[fold] = tile.folded(fold, tile.masked(fold, "col_mask"), 1)
            else:
                kernel.known[fold] = _looped(tile, fold)
        if not segment.columns:
            _store(tile, segment, [row])
        elif held and extent(segment.columns) == length:
            _store(tile, segment, [row, tile.bind(segment.columns, "col", "col_mask")])
        else:
            with _column_loop(tile, segment.columns) as level:
                _store(tile, segment, [row, level])

    width = min(_power_of_two(length.hint), limit)
    kernel.space = (*single, *_row_configs(segment, width, along, context))
    kernel.elsewhere = Config({"BLOCK": SMALL_BLOCK}, num_warps=8 if width > SMALL_BLOCK else 4)


def _store(tile: Tile, segment: Rows, levels: Sequence[Level]) -> None:
    for each in filter(None, (segment.rider, segment)):
        tile.store(each, levels)


def in_one_warp(size: int, name: str, context: Context) -> list[Config]:
    """For a fold across the order of memory: NVIDIA's warps would meet in one bank of shared memory."""
    return [Config({name: size}, num_warps=1)] if context.device.vendor == "cuda" else []


def _looped(tile: Tile, fold: Fold) -> str:
    """Lanes gather their own results and meet once, after the loop, unless joining them is costly."""
    kernel, by_lane = tile.kernel, fold.op != "logsumexp"
    running = kernel.names.new("running")
    shape = f"[{'ROWS' if fold.index else 1}, {'COLS' if by_lane else 1}]"
    kernel.write(f"{running} = tl.full({shape}, {number(IDENTITY[fold.op])}, tl.float32)")
    with _column_loop(tile, axes_of(fold.over)) as level:
        part = tile.masked(fold, str(level.mask))
        kernel.write(
            f"{running} = {tile.joined(fold, running, part if by_lane else tile.folded(fold, part, 1))}"
        )
    return tile.folded(fold, running, 1) if by_lane else running


@contextmanager
def _column_loop(tile: Tile, axes: Sequence[Axis]) -> Iterator[Level]:
    kernel = tile.kernel
    length = kernel.size(extent(tuple(axes)))
    with kernel.block(f"for {(start := kernel.names.new('start'))} in range(0, {length}, COLS)"):
        index = kernel.let("cols", f"{start} + col")
        yield tile.bind(axes, index, kernel.let("cols_mask", f"{index} < {length}"))


@contextmanager
def _programs(kernel: Kernel, count: Size, share: str, share_on_host: str) -> Iterator[str]:
    """Spread the tiles over programs, and give the number of the present one."""
    if not kernel.sampled:
        kernel.grid = f"lambda meta: (triton.cdiv({kernel.scope.code(count)}, {share_on_host}),)"
        yield kernel.widened("tl.program_id(0)")
        return
    # Every program takes the same samples and keeps its own copy, so all agree and none waits.
    stride = len(kernel.sampled) * SAMPLES
    kernel.pointers["samples_ptr"] = kernel.scope.names.new("samples")
    kernel.grid = f"({kernel.pointers['samples_ptr']}.shape[0],)"
    kernel.write(f"seen = samples_ptr + tl.program_id(0) * {stride} + tl.arange(0, {SAMPLES})")
    sample = kernel.helpers.link("_sample({}, {})")
    places = {
        kernel.let("sample", sample.format(kernel.pointer(weight), kernel.size(weight.size))): (
            f"seen + {n * SAMPLES}" if n else "seen"
        )
        for n, weight in enumerate(kernel.sampled)
    }
    for n, (name, place) in enumerate(places.items()):
        kernel.write(f"stale {'|=' if n else '='} {name} != tl.load({place})")
    tiles = f"tl.cdiv({kernel.size(count)}, {share})"
    with kernel.block("if tl.max(stale.to(tl.int32)) > 0"):
        with kernel.block(f"for tile in range(tl.program_id(0), {tiles}, tl.num_programs(0))"):
            yield "tl.cast(tile, tl.int64)" if kernel.wide else "tile"
        kernel.write(*(f"tl.store({place}, {name})" for name, place in places.items()))


def _runs_along_memory(folds: Sequence[Fold]) -> bool:
    loads = [(term, fold) for fold in folds for term in fold.terms if isinstance(term, Load) and term.index]
    if not loads:
        return True
    load, fold = max(loads, key=lambda pair: pair[0].node.size.hint)
    spread = [axis for axis in axes_of(load.index) if axis in axes_of(fold.index + fold.over)]
    return not spread or spread[-1] in axes_of(fold.over)


def _row_configs(segment: Rows, width: int, along: bool, context: Context) -> tuple[Config, ...]:
    """Enough rows to a program to keep it busy, and no more than leaves work for every core."""
    rows = extent(segment.rows).hint
    wanted = SMALL_BLOCK if along else max(SMALL_BLOCK, 64 * width)
    block = max(
        width, min(wanted, width * _power_of_two(max(rows // (2 * context.device.cores), 1 if along else 32)))
    )
    configs = []
    for rank, size in enumerate((block, block * 2, block * 4, block // 2)):
        if width <= size <= LARGE_BLOCK:
            priors = context.knowledge.priors(
                context.device, context.triton_version, "row", {"block": size}, segment.root.dtype
            )
            configs += [
                replace(prior, tiles={"BLOCK": size}) for prior in priors[: 1 if rank > 1 else 3 - rank]
            ]
    return tuple(configs)


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
