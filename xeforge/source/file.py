"""A parsed file: its Triton kernels, the places that launch them, and what its imported names mean."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from xeforge.source import syntax
from xeforge.source.tree import Tree

_SCOPES = (cst.FunctionDef, cst.Lambda, cst.ClassDef)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A `@triton.jit` function: a kernel if something launches it, else a helper."""

    node: cst.FunctionDef
    constexprs: frozenset[str]
    autotune: cst.Decorator | None
    heuristics: cst.Decorator | None

    @property
    def name(self) -> str:
        return self.node.name.value

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(parameter.name.value for parameter in self.node.params.params)

    @property
    def defaults(self) -> dict[str, cst.BaseExpression]:
        return {each.name.value: each.default for each in self.node.params.params if each.default}

    @property
    def body(self) -> Sequence[Any]:
        return self.node.body.body

    def derives(self, name: str) -> bool:
        """Whether its heuristics may set a parameter or a launch option."""
        if self.heuristics is None:
            return False
        keys = [syntax.literal(each.key) for each in syntax.find(self.heuristics, cst.DictElement)]
        return name in keys or not keys


@dataclass(frozen=True, eq=False)
class Site:
    """One `kernel[grid](...)` call."""

    kernel: Kernel
    call: cst.Call
    grid: cst.BaseExpression  # as written; `SourceFile.value_of` follows a name to its definition
    statement: cst.BaseStatement
    function: cst.FunctionDef | None
    bound: dict[str, cst.Arg]  # by parameter; other keywords, such as num_warps, by their own name
    starred: bool  # `*args` or `**options` may pass more than `bound` shows

    @property
    def stands_alone(self) -> bool:
        """Whether lines put before the launch run exactly when it does."""
        return getattr(syntax.simple(self.statement), "value", None) is self.call

    @property
    def arguments(self) -> dict[str, cst.BaseExpression]:
        return {name: given.value for name, given in self.bound.items()}


class SourceFile(Tree):
    def __init__(self, source: str) -> None:
        super().__init__(cst.parse_module(source))
        self.source = source
        self._scoped_uses: dict[tuple[str, cst.CSTNode], list[tuple[cst.Name, bool]]] = {}
        self._scopes: dict[cst.Name, cst.CSTNode] = {}
        self._binders: dict[str, set[cst.CSTNode]] = {}
        self.imports = dict(self._imports())  # local name -> what it stands for
        functions = self.find(cst.FunctionDef)
        self.kernels = {kernel.name: kernel for node in functions if (kernel := self._kernel(node))}
        self.sites = tuple(site for call in self.find(cst.Call) if (site := self._site(call)))

    @property
    def launched(self) -> tuple[Kernel, ...]:
        return tuple(dict.fromkeys(site.kernel for site in self.sites))

    @property
    def has_model(self) -> bool:
        return any(self.writes(name) for name in ("Model", "ModelNew"))

    @property
    def exports(self) -> frozenset[str]:
        """What it defines for other files to import. A file with a `Model` offers that alone."""
        bound = (name for name, written in syntax.variables(self.module) if written)
        names = {name.value for name in bound if self.own_scope(name) is self.module}
        return frozenset(() if self.has_model else names - self.imports.keys())

    def sites_of(self, kernel: Kernel) -> tuple[Site, ...]:
        return tuple(site for site in self.sites if site.kernel is kernel)

    def only_launched(self, kernel: Kernel) -> bool:
        """Whether its sites are the only uses of a kernel, so that its signature may change with them."""
        return len(self.reads(kernel.name)) == len(self.sites_of(kernel))

    def helpers_of(self, kernel: Kernel) -> tuple[Kernel, ...]:
        """The jit functions that it calls, directly or not."""
        found = [kernel]
        for caller in found:
            called = (each for name, each in self.kernels.items() if self.reads(name, caller.node.body))
            found += [each for each in called if each not in found]
        return tuple(found[1:])

    def qualified(self, node: cst.CSTNode) -> str | None:
        """The full name of an imported thing, or of the one called: `tl.load(p)` -> triton.language.load."""
        name = syntax.dotted(node.func if isinstance(node, cst.Call) else node)
        root, dot, rest = (name or "").partition(".")
        return self.imports[root] + dot + rest if root in self.imports else None

    def tl(self, node: cst.CSTNode) -> str | None:
        """The last part of a name from Triton's language, or of a call of one: `load`, `exp`, `float32`."""
        name = self.qualified(node) or ""
        return name.rpartition(".")[2] if name.startswith("triton.language.") else None

    def tl_calls(self, node: cst.CSTNode, *names: str) -> list[cst.Call]:
        return [call for call in self.find(cst.Call, node) if self.tl(call) in names]

    def line(self, node: cst.CSTNode) -> int:
        return int(self._positions[node].start.line)

    def reads(self, name: str, within: cst.CSTNode | None = None) -> list[cst.Name]:
        return [node for node, written in self._uses(name, within) if not written]

    def writes(self, name: str, within: cst.CSTNode | None = None) -> list[cst.Name]:
        """Where a name is bound: assignments, parameters, loops, imports and definitions."""
        return [node for node, written in self._uses(name, within) if written]

    def scope_of(self, name: cst.Name) -> cst.CSTNode:
        """The function, lambda or module whose variable this is."""
        if name not in self._scopes:
            self._scopes[name] = self._find_scope(name)
        return self._scopes[name]

    def _find_scope(self, name: cst.Name) -> cst.CSTNode:
        if name.value not in self._binders:
            self._binders[name.value] = {self.own_scope(write) for write in self.writes(name.value)}
        own, binders = self.own_scope(name), self._binders[name.value]
        scopes = (each for each in (own, *self.ancestors(own)) if each in binders)
        return next(
            (each for each in scopes if each is own or not isinstance(each, cst.ClassDef)), self.module
        )

    def uses_of(self, name: cst.Name) -> list[tuple[cst.Name, bool]]:
        """Every use of the same variable, and whether it is written there."""
        scope = self.scope_of(name)
        if (key := (name.value, scope)) not in self._scoped_uses:
            self._scoped_uses[key] = [use for use in self._uses(*key) if self.scope_of(use[0]) is scope]
        return list(self._scoped_uses[key])

    def definition(self, name: cst.Name) -> cst.BaseExpression | None:
        """The value of a variable that is bound once only, by `a = value` or `a, b = value, other`."""
        writes = [node for node, written in self.uses_of(name) if written]
        if len(writes) != 1 or name.value in self.shared_names:
            return None
        match self.statement_of(writes[0]):
            case cst.SimpleStatementLine(body=[cst.Assign(targets=targets, value=value)]):
                for target in (each.target for each in targets):
                    if target is writes[0]:
                        return value
                    if isinstance(target, cst.Tuple) and isinstance(value, cst.Tuple):
                        pairs = zip(target.elements, value.elements, strict=False)
                        if not syntax.find(self.statement_of(target), cst.StarredElement):
                            return next(
                                (right.value for left, right in pairs if left.value is writes[0]), None
                            )
            case cst.SimpleStatementLine(body=[cst.AnnAssign(value=annotated)]):
                return annotated
        return None

    def value_of(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """The expression behind a name, followed through variables that are bound once."""
        seen = set()
        while isinstance(node, cst.Name) and node not in seen and (value := self.definition(node)):
            seen.add(node)
            node = value
        return node

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """Every variable that the file mentions, for `fresh_name`."""
        return frozenset(self._variables)

    @functools.cached_property
    def _variables(self) -> dict[str, list[tuple[cst.Name, bool]]]:
        found: dict[str, list[tuple[cst.Name, bool]]] = {}
        for name, written in syntax.variables(self.module):
            found.setdefault(name.value, []).append((name, written))
        return found

    @functools.cached_property
    def shared_names(self) -> set[str]:
        """Those that a `global` or `nonlocal` statement mentions."""
        return syntax.names_read(*self.find_any(cst.Global, cst.Nonlocal))

    @functools.cached_property
    def _positions(self) -> Any:
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)

    def _uses(self, name: str, within: cst.CSTNode | None) -> list[tuple[cst.Name, bool]]:
        uses = self._variables.get(name, [])
        below = range(len(self.nodes)) if within is None else self.span(within)[1:]
        return [use for use in uses if self.place(use[0]) in below]

    def own_scope(self, name: cst.Name) -> cst.CSTNode:
        """The function, lambda, class or module in whose own text a name stands."""
        below: cst.CSTNode = name
        is_parameter = getattr(self.parent(name), "name", None) is name
        for above in self.ancestors(name):
            if type(above) in _SCOPES and (
                below is above.body or (is_parameter and isinstance(below, cst.Parameters))  # type: ignore[attr-defined]
            ):
                return above
            below = above
        return self.module

    def _imports(self) -> Iterator[tuple[str, str]]:
        for node in self.find_any(cst.Import, cst.ImportFrom):
            if isinstance(node, cst.Import):
                for alias in node.names:
                    root = alias.evaluated_name.partition(".")[0]
                    yield (
                        (alias.evaluated_alias, alias.evaluated_name)
                        if alias.evaluated_alias
                        else (root, root)
                    )
            elif node.module and not isinstance(node.names, cst.ImportStar):
                for alias in node.names:
                    origin = f"{syntax.dotted(node.module)}.{alias.evaluated_name}"
                    yield alias.evaluated_alias or alias.evaluated_name, origin

    def _kernel(self, node: cst.FunctionDef) -> Kernel | None:
        decorators = {
            name.rpartition(".")[2]: decorator
            for decorator in node.decorators
            if (name := self.qualified(decorator.decorator) or "").startswith("triton.")
        }
        if "jit" not in decorators:
            return None
        constexprs = frozenset(
            parameter.name.value
            for parameter in node.params.params
            if parameter.annotation and "constexpr" in syntax.code(parameter.annotation.annotation)
        )
        return Kernel(node, constexprs, decorators.get("autotune"), decorators.get("heuristics"))

    def _site(self, call: cst.Call) -> Site | None:
        match call.func:
            case cst.Subscript(value=cst.Name(value=name), slice=elements) if name in self.kernels:
                kernel = self.kernels[name]
            case _:
                return None
        indices = [each.slice.value for each in elements if isinstance(each.slice, cst.Index)]
        one = len(indices) == 1 and not isinstance(elements[0].comma, cst.Comma)
        grid = indices[0] if one else cst.Tuple([cst.Element(index) for index in indices])
        bound = {given.keyword.value: given for given in call.args if given.keyword}
        for parameter, given in zip(kernel.parameters, call.args, strict=False):
            if given.keyword or given.star:
                break
            bound[parameter] = given
        if not (kernel.defaults or kernel.autotune or kernel.heuristics or _has_double_star(call)):
            # Every parameter is passed, so what follows the last `*strides` can be counted from the end.
            unnamed = [name for name in kernel.parameters if name not in bound]
            positional = [given for given in call.args if not given.keyword]
            for parameter, given in zip(reversed(unnamed), reversed(positional), strict=False):
                if given.star:
                    break
                bound[parameter] = given
        function = self.enclosing(call, cst.FunctionDef)
        starred = any(given.star for given in call.args)
        return Site(kernel, call, grid, self.statement_of(call), function, bound, starred)


@functools.lru_cache(maxsize=4)
def parsed(source: str) -> SourceFile:
    """Most rules find nothing to do, so the next one is given the same text."""
    return SourceFile(source)


def _has_double_star(call: cst.Call) -> bool:
    return any(given.star == "**" for given in call.args)
