"""Brings program ids out of one-line helpers, so that a rule can renumber the programs."""

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, SourceFile


def inline_program_ids(file: SourceFile, kernel: Kernel) -> Edits | None:
    """None unless that leaves no helper of the kernel with a program id of its own."""
    edits, helpers = Edits(file), file.helpers_of(kernel)
    asking = {each.name: each for each in helpers if file.tl_calls(each.node, "program_id", "num_programs")}
    if asking.keys() & syntax.names_read(*(each.node for each in helpers)):
        return None
    for call in syntax.find(kernel.node.body, cst.Call):
        if helper := asking.get(syntax.dotted(call.func) or ""):
            if (inlined := _inlined(helper, call, kernel)) is None:
                return None
            is_whole = isinstance(file.parent(call), cst.Assign | cst.Arg)
            edits.replace(call, inlined if is_whole else syntax.operand(inlined))
    return edits


def _inlined(helper: Kernel, call: cst.Call, caller: Kernel) -> cst.BaseExpression | None:
    *docstring, last = map(syntax.simple, helper.body)
    if not (isinstance(last, cst.Return) and last.value):
        return None
    if not all(isinstance(getattr(each, "value", None), cst.BaseString) for each in docstring):
        return None
    given = {}
    for place, name in enumerate(helper.parameters):
        value = syntax.argument(call, place, name) or helper.defaults.get(name)
        if value is None or syntax.find(value, cst.Call):  # it may be needed twice, or not at all
            return None
        given[name] = value
    is_shadowed = (syntax.names_read(last) - given.keys()) & syntax.names_written(caller.node)
    return None if is_shadowed else syntax.substitute(last.value, given)
