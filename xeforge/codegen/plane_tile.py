"""Terms to Triton, on a tile of one image: its channels by some of its positions."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from xeforge.codegen.convolution import Convolution
from xeforge.codegen.helpers import FOLD
from xeforge.codegen.kernel import Kernel, number
from xeforge.codegen.tile import Tile, is_moderate
from xeforge.graph.frames import Frame
from xeforge.graph.nodes import Map
from xeforge.graph.segments import IDENTITY
from xeforge.graph.sizes import ONE, Size, atom
from xeforge.graph.terms import (
    Apply,
    Axis,
    Constant,
    Fold,
    Index,
    Load,
    Pixel,
    Term,
    axes_of,
    extent,
    flatten,
)


class PlaneTile(Tile):
    def __init__(self, kernel: Kernel, coarse: bool, frame: Frame, width: Size, is_nvidia: bool) -> None:
        super().__init__(kernel, coarse)
        self.frame, self.width = frame, width
        self.convolution: Convolution | None = None
        self.lanes = "BLOCK_M"
        self.is_nvidia = is_nvidia

    def reduced(self, op: str, value: str, axis: int) -> str:
        if op in ("max", "min"):
            template = "_peak({}, {}, {})" if op == "max" else "_trough({}, {}, {})"
            return self.kernel.helpers.link(template).format(value, axis, self.kernel.interpreted())
        return self.kernel.helpers.link(FOLD[op]).format(value, axis)

    def offset(self, index: Index) -> str:
        """The image's start is one 64-bit number, which leaves 32 bits for each lane."""
        index, batch = flatten(index), self.frame.batch
        within = index[len(batch) :]
        if not (batch and within and index[: len(batch)] == batch):
            return super().offset(index)
        start = self.kernel.number([super().offset(batch), "0"], ["", self.kernel.size(extent(within))])
        return f"{start} + {atom(super().offset(within) or '0')}"

    def _compute(self, term: Term) -> str:
        kernel = self.kernel
        if isinstance(term, Pixel):
            assert self.convolution
            if Pixel not in kernel.known:
                kernel.known[Pixel] = self.convolution.write()
            return kernel.known[Pixel]
        source, scale, shift = self._multiply_add(term, self._steady(self.frame.batch))
        if source not in (term, *term.args):
            code = self.value(source) + f" * {scale}" * bool(scale) + f" + {shift}" * bool(shift)
            return kernel.let(term.node.label or "scaled", code)
        if not isinstance(term, Fold):
            return super()._compute(term)
        if term in self.frame.across:
            return kernel.let(f"channel_{term.op}", self.reduced(term.op, self.masked(term, "col_mask"), 0))
        if term in self.frame.along:
            return self._along(term)
        # Its uses differ only in the name of their channel axis, so one loop serves them all.
        if term.node not in kernel.known:
            kernel.known[term.node] = self._looped(term)
        return kernel.known[term.node]

    def _along(self, fold: Fold) -> str:
        assert self.convolution
        kernel, line = self.kernel, self.kernel.constant(self.convolution.cells.line)
        self.bind(axes_of(fold.over), f"row % {atom(kernel.size(extent(fold.over)))}", "row_mask")
        lines = kernel.helpers.link("_grouped({}, {})").format(self.masked(fold, "row_mask"), line)
        folded = kernel.let("lines", self.reduced(fold.op, lines, 2))
        return kernel.let(f"line_{fold.op}", kernel.helpers.link("_spread({}, {})").format(folded, line))

    def _looped(self, fold: Fold) -> str:
        kernel, frame = self.kernel, self.frame
        channels = {*frame.kept, *(axis for other in frame.across for axis in axes_of(other.over))}
        height = kernel.size(self.width) if not frame.across or channels & set(axes_of(fold.index)) else 1
        running = kernel.names.new("running")
        kernel.write(
            f"{running} = tl.full([{height}, {self.lanes}], {number(IDENTITY[fold.op])}, tl.float32)"
        )
        axes, convolution = axes_of(fold.over), self.convolution
        with ExitStack() as loops:
            # A product gets one loop, since only the innermost has its loads pipelined.
            for together in [axes] if convolution else [(axis,) for axis in axes]:
                loops.enter_context(self._loop(together))
            value = self.value(fold.args[0])
            if convolution and not convolution.tiles.stacks.keys().isdisjoint(axes):
                value = self._folded_within(fold, "_stacked({}, {})", value, convolution.stack, 1)
            if convolution and frame.neighbours in axes and convolution.layout.cell != ONE:
                value = self._folded_within(fold, "_grouped({}, {})", value, convolution.layout.cell, 2)
            kernel.write(f"{running} = {self.joined(fold, running, value)}")
        return running

    @contextmanager
    def _loop(self, axes: tuple[Axis, ...]) -> Iterator[None]:
        kernel, size = self.kernel, self.kernel.size
        steps = {axis: self.convolution.step(axis) if self.convolution else ONE for axis in axes}
        counts = [size(kernel.scope.derive("steps", "{n} // {s}", n=a.size, s=s)) for a, s in steps.items()]
        with kernel.block(f"for {(turn := kernel.names.new('turn'))} in range({' * '.join(counts)})"):
            for axis, at in zip(axes, kernel.digits(turn, counts), strict=True):
                self.bind([axis], kernel.let("step", kernel.number([at, "0"], ["", size(steps[axis])])))
            yield

    def _folded_within(self, fold: Fold, view: str, value: str, members: Size, axis: int) -> str:
        """Over members that lie side by side in the tile."""
        kernel = self.kernel
        grouped = kernel.helpers.link(view).format(value, kernel.constant(members))
        folded = kernel.let("members", self.reduced(fold.op, grouped, axis))
        return kernel.let("folded", f"tl.reshape({folded}, [{folded}.shape[0], {folded}.shape[{3 - axis}]])")

    @property
    def _has_registers(self) -> bool:
        """For terms of the channels. There are none to spare where a lane holds many channels."""
        return self.is_nvidia and (self.convolution is None or self.convolution.tiles.is_flipped)

    def _steady(self, batch: tuple[Axis, ...]) -> set[Term]:
        """The terms that depend on the channel and these axes alone."""
        frame = self.frame
        fixed = {*batch, *frame.kept, *(axis for fold in frame.across for axis in axes_of(fold.over))}
        steady: set[Term] = set()
        for term in frame.term.terms:
            is_simple = isinstance(term, Load | Constant | Apply) and fixed.issuperset(axes_of(term.index))
            if is_simple and steady.issuperset(term.args):
                steady.add(term)
        return steady

    def hoist(self, batch: tuple[Axis, ...]) -> None:
        """Compute the steady terms now, so that no tile waits for their loads."""
        if not (self.convolution and self._has_registers):
            return
        steady = self._steady(batch)
        for term in self.frame.term.terms:
            if term not in steady:
                for arg in filter(steady.__contains__, term.args):
                    if "float" in arg.node.dtype and not isinstance(arg, Constant):
                        self.value(arg)
                self._multiply_add(term, steady)

    def _multiply_add(self, term: Term, steady: set[Term]) -> tuple[Term, str, str]:
        """The term as `source * scale + shift`, with steady factors. One that does nothing is empty."""
        step = _affine_step(term, steady) if self.coarse and self._has_registers else None
        if step is None:
            return term, "", ""
        op, source, operand = step
        let, value = self.kernel.let, self.value(operand)
        source, scale, shift = self._multiply_add(source, steady)
        if op == "add":
            return source, scale, let("shift", f"{shift} + {value}") if shift else value
        if op == "sub":
            return source, scale, let("shift", f"{shift} - {value}" if shift else f"-{value}")
        value = let("scale", f"1.0 / {value}") if op == "div" else value
        scale = let("scale", f"{scale} * {value}") if scale else value
        return source, scale, shift and let("shift", f"{shift} * {value}")


def _affine_step(term: Term, steady: set[Term]) -> tuple[str, Term, Term] | None:
    """Its operation, its varying argument and its steady one, if it only scales or shifts the former."""
    match term:
        case Apply(node=Map(op="add" | "sub" | "mul" | "div" as op), args=(source, operand)):
            if op in ("add", "mul") and source in steady:
                source, operand = operand, source
            is_steady = is_moderate(operand) if op == "div" else operand in steady
            if is_steady and source not in steady and "float" in term.node.dtype:
                return op, source, operand
    return None
