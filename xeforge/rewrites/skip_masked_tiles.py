"""Narrows a loop to the tiles that a causal or window mask leaves anything of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study
from xeforge.rewrites.each_product import rewrite_products
from xeforge.source import syntax
from xeforge.source.definitions import Definitions
from xeforge.source.edges import WIDEST_WINDOW, Edge, TileLoop, tile_loops
from xeforge.source.edits import Edits
from xeforge.source.idle_rounds import idle_edges
from xeforge.source.launch_edits import insert_above
from xeforge.source.ordering import Conditions, never_negative
from xeforge.source.symbolic import ONE, Poly, ProgramId, Result, Symbol, apply
from xeforge.source.tiles import sweeps_of

Edges = Mapping[Conditions, Sequence[Edge]]


def skip_masked_tiles(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_products(source, context, _skip)
    reason = (
        f"Leave out the rounds of {kernels} whose tile is masked in every lane, since they change nothing."
    )
    return Proposal(result, reason) if kernels else None


def _skip(study: Study) -> Edits | None:
    for tiles in tile_loops(study.file, study.flow):
        if (idle := idle_edges(tiles)) and (edits := _Narrowing(study, tiles, idle).edits()):
            return edits
    return None


class _Narrowing:
    def __init__(self, study: Study, tiles: TileLoop, idle: Edges) -> None:
        self.study, self.tiles, self.idle, self._edits = study, tiles, idle, Edits(study.file)
        self.tl = self._edits.spell("triton.language")
        # Variables that grow by the same step in every round, such as pointers.
        self.counting = [
            name for name, each in tiles.loop.carried.items() if tiles.loop.counter.atom in each.current.atoms
        ]

    def edits(self) -> Edits | None:
        definitions, node = Definitions(self.study.file), self.tiles.node
        names = [*self.counting, syntax.code(node.target)]
        bindings = [each for name in names for each in self.study.file.writes(name, node)]
        reads = (read for binding in bindings for read in definitions.reads(binding))
        if not all(node in self.study.file.ancestors(read) for read in reads):
            return None
        stop, first = self.study.fresh_name("visible_end"), self.study.fresh_name("visible_start")
        ending, starting = self._ending(stop), self._starting(first)
        if not ending + starting:
            return None
        comment = "# Other tiles are masked in every lane."
        insert_above(self._edits, node, "\n".join([comment, *starting, *ending]))
        self._edits.replace(
            node.iter, self.tiles.between(first if starting else None, stop if ending else None)
        )
        return self._edits

    def _ending(self, name: str) -> list[str]:
        tiles, limits = self.tiles, []
        for given, edges in self.idle.items():
            for edge in (each for each in edges if each.closes):
                limit = last_visible(tiles, edge)
                # A bound that already follows the program is the author's own, however it is spelt.
                is_news = _moving(limit) - _moving(tiles.stop)
                if is_news and (text := tiles.spell(last_visible(tiles, self._capped(edge)), self.tl)):
                    limits.append((given, text))
        return tiles.narrowed(name, syntax.canonical(tiles.stop_node), f"{self.tl}.minimum", limits)

    def _capped(self, edge: Edge) -> Edge:
        """A window of 2**31 - 1 means no window, and must not overflow."""
        tiles = self.tiles
        width = edge.most.keeping(lambda term: isinstance(term.atom, Symbol) and term.atom not in tiles.sizes)
        if not width.atom or tiles.first or not never_negative(edge.most - width, tiles.sizes):
            return self._halved(edge)
        whole = tiles.stop if edge.pace == tiles.step else tiles.stop * edge.pace
        return replace(edge, most=edge.most - width + apply("minimum", width, whole))

    def _halved(self, edge: Edge) -> Edge:
        """Beside lengths of unknown sign, a window gets half the range of 32 bits, and they the rest."""
        terms = edge.most.summands()
        if any(self._is_window(-each) for each in terms):
            return edge  # two offsets, of any size, whose difference counts
        capped = {each.atom: apply("minimum", each, WIDEST_WINDOW) for each in terms if self._is_window(each)}
        return replace(edge, most=edge.most.substitute(capped))

    def _is_window(self, term: Poly) -> bool:
        """A parameter that is neither a tile nor the length of anything."""
        extents = (sweep.extent for access in self.tiles.flow.accesses for sweep in sweeps_of(access))
        lengths = self.tiles.sizes.union(self.tiles.stop.atoms, (each.atom for each in extents if each.atom))
        return isinstance(term.atom, Symbol) and term.atom not in lengths

    def _starting(self, name: str) -> list[str]:
        tiles, limits = self.tiles, []
        for given, edges in self.idle.items() if not tiles.first else ():
            for edge in (each for each in edges if not each.closes):
                # Taking a window from a negative position would wrap round.
                position = (edge.pace - edge.most).keeping(lambda term: not self._is_window(-term))
                is_safe = never_negative(position, tiles.sizes)
                limit = first_visible(tiles, edge if is_safe else self._halved(edge))
                if limit and _moving(limit) and (text := tiles.spell(limit, self.tl)):
                    limits.append((given, text))
        if not limits or not (step := tiles.spell(tiles.step, self.tl)):
            return []
        step = syntax.code(syntax.operand(syntax.expression(step)))
        if tiles.step == ONE:
            rounds, aligned = name, []
        elif self.counting:
            rounds = self.study.fresh_name("skipped")
            aligned = [f"{rounds} = {name} // {step}", f"{name} = {rounds} * {step}"]
        else:
            rounds, aligned = "", [f"{name} = {name} // {step} * {step}"]
        if (catching_up := self._catching_up(rounds)) is None:
            return []
        return [*tiles.narrowed(name, "0", f"{self.tl}.maximum", limits), *aligned, *catching_up]

    def _catching_up(self, rounds: str) -> list[str] | None:
        """Moves each counting variable on by the rounds left out. None unless it is a plain `+=`."""
        file, tiles, lines = self.study.file, self.tiles, []
        pointers = {Symbol(access.pointer or "") for access in tiles.flow.accesses}
        for name in self.counting:
            writes, initial = file.writes(name, tiles.node), tiles.loop.carried[name].initial
            bump, line = file.parent(writes[0]), file.statement_of(writes[0])
            is_plain = len(writes) == 1 and file.parent(line) is tiles.node.body
            if (
                not (is_plain and isinstance(bump, cst.AugAssign))
                or syntax.names_read(bump.value) & tiles.written
            ):
                return None
            count = (
                f"{self.tl}.cast({rounds}, {self.tl}.int64)"
                if initial.wide or initial.atoms & pointers
                else rounds
            )
            moved = syntax.expression(f"{count} * {syntax.code(syntax.operand(bump.value))}")
            lines.append(syntax.code(bump.with_changes(value=moved)))
        return lines


def last_visible(tiles: TileLoop, edge: Edge) -> Poly:
    """From this value of the loop's variable on, a closing edge has masked everything."""
    return tiles.first + (
        edge.most if edge.pace == tiles.step else apply("cdiv", edge.most, edge.pace) * tiles.step
    )


def first_visible(tiles: TileLoop, edge: Edge) -> Poly | None:
    """Rounds that start a whole step or more before this are masked by an opening edge."""
    reach = edge.pace - edge.most
    if edge.pace == tiles.step:
        return reach
    return apply("//", reach, edge.pace) if tiles.step == ONE else None


def _moving(value: Poly) -> set[object]:
    """What makes it differ from program to program."""
    return {atom for atom in value.all_atoms if isinstance(atom, ProgramId | Result)}
