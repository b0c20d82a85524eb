"""The class or function in the user's file that the result stands in for."""

import ast
import builtins
import keyword
from dataclasses import dataclass, field

from xeforge.graph.records import CaptureError
from xeforge.graph.sizes import words

NEEDED = {"os", "torch", "triton", "int", "float", "list", "tuple"}  # and not only called, so no alias serves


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
    is_function: bool  # then it stands for forward, and there is no constructor
    first_tensor: str = ""  # the parameter of forward that decides the device
    numbers: tuple[str, ...] = ()  # those of its parameters that kernels take as scalars or sizes
    added: dict[str, str] = field(default_factory=dict)  # attributes to set in __init__, with their values


def read_interface(source: str, entry: str) -> Interface:
    tree = ast.parse(source)
    named = [
        node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == entry
    ]
    if not named:
        raise CaptureError(f"{entry} is no class or function at the top level of the file")
    if isinstance(owner := named[-1], ast.ClassDef):
        methods = _methods(owner)
        forward = _own_parameters(methods["forward"])
    elif owner.decorator_list:
        raise CaptureError(f"{entry} has a decorator, which might treat a fast path differently")
    else:
        methods, forward = {}, _parameters(owner)
    constructor = _own_parameters(methods["__init__"]) if "__init__" in methods else ()

    if hidden := sorted(NEEDED.intersection(parameter.name for parameter in (*constructor, *forward))):
        raise CaptureError(
            f"{entry} has a parameter named {hidden[0]}, which generated code needs; rename it"
        )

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
    attributes = _attributes(owner, methods["__init__"]) if "__init__" in methods else {}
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
        isinstance(owner, ast.FunctionDef),
    )


def _methods(owner: ast.ClassDef) -> dict[str, ast.FunctionDef]:
    methods = {node.name: node for node in owner.body if isinstance(node, ast.FunctionDef)}
    if "forward" not in methods:
        raise CaptureError(f"{owner.name} has no forward method of its own")
    if "__init__" not in methods and any(ast.unparse(b).split(".")[-1] != "Module" for b in owner.bases):
        raise CaptureError(f"{owner.name} inherits its constructor")
    return methods


def _own_parameters(method: ast.FunctionDef) -> tuple[Parameter, ...]:
    parameters = _parameters(method)
    if parameters[:1] != (Parameter("self", None),):
        raise CaptureError(f"{method.name} must take self first")
    return parameters[1:]


def _parameters(function: ast.FunctionDef) -> tuple[Parameter, ...]:
    args = function.args
    positional = args.posonlyargs + args.args
    if args.vararg or args.kwarg:
        raise CaptureError(f"{function.name} must take named parameters only")
    defaults = [None] * (len(positional) - len(args.defaults)) + list(args.defaults) + args.kw_defaults
    return tuple(
        Parameter(arg.arg, ast.unparse(default) if default else None, arg in positional)
        for arg, default in zip(positional + args.kwonlyargs, defaults, strict=True)
    )


def _attributes(owner: ast.AST, constructor: ast.FunctionDef) -> dict[str, str]:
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
