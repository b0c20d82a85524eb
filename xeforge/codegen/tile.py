"""Terms to Triton, on a tile whose dimensions the kernel has tied to their axes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from xeforge.codegen.helpers import COARSE, COMPARE, FOLD, JOIN, LOGIC, POINTWISE
from xeforge.codegen.kernel import Kernel, number
from xeforge.facts import item_bytes
from xeforge.graph.nodes import Map, Scalar, Window, literal_value
from xeforge.graph.segments import IDENTITY, Segment
from xeforge.graph.sizes import ONE, ZERO, Size, atom, product
from xeforge.graph.terms import (
    Apply,
    Axis,
    Bounded,
    Digit,
    Fold,
    Index,
    Load,
    Position,
    Product,
    Slide,
    Term,
    axes_of,
    extent,
    flatten,
)


@dataclass(frozen=True)
class Level:
    """A variable that counts through some axes, the last fastest."""

    axes: tuple[Axis, ...]
    index: str
    mask: str | None = None


class Tile:
    def __init__(self, kernel: Kernel, coarse: bool) -> None:
        """`coarse` says that only 16-bit values come of it, so that cheaper functions serve."""
        self.kernel, self.coarse = kernel, coarse
        self._levels: dict[Axis, Level] = {}
        self._stepped: set[Axis] = set()  # by unrolled loops

    def bind(self, axes: Sequence[Axis], index: str, mask: str | None = None) -> Level:
        level = Level(tuple(axes), index, mask)
        self._levels.update(dict.fromkeys(axes, level))
        return level

    def value(self, term: Term) -> str:
        """As a float32."""
        code = self._own(term)
        if term.node.dtype == "bool":
            return self.kernel.let("number", f"tl.where({code}, 1.0, 0.0)")
        return self.kernel.let("number", f"tl.cast({code}, tl.float32)") if _is_whole(term) else code

    def truth(self, term: Term, wanted: bool = True) -> str:
        """Whether it is other than zero; or, if that is not wanted, whether it is zero."""
        if (constant := literal_value(term.node)) is not None:
            return str(bool(constant) == wanted)
        code = self._own(term)
        if term.node.dtype != "bool":
            return f"{code} {'!=' if wanted else '=='} {'0' if _is_whole(term) else '0.0'}"
        if code in ("True", "False"):
            return str((code == "True") == wanted)
        return code if wanted else f"~{code}"

    def _whole(self, term: Term) -> str:
        if isinstance(term.node, Scalar):
            return atom(self.kernel.whole(term.node))
        code = self._own(term)
        return self.kernel.let("number", f"tl.where({code}, 1, 0)") if term.node.dtype == "bool" else code

    def _own(self, term: Term) -> str:
        """As a boolean, an integer or a float32, whichever its node is."""
        if term not in self.kernel.known:
            self.kernel.known[term] = self._compute(term)
        return self.kernel.known[term]

    def folded(self, fold: Fold, value: str, axis: int) -> str:
        return self.kernel.let(_stem(fold), self.kernel.helpers.link(FOLD[fold.op]).format(value, axis))

    def joined(self, fold: Fold, left: str, right: str) -> str:
        return self.kernel.helpers.link(JOIN[fold.op]).format(left, right)

    def masked(self, fold: Fold, mask: str) -> str:
        """What the fold runs over, with padding that changes nothing."""
        return f"tl.where({mask}, {self.value(fold.args[0])}, {number(IDENTITY[fold.op])})"

    def store(self, segment: Segment, levels: Sequence[Level]) -> None:
        value = self._own(segment.term)
        # A level without axes has one valid lane, and still gives the pointer its shape.
        offsets = [self.offset(segment.position), *(level.index for level in levels if not level.axes)]
        address = " + ".join([self.kernel.pointer(segment.root), *filter(None, offsets)])
        self.kernel.call(
            "tl.store", address, value, f"mask={self._all(level.mask for level in levels if level.mask)}"
        )

    def _compute(self, term: Term) -> str:
        kernel, node = self.kernel, term.node
        if isinstance(node, Scalar):
            return atom(kernel.scalar(node))
        if isinstance(term, Load):
            return self._load(term)
        if isinstance(term, Position):
            return kernel.let("position", self.offset(term.index) or "tl.cast(0, tl.int32)")
        if isinstance(term, Product):
            return kernel.let("linear", " + ".join(["acc", *map(self.value, term.args)]))
        if isinstance(term, Fold):
            return self._unrolled(term)
        if isinstance(term, Bounded):
            assert isinstance(node, Window) and node.fill is not None and isinstance(term.index[0], Slide)
            inside = self._inside(term.index[0])
            return kernel.let(
                "padded", f"tl.where({inside}, {self.value(term.args[0])}, {number(node.fill)})"
            )
        assert isinstance(node, Map)
        if node.dtype == "bool":
            return kernel.let(_stem(term), self._test(node.op, term.args))
        match node.op, term.args:
            case "tanh", (Apply(node=Map(op="softplus"), args=(x,)),):
                return kernel.let("tanh", self._function("tanh_softplus", node).format(self.value(x)))
            case "div", (x, divisor) if self.coarse and item_bytes(node.dtype) == 2 and is_moderate(divisor):
                return kernel.let(_stem(term), f"{self.value(x)} * (1.0 / {self.value(divisor)})")
        operand = self._whole if _is_whole(term) else self.value
        args = [
            self.truth(a) if (node.op, n) == ("where", 0) else operand(a) for n, a in enumerate(term.args)
        ]
        if node.op == "copy":
            return args[0]
        if node.op == "mul" and _is_whole(term):
            args[0] = f"tl.cast({args[0]}, tl.int64)"
        return kernel.let(_stem(term), self._function(node.op, node).format(*args))

    def _function(self, op: str, node: Map) -> str:
        is_coarse = self.coarse and op in COARSE and (item_bytes(node.dtype) == 2 or not node.label)
        return self.kernel.helpers.link((COARSE if is_coarse else POINTWISE)[op])

    def _test(self, op: str, args: Sequence[Term]) -> str:
        if op in COMPARE:
            if op in ("eq", "ne") and literal_value(args[1].node) == 0:
                return self.truth(args[0], op == "ne")
            tensors = [arg for arg in args if not isinstance(arg.node, Scalar)]
            operand = self.value if any("float" in arg.node.dtype for arg in tensors) else self._whole
            return f" {COMPARE[op]} ".join(map(operand, args))
        if op in ("copy", "not"):
            return self.truth(args[0], op == "copy")
        match op, [self.truth(arg) for arg in args]:
            case ("where", [test, "True", "False"]) | ("and", ["True", test]) | ("or", ["False", test]):
                return test
            case "where", tests:
                return POINTWISE[op].format(*tests)
            case _, tests:
                return f" {LOGIC[op]} ".join(map(atom, tests))
        raise AssertionError

    def _load(self, load: Load) -> str:
        kernel = self.kernel
        address = " + ".join(filter(None, [kernel.pointer(load.node), self.offset(load.index)]))
        masks = list(self._masks(load.index))
        other = "other=0.0" if "float" in load.node.dtype else "other=0"
        arguments = [address, f"mask={self._all(masks)}", other] if masks else [address]
        closings = {"float32": ")", "int64": ")", "bool": ") != 0"}
        closing = closings.get(load.node.dtype, f").to(tl.{'int64' if _is_whole(load) else 'float32'})")
        return kernel.let_call(kernel.buffers[load.node], "tl.load(", arguments, closing)

    def _all(self, masks: Iterable[str]) -> str:
        return self.kernel.let("mask", " & ".join(sorted(set(masks))))

    def _unrolled(self, fold: Fold) -> str:
        kernel = self.kernel
        total = kernel.names.new(_stem(fold))
        kernel.write(f"{total} = {number(IDENTITY[fold.op])}")
        with ExitStack() as loops:
            for axis in axes_of(fold.over):
                step = kernel.names.new("step")
                loops.enter_context(kernel.block(f"for {step} in tl.static_range({kernel.size(axis.size)})"))
                self.bind([axis], step)
                self._stepped.add(axis)
            kernel.write(f"{total} = {self.joined(fold, total, self.value(fold.args[0]))}")
        return total

    def _masks(self, index: Index) -> Iterator[str]:
        for item in flatten(index):
            if isinstance(item, Axis):
                yield from filter(None, [self._levels[item].mask])
            elif isinstance(item, Digit):
                yield from self._masks(item.flat)
            else:
                yield from self._masks(item.outer + item.inner)
                if item.window.fill is not None:
                    yield self._inside(item)

    def _inside(self, slide: Slide) -> str:
        position = self._position(slide)
        test = f"{position} < {self.kernel.size(slide.size)}"
        test = test if slide.window.padding == ZERO else f"({position} >= 0) & ({test})"
        # Triton 3.9's interpreter cannot join a scalar comparison to a tile's mask.
        is_scalar = self._stepped.issuperset(axes_of((slide,)))
        return self.kernel.let("inside", f"tl.where({test}, True, False)" if is_scalar else test)

    def _position(self, slide: Slide) -> str:
        window = slide.window
        parts = (
            self._scaled(self.offset(slide.outer), window.step),
            self._scaled(self.offset(slide.inner), window.dilation),
            self.kernel.size(window.start) if window.start != ZERO else "",
        )
        padding = f" - {self.kernel.size(window.padding)}" if window.padding != ZERO else ""
        return self.kernel.let("position", (" + ".join(filter(None, parts)) or "0") + padding)

    def _scaled(self, code: str, size: Size) -> str:
        return f"{atom(code)} * {self.kernel.size(size)}" if code and size != ONE else code

    def offset(self, index: Index) -> str:
        """The flat position; empty for zero."""
        offset = ""
        for code, size in self._runs(flatten(index)):
            offset = " + ".join(filter(None, [self._scaled(offset, size), code]))
        return offset

    def _runs(self, index: Index) -> Iterator[tuple[str, Size]]:
        """Neighbouring axes of one level are counted together, which saves divisions."""
        while index:
            item, taken = index[0], 1
            if isinstance(item, Slide):
                code = self._position(item)
            elif isinstance(item, Digit):
                code = self._digits(self.offset(item.flat) or "0", item.shape, item.dim, item.dim + 1)
            else:
                level = self._levels[item]
                first = level.axes.index(item)
                while taken < len(index) and level.axes[first + taken : first + taken + 1] == (index[taken],):
                    taken += 1
                code = self._digits(level.index, [axis.size for axis in level.axes], first, first + taken)
            yield code, extent(index[:taken])
            index = index[taken:]

    def _digits(self, code: str, sizes: Sequence[Size], first: int, last: int) -> str:
        code = atom(code)
        if sizes[last:]:
            code += f" // {atom(self.kernel.size(product(sizes[last:])))}"
        if first:
            code += f" % {atom(self.kernel.size(product(sizes[first:last])))}"
        return self.kernel.let("at", code)


def _is_whole(term: Term) -> bool:
    return "int" in term.node.dtype


def is_moderate(term: Term) -> bool:
    """Whether it is a scalar of a size whose reciprocal loses nothing."""
    return isinstance(term.node, Scalar) and 1e-30 < abs(term.node.hint) < 1e30


def _stem(term: Term) -> str:
    if isinstance(term, Fold):
        return {"sum": "total", "max": "largest", "min": "least"}.get(term.op, term.op)
    assert isinstance(term.node, Map)
    stem = term.node.label or term.node.op
    return {"and": "both", "or": "either", "not": "opposite"}.get(stem, stem)
