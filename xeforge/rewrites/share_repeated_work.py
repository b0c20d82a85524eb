"""Computes once what a kernel's block loads or works out twice."""

from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.expressions import REDUCTIONS
from xeforge.source.launch_edits import insert_above
from xeforge.source.purity import is_pure

# Index arithmetic is left alone: the compiler shares it, and naming it would only clutter the text.
_COSTLY = (
    *REDUCTIONS,
    *("load", "dot", "cumsum", "exp", "exp2", "log", "log2", "erf", "sigmoid", "sqrt", "rsqrt", "sin", "cos"),
)


def share_repeated_work(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _share_one)
    reason = f"Load and compute each repeated value of {kernels} once."
    return Proposal(result, reason, ("share-repeated-work",)) if kernels else None


def _share_one(study: Study) -> Edits | None:
    for block in syntax.find(study.kernel.node, cst.IndentedBlock):
        for place, line in enumerate(block.body):
            for call in _costly_calls(study, line):
                repeats = [each for each in _repeats(study, call, block.body[place:]) if each is not call]
                if repeats:
                    return _share(study, line, call, repeats)
    return None


def _costly_calls(study: Study, line: cst.CSTNode) -> Iterator[cst.Call]:
    """Those that run whenever the line does, the outermost first."""
    file = study.file
    chooses = any(isinstance(node, cst.IfExp | cst.BooleanOperation) for node in syntax.walk(line))
    if chooses or not syntax.simple(line):
        return
    for call in syntax.find(line, cst.Call):
        helper = file.kernels.get(syntax.dotted(call.func) or "")
        bodies = [call, *([each.node for each in (helper, *file.helpers_of(helper))] if helper else [])]
        costly = any(file.tl_calls(body, *_COSTLY) for body in bodies[1:]) or file.tl(call) in _COSTLY
        volatile = any(word.value == "volatile" for body in bodies for word in syntax.find(body, cst.Name))
        if costly and not volatile and is_pure(file, call):
            yield call


def _repeats(study: Study, call: cst.Call, lines: Sequence[Any]) -> Iterator[cst.Call]:
    """The same text, for as long as its variables, and memory if it reads any, stay as they were."""
    file, text, inputs = study.file, syntax.canonical(call), syntax.names_read(call)
    reads_memory = bool(inputs & file.kernels.keys()) or any(
        (syntax.dotted(each.func) or "").endswith("load") for each in syntax.find(call, cst.Call)
    )
    for line in lines:
        calls = syntax.find(line, cst.Call)
        effects = [each for each in calls if reads_memory and not is_pure(file, each)]
        ends = bool(effects or syntax.names_written(line) & inputs)
        # A simple line reads before it assigns, and a store's arguments are read before it writes.
        if not ends or (syntax.simple(line) and effects in ([], calls[:1])):
            yield from (
                each for each in calls if len(each.args) == len(call.args) and syntax.canonical(each) == text
            )
        if ends:
            return


def _share(study: Study, line: Any, call: cst.Call, repeats: list[cst.Call]) -> Edits:
    file, edits = study.file, Edits(study.file)
    name, value = syntax.assignment(line) or ("", None)
    if value is not call or len(file.writes(name, study.kernel.node)) > 1:
        kind = file.tl(call) or syntax.dotted(call.func) or ""
        name = study.fresh_name("loaded" if kind == "load" else f"{kind.strip('_')}_value")
        insert_above(edits, line, f"{name} = {syntax.code(call)}")
        repeats = [call, *repeats]
    for repeat in repeats:
        edits.replace(repeat, name)
    return edits
