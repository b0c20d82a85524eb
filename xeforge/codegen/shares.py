"""How the tiles of a batch of images are shared among programs. Each program keeps to its channels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xeforge.codegen.kernel import Kernel, number
from xeforge.codegen.plane_tile import PlaneTile
from xeforge.graph.segments import IDENTITY, Planes
from xeforge.graph.sizes import ONE, Size, atom
from xeforge.graph.terms import extent

NEVER_NEGATIVE = "tl.assume(tile >= 0)  # So divisions and addresses take fewer steps."

Place = tuple[str, str, str | None]  # an image, a tile of it, and a phase unless the tile's number has it


@dataclass
class Share:
    """One tile; or every so many of one image, to gather partial results; or every so many of the batch."""

    kernel: Kernel
    segment: Planes
    cells: Size  # in one phase of an image
    phases: Size
    groups: Size
    channel_tiles: Size  # in a group
    running: dict[str, str] = field(default_factory=dict)  # the variable of each partial result
    _count: str = ""
    _image: str = ""
    _part: str = ""

    @property
    def _roams(self) -> bool:
        return "PER_CORE" in self.kernel.elsewhere.tiles

    def start(self) -> tuple[str, str]:
        """Set the grid, and give the program's group and its tile of channels."""
        kernel, code, size = self.kernel, self.kernel.scope.code, self.kernel.size
        kinds, partials = self.groups * self.channel_tiles, self.segment.partials
        in_turn = f" * {size(self.phases)}" * (self.phases != ONE and not self._roams)
        self._count = kernel.let("tiles", f"tl.cdiv({size(self.cells)}, BLOCK_M){in_turn}")
        images = extent(self.segment.frame.batch)
        if partials:
            parts, programs = size(partials[0].shape[2]), code(images * kinds * partials[0].shape[2])
        else:
            parts = self._count
            programs = f'{code(images * kinds * self.phases)} * -(-{code(self.cells)} // meta["BLOCK_M"])'
        if self._roams:
            template = kernel.helpers.link('_limit_programs(meta["PER_CORE"], {}, {}, {})')
            programs = template.format(kernel.device, code(self.phases * kinds), programs)
        kernel.grid = "lambda meta: " * (not partials) + f"({programs},)"
        kernel.write("index = tl.program_id(0)")
        sizes = [size(self.phases) if self._roams else parts, size(self.groups), size(self.channel_tiles)]
        stems = ("first_tile", "phases") if self._roams else ("image", "part")
        self._image, self._part, group, tile = kernel.digits(
            "index", ["", *sizes], (*stems, "group", "tile_n")
        )
        return group, tile

    @contextmanager
    def tiles(self, tile: PlaneTile) -> Iterator[Place]:
        if self._roams:
            yield from self._over_batch(tile)
            return
        image = self._enter_image(tile, f"{self._image}.to(tl.int64)")
        if self.segment.partials:
            yield from self._over_image(tile, image)
        else:
            yield image, self._part, None

    def _enter_image(self, tile: PlaneTile, code: str) -> str:
        image, batch = self.kernel.let("sample", code), self.segment.frame.batch
        tile.bind(batch, image)
        tile.hoist(batch)
        return image

    def _over_batch(self, tile: PlaneTile) -> Iterator[Place]:
        """In one flat loop, the next tile loads during this one's epilogue. PER_CORE is 0 for no loop."""
        kernel, first, kinds = self.kernel, self._image, self.phases * self.groups * self.channel_tiles
        tile.hoist(())
        whole = f"{kernel.size(extent(self.segment.frame.batch))} * {self._count}"
        each = "tl.num_programs(0)" + f" // {atom(kernel.size(kinds))}" * (kinds != ONE)
        end = kernel.let("end", f"{whole} if PER_CORE else {first} + 1")
        step = kernel.let("step", f"{each} if PER_CORE else 1")
        steps = f"tl.range({first}, {end}, {step}, disable_licm=True, flatten=PER_CORE > 0)"
        with kernel.block(f"for tile in {steps}"):
            kernel.write(NEVER_NEGATIVE)
            image, part = kernel.digits("tile", ["", self._count], ("image", "part"))
            phase = self._part if self.phases != ONE else None
            yield self._enter_image(tile, f"tl.cast({image}, tl.int64)"), part, phase

    def _over_image(self, tile: PlaneTile, image: str) -> Iterator[Place]:
        kernel, frame, partials = self.kernel, self.segment.frame, self.segment.partials
        _, channels, shares = map(kernel.size, partials[0].shape)
        folded = bool(frame.across and not frame.kept)
        self.running = {partial.op: kernel.names.new(f"running_{partial.op}") for partial in partials}
        for op, name in self.running.items():
            shape = "[]" if op == "count" else f"[{1 if folded else kernel.size(tile.width)}, 1]"
            kernel.write(f"{name} = tl.full({shape}, {number(IDENTITY.get(op, 0.0))}, tl.float32)")
        # Addresses that were hoisted out of this loop would crowd the accumulator out of the registers.
        options = "disable_licm=True" + ", flatten=FLAT > 0" * ("FLAT" in kernel.elsewhere.tiles)
        with kernel.block(f"for tile in tl.range({self._part}, {self._count}, {shares}, {options})"):
            kernel.write(*[NEVER_NEGATIVE] * tile.is_nvidia)
            yield image, "tile", None
        place = kernel.let("place", f"({image} * {channels} + col) * {shares} + {self._part}")
        mask = "col < 1" if folded else "col_mask"
        for each in partials:
            kernel.call(
                "tl.store", f"{kernel.pointer(each)} + {place}", self.running[each.op], f"mask={mask}"
            )
