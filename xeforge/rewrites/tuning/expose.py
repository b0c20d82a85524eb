"""Brings tile sizes to where an autotuner can set them: constexpr parameters, each passed on its own."""

import libcst as cst

from xeforge.proposal import Context
from xeforge.rewrites.each_kernel import Study, study_kernel
from xeforge.rewrites.tuning.even_flags import derive_flags
from xeforge.rewrites.tuning.knobs import is_vendor_option
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Site, SourceFile, parsed
from xeforge.source.launch_edits import add_constexpr, insert_above
from xeforge.source.options import entries
from xeforge.source.tiles import free_tiles, group_size


def expose_tiles(file: SourceFile, name: str, context: Context) -> Study:
    study = study_kernel(file, file.kernels[name], context)
    for step in (_spread, derive_flags, _promote_constants):
        if edits := step(study):
            file = parsed(edits.apply())
            study = study_kernel(file, file.kernels[name], context)
    return study


def _spread(study: Study) -> Edits:
    """Writes each launch's `**options` out as keywords, where it is known what they set."""
    edits = Edits(study.file)
    for site in study.file.sites_of(study.kernel):
        spread: list[cst.Arg] = []
        for given in site.call.args:
            is_options = given.star == "**" and not is_vendor_option(given)
            known = is_options and (entries(study.file, given.value) or _looked_up(edits, site, given))
            spread += [syntax.keyword(*item) for item in known.items()] if known else [given]
        if spread != list(site.call.args):
            edits.replace(site.call, syntax.with_arguments(site.call, spread))
    return edits


def _looked_up(edits: Edits, site: Site, options: cst.Arg) -> dict[str, cst.BaseExpression]:
    """Options built at run time hold what the kernel still lacks. A config will set the rest, as warps."""
    kernel = site.kernel
    lacking = [name for name in kernel.parameters if name not in site.bound and not kernel.derives(name)]
    others = (each for each in site.call.args if each.star and each is not options)
    if not (lacking and site.stands_alone and all(map(is_vendor_option, others))):
        return {}
    if kernel.autotune or not kernel.constexprs - kernel.defaults.keys() >= set(lacking):
        return {}
    if not (name := syntax.dotted(options.value)):
        name = syntax.fresh_name("tiles", syntax.names(site.function or edits.file.module))
        insert_above(edits, site.statement, f"{name} = {syntax.code(options.value)}")
    return {key: syntax.expression(f'{name}["{key}"]') for key in lacking}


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
