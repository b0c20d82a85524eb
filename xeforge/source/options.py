"""Dictionaries of launch options, as in `kernel[grid](..., **tiles)`."""

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Site, SourceFile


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


def spread_options(edits: Edits, site: Site) -> None:
    """Write a launch's `**options` out as keywords, where they are known."""
    spread: list[cst.Arg] = []
    for given in site.call.args:
        known = entries(edits.file, given.value) if given.star == "**" else None
        spread += [given] if known is None else [syntax.keyword(*item) for item in known.items()]
    if spread != list(site.call.args):
        edits.replace(site.call, syntax.with_arguments(site.call, spread))
