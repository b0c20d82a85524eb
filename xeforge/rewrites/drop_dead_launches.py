"""Removes a launch that writes only to the function's own tensors, when nothing uses them afterwards."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import may_change, study_kernel
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Site, SourceFile, parsed
from xeforge.source.host import Host
from xeforge.source.purity import is_pure
from xeforge.source.tidy import tidied


def drop_dead_launches(source: str, context: Context) -> Proposal[str] | None:
    file, dropped = parsed(source), []
    while site := next((site for site in reversed(file.sites) if _is_dead(file, site, context)), None):
        edits = Edits(file)
        edits.remove(site.statement)
        dropped.append(site.kernel.name)
        file = parsed(tidied(file, edits.apply(), file.exports))
    reason = f"Do not launch {', '.join(dict.fromkeys(dropped))}, since no result depends on it."
    return Proposal(file.source, reason, ("drop-dead-launches",)) if dropped else None


def _is_dead(file: SourceFile, site: Site, context: Context) -> bool:
    line = syntax.simple(site.statement)
    if site.function is None or not isinstance(line, cst.Expr) or line.value is not site.call:
        return False
    if not may_change(site.kernel.name, context):
        return False
    host, flow = Host(file, site.function), study_kernel(file, site.kernel, context).flow
    reports = (each.node for each in (site.kernel, *file.helpers_of(site.kernel)))
    if not (flow.complete and flow.writes and host.runs_once(site)):
        return False
    if any(
        file.tl_calls(each, "device_print", "device_assert", "inline_asm_elementwise") for each in reports
    ):
        return False
    arguments, launches = host.arguments(site), {each.statement for each in file.sites}
    for write in flow.writes:
        buffer = host.tensor(arguments[write.pointer]).buffer if write.pointer else None
        users = host.touching(buffer) if buffer else []
        # Any earlier user but a launch may have kept a view of it.
        if users[-1:] != [site.statement] or not launches.issuperset(users):
            return False
    return all(is_pure(file, each) for each in site.call.args)
