"""On Intel's GPUs, caps the block in which a kernel walks along a row. Other vendors keep the author's."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.rewrites.tuning.grids import TiledGrid
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.host import Host
from xeforge.source.snippets import CAPPED_ON
from xeforge.source.tiles import free_tiles

_CAP = 4096
_TOLERATED = 8192


def cap_chunks(source: str, context: Context) -> Proposal[str] | None:
    if context.device.vendor != "xpu":
        return None
    result, kernels = rewrite_kernels(source, context, _cap)
    reason = (
        f"Walk the rows of {kernels} in blocks of at most {_CAP} on Intel's GPUs, where larger ones spill."
    )
    return Proposal(result, reason, ("oversized-row-block",)) if kernels else None


def _cap(study: Study) -> Edits:
    file, edits = study.file, Edits(study.file)
    chunks = {
        name: sweeps
        for name, sweeps in free_tiles(study.flow).items()
        if not any(sweep.grid_axes for sweep in sweeps)
        and any(int(launch.scalars.get(name) or 0) > _TOLERATED for launch in study.launches)
    }
    for site in file.sites_of(study.kernel) if chunks else ():
        host = Host(file, site.function)
        if not host.follows(site):
            continue
        grid = TiledGrid(host, site, chunks)
        held = grid.unfollowed | grid.feeding_other_arguments(chunks)
        for name, size in site.arguments.items():
            is_capped = isinstance(size, cst.Call) and syntax.dotted(size.func) == CAPPED_ON.name
            if name in chunks and name not in held and not is_capped:
                edits.replace(size, f"{edits.need(CAPPED_ON)}(torch.xpu, {_CAP}, {syntax.code(size)})")
    return edits
