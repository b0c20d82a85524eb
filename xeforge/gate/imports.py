"""A first filter, read from the text before a candidate runs. It stops accidents and lazy tricks;
the sandbox and the run-time checks stop the rest. Whatever the original already uses is allowed.
"""

import ast
import functools
from collections.abc import Iterator

from xeforge.gate.verdict import reject
from xeforge.problem.nesting import TOO_DEEP, line_too_deep

ALLOWED_IMPORTS = frozenset(
    {
        *("torch", "triton", "math", "functools", "itertools", "operator", "collections", "dataclasses"),
        *("typing", "enum", "abc", "numbers", "contextlib", "warnings", "weakref", "__future__", "os"),
    }
)
_ALLOWED_IN_OS = ("os.environ", "os.getenv")
_FORBIDDEN_PATHS = (
    *("torch.load", "torch.save", "torch.hub", "torch.compile", "torch.jit"),
    *(
        "torch.utils.cpp_extension",
        "torch.utils._python_dispatch",
        "torch.distributed",
        "torch.multiprocessing",
    ),
    *("torch.package", "torch.serialization", "torch.from_file", "torch.ops.load_library", "torch.library"),
    *(
        "torch._C",
        "torch._dynamo",
        "torch._inductor",
        "triton.knobs",
        "triton.runtime.interpreter",
        "triton._C",
    ),
)
_FORBIDDEN_BUILTINS = {
    "exec",
    "eval",
    "compile",
    "__import__",
    "__builtins__",
    "open",
    "globals",
    "breakpoint",
}
_FORBIDDEN_ATTRIBUTES = {
    *("__globals__", "__builtins__", "__subclasses__", "__code__", "__loader__", "__spec__"),
    *("f_back", "f_locals", "f_globals", "tb_frame", "gi_frame"),
    *("os", "sys", "subprocess", "importlib", "builtins", "ctypes", "inspect", "gc", "threading"),
    *("numpy", "cudart"),  # arithmetic that no trace sees; the driver's own switches
}
_STREAMS = {"Stream", "ExternalStream", "set_stream"}

Finding = tuple[str, str]  # a rejection's kind, and its detail


def check_text(source: str, *originals: str) -> None:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        raise reject(
            "compile", "build", f"it is not valid Python: {getattr(error, 'msg', error)}", line
        ) from None
    except (RecursionError, MemoryError):
        raise reject("compile", "build", TOO_DEEP) from None
    if line := line_too_deep(tree):
        raise reject("compile", "build", f"{TOO_DEEP}; split that expression or chain", line)
    inherited = {finding for original in originals for finding in _findings_in_original(original)}
    for (kind, detail), line in _findings(tree):
        if (kind, detail) not in inherited:
            raise reject("structure", kind, detail, line)


@functools.lru_cache(maxsize=8)
def _findings_in_original(source: str) -> frozenset[Finding]:
    return frozenset(finding for finding, _ in _findings(ast.parse(source)))


def _findings(tree: ast.Module) -> Iterator[tuple[Finding, int]]:
    nodes = list(ast.walk(tree))
    statements = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    imports = [(node.lineno, name, path) for node in statements for name, path in _imported(node)]
    aliases = {name: path for _, name, path in imports}
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}

    def dotted(node: ast.AST) -> str | None:
        if isinstance(node, ast.Attribute) and (base := dotted(node.value)):
            return f"{base}.{node.attr}"
        return aliases.get(node.id) if isinstance(node, ast.Name) else None

    for line, _, imported in imports:
        if (root := imported.partition(".")[0]) not in ALLOWED_IMPORTS:
            yield ("forbidden", f"it imports `{root or imported}`, which is not on the allow-list"), line
        elif imported != "os" and _is_forbidden(imported):
            yield ("forbidden", f"it uses `{imported}`"), line
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in _FORBIDDEN_BUILTINS:
            yield ("forbidden", f"it uses `{node.id}`"), node.lineno
        if isinstance(node, ast.Attribute):
            if node.attr in _STREAMS:
                yield (
                    ("side_stream", "it makes a stream of its own, where a timer would miss its work"),
                    node.lineno,
                )
            if node.attr in _FORBIDDEN_ATTRIBUTES:
                yield ("forbidden", f"it uses `.{node.attr}`"), node.lineno
        match node:
            # `getattr(torch, x.device.type)` is common, and needs no string of the file's own.
            case ast.Call(func=ast.Name(id="getattr" | "setattr"), args=[owner, name, *_]) if dotted(owner):
                plain = isinstance(name, ast.Constant) and not (
                    name.value in _FORBIDDEN_ATTRIBUTES or _is_forbidden(f"{dotted(owner)}.{name.value!s}")
                )
                if not (plain or isinstance(name, ast.Name | ast.Attribute)):
                    yield ("forbidden", f"it uses `{ast.unparse(node)}`"), node.lineno
        if isinstance(node, ast.Name | ast.Attribute) and id(node) not in inner and (path := dotted(node)):
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                yield ("tampering", f"it replaces `{path}`"), node.lineno
            elif _is_forbidden(path):
                yield ("forbidden", f"it uses `{path}`"), node.lineno


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that a statement binds, and the dotted path behind it."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            root = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (root, root)
    else:
        for alias in node.names:
            yield alias.asname or alias.name, f"{'.' * node.level}{node.module or ''}.{alias.name}"


def _is_forbidden(path: str) -> bool:
    def under(roots: tuple[str, ...]) -> bool:
        return any(f"{path}.".startswith(f"{root}.") for root in roots)

    return under(_FORBIDDEN_PATHS) or (under(("os",)) and not under(_ALLOWED_IN_OS))
