"""A convolution's operands as its main loop wants them.

The image is channels-last, with its padding written out, so that a patch is a few unmasked runs of memory.
Where that would gain too little, patches are read from the input as it lies.

The filters are one matrix for each output phase. One row of the product is a cell: a few neighbours along
the last dimension, which share a patch, and each have their own columns. Under a pool, a cell may also
take neighbours along the other dimensions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.codegen.kernel import Kernel
from xeforge.facts import item_bytes
from xeforge.graph.frames import MOST_CHANNELS, Frame
from xeforge.graph.nodes import Conv, Node
from xeforge.graph.sizes import ONE, Scope, Shape, Size, atom, product
from xeforge.graph.terms import axes_of
from xeforge.proposal import Context

DEEPEST_TILE = 64  # rows of the filters are padded to it, so that their loads need no mask
WIDEST_TILE = 128
LARGEST_CELL = 4
FEW_CHANNELS = 64  # with no more input channels, gathering patches costs more than multiplying them
PICTURE_CHANNELS = 3  # patches of so few are short runs, which only the first cache serves well
SHORTEST_RUN = 4  # elements that one load of a patch is worth making for
PADDED_CHANNELS = "max(({c} + 7) // 8 * 8 * min({c} // 5, 1), 4)"  # 4, or a multiple of 8


@dataclass(frozen=True)
class Layout:
    conv: Conv
    cells: Shape  # a cell's length along each dimension
    depth: Size  # a group's input channels, padded if the image is packed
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
    def is_packed(self) -> bool:
        """Otherwise the image is the input itself: channels first, and no padding."""
        return self.image is not self.conv.args[0]

    @property
    def phases(self) -> Shape:
        return self.conv.stride if self.conv.transposed else (ONE,) * len(self.taps)

    @property
    def cell(self) -> Size:
        return product(self.cells)

    @property
    def is_block(self) -> bool:
        """Whether a cell spans several dimensions."""
        return product(self.cells[:-1]) != ONE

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


def is_tuned(conv: Conv, context: Context) -> bool:
    """Whether it runs on NVIDIA's 16-bit matrix units. What suits those spills on Intel's."""
    return context.device.vendor == "cuda" and item_bytes(conv.dtype) == 2


def lay_out(conv: Conv, frames: Sequence[Frame], scope: Scope, tuned: bool, described: bool) -> Layout:
    """One layout for all the kernels that compute the convolution."""
    x = conv.args[0]
    inputs, outputs = (
        scope.derive("group_channels", "{c} // {g}", c=n.shape[1], g=conv.groups) for n in (x, conv)
    )
    depth = scope.derive("padded_channels", PADDED_CHANNELS, c=inputs)
    cell, width = _cell_and_width(conv, frames, _cell(conv, frames, inputs, outputs, tuned), outputs, scope)
    cells = (*(ONE,) * (len(conv.stride) - 1), cell)
    if tuned and len(frames) == 1 and inputs.hint <= FEW_CHANNELS:
        cells = _block(conv, frames[0], cells, width, scope)

    is_packed = not (tuned and _lies_well(conv, frames, cell, inputs))
    described &= tuned and is_packed and all(frame.is_sweep for frame in frames)
    advance = _advance(conv, cell, depth, scope) if described else None
    taps, lengths = _taps_and_lengths(conv, cells, advance, scope)
    image = Node(shape=(x.shape[0] * conv.groups, *lengths, depth), dtype=x.dtype)
    if not is_packed:  # Taps of zero fill a line's last run.
        taps = (*taps[:-1], scope.derive("run_taps", f"{{n}} + -{{n}} % {SHORTEST_RUN}", n=taps[-1]))
        image, lengths, depth = x, x.shape[2:], inputs

    tiles = scope.derive("channel_tiles", "({n} - 1) // {w} + 1", n=outputs, w=width)
    rounded = f"({{n}} + {DEEPEST_TILE - 1}) // {DEEPEST_TILE} * {DEEPEST_TILE}"
    pitch = scope.derive("pitch", rounded, n=product(taps) * depth)
    phases = product(conv.stride) if conv.transposed else ONE
    filters = Node(shape=(phases, conv.groups * tiles, product(cells) * width, pitch), dtype=x.dtype)
    return Layout(conv, cells, depth, outputs, width, tiles, taps, lengths, pitch, image, filters, advance)


def _cell_and_width(
    conv: Conv, frames: Sequence[Frame], cell: Size, outputs: Size, scope: Scope
) -> tuple[Size, Size]:
    """A tile's columns are so many neighbours along the last dimension, each with so many channels."""
    width = tile_width(outputs, MOST_CHANNELS, scope)
    if not any(frame.across for frame in frames):
        width = tile_width(outputs, min(width.hint, WIDEST_TILE // cell.hint), scope)
    elif cell != ONE:
        cell = scope.derive("cell", f"min({{c}}, {MOST_CHANNELS} // {{w}})", c=cell, w=width)
    for frame in frames:
        if (axis := frame.neighbours) and axis not in frame.rows and cell != ONE:
            cell = scope.derive("cell", "min({c}, {n} & -{n})", c=cell, n=axis.size)
    return cell, width


def _taps_and_lengths(conv: Conv, cells: Shape, advance: Size | None, scope: Scope) -> tuple[Shape, Shape]:
    """Of a patch, and of the padded image."""
    taps, lengths = [], []
    for dim, axis in enumerate(conv.axes):
        sizes = {"o": conv.shape[2 + dim], "k": conv.args[1].shape[2 + dim], "c": cells[dim]}
        sizes |= {"s": conv.stride[dim], "p": conv.padding[dim], "d": conv.dilation[dim]}
        if conv.transposed:
            count, length = "({k} + ({c} - 1) - 1) // {s} + 1", "({o} + ({c} - 1) + {p} - 1) // {s} + {t}"
        else:
            count = "{k} + ({c} - 1) * {s}"
            length = "(({o} + ({c} - 1)) // {c} * {c} - 1) * {s} + ({k} - 1) * {d} + 1"
        taps.append(scope.derive(f"{axis}_taps", count, **sizes))
        # An even length keeps runs of four channels aligned in pairs.
        unit = advance if advance and advance.hint > 2 else Size(2)
        length = f"({length} + ({{u}} - 1)) // {{u}} * {{u}}" if dim == len(cells) - 1 else length
        lengths.append(scope.derive(f"padded_{axis}", length, t=taps[-1], u=unit, **sizes))
    return tuple(taps), tuple(lengths)


def _lies_well(conv: Conv, frames: Sequence[Frame], cell: Size, inputs: Size) -> bool:
    """Whether each line of a patch is an aligned run of the input, and packing would save little."""
    is_padded = any(size.hint for size in conv.padding) or any(frame.is_padded for frame in frames)
    if conv.transposed or is_padded or conv.dilation[-1].hint > 1:
        return False
    is_aligned = not any(n.hint % SHORTEST_RUN for n in (conv.stride[-1] * cell, conv.args[0].shape[-1]))
    if cell == ONE:  # The stride is long, so patches hardly overlap.
        return is_aligned and 2 * conv.args[1].shape[-1].hint > SHORTEST_RUN
    return is_aligned and inputs.hint <= PICTURE_CHANNELS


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


def _cell(conv: Conv, frames: Sequence[Frame], inputs: Size, outputs: Size, tuned: bool) -> Size:
    if conv.dilation[-1] != ONE or not all(frame.neighbours for frame in frames):
        return ONE
    stride, cell = conv.stride[-1].hint, 1
    if inputs.hint <= FEW_CHANNELS and (conv.transposed or stride == 1):
        cell = max(WIDEST_TILE >> (outputs.hint - 1).bit_length(), 1)
        if tuned and inputs.hint <= PICTURE_CHANNELS and not conv.transposed and cell > 2:
            cell //= 2  # A program can hold the filters of a narrow tile.
    # A transposed convolution's phases meet in registers, and so are stored side by side.
    return Size(min(max(cell, stride & -stride if conv.transposed else 1), LARGEST_CELL))


def _block(conv: Conv, frame: Frame, cells: Shape, width: Size, scope: Scope) -> Shape:
    """Pairs of a pool's members along the other dimensions join the cell, while the tile has room."""
    grown = list(cells)
    pool = next((axes_of(fold.over) for fold in frame.looped if frame.neighbours in axes_of(fold.over)), ())
    for dim in reversed(range(len(cells) - 1)):
        axis = frame.members(dim)
        overlap = conv.dilation[dim] == ONE and conv.stride[dim].hint <= 1 + conv.transposed
        if axis and axis in pool and overlap and axis.size.hint % 2 == 0:
            widest = WIDEST_TILE * conv.stride[dim].hint  # Two phases waste less of a patch that they share.
            room = scope.derive("room", f"{widest} // {{n}}", n=product(grown) * width)
            if room.hint > 1:
                grown[dim] = scope.derive("cell", "max(min(2 - {n} % 2, {room}), 1)", n=axis.size, room=room)
    return tuple(grown)
