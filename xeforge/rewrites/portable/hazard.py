"""What stands between a file and another GPU or a newer Triton. Lint lists these, and a port mends them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import libcst as cst

from xeforge.source.edits import Edits

Mend = Callable[[Edits], None]


@dataclass(frozen=True)
class Hazard:
    rule: str  # the id of a constraint in the knowledge base
    node: cst.CSTNode
    cause: str  # a sentence about this place; the constraint says why it matters
    mend: Mend | None = None  # hazards may share one, which then runs once
    works_on: Collection[str] = ()  # the vendors on whose GPUs the code is right as it stands
    keeps_results: bool = True  # else only a verified port may mend it, for a device that needs that


def shown(node: cst.CSTNode) -> str:
    """A node's code in backticks, on one short line."""
    text = " ".join(cst.Module(body=()).code_for_node(node).split())
    return f"`{text if len(text) <= 70 else text[:67] + '...'}`"


def replacing(node: cst.CSTNode, text: str | Callable[[Edits], str]) -> Mend:
    return lambda edits: edits.replace(node, text if isinstance(text, str) else text(edits))
