"""Lets the warps of a launch follow its block, where the host sizes that block to hold a row."""

import functools

import libcst as cst

from xeforge.facts import Launch
from xeforge.proposal import Context, Proposal
from xeforge.rewrites import blocks
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Site
from xeforge.source.host import Host
from xeforge.source.launch_edits import set_keyword
from xeforge.source.purity import is_pure
from xeforge.source.tiles import free_tiles, name_of

_ORDINARY_BLOCK, _LARGEST_BLOCK = 2048, 1 << 20


def scale_warps(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, functools.partial(_scale, context=context))
    reason = (
        f"Give {kernels} warps in proportion to the block: too few spill a long row from their registers, "
        "and too many idle on a short one."
    )
    return Proposal(result, reason, ("warps-follow-the-row",)) if kernels else None


def _scale(study: Study, context: Context) -> Edits | None:
    kernel, launch, edits = study.kernel, study.launch, Edits(study.file)
    if launch is None or study.flow.dots or kernel.autotune or kernel.derives("num_warps"):
        return None
    scalars = study.flow.scalars(launch)
    lanes = blocks.largest_block(study.flow, scalars)
    block, sizes = blocks.elements(lanes, scalars), {name_of(lane.size) or "" for lane in lanes}
    if "num_warps" in kernel.parameters or not study.flow.complete or _is_left_to_the_tuner(study, sizes):
        return None
    share = _ORDINARY_BLOCK // blocks.likely_warps(context, _ORDINARY_BLOCK)[0]
    most = blocks.likely_warps(context, _LARGEST_BLOCK)[0]
    for site in study.file.sites_of(kernel):
        size = blocks.block_on_host(study, site, lanes)
        if size and _varies(study, site, sizes) and _is_amiss(study, site, launch, block, context):
            warps, old = f"min(max({size} // {share}, 1), {most})", site.arguments.get("num_warps")
            if old is None or not syntax.same(old, syntax.expression(warps)):
                set_keyword(edits, site, "num_warps", warps)
    return edits


def _is_left_to_the_tuner(study: Study, sizes: set[str]) -> bool:
    """A block that only cuts the grid's work has no row to follow."""
    tiles = free_tiles(study.flow)
    return all(any(sweep.grid_axes for sweep in tiles.get(name, ())) for name in sizes)


def _varies(study: Study, site: Site, sizes: set[str]) -> bool:
    host = Host(study.file, site.function)
    arguments = host.arguments(site) if host.follows(site) else {}
    return any(value.constant is None for name, value in arguments.items() if name in sizes)


def _is_amiss(study: Study, site: Site, launch: Launch, block: int, context: Context) -> bool:
    """Warps that the author chose may suit longer rows than a unit test has."""
    given: cst.BaseExpression | None = site.arguments.get("num_warps")
    if any(each.star == "**" for each in site.call.args) or (given and not is_pure(study.file, given)):
        return False
    warps = launch.config.num_warps
    return blocks.has_too_few_warps(context, block, warps) or (
        blocks.has_idle_warps(context, block, warps) and (given is None or blocks.is_telling(launch))
    )
