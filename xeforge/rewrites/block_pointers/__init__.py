"""Migrates block pointers, which newer Tritons have dropped, to tensors of pointers with masks.

`calls` reads the old API, `flow` follows each block pointer through the file, and `flatten` gives each a
variable. `parts` and `signs` work out what its masks need, and `lowering` writes the result.
"""

from dataclasses import dataclass

from xeforge.rewrites.block_pointers.flatten import flatten
from xeforge.rewrites.block_pointers.flow import Flow, Refusal
from xeforge.rewrites.block_pointers.lowering import lower
from xeforge.source.file import SourceFile
from xeforge.source.tidy import tidied

_TELLTALES = ("make_block_ptr", "advance", "boundary_check", "padding_option")


@dataclass(frozen=True)
class Migration:
    source: str
    refusals: tuple[Refusal, ...] = ()  # their kernels, and the helpers that those share, are left alone


def migrate_block_pointers(source: str) -> Migration:
    if not any(word in source for word in _TELLTALES):  # spares most files the parse
        return Migration(source)
    first = flow = Flow(SourceFile(source))
    while edits := flatten(flow):
        flow = Flow(SourceFile(edits.apply()))
    edits = lower(flow)
    return Migration(tidied(first.file, edits.apply()) if edits else source, first.refusals)
