"""Dictionaries of launch options, as in `kernel[grid](..., **tiles)`."""

import libcst as cst

from xeforge.source import syntax
from xeforge.source.file import SourceFile


def entries(file: SourceFile, node: cst.BaseExpression) -> dict[str, cst.BaseExpression] | None:
    """The items of a dictionary of constants that is written out once, and then only read."""
    if isinstance(node, cst.Name):
        for use, written in file.uses_of(node):
            parent = file.parent(use)
            looked_up = isinstance(parent, cst.Subscript) and not isinstance(
                file.parent(parent), cst.AssignTarget | cst.AugAssign | cst.Del
            )
            if not (written or looked_up or (isinstance(parent, cst.Arg) and parent.star)):
                return None
    match file.value_of(node):
        case cst.Dict(elements=elements):
            found = {syntax.literal(getattr(each, "key", None)): each.value for each in elements}
        case cst.Call(func=cst.Name("dict"), args=arguments):
            found = {each.keyword and each.keyword.value: each.value for each in arguments}
        case _:
            return None
    values = {key: file.value_of(value) for key, value in found.items()}
    plain = all(isinstance(key, str) and syntax.literal(value) is not None for key, value in values.items())
    return values if plain else None
