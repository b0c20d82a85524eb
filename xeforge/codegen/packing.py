"""Kernel code that gives a convolution's operands their layout, anew at each call."""

from dataclasses import replace

from xeforge.codegen.kernel import Dense, Kernel
from xeforge.codegen.layout import Layout
from xeforge.facts import Config
from xeforge.graph.nodes import Conv
from xeforge.graph.sizes import ONE, ZERO, Size, product
from xeforge.proposal import Context

FILTER_BLOCK = 1024  # divides the size of any packed filters


def write_packing(kernel: Kernel, layout: Layout, context: Context) -> None:
    scope, (x, w) = kernel.scope, layout.conv.args[:2]
    first = scope.derive("filter_programs", f"{{n}} // {FILTER_BLOCK}", n=layout.filters.size)
    if not layout.is_packed:
        kernel.pointers["rhs_ptr"], kernel.grid = Dense(w), f"({scope.code(first)},)"
        kernel.write("tile = tl.program_id(0)")
        _pack_filters(kernel, layout)
        kernel.space, kernel.elsewhere = (Config({}, 8),), Config({}, 8)
        return
    kernel.pointers |= {"lhs_ptr": Dense(x), "rhs_ptr": Dense(w)}
    width = scope.derive("pack_channels", "min(triton.next_power_of_2({n}), 64)", n=layout.depth)
    across = scope.derive("pack_tiles", "({n} - 1) // {w} + 1", n=layout.depth, w=width)
    kernel.write(f"ROWS: tl.constexpr = BLOCK // {kernel.size(width)}", "tile = tl.program_id(0)")
    with kernel.block(f"if tile < {kernel.size(first)}"):
        _pack_filters(kernel, layout)
    with kernel.block("else"):
        _pack_image(kernel, layout, kernel.let("program", f"tile - {kernel.size(first)}"), width, across)
    plane = scope.define("packed_plane", scope.code(product(layout.lengths) * width))
    tiles = f'-(-{plane} // meta["BLOCK"])'
    kernel.grid = (
        f"lambda meta: ({scope.code(first)} + {scope.code(layout.image.shape[0] * across)} * {tiles},)"
    )
    priors = context.knowledge.priors(
        context.device, context.triton_version, "elementwise", {"elements": layout.image.size.hint}, x.dtype
    )
    kernel.space = (replace(priors[0], tiles={"BLOCK": 2 * max(int(priors[0].tiles["block"] or 0), 512)}),)
    kernel.elsewhere = Config({"BLOCK": 4096})


def _pack_image(kernel: Kernel, layout: Layout, program: str, width: Size, across: Size) -> None:
    conv, size = layout.conv, kernel.size
    x, plane = conv.args[0], product(layout.lengths)
    inputs = kernel.scope.derive("group_channels", "{c} // {g}", c=x.shape[1], g=conv.groups)
    tiles = kernel.let("tiles", f"tl.cdiv({size(plane)}, ROWS)")
    image, tile, channel_tile = kernel.digits(
        program, ["", tiles, size(across)], ("image", "tile_m", "tile_n")
    )
    kernel.write(
        f"col = {channel_tile} * {size(width)} + {kernel.widened(f'tl.arange(0, {size(width)})')}[:, None]",
        f"row = {kernel.widened(tile)} * ROWS + tl.arange(0, ROWS)[None, :]",
    )
    fronts = conv.padding
    if conv.transposed:
        fronts = tuple(
            kernel.scope.derive(f"{axis}_front", "{t} - 1", t=taps)
            for axis, taps in zip(conv.axes, layout.taps, strict=True)
        )
    padded = kernel.digits("row", [size(length) for length in layout.lengths], _along("padded_at", conv))
    places = [
        at if front == ZERO else kernel.let(stem, f"{at} - {size(front)}")
        for at, front, stem in zip(padded, fronts, _along("at", conv), strict=True)
    ]
    tests = [f"({at} < {size(length)})" for at, length in zip(places, x.shape[2:], strict=True)]
    tests += [f"({at} >= 0)" for at, front in zip(places, fronts, strict=True) if front != ZERO]
    kernel.write(f"index = {kernel.number(places, [size(length) for length in x.shape[2:]])}")
    kernel.every("row_mask", tests)
    same = [f"{size(a)} == {size(b)}" for a, b in zip(layout.lengths[1:], x.shape[3:], strict=True) if a != b]
    if all(front == ZERO for front in fronts):
        with kernel.block(f"if {' and '.join(same) or True}"):
            kernel.write(
                f"index, row_mask = row, row < {size(product(x.shape[2:]))}  # So that loads are wide."
            )
    start = kernel.let("start", f"{image}.to(tl.int64)")
    source = kernel.let("source", f"lhs_ptr + {start} * {size(inputs)} * {size(product(x.shape[2:]))}")
    address = f"{source} + (col * {size(product(x.shape[2:]))} + index)"
    values = kernel.let_call(
        "values", "tl.load(", [address, f"mask=(col < {size(inputs)}) & row_mask", "other=0.0"], ")"
    )
    target = kernel.let("target", f"{kernel.pointer(layout.image)} + {start} * {size(plane * layout.depth)}")
    mask = f"mask=(col < {size(layout.depth)}) & (row < {size(plane)})"
    kernel.call("tl.store", f"{target} + (row * {size(layout.depth)} + col)", values, mask)


def _along(stem: str, conv: Conv) -> list[str]:
    return [f"{stem}_{axis}" for axis in conv.axes]


def _pack_filters(kernel: Kernel, layout: Layout) -> None:
    conv, size = layout.conv, kernel.size
    w = conv.args[1]
    inputs = kernel.scope.derive("group_channels", "{c} // {g}", c=conv.args[0].shape[1], g=conv.groups)
    slot = kernel.let("slot", f"{kernel.widened('tile')} * {FILTER_BLOCK} + tl.arange(0, {FILTER_BLOCK})")
    sizes = (*layout.phases, conv.groups, layout.tiles, layout.cell, layout.width, layout.pitch)
    stems = (*_along("phase", conv), "group", "channel_tile", "member", "lane", "k")
    *phases, group, tile, member, lane, k = kernel.digits(slot, [size(each) for each in sizes], stems)
    counts = [layout.taps_in(kernel, dim, phase) for dim, phase in enumerate(phases)]
    divisors = [
        n if phase == ONE else f"tl.maximum({n}, 1)" for n, phase in zip(counts, layout.phases, strict=True)
    ]
    if not layout.is_packed:
        channel, *taps = kernel.digits(k, ["", *divisors], ("channel", *_along("tap", conv)))
    else:
        *taps, channel = kernel.digits(k, [*divisors, size(layout.depth)], (*_along("tap", conv), "channel"))
    output = kernel.let("output", kernel.number([tile, lane], ["", size(layout.width)]))
    used = " * ".join([*counts, size(layout.depth)])
    tests = [f"({k} < {used})", f"({channel} < {size(inputs)})", f"({output} < {size(layout.outputs)})"]
    places = []
    members = [member] * len(taps)
    if layout.is_block:
        members = kernel.digits(member, [*map(size, layout.cells)], _along("member", conv))
    for dim, (place, member) in enumerate(zip(taps, members, strict=True)):
        stride, cell = size(conv.stride[dim]), layout.cells[dim]
        if conv.transposed:
            place = f"({counts[dim]} - 1 - {place}) * {stride} + {phases[dim]}"
        if cell != ONE:
            place += f" - ({size(cell)} - 1 - {member})" if conv.transposed else f" - {member} * {stride}"
        places.append(kernel.let(f"place_{conv.axes[dim]}", place))
        if cell != ONE or (dim == len(taps) - 1 and not layout.is_packed):
            tests.append(f"({places[-1]} >= 0) & ({places[-1]} < {size(w.shape[2 + dim])})")
    pair = [(channel, size(inputs)), (output, size(layout.outputs))][:: 1 if conv.transposed else -1]
    matrix = kernel.let("pair", kernel.number([group, *(at for at, _ in pair)], ["", *(n for _, n in pair)]))
    offset = kernel.let("offset", kernel.number([matrix, *places], ["", *map(size, w.shape[2:])]))
    arguments = [f"rhs_ptr + {offset}", f"mask={kernel.every(kernel.names.new('mask'), tests)}", "other=0.0"]
    weights = kernel.let_call("weights", "tl.load(", arguments, ")")
    kernel.call("tl.store", f"{kernel.pointer(layout.filters)} + {slot}", weights)
