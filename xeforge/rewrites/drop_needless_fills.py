"""Allocates without filling where the first kernel to use a tensor writes all of it and reads none."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, may_change, study_kernel
from xeforge.source import syntax
from xeforge.source.coverage import covering_axes, walk_of
from xeforge.source.coverage_checks import gap_test
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.edits import Edits
from xeforge.source.file import Site, parsed
from xeforge.source.host import Host
from xeforge.source.host_values import Buffer
from xeforge.source.launch_edits import insert_above


def drop_needless_fills(source: str, context: Context) -> Proposal[str] | None:
    file = parsed(source)
    edits = Edits(file)
    for site in (site for site in file.sites if may_change(site.kernel.name, context)):
        host = Host(file, site.function)
        for buffer in host.steps[site.statement].touched if host.runs_once(site) else ():
            is_first = host.touching(buffer)[0] is site.statement
            if buffer.fill != "empty" and is_first:
                _drop_fill(edits, host, site, buffer, study_kernel(file, site.kernel, context))
    reason = "Allocate without filling, since the kernel writes every element and reads none."
    return Proposal(edits.apply(), reason, ("drop-needless-fills",)) if edits else None


def _drop_fill(edits: Edits, host: Host, site: Site, buffer: Buffer, study: Study) -> None:
    flow, stores = study.flow, _only_stores(host, site, buffer, study.flow)
    if any(covering_axes(host, site, flow, store) for store in stores):
        _leave_empty(edits, buffer)
        return
    for store in stores if buffer.fill == "zeros" else ():
        walk, pointer = walk_of(host, site, flow, store), store.pointer or ""
        tests = (gap_test(host, site, walk, pointer, launch) for launch in study.launches if walk)
        if test := next(filter(None, tests), None):
            _leave_empty(edits, buffer)
            fill = f"{syntax.code(site.arguments[pointer])}.zero_()  # the kernel would leave gaps"
            insert_above(edits, site.statement, f"if {test}:\n    {fill}")
            return


def _only_stores(host: Host, site: Site, buffer: Buffer, flow: Dataflow) -> list[Access]:
    """The launch's accesses of the buffer; none unless all are stores, and no program returns early."""
    arguments = host.arguments(site)
    parameters = [name for name, value in arguments.items() if host.tensor(value).buffer is buffer]
    accesses = [access for access in flow.accesses if access.pointer in (None, *parameters)]
    is_plain = (
        flow.complete
        and host.passes_only_whole(site, buffer)
        and not syntax.find(site.kernel.node, cst.Return)
    )
    return accesses if is_plain and all(access.kind == "store" for access in accesses) else []


def _leave_empty(edits: Edits, buffer: Buffer) -> None:
    call, function = buffer.call, buffer.call.func
    if buffer.fill == "clone":
        assert isinstance(function, cst.Attribute)
        original = syntax.code(function.value)
        empty = f"{edits.spell('torch.empty_like')}({original})"
        if not buffer.passes_gradients:
            edits.replace(call, empty)
        elif syntax.dotted(function.value):  # as in a straight-through estimator
            tracked = f"{original}.requires_grad and {edits.spell('torch.is_grad_enabled')}()"
            choice = syntax.expression(f"{original}.clone() if {tracked} else {empty}")
            edits.replace(call, edits.file.in_place_of(call, choice))
        return
    qualified = edits.file.qualified(call)
    if buffer.fill == "full":
        if qualified == "torch.full" and syntax.argument(call, None, "dtype") is None:
            return  # the fill value decides the type
        value = syntax.argument(call, 1, "fill_value")
        kept = [each for each in call.args if each.value is not value]
        call = syntax.with_arguments(call, kept)
    if qualified:
        function = syntax.expression(edits.spell(qualified.replace(buffer.fill, "empty")))
    else:
        function = function.with_changes(attr=cst.Name("new_empty"))
    edits.replace(buffer.call, call.with_changes(func=function))
