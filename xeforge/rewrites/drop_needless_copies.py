"""Removes a clone that kernels only read, and a clone of a tensor that is not used again."""

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import may_change, study_kernel
from xeforge.source import syntax
from xeforge.source.aliases import propagate_copies
from xeforge.source.edits import Edits, until_settled
from xeforge.source.file import Site, SourceFile, parsed
from xeforge.source.host import Host
from xeforge.source.host_values import CONTIGUOUS, Buffer
from xeforge.source.purity import is_check, only_binds
from xeforge.source.symbolic import Poly


def drop_needless_copies(source: str, context: Context) -> Proposal[str] | None:
    result = until_settled(source, lambda file: _drop_one(file, context))
    if result == source:
        return None
    reason = "Use tensors where they lie, since nothing could tell them from their copies."
    return Proposal(propagate_copies(parsed(source), result), reason, ("drop-needless-copies",))


def _drop_one(file: SourceFile, context: Context) -> Edits | None:
    reached = (site for site in file.sites if may_change(site.kernel.name, context))
    for function in dict.fromkeys(site.function for site in reached if site.function):
        host = Host(file, function)
        for call in syntax.find(function.body, cst.Call):
            step, method = host.steps.get(file.statement_of(call)), call.func
            if not (isinstance(method, cst.Attribute) and method.attr.value == "clone") or call.args:
                continue
            is_plain = step and syntax.simple(step.statement) and not file.find(cst.CompFor, step.statement)
            runs_once = is_plain and step and step.certain and file.own_scope(method.attr) is function
            if runs_once and _is_needless(host, call, method, context):
                edits = Edits(file)
                edits.replace(call, method.value)
                return edits
    return None


def _is_needless(host: Host, call: cst.Call, method: cst.Attribute, context: Context) -> bool:
    statement = host.file.statement_of(call)
    original, copy = host.value(method.value, statement), host.tensor(host.value(call, statement)).buffer
    tensor = host.tensor(original)
    if tensor.buffer and _is_last_use(host, tensor.buffer, statement):
        return True
    # A clone also closes the gaps of a strided tensor, which its readers may count on.
    is_dense = tensor.buffer is not None or tensor.layout == CONTIGUOUS
    return is_dense and copy is not None and _is_only_read(host, copy, original, statement, context)


def _is_last_use(host: Host, buffer: Buffer, statement: cst.BaseStatement) -> bool:
    """Whether the function is done with its own tensor, and never handed it on."""
    users = host.touching(buffer)
    variables = host.steps[statement].variables
    mentions = [
        name for name, written in syntax.variables(statement) if not written and name.value in variables
    ]
    once = sum(host.tensor(variables[name.value]).buffer is buffer for name in mentions) == 1
    launches = {site.statement for site in host.file.sites}
    return users[-1:] == [statement] and once and launches.issuperset(users[:-1])


def _is_only_read(
    host: Host, copy: Buffer, original: Poly, statement: cst.BaseStatement, context: Context
) -> bool:
    """Whether only kernels use the copy, and nothing up to the last of them can change it or its original."""
    file, order = host.file, list(host.steps)
    sites = {site.statement: site for site in file.sites}
    users = host.touching(copy) or [statement]
    if not sites.keys() >= set(users) or not all(host.passes_only_whole(sites[each], copy) for each in users):
        return False
    for line in order[order.index(statement) : order.index(users[-1]) + 1]:
        if isinstance(line, cst.BaseStatement) and line in sites:
            written = _written(host, sites[line], context)
            if not host.runs_once(sites[line]) or written & {None, copy, host.tensor(original).buffer}:
                return False
        elif not (only_binds(file, line) or is_check(file, line)):
            return False
    return True


def _written(host: Host, site: Site, context: Context) -> set[Buffer | None]:
    """None stands for memory from elsewhere, which may be any tensor's."""
    flow, arguments = study_kernel(host.file, site.kernel, context).flow, host.arguments(site)
    buffers = {
        host.tensor(arguments[write.pointer]).buffer if write.pointer else None for write in flow.writes
    }
    return buffers if flow.complete else {None}
