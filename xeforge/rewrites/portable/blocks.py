"""Block pointers, which Triton 3.9 and Intel's present back end have dropped."""

from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.block_pointers import migrate_block_pointers
from xeforge.rewrites.block_pointers.flow import Flow
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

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
