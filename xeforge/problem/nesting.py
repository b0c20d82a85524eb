"""The checks walk a syntax tree by recursion, so its depth is bounded before any of them sees it."""

import ast

TOO_DEEP = "it nests too deeply to be checked"
_DEEPEST = 250  # a level takes up to three of Python's 1000 frames


def line_too_deep(tree: ast.Module) -> int | None:
    level: list[tuple[ast.AST, int]] = [(tree, 1)]
    for _ in range(_DEEPEST):
        level = [
            (child, getattr(child, "lineno", line))
            for node, line in level
            for child in ast.iter_child_nodes(node)
        ]
    return level[0][1] if level else None
