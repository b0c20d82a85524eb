"""One round of the online softmax: a tile of keys, their scores, and the update of the running results."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from xeforge.codegen.attention.heads import Part, normalise, store_part
from xeforge.codegen.kernel import Kernel
from xeforge.codegen.tile import Tile
from xeforge.graph.attention.logits import times
from xeforge.graph.attention.nodes import Slot
from xeforge.graph.attention.segment import Attend
from xeforge.graph.nodes import Scalar, literal
from xeforge.graph.terms import Term

LOWEST = "-3.4028234663852886e38"  # finite, so that a row with no key yet never computes inf - inf


@dataclass(frozen=True)
class Stepper:
    tile: Tile
    segment: Attend
    key_parts: list[Part]
    value_parts: list[Part]
    is_described: bool  # tensors go through descriptors where their layout allows
    heads: Mapping[str, list[str]] | None  # each one's index of the head, if the host makes its descriptors
    precision: str  # of float32 products

    @property
    def kernel(self) -> Kernel:
        return self.tile.kernel

    @property
    def is_by_row(self) -> bool:
        return self.segment.root.walk.kind == "rows"

    def begin(self) -> None:
        kernel = self.kernel
        tensors = (("k", "HEAD", self.key_parts), ("v", self.value_head, self.value_parts))
        if self.is_described:
            with kernel.block("if DESCRIPTORS") if self.heads is None else nullcontext():
                self._describe("q", "queries", "BLOCK_M", "HEAD", self.key_parts)
                for name, head, parts in tensors:
                    self._describe(name, "keys", "BLOCK_N", head, parts)
                self._describe("out", "queries", "BLOCK_M", self.value_head, self.value_parts)
        for part in self.key_parts:
            address = f"q_ptr + row.to(tl.int64) * q_row + {part.dims}.to(tl.int64) * q_col"
            with self._unless_described(self._fetch("q", "first", "BLOCK_M", part)):
                kernel.call(f"q{part.suffix} = tl.load", address, f"mask=row_mask & {part.mask}", "other=0.0")
            self._upcast(f"q{part.suffix}", 0)
        kernel.write("columns = tl.arange(0, BLOCK_N)")
        for name, _, parts in tensors:
            for part in parts:
                offsets = (
                    f"columns.to(tl.int64)[:, None] * {name}_row + {part.dims}.to(tl.int64) * {name}_col"
                )
                kernel.write(f"{name}{part.suffix}_ptrs = {name}_ptr + {offsets}")
        kernel.write(
            f"peak = tl.full([BLOCK_M], {LOWEST}, tl.float32)",
            "total = tl.zeros([BLOCK_M], tl.float32)",
            *(
                f"acc{part.suffix} = tl.zeros([BLOCK_M, {part.width}], tl.float32)"
                for part in self.value_parts
            ),
        )

    @property
    def value_head(self) -> str:
        return "HEAD" if self.value_parts is self.key_parts else "VALUE_HEAD"

    def score(self, logits: Term | None = None, is_whole: bool = False) -> str | None:
        """Begin a round, for the keys from `start`. Gives the factor that the scores still lack, if any.

        `logits` replaces the unmasked ones. `is_whole` says that all of these keys exist.
        """
        kernel, node = self.kernel, self.segment.root
        kernel.offer("col", "start + columns[None, :]")
        kernel.offer("col_mask", "col < keys")
        self.tile.bind(self.segment.columns, "col", None if is_whole else "col_mask")
        is_sifted = self.is_by_row and not logits
        kernel.offer("present", "tl.trans(listed)" if is_sifted else "(start + columns < keys)[:, None]")
        for place, part in enumerate(self.key_parts):
            self._load("k", part, is_whole)
            self._multiply(part, adds=place > 0)
        if node.scale and not logits:
            return kernel.parameter("log2_scale", _float(times(node.scale, literal(math.log2(math.e)))))
        term = logits or self.segment.unmasked
        kernel.known.update({each: "scores" for each in term.terms if isinstance(each.node, Slot)})
        kernel.write(f"scores = {self.tile.value(term)}")
        return None

    def keep_only(self, tests: Sequence[str]) -> None:
        if tests:
            allowed = self.kernel.every("allowed", tests) if tests[1:] else tests[0]
            self.kernel.write(f'scores = tl.where({allowed}, scores, float("-inf"))')

    def update(self, factor: str | None, is_whole: bool = False) -> None:
        """End a round."""
        exp, scaled = ("tl.exp2", f" * {factor}") if factor else ("tl.exp", "")
        self.kernel.write(
            f"new_peak = tl.maximum(peak, tl.max(scores, 1){scaled})",
            f"weights = {exp}(scores{scaled} - new_peak[:, None])",
            f"decay = {exp}(peak - new_peak)",
            "peak, total = new_peak, total * decay + tl.sum(weights, 1)",
        )
        for part in self.value_parts:
            self._load("v", part, is_whole)
            self._accumulate(part)

    def finish(self) -> None:
        normalise(self.kernel, self.segment.root, self.value_parts)
        for part in self.value_parts:
            out, head = f"out{part.suffix}", self.heads["out"] if self.heads else []
            tile = f"{out}.reshape({'1, ' * len(head)}BLOCK_M, {part.width})" if head else out
            with self._unless_described(
                f"{out}_tiles.store([{', '.join([*head, 'first', part.first])}], {tile})"
            ):
                store_part(self.kernel, part)

    def _multiply(self, part: Part, adds: bool) -> None:
        q, k = f"q{part.suffix}", f"k{part.suffix}"
        if self.is_by_row:
            product = f"tl.sum({q}.to(tl.float32) * {k}.to(tl.float32), 1)[None, :]"
            self.kernel.write(f"scores {'+=' if adds else '='} {product}")
        else:
            self.kernel.write(f"scores = tl.dot({q}, {k}.T{', scores' * adds}{self._precision(0)})")

    def _accumulate(self, part: Part) -> None:
        v, acc = f"v{part.suffix}", f"acc{part.suffix}"
        if self.is_by_row:
            product = f"tl.sum(tl.reshape(weights, [BLOCK_N, 1]) * {v}.to(tl.float32), 0)[None, :]"
            self.kernel.write(f"{acc} = {acc} * decay[:, None] + {product}")
        else:
            operands = f"weights.to({v}.dtype), {v}, {acc} * decay[:, None]"
            self.kernel.write(f"{acc} = tl.dot({operands}{self._precision(2)})")

    def _load(self, name: str, part: Part, is_whole: bool) -> None:
        tile = f"{name}{part.suffix}"
        with self._unless_described(self._fetch(name, "start", "BLOCK_N", part)):
            address = f"{tile}_ptrs + tl.cast(start, tl.int64) * {name}_row"
            mask = part.mask[1:-1] if is_whole else f"present & {part.mask}"
            self.kernel.call(f"{tile} = tl.load", address, f"mask={mask}", "other=0.0")
        self._upcast(tile, "qkv".index(name))

    def _describe(self, name: str, length: str, block: str, head: str, parts: list[Part]) -> None:
        for part in parts:
            tiles = f"{name}{part.suffix}_tiles"
            if self.heads is None:
                shapes = f"[{length}, {head}]", f"[{name}_row, 1]", f"[{block}, {part.width}]"
                self.kernel.call(f"{tiles} = tl.make_tensor_descriptor", f"{name}_ptr", *shapes)
            else:
                rule = f'_tiles_of("{name}_ptr", "{block}", "{part.width}")'
                self.kernel.heuristics[tiles] = self.kernel.helpers.link(rule)

    def _fetch(self, name: str, first: str, block: str, part: Part) -> str:
        tile, head = f"{name}{part.suffix}", self.heads[name] if self.heads else []
        load = f"{tile} = {tile}_tiles.load([{', '.join([*head, first, part.first])}])"
        return load + f".reshape({block}, {part.width})" * bool(head)

    def _unless_described(self, access: str) -> AbstractContextManager[None]:
        """Write the access through a descriptor, if there may be one, and open the other branch."""
        if not self.is_described:
            return nullcontext()
        with self.kernel.block("if DESCRIPTORS"):
            self.kernel.write(access)
        return self.kernel.block("else")

    def _upcast(self, name: str, operand: int) -> None:
        if self.segment.root.args[operand].dtype == "bfloat16":
            with self.kernel.block(f"if {self.kernel.interpreted()}"):
                self.kernel.write(f"{name} = {name}.to(tl.float32)  # The interpreter has no bfloat16.")

    def _precision(self, operand: int) -> str:
        return f', input_precision="{self.precision}"' * (self.segment.root.args[operand].dtype == "float32")


def _float(scalar: Scalar) -> str:
    return f"float({scalar.code})" if scalar.code else repr(scalar.hint)
