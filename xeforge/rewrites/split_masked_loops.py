"""Gives the tiles that need no mask a loop of their own, before those on the diagonal or at a ragged end."""

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study
from xeforge.rewrites.each_product import rewrite_products
from xeforge.source.edges import TileLoop, tile_loops
from xeforge.source.edits import Edits
from xeforge.source.idle_rounds import Folding
from xeforge.source.loop_splitting import Split
from xeforge.source.ordering import Conditions
from xeforge.source.symbolic import Symbol, of


def split_masked_loops(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_products(source, context, _split)
    reason = f"Run the tiles of {kernels} that lie wholly inside the mask in a loop that does no masking."
    return Proposal(result, reason) if kernels else None


def _split(study: Study) -> Edits | None:
    loops = list(tile_loops(study.file, study.flow))
    for tiles in loops:
        is_remainder = any(other.stop == tiles.first for other in loops if other is not tiles)
        if tiles.gates and not is_remainder:
            split = Split(tiles)
            if split.spares_a_select and _pays(study, split) and (edits := split.edits()):
                return edits
    return None


def _pays(study: Study, split: Split) -> bool:
    """Whether, with the constexprs of some launch, the first loop can have rounds and no window to mask."""
    launches = [launch.scalars for launch in study.launches] or [{}]
    for scalars in launches:
        constants = {name: each for name, each in scalars.items() if name in study.kernel.constexprs}
        values = (study.flow.constants | constants).items()  # type: ignore[operator]
        fold = Folding.given({Symbol(name): of(int(each)) for name, each in values if isinstance(each, int)})
        closing = [edge for given, edges in split.edges.items() if _may_apply(given, fold) for edge in edges]
        margins = [fold(split.reach(edge) - edge.pace).constant for edge in closing]
        if (
            closing
            and all(each is None or each >= 0 for each in margins)
            and not _has_window(split.tiles, fold)
        ):
            return True
    return False


def _may_apply(given: Conditions, fold: Folding) -> bool:
    outcomes = ((fold(test).constant, outcome) for test, outcome in given)
    return all(known is None or bool(known) == outcome for known, outcome in outcomes)


def _has_window(tiles: TileLoop, fold: Folding) -> bool:
    """Then the first loop would go on masking, and be short."""
    selects = (gate for gate in tiles.gates if gate.passed)
    edges = (each for gate in selects for each in tiles.edges(gate.test, gate.wanted))
    return any(edge and not edge.closes and _may_apply(given, fold) for edge, given in edges)
