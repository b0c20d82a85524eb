"""How a convolution's product is laid on a tile."""

from collections.abc import Mapping
from dataclasses import dataclass

from xeforge.codegen.cells import Cells
from xeforge.codegen.layout import Layout, is_tuned
from xeforge.codegen.patch_configs import MATRIX_ROWS, configure
from xeforge.graph.frames import Frame
from xeforge.graph.segments import Planes
from xeforge.graph.sizes import Scope, Size, product
from xeforge.graph.terms import Axis
from xeforge.proposal import Context

ROW_GAP = 8  # between the rows of a product that one lane holds
QUAD, QUAD_COLUMNS = 4, 8  # so many lanes share a row of a product, and take so many columns at a time
TALLEST_STACK = 4


@dataclass(frozen=True)
class PatchTiles:
    is_flipped: bool  # positions are the product's columns, along which folds are cheap
    run: Size | None  # a cell's members take turns after so many channels; otherwise after all of them
    stacks: Mapping[Axis, Size]  # how many of a pool's members along each axis are rows of one product
    holds_filters: bool  # a program may load the first HOLD of K once, for all of its tiles


def choose_tiles(segment: Planes, walked: Cells, context: Context) -> PatchTiles:
    """It sets the kernel's configs too."""
    kernel, layout, frame = walked.kernel, walked.layout, segment.frame
    pooled = {term for fold in frame.looped for term in fold.terms}
    folds_every_position = frame.across and (not frame.looped or pooled.intersection(frame.across))
    folds_columns = folds_every_position or layout.is_block
    is_flipped = (layout.cell * layout.width).hint >= MATRIX_ROWS and not folds_columns
    tuned = is_tuned(layout.conv, context)
    stacks = _stacks(frame, layout, kernel.scope) if is_flipped and tuned else {}
    run = _run(frame, layout, is_flipped, kernel.scope) if tuned and not layout.advance else None
    configure(segment, walked, product(stacks.values()).hint, context)
    return PatchTiles(is_flipped, run, stacks, "HOLD" in kernel.elsewhere.tiles)


def _run(frame: Frame, layout: Layout, is_flipped: bool, scope: Scope) -> Size | None:
    """In other orders a warp's lanes would alternate between dimensions, which Triton 3.6 folds wrongly."""
    if is_flipped and layout.cell.hint == 2:
        return Size(ROW_GAP)  # One lane has both members, and stores them together.
    if frame.across and not frame.looped and layout.cell.hint == QUAD:
        # One lane has all the channels of a position, and folds them alone.
        return scope.derive("channel_run", f"{QUAD_COLUMNS} // {{c}}", c=layout.cell)
    return None


def _stacks(frame: Frame, layout: Layout, scope: Scope) -> dict[Axis, Size]:
    """Pairs along each axis. All of a product's rows must be of one phase."""
    stacks: dict[Axis, Size] = {}
    for dim in reversed(range(len(layout.taps))):
        axis, cell, phases = frame.members(dim), layout.cells[dim], layout.phases[dim]
        if axis and phases.hint == 1 and product(stacks.values()).hint < TALLEST_STACK:
            pair = "2 - min({n} % (2 * {c}) + ({s} - 1), 1)"
            if (count := scope.derive("stacked", pair, n=axis.size, c=cell, s=phases)).hint > 1:
                stacks[axis] = count
    return stacks
