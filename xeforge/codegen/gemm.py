"""Kernels with a product: a main loop that fills one tile, then the epilogue on that tile."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xeforge.codegen.kernel import Kernel, Operand
from xeforge.codegen.tile import Tile
from xeforge.facts import Config
from xeforge.graph.nodes import Node, Permute
from xeforge.graph.plan import Plan
from xeforge.graph.segments import WIDEST_GROUP, Gemm
from xeforge.graph.sizes import atom
from xeforge.graph.terms import Fold, axes_of, extent
from xeforge.proposal import Context

TILES = {"m": "BLOCK_M", "n": "BLOCK_N", "k": "BLOCK_K", "group": "BAND"}


def write_gemm(tile: Tile, gemm: Gemm, plan: Plan, context: Context) -> None:
    kernel = tile.kernel
    _declare(kernel, gemm, plan, context)
    with _tiles(kernel, gemm, plan):
        kernel.write("ms = tile_m * BLOCK_M + tl.arange(0, BLOCK_M)")
        if gemm.group:
            kernel.write(
                "slots = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)",
                "ns = slots",
                f"if {(group := kernel.size(gemm.group))} != SLOTS:  # Pad each group to a power of two.",
                f"    ns = slots // SLOTS * {group} + slots % SLOTS",
            )
        else:
            kernel.write("ns = tile_n * BLOCK_N + tl.arange(0, BLOCK_N)")
        _main_loop(kernel, gemm, plan, context)
        kernel.write("")
        (_grouped_epilogue if gemm.group else _epilogue)(tile, gemm)


def _declare(kernel: Kernel, gemm: Gemm, plan: Plan, context: Context) -> None:
    x, w = gemm.linear.args[:2]
    code = kernel.scope.code
    kernel.pointers |= {"lhs_ptr": Operand(x), "rhs_ptr": Operand(w)}
    kernel.values |= dict(zip("MNK", map(code, gemm.linear.sizes), strict=True))
    kernel.values |= {
        "stride_m, stride_lk": Operand(x, "*{}.stride()"),
        "stride_n, stride_rk": Operand(w, "*{}.stride()"),
    }
    kernel.keys += "MNK"
    kernel.space = _configs(gemm, context)
    kernel.elsewhere = Config(
        dict(zip(TILES.values(), (64, WIDEST_GROUP if gemm.group else 64, 32, 8), strict=True)), 4, 2
    )
    if gemm.group:
        slots = f"triton.next_power_of_2({code(gemm.group)})"
        kernel.constants["SLOTS"] = (
            slots if gemm.group.symbols else str(1 << (gemm.group.hint - 1).bit_length())
        )
    if gemm.group and gemm.group.symbols:
        shipped = (*plan.configs.get(kernel.name, kernel.space[:1]), kernel.elsewhere)
        narrowest = min(int(config.tiles["BLOCK_N"] or 0) for config in shipped)
        kernel.conditions.append(f"{code(gemm.group)} <= {narrowest}")
    if plan.descriptors:
        fits = kernel.helpers.link("_matrix_fits_descriptor({}")
        tests: list[Operand | str] = [
            Operand(n, fits + (".T)" if _is_transposed(n) else ")")) for n in (x, w)
        ]
        if gemm.group and str(kernel.constants["SLOTS"]) != code(gemm.group):
            tests.append(f"{atom(code(gemm.group))}.bit_count() == 1" if gemm.group.symbols else "False")
        kernel.constants["DESCRIPTORS"], kernel.needs_scratch = tuple(tests), True


@contextmanager
def _tiles(kernel: Kernel, gemm: Gemm, plan: Plan) -> Iterator[None]:
    code = kernel.scope.code
    m, n, _ = map(code, gemm.linear.sizes)
    width = "N"
    if gemm.group:
        groups = extent(gemm.windows)
        width, n = f"{kernel.size(groups)} * SLOTS", f'{code(groups)} * meta["SLOTS"]'
    kernel.write("tiles_m = tl.cdiv(M, BLOCK_M)", f"tiles_n = tl.cdiv({width}, BLOCK_N)")
    if plan.descriptors:
        with kernel.block("if DESCRIPTORS"):
            _descriptor(kernel, "lhs", gemm.linear.args[0], "M", "stride_m", "stride_lk")
            _descriptor(kernel, "rhs", gemm.linear.args[1], "N", "stride_n", "stride_rk")
    if (splits := gemm.linear.splits) > 1:
        kernel.write(
            f"share = {kernel.widened('tl.program_id(1)')}",
            f"span = tl.cdiv(K, {splits} * BLOCK_K) * BLOCK_K",
            "first = tl.program_id(1) * span",
            "last = tl.minimum(first + span, K)",
        )
    count = "_count_programs(meta, {}, {}, {})" if plan.persistent else "_count_tiles(meta, {}, {})"
    programs = kernel.helpers.link(count).format(m, n, kernel.device)
    kernel.grid = f"lambda meta: ({programs},{f' {splits}' * (splits > 1)})"
    order = (
        "# Tiles go down bands of rows, so that neighbours share operands in the cache.",
        "band = tile // (BAND * tiles_n) * BAND",
        "band_rows = tl.minimum(tiles_m - band, BAND)",
        "tile_m = band + tile % (BAND * tiles_n) % band_rows",
        "tile_n = tile % (BAND * tiles_n) // band_rows",
    )
    if plan.persistent:
        kernel.write("tl.assume(K > 0)  # Else the flattened loop gets a second copy of the epilogue.")
        with kernel.block(
            "for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True)"
        ):
            kernel.write(*order)
            yield
    else:
        kernel.write("tile = tl.program_id(0)", *order)
        yield


def _descriptor(kernel: Kernel, side: str, operand: Node, size: str, stride: str, stride_k: str) -> None:
    shape, pitch = ([size, "K"], stride) if not _is_transposed(operand) else (["K", size], stride_k)
    block = ", ".join(f"BLOCK_{name}" for name in shape)
    arguments = (f"{side}_ptr", f"[{', '.join(shape)}]", f"[{pitch}, 1]", f"[{block}]")
    kernel.call(f"{side}_tiles = tl.make_tensor_descriptor", *arguments)


def _main_loop(kernel: Kernel, gemm: Gemm, plan: Plan, context: Context) -> None:
    x, w = gemm.linear.args[:2]
    first, last = ("first", "last") if gemm.linear.splits > 1 else ("0", "K")
    loop = f"for k in range({first}, {last}, BLOCK_K)"

    def through_pointers() -> None:
        kernel.write(
            "lhs_ptrs = lhs_ptr + ms.to(tl.int64)[:, None] * stride_m",
            "rhs_ptrs = rhs_ptr + ns.to(tl.int64)[None, :] * stride_n",
        )
        with kernel.block(loop):
            kernel.write("ks = k + tl.arange(0, BLOCK_K)")
            for side, place, mask in (
                ("lhs", "ks.to(tl.int64)[None, :] * stride_lk", "(ms < M)[:, None] & (ks < K)[None, :]"),
                ("rhs", "ks.to(tl.int64)[:, None] * stride_rk", "(ks < K)[:, None] & (ns < N)[None, :]"),
            ):
                kernel.call(f"{side} = tl.load", f"{side}_ptrs + {place}", f"mask={mask}", "other=0.0")
            kernel.accumulate("lhs, rhs", x.dtype, context.precision)

    kernel.write("acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)")
    if not plan.descriptors:
        through_pointers()
        return
    with kernel.block("if DESCRIPTORS"), kernel.block(loop):
        kernel.write(
            "lhs = lhs_tiles.load"
            + ("([k, tile_m * BLOCK_M]).T" if _is_transposed(x) else "([tile_m * BLOCK_M, k])"),
            "rhs = rhs_tiles.load"
            + ("([k, tile_n * BLOCK_N])" if _is_transposed(w) else "([tile_n * BLOCK_N, k]).T"),
        )
        kernel.accumulate("lhs, rhs", x.dtype, context.precision)
    with kernel.block("else"):
        through_pointers()


def _epilogue(tile: Tile, gemm: Gemm) -> None:
    kernel = tile.kernel
    kernel.write(f"row, col = {kernel.widened('ms')}[:, None], {kernel.widened('ns')}[None, :]")
    kernel.write("row_mask, col_mask = row < M, col < N")
    if gemm.linear.splits > 1:
        tile.bind(axes_of(gemm.position)[:1], "share")
    tile.store(gemm, [tile.bind(gemm.rows, "row", "row_mask"), tile.bind(gemm.windows, "col", "col_mask")])


def _grouped_epilogue(tile: Tile, gemm: Gemm) -> None:
    """Only folds see the groups as a dimension.

    Were loaded values to meet the accumulator in three dimensions, Triton would move it out of the layout
    that the matrix units left it in, through shared memory.
    """
    kernel = tile.kernel
    assert gemm.group
    groups, size = kernel.size(extent(gemm.windows)), kernel.size(gemm.group)
    kernel.write(
        f"row = {kernel.widened('ms')}[:, None]",
        f"group, member = {kernel.widened('slots')}[None, :] // SLOTS, slots[None, :] % SLOTS",
        f"row_mask, group_mask, member_mask = row < M, group < {groups}, member < {size}",
    )
    levels = [tile.bind(gemm.rows, "row", "row_mask"), tile.bind(gemm.windows, "group", "group_mask")]
    members = [tile.bind(axes, "member", "member_mask") for axes in gemm.members]
    stores_groups = axes_of(gemm.position) == gemm.rows + gemm.windows
    folds = [fold for fold in gemm.term.terms if isinstance(fold, Fold) and not fold.is_unrolled]
    by_group: dict[object, str] = {}
    for fold in folds:
        grouped = kernel.helpers.link("_grouped({}, SLOTS)").format(tile.masked(fold, "member_mask"))
        by_group[fold] = tile.folded(fold, kernel.let("grouped", grouped), 2)
        if not stores_groups or any(fold in other.args[0].terms for other in folds):
            spread = kernel.helpers.link("_spread({}, SLOTS)").format(by_group[fold])
            kernel.known[fold] = kernel.let(by_group[fold] + "s", spread)
    if not stores_groups:
        tile.store(gemm, [*levels, members[-1]])
        return
    kernel.known = ChainMap(by_group)
    first = f"{kernel.widened('tile_n')} * (BLOCK_N // SLOTS)"
    row = kernel.let("out_row", "row[:, :, None]")
    col = kernel.let("out_col", f"{first} + tl.arange(0, BLOCK_N // SLOTS)[None, :, None]")
    masks = kernel.let("out_row_mask", f"{row} < M"), kernel.let("out_col_mask", f"{col} < {groups}")
    tile.store(gemm, [tile.bind(gemm.rows, row, masks[0]), tile.bind(gemm.windows, col, masks[1])])


def _configs(gemm: Gemm, context: Context) -> tuple[Config, ...]:
    m, n, k = (size.hint for size in gemm.linear.sizes)
    sizes = {"m": m, "n": n, "k": -(-k // gemm.linear.splits)}
    dtype = gemm.linear.args[0].dtype
    priors: Sequence[Config] = context.knowledge.priors(
        context.device, context.triton_version, "gemm", sizes, dtype
    )
    # A tile holds whole groups. Where their size is a setting, it leaves room for other values.
    least = (
        1
        if not gemm.group
        else WIDEST_GROUP
        if gemm.group.symbols
        else 1 << (gemm.group.hint - 1).bit_length()
    )
    fitting = [prior for prior in priors if int(prior.tiles["n"] or 0) >= least]
    fitting = fitting or [replace(priors[0], tiles=priors[0].tiles | {"n": least})]
    return tuple(
        replace(prior, tiles={TILES[role]: prior.tiles[role] for role in TILES}) for prior in fitting
    )


def _is_transposed(operand: Node) -> bool:
    """Whether K is expected to be its slow dimension in memory."""
    return isinstance(operand, Permute) and operand.order == (1, 0)
