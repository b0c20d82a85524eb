"""Writes jit helpers out where they are called, since rules edit a kernel's own text only."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, SourceFile

_DECIDABLE = (
    *(ast.Expression, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp),
    *(ast.cmpop, ast.boolop, ast.unaryop, ast.Add, ast.Sub, ast.BitAnd, ast.BitOr),
)


def inline_products(file: SourceFile, kernel: Kernel) -> Edits | None:
    """Writes out one call a time. Triton inlines helpers too, so the compiled kernel is the same."""
    for call in syntax.find(kernel.node.body, cst.Call):
        helper = file.kernels.get(syntax.dotted(call.func) or "")
        if not helper or not any(
            file.tl_calls(each.node, "dot") for each in (helper, *file.helpers_of(helper))
        ):
            continue
        statement = file.statement_of(call)
        stands_alone = getattr(syntax.simple(statement), "value", None) is call
        if stands_alone and _is_plain(file, helper, call, kernel):
            edits = Edits(file)
            edits.replace(statement, _Inlining(file, kernel, helper, call).statements())
            return edits
    return None


def inline_program_ids(file: SourceFile, kernel: Kernel) -> Edits | None:
    """Writes out the one-line helpers that ask for program ids. None unless no other helper asks."""
    edits, helpers = Edits(file), file.helpers_of(kernel)
    asking = {each.name: each for each in helpers if file.tl_calls(each.node, "program_id", "num_programs")}
    if asking.keys() & syntax.names_read(*(each.node for each in helpers)):
        return None
    for call in syntax.find(kernel.node.body, cst.Call):
        if helper := asking.get(syntax.dotted(call.func) or ""):
            if (inlined := _inlined(helper, call, kernel)) is None:
                return None
            edits.replace(call, file.in_place_of(call, inlined))
    return edits


def _inlined(helper: Kernel, call: cst.Call, caller: Kernel) -> cst.BaseExpression | None:
    last = syntax.simple(helper.body[-1])
    if not (isinstance(last, cst.Return) and last.value and all(map(_is_docstring, helper.body[:-1]))):
        return None
    given = _arguments(helper, call)
    if any(value is None or syntax.find(value, cst.Call) for value in given.values()):
        return None  # an argument may be needed twice, or not at all
    is_shadowed = (syntax.names_read(last) - given.keys()) & syntax.names_written(caller.node)
    return None if is_shadowed else syntax.substitute(last.value, given)


def _is_plain(file: SourceFile, helper: Kernel, call: cst.Call, caller: Kernel) -> bool:
    """It returns at its end only, gets all its arguments in plain sight, and its globals stay visible."""
    returns = syntax.find(helper.node.body, cst.Return)
    own = syntax.names_written(helper.node.params, helper.node.body)
    return (
        helper is not caller
        and helper.name not in syntax.names_read(*(each.node for each in (helper, *file.helpers_of(helper))))
        and isinstance(helper.node.body, cst.IndentedBlock)
        and "noinline" not in "".join(map(syntax.code, helper.node.decorators))
        and returns in ([], [syntax.simple(helper.body[-1])])
        and isinstance(file.parent(call), cst.Assign if returns else cst.Expr)
        and not any(each.star for each in call.args)
        and None not in _arguments(helper, call).values()
        and (syntax.names_read(helper.node.body) - own).isdisjoint(syntax.names_written(caller.node))
    )


def _arguments(helper: Kernel, call: cst.Call) -> dict[str, Any]:
    return {
        name: syntax.argument(call, place, name) or helper.defaults.get(name)
        for place, name in enumerate(helper.parameters)
    }


class _Inlining:
    def __init__(self, file: SourceFile, caller: Kernel, helper: Kernel, call: cst.Call) -> None:
        self.file, self.caller, self.helper, self.call = file, caller, helper, call
        self.arguments = _arguments(helper, call)
        self.body = [each for each in helper.body if not _is_docstring(each)]
        assign = file.parent(call)
        self.target = assign.targets[0].target if isinstance(assign, cst.Assign) else None
        self.result: Any = self.body.pop().body[0].value if self.target else None

    def statements(self) -> list[Any]:
        written = syntax.names_written(*self.body)
        values: dict[str, Any] = {
            name: given
            for name, given in self.arguments.items()
            if name not in written and self._may_repeat(given, name)
        }
        values |= self._updated_in_place(written)
        opening: list[Any] = []
        taken = {name.value for each in (self.caller, self.helper) for name, _ in syntax.variables(each.node)}
        for name in (*self.arguments, *sorted(written)):
            if name not in values:
                taken.add(own := syntax.fresh_name(name, taken) if self._clashes(name) else name)
                values[name] = own
                if name in self.arguments:
                    kind = self._annotation(name)
                    opening += syntax.statements(f"{own}{kind} = {syntax.canonical(self.arguments[name])}")
        block = syntax.substitute(cst.IndentedBlock(self.body), values).visit(_Decided())
        return [*opening, *cst.ensure_type(block, cst.IndentedBlock).body, *self._closing(values)]

    def _may_repeat(self, given: cst.BaseExpression, name: str) -> bool:
        is_constant = syntax.names_read(given) <= self.caller.constexprs and not syntax.find(given, cst.Call)
        return isinstance(given, cst.Name) or is_constant

    def _annotation(self, name: str) -> str:
        [parameter] = (each for each in self.helper.node.params.params if each.name.value == name)
        is_constexpr = name in self.helper.constexprs and parameter.annotation
        return (
            f": {syntax.code(parameter.annotation.annotation)}"
            if is_constexpr and parameter.annotation
            else ""
        )

    def _pairs(self) -> list[tuple[Any, Any]]:
        """Each target of the call, with what the helper returns for it."""
        if isinstance(self.target, cst.Tuple) and isinstance(self.result, cst.Tuple):
            pairs = zip(self.target.elements, self.result.elements, strict=False)
            return [(left.value, right.value) for left, right in pairs]
        return [(self.target, self.result)] if self.target else []

    def _updated_in_place(self, written: set[str]) -> dict[str, str]:
        """For `acc = helper(acc)`, the helper's parameter is the caller's variable."""
        passed = [name.value for given in self.arguments.values() for name, _ in syntax.variables(given)]
        return {
            result.value: target.value
            for target, result in self._pairs()
            if isinstance(target, cst.Name) and isinstance(result, cst.Name) and result.value in written
            if result.value in self.arguments and syntax.same(self.arguments[result.value], target)
            if passed.count(target.value) == 1
        }

    def _clashes(self, name: str) -> bool:
        """Two loops may share a name for what lives inside them only."""
        around = set(self.file.ancestors(self.call))

        def is_confined(owner: Kernel) -> bool:
            uses = [*self.file.reads(name, owner.node), *self.file.writes(name, owner.node)]
            loops = ({each for each in self.file.ancestors(use) if isinstance(each, cst.For)} for use in uses)
            return all(each - around for each in loops)

        is_used = name in syntax.names(self.caller.node)
        return is_used and not (is_confined(self.caller) and is_confined(self.helper))

    def _closing(self, values: Mapping[str, Any]) -> Sequence[Any]:
        texts = [
            (syntax.code(left), syntax.code(syntax.substitute(right, values)))
            for left, right in self._pairs()
        ]
        if not (changing := [(left, right) for left, right in texts if left != right]):
            return []
        targets, results = (", ".join(side) for side in zip(*changing, strict=True))
        return syntax.statements(f"{targets} = {results}")


class _Decided(cst.CSTTransformer):
    """Keeps the one branch of an `if` whose test has become a constant."""

    def leave_IndentedBlock(self, original_node: Any, updated_node: Any) -> Any:
        return updated_node.with_changes(body=[new for each in updated_node.body for new in _taken(each)])


def _taken(statement: Any) -> Sequence[Any]:
    if statement is None:
        return []
    if isinstance(statement, cst.Else) and isinstance(statement.body, cst.IndentedBlock):
        return statement.body.body
    if not isinstance(statement, cst.If) or syntax.find(statement, cst.SimpleStatementSuite):
        return [statement]
    test = ast.parse(syntax.canonical(statement.test), mode="eval")
    if not all(isinstance(node, _DECIDABLE) for node in ast.walk(test)):
        return [statement]
    for comparison in (node for node in ast.walk(test) if isinstance(node, ast.Compare)):
        swapped = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}
        comparison.ops = [swapped.get(type(each), each) for each in comparison.ops]
    holds = eval(compile(test, "<test>", "eval"))  # literals and operators only
    return statement.body.body if holds else _taken(statement.orelse)


def _is_docstring(statement: cst.CSTNode) -> bool:
    small = syntax.simple(statement)
    return isinstance(small, cst.Expr) and isinstance(small.value, cst.BaseString)
