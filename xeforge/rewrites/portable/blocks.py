"""Block pointers, which Triton 3.9 and Intel's present back end have dropped."""

import functools
from collections.abc import Iterator

import libcst as cst

from xeforge.proposal import Context
from xeforge.rewrites.block_pointers import migrate_block_pointers
from xeforge.rewrites.block_pointers.flow import Flow
from xeforge.rewrites.portable import helpers
from xeforge.rewrites.portable.flows import flow_of
from xeforge.rewrites.portable.hazard import Hazard, replacing
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.symbolic import Symbol

_RULE = "block-pointers-removed"


def block_pointers(file: SourceFile) -> Iterator[Hazard]:
    """One for each function that makes any. They are migrated together, as functions hand them on."""
    if "make_block_ptr" not in file.source:
        return
    flow = Flow(file)

    def migrate(edits: Edits) -> None:
        edits.replace(file.module, cst.parse_module(migrate_block_pointers(file.source).source))

    made = {
        file.enclosing(call, cst.FunctionDef): call
        for call in file.tl_calls(file.module, "make_block_ptr")[::-1]
    }
    for call in made.values():
        if flow.migrates(call):
            yield Hazard(_RULE, call, "This function makes block pointers.", migrate)
        else:
            why = " ".join(f"Line {each.line}: {each.reason}" for each in flow.refusals[:2])
            yield Hazard(_RULE, call, f"This function makes block pointers that cannot be migrated. {why}")


def blocks_of_bools(file: SourceFile, context: Context) -> Iterator[Hazard]:
    """A block pointer took bools for int8, and a plain one does not. Only a recorded launch shows them."""
    launches = [launch for trace in context.traces for launch in trace.launches]
    for kernel in file.launched if "make_block_ptr" in file.source else ():
        given = (
            each for launch in launches if launch.kernel == kernel.name for each in launch.tensors.items()
        )
        if not (bools := {Symbol(name) for name, tensor in given if tensor.dtype == "bool"}):
            continue
        for made in flow_of(file, kernel).operations:
            if made.name != "make_block_ptr" or not isinstance(made.node, cst.Call):
                continue
            base = syntax.argument(made.node, 0, "base")
            address = base and flow_of(file, kernel).values.get(base)
            if (
                base
                and address
                and bools & set(address.atoms)
                and helpers.BOOLS_AS_BYTES not in syntax.names_read(base)
            ):
                mend = replacing(base, functools.partial(_as_bytes, base=base))
                yield Hazard(_RULE, base, "This block pointer is to bools.", mend)


def _as_bytes(edits: Edits, base: cst.BaseExpression) -> str:
    return f"{helpers.need_bools_as_bytes(edits)}({syntax.code(base)})"
