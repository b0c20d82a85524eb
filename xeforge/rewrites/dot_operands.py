"""Following a dot's operands back through the kernel's text."""

import libcst as cst

from xeforge.rewrites.each_kernel import Study
from xeforge.source import syntax
from xeforge.source.dtypes import cast_parts
from xeforge.source.file import SourceFile


def own_dots(study: Study) -> list[cst.Call]:
    """The dots in the kernel's own text whose operands are given by position."""
    dots = study.file.tl_calls(study.kernel.node, "dot")
    return [dot for dot in dots if len(dot.args) > 1 and not dot.args[1].keyword]


def cast_feeding(file: SourceFile, node: cst.BaseExpression) -> cst.Call | None:
    """The cast that an operand comes from, at most transposed, if nothing else uses its result."""
    match node:
        case cst.Call() if cast_parts(file, node):
            return node
        case cst.Call(args=[inner]) if file.tl(node) == "trans":
            return cast_feeding(file, inner.value)
        case cst.Attribute(value=inner, attr=cst.Name("T")):
            return cast_feeding(file, inner)
        case cst.Name() if value := _sole_use_of(file, node):
            return cast_feeding(file, value)
    return None


def _sole_use_of(file: SourceFile, name: cst.Name) -> cst.BaseExpression | None:
    """The value assigned last before this use, if no other use can see that assignment."""
    uses, own = file.uses_of(name), file.statement_of(name)
    place = [use for use, _ in uses].index(name)
    earlier = [use for use, written in uses[:place] if written and file.statement_of(use) is not own]
    if not earlier or file.parent(defining := file.statement_of(earlier[-1])) not in set(
        file.ancestors(name)
    ):
        return None
    block = file.parent(defining)
    lines = list(getattr(block, "body", ()))
    if not isinstance(block, cst.IndentedBlock) or any(block not in file.ancestors(use) for use, _ in uses):
        return None
    seen = []
    for line in lines[lines.index(defining) + 1 :]:
        seen += file.reads(name.value, line)
        if name.value in syntax.names_written(line):
            if not syntax.assignment(line):
                return None
            break
    assigned = syntax.assignment(defining)
    return assigned[1] if assigned and seen == [name] else None
