"""The class in the user's file that the result stands in for."""

import ast
import builtins
import keyword
from dataclasses import dataclass, field

from xeforge.graph.records import CaptureError
from xeforge.graph.sizes import words


@dataclass(frozen=True)
class Parameter:
    name: str
    default: str | None
    positional: bool = True


@dataclass(frozen=True)
class Interface:
    source: str
    entry: str
    constructor: tuple[Parameter, ...]  # without self
    forward: tuple[Parameter, ...]
    attributes: dict[str, str]  # constructor parameters that the class keeps as they are, and where
    reserved: frozenset[str]  # names that generated code must not bind
    is_plain: bool  # PyTorch alone: it runs on a CPU, and its outputs have PyTorch's strides
    is_differentiable: bool
    mentioned: frozenset[str]  # every name and attribute in the file
    first_tensor: str = ""  # the parameter of forward that decides the device
    added: dict[str, str] = field(default_factory=dict)  # attributes to set in __init__, with their values


def read_interface(source: str, entry: str) -> Interface:
    tree = ast.parse(source)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == entry]
    if not classes:
        raise CaptureError(f"{entry} is not a class at the top level of the file")
    methods = {node.name: node for node in classes[-1].body if isinstance(node, ast.FunctionDef)}
    if "forward" not in methods:
        raise CaptureError(f"{entry} has no forward method of its own")
    if "__init__" not in methods and any(
        ast.unparse(b).split(".")[-1] != "Module" for b in classes[-1].bases
    ):
        raise CaptureError(f"{entry} inherits its constructor")
    constructor = _parameters(methods["__init__"]) if "__init__" in methods else ()
    forward = _parameters(methods["forward"])

    everything = list(ast.walk(tree))
    mentioned = {node.attr for node in everything if isinstance(node, ast.Attribute)}
    mentioned |= {node.id for node in everything if isinstance(node, ast.Name)}
    is_plain = not any(
        isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript) for node in everything
    )
    is_plain = is_plain or "jit" not in mentioned
    reserved = {*keyword.kwlist, *vars(builtins), "self", "os", "functools", "torch", "triton", "tl"}
    reserved |= {*methods, *(name for p in forward for name in (p.name, *words(p.default or "")))}
    # Locals may hide the file's globals. Only names with an underscore are added to the file itself.
    reserved |= {name for name in mentioned | _top_level_names(tree) if name.startswith("_")}
    attributes = _attributes(classes[-1], methods["__init__"]) if "__init__" in methods else {}
    differentiable = is_plain or bool(mentioned & {"autograd", "register_autograd"})
    return Interface(
        source,
        entry,
        constructor,
        forward,
        attributes,
        frozenset(reserved),
        is_plain,
        differentiable,
        frozenset(mentioned),
    )


def _parameters(function: ast.FunctionDef) -> tuple[Parameter, ...]:
    args = function.args
    positional = args.posonlyargs + args.args
    if args.vararg or args.kwarg or not positional or positional[0].arg != "self":
        raise CaptureError(f"{function.name} must take self and named parameters only")
    defaults = [None] * (len(positional) - len(args.defaults)) + list(args.defaults) + args.kw_defaults
    return tuple(
        Parameter(arg.arg, ast.unparse(default) if default else None, arg in positional)
        for arg, default in zip(positional + args.kwonlyargs, defaults, strict=True)
    )[1:]


def _attributes(owner: ast.ClassDef, constructor: ast.FunctionDef) -> dict[str, str]:
    """Reading these at each call honours a later `model.scale = 3`, as the original does."""
    stored = [ast.unparse(node) for node in ast.walk(owner) if isinstance(getattr(node, "ctx", 0), ast.Store)]
    found = {}
    for statement in constructor.body:
        match statement:
            case ast.Assign(
                targets=[ast.Attribute(value=ast.Name(id="self"), attr=attr)], value=ast.Name(id=name)
            ):
                if name not in stored and stored.count(f"self.{attr}") == 1:
                    found[name] = attr
    return found


def _top_level_names(tree: ast.Module) -> set[str]:
    names: set[str] = set()
    pending: list[ast.AST] = list(tree.body)
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.alias():
                names.add((node.asname or node.name).partition(".")[0])
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case _:
                pending += ast.iter_child_nodes(node)
    return names
