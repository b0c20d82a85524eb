"""Tells whether two files are the same program."""

import ast
import hashlib


def fingerprint(source: str) -> str:
    """Layout, comments, docstrings and the names of local variables make no difference to it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return hashlib.sha256(source.encode(errors="replace")).hexdigest()
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    for statement in tree.body:
        for node in statement.body if isinstance(statement, ast.ClassDef) else [statement]:
            if isinstance(node, ast.FunctionDef):
                _number_locals(node)
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()


def _number_locals(function: ast.FunctionDef) -> None:
    nodes = list(ast.walk(function))
    fixed = {node.arg for node in nodes if isinstance(node, ast.arg)}
    fixed |= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id not in fixed]
    written = dict.fromkeys(node.id for node in names if isinstance(node.ctx, ast.Store))
    numbers = {name: str(number) for number, name in enumerate(written)}
    for node in names:
        node.id = numbers.get(node.id, node.id)
