"""Brings tile sizes to where an autotuner can set them: constexpr parameters, each passed on its own."""

import libcst as cst

from xeforge.proposal import Context
from xeforge.rewrites.each_kernel import Study, study_kernel
from xeforge.rewrites.tuning.even_flags import derive_flags
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile, parsed
from xeforge.source.launch_edits import add_constexpr
from xeforge.source.options import spread_options
from xeforge.source.tiles import free_tiles, group_size


def expose_tiles(file: SourceFile, name: str, context: Context) -> Study:
    study = study_kernel(file, file.kernels[name], context)
    for step in (_spread, derive_flags, _promote_constants):
        if edits := step(study):
            file = parsed(edits.apply())
            study = study_kernel(file, file.kernels[name], context)
    return study


def _spread(study: Study) -> Edits:
    edits = Edits(study.file)
    for site in study.file.sites_of(study.kernel):
        spread_options(edits, site)
    return edits


def _promote_constants(study: Study) -> Edits:
    """Tiles that are constants of the module, or of the kernel's body, become its parameters."""
    file, flow, kernel, edits = study.file, study.flow, study.kernel, Edits(study.file)
    if not flow.constants or kernel.autotune or not file.only_launched(kernel):
        return edits
    tiles = free_tiles(flow)
    movable = {*tiles, group_size(flow, tiles)} - syntax.names_read(
        *(each.node for each in file.helpers_of(kernel))
    )
    for constant, value in flow.constants.items():
        lines = [file.statement_of(write) for write in file.writes(constant, kernel.node)]
        if constant in movable and all(isinstance(syntax.simple(line), cst.AnnAssign) for line in lines):
            add_constexpr(
                edits, kernel, constant, dict.fromkeys(file.sites_of(kernel), str(value)), str(value)
            )
            for line in lines:
                edits.remove(line)
    return edits
