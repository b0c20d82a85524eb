"""A convolution's operands as its main loop wants them, and the kernel that lays them out at each call.

The image is channels-last, with its padding written out, so that a patch is a few unmasked runs of memory.
The filters are one matrix for each output phase. One row of the product is a cell: a few neighbours along
the last dimension, which share a patch, and each have their own columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xeforge.codegen.kernel import Dense, Kernel
from xeforge.facts import Config
from xeforge.graph.frames import MOST_CHANNELS, Frame
from xeforge.graph.nodes import Conv, Node
from xeforge.graph.sizes import ONE, ZERO, Scope, Shape, Size, atom, product
from xeforge.proposal import Context

DEEPEST_TILE = 64  # rows of the filters are padded to it, so that their loads need no mask
WIDEST_TILE = 128
LARGEST_CELL = 4
FEW_CHANNELS = 64  # with no more input channels, gathering patches costs more than multiplying them
FILTER_BLOCK = 1024  # divides the size of any packed filters
PADDED_CHANNELS = "max(({c} + 7) // 8 * 8 * min({c} // 5, 1), 4)"  # 4, or a multiple of 8


@dataclass(frozen=True)
class Layout:
    conv: Conv
    cell: Size
    depth: Size  # a group's input channels, padded
    outputs: Size  # a group's output channels
    width: Size  # those in one tile
    tiles: Size  # of output channels, in a group
    taps: Shape  # of a patch; some phases have one fewer
    lengths: Shape  # of the padded image
    pitch: Size  # of the filters' rows
    image: Node
    filters: Node
    advance: Size | None  # pixels from one cell's patch to the next, if descriptors are to load them

    @property
    def phases(self) -> Shape:
        return self.conv.stride if self.conv.transposed else (ONE,) * len(self.taps)

    @property
    def cells(self) -> Shape:
        return (*(ONE,) * (len(self.taps) - 1), self.cell)

    @property
    def patch(self) -> Size:
        """Its elements, in the phase that has most."""
        return product(self.taps) * self.depth

    def taps_in(self, kernel: Kernel, dim: int, phase: str) -> str:
        """Those of one phase."""
        if self.phases[dim] == ONE:
            return kernel.size(self.taps[dim])
        size, cell, stride = self.conv.args[1].shape[2 + dim], self.cells[dim], self.phases[dim]
        reach = kernel.scope.derive(
            f"{self.conv.axes[dim]}_reach", "{k} + {c} + {s} - 2", k=size, c=cell, s=stride
        )
        return kernel.let(
            f"taps_{self.conv.axes[dim]}", f"({kernel.size(reach)} - {phase}) // {atom(kernel.size(stride))}"
        )


def lay_out(conv: Conv, frames: Sequence[Frame], scope: Scope, described: bool) -> Layout:
    """One layout for all the kernels that compute the convolution."""
    x, w = conv.args[:2]
    inputs, outputs = (
        scope.derive("group_channels", "{c} // {g}", c=n.shape[1], g=conv.groups) for n in (x, conv)
    )
    depth = scope.derive("padded_channels", PADDED_CHANNELS, c=inputs)
    cell, width = _cell(conv, frames, inputs, outputs), tile_width(outputs, MOST_CHANNELS, scope)
    if any(frame.across for frame in frames):
        cell = (
            cell
            if cell == ONE
            else scope.derive("cell", f"min({{c}}, {MOST_CHANNELS} // {{w}})", c=cell, w=width)
        )
    else:
        width = tile_width(outputs, min(width.hint, WIDEST_TILE // cell.hint), scope)
    for frame in frames:
        if (axis := frame.neighbours) and axis not in frame.rows and cell != ONE:
            cell = scope.derive("cell", "min({c}, {n} & -{n})", c=cell, n=axis.size)

    advance = _advance(conv, cell, depth, scope) if described and all(f.is_sweep for f in frames) else None
    taps, lengths = [], []
    for dim, (stride, padding, dilation) in enumerate(
        zip(conv.stride, conv.padding, conv.dilation, strict=True)
    ):
        last = dim == len(conv.stride) - 1
        sizes = {"o": conv.shape[2 + dim], "k": w.shape[2 + dim], "c": cell if last else ONE}
        sizes |= {"s": stride, "p": padding, "d": dilation}
        if conv.transposed:
            count, length = "({k} + ({c} - 1) - 1) // {s} + 1", "({o} + ({c} - 1) + {p} - 1) // {s} + {t}"
        else:
            count = "{k} + ({c} - 1) * {s}"
            length = "(({o} + ({c} - 1)) // {c} * {c} - 1) * {s} + ({k} - 1) * {d} + 1"
        taps.append(scope.derive(f"{conv.axes[dim]}_taps", count, **sizes))
        # An even length keeps runs of four channels aligned in pairs.
        unit = advance if advance and advance.hint > 2 else Size(2)
        length = f"({length} + ({{u}} - 1)) // {{u}} * {{u}}" if last else length
        lengths.append(scope.derive(f"padded_{conv.axes[dim]}", length, t=taps[-1], u=unit, **sizes))
    tiles = scope.derive("channel_tiles", "({n} - 1) // {w} + 1", n=outputs, w=width)
    rounded = f"({{n}} + {DEEPEST_TILE - 1}) // {DEEPEST_TILE} * {DEEPEST_TILE}"
    pitch = scope.derive("pitch", rounded, n=product(taps) * depth)
    phases = product(conv.stride) if conv.transposed else ONE
    image = Node(shape=(x.shape[0] * conv.groups, *lengths, depth), dtype=x.dtype)
    filters = Node(shape=(phases, conv.groups * tiles, cell * width, pitch), dtype=x.dtype)
    return Layout(
        conv, cell, depth, outputs, width, tiles, tuple(taps), tuple(lengths), pitch, image, filters, advance
    )


def _advance(conv: Conv, cell: Size, depth: Size, scope: Scope) -> Size | None:
    """With unit strides, the patches of all cells are the overlapping rows of one matrix."""
    if conv.transposed:
        wanted, taps = {conv.stride[-1]: cell}, ONE
    else:
        wanted = dict.fromkeys((*conv.stride, conv.dilation[-1]), ONE)
        taps = scope.derive("width_taps", "{k} + ({c} - 1)", k=conv.args[1].shape[-1], c=cell)
    advance = ONE if conv.transposed else cell
    aligned = [size * depth for size in (advance, taps)]  # to 16 bytes
    if any(a.hint != b.hint for a, b in wanted.items()) or any(size.hint % 8 for size in aligned):
        return None
    for size, value in wanted.items():
        if size != value:
            scope.require(f"{scope.code(size)} == {scope.code(value)}")
    for size in aligned:
        scope.require(f"{scope.code(size)} % 8 == 0")
    return advance


def tile_width(channels: Size, most: int, scope: Scope) -> Size:
    if most <= 16:
        return Size(most)
    return scope.derive("tile_channels", f"min(triton.next_power_of_2(max({{n}}, 16)), {most})", n=channels)


def _cell(conv: Conv, frames: Sequence[Frame], inputs: Size, outputs: Size) -> Size:
    if conv.dilation[-1] != ONE or not all(frame.neighbours for frame in frames):
        return ONE
    stride, cell = conv.stride[-1].hint, 1
    if inputs.hint <= FEW_CHANNELS and (conv.transposed or stride == 1):
        cell = max(WIDEST_TILE >> (outputs.hint - 1).bit_length(), 1)
    # A transposed convolution's phases meet in registers, and so are stored side by side.
    return Size(min(max(cell, stride & -stride if conv.transposed else 1), LARGEST_CELL))


def write_packing(kernel: Kernel, layout: Layout, context: Context) -> None:
    scope, (x, w) = kernel.scope, layout.conv.args[:2]
    kernel.pointers |= {"lhs_ptr": Dense(x), "rhs_ptr": Dense(w)}
    width = scope.derive("pack_channels", "min(triton.next_power_of_2({n}), 64)", n=layout.depth)
    across = scope.derive("pack_tiles", "({n} - 1) // {w} + 1", n=layout.depth, w=width)
    first = scope.derive("filter_programs", f"{{n}} // {FILTER_BLOCK}", n=layout.filters.size)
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
    *taps, channel = kernel.digits(k, [*divisors, size(layout.depth)], (*_along("tap", conv), "channel"))
    output = kernel.let("output", kernel.number([tile, lane], ["", size(layout.width)]))
    used = " * ".join([*counts, size(layout.depth)])
    tests = [f"({k} < {used})", f"({channel} < {size(inputs)})", f"({output} < {size(layout.outputs)})"]
    places = []
    for dim, place in enumerate(taps):
        stride, cell = size(conv.stride[dim]), layout.cells[dim]
        if conv.transposed:
            place = f"({counts[dim]} - 1 - {place}) * {stride} + {phases[dim]}"
        if cell != ONE:
            place += f" - ({size(cell)} - 1 - {member})" if conv.transposed else f" - {member} * {stride}"
        places.append(kernel.let(f"place_{conv.axes[dim]}", place))
        tests += [f"({places[-1]} >= 0) & ({places[-1]} < {size(w.shape[2 + dim])})"] * (cell != ONE)
    pair = [(channel, size(inputs)), (output, size(layout.outputs))][:: 1 if conv.transposed else -1]
    matrix = kernel.let("pair", kernel.number([group, *(at for at, _ in pair)], ["", *(n for _, n in pair)]))
    offset = kernel.let("offset", kernel.number([matrix, *places], ["", *map(size, w.shape[2:])]))
    arguments = [f"rhs_ptr + {offset}", f"mask={kernel.every(kernel.names.new('mask'), tests)}", "other=0.0"]
    weights = kernel.let_call("weights", "tl.load(", arguments, ")")
    kernel.call("tl.store", f"{kernel.pointer(layout.filters)} + {slot}", weights)
