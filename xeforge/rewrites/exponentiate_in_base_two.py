"""Keeps a softmax's scores in base 2. `exp` multiplies every lane by log2(e); the scores' own scale can."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study
from xeforge.rewrites.each_product import rewrite_products
from xeforge.source import syntax
from xeforge.source.definitions import Definitions
from xeforge.source.dtypes import Types, cast_parts
from xeforge.source.edits import Edits
from xeforge.source.idle_rounds import Folding
from xeforge.source.launch_edits import insert_above
from xeforge.source.symbolic import INFINITY, ONE, ZERO, Apply, Atom, Poly, Result, Symbol, sources

_CONSTANTS = {"LOG2_E": "1.4426950408889634", "LN_2": "0.6931471805599453"}
_LARGEST = 2e38  # a stand-in for infinity beyond this would become it
# The arguments that a function's result grows with, in proportion.
_PROPORTIONAL = {
    "where": ((1, "x"), (2, "y")),
    "maximum": ((0, "x"), (1, "y")),
    "minimum": ((0, "x"), (1, "y")),
    "max": ((0, "input"),),
    "full": ((1, "value"),),
    "trans": ((0, "input"),),
    "expand_dims": ((0, "input"),),
}


class _UnfitError(Exception):
    """The scores are used in a way that base 2 would change, or would make dearer."""


def exponentiate_in_base_two(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_products(source, context, _rebase)
    reason = (
        f"Fold log2(e) into the scale of the scores of {kernels}, so that each exponential is a bare exp2."
    )
    return Proposal(result, reason) if kernels else None


def _rebase(study: Study) -> Edits | None:
    file, flow = study.file, study.flow
    if any(each.dtype == "float64" for launch in study.launches for each in launch.tensors.values()):
        return None
    calls = file.tl_calls(study.kernel.node, "exp") if flow.complete else []
    calls = [call for call in calls if file.enclosing(call, cst.For) and _are_scores(flow.values[call])]
    # Loops that hand on a maximum change together. Failing that, one exponential may change alone.
    for chosen in dict.fromkeys([tuple(calls), *((call,) for call in calls)]):
        with contextlib.suppress(_UnfitError):
            return _Rebasing(study).starting_at(chosen)
    return None


def _are_scores(value: Poly) -> bool:
    products = (each for each in sources(value) if isinstance(each, Result) and each.operation.name == "dot")
    return len(value.lanes) > 1 and any(products)


def _adds_a_bias(exponent: Poly) -> bool:
    """A loaded mask often holds its type's least number, which log2(e) would turn into -inf."""
    for term in exponent.summands():
        results = [each for each in term.atoms if isinstance(each, Result)]
        is_loaded = any(each.operation.name == "load" and each.lanes for each in results)
        is_product = any(each.operation.name == "dot" for each in results)
        sign = -ONE if sum(term.terms.values()) < 0 else ONE  # what is taken away is a log-sum-exp
        if is_loaded and not is_product and sign == ONE:
            return True
        if any(_adds_a_bias(sign * part) for atom in term.atoms for part in _passed_on(atom)):
            return True
    return False


def _passed_on(atom: Atom) -> Sequence[Poly]:
    match atom:
        case Apply("where", (_, *arms)):
            return arms
        case Apply("cast" | "Divide", (value, *_)):
            return [value]
    return ()


def _may_overflow(value: Poly) -> bool:
    """A number that the text does not give, such as a parameter, may be `torch.finfo(dtype).min`."""
    names = (atom.name for atom in value.all_atoms if isinstance(atom, Symbol))
    is_unknown = value.uniform and not all(name.lstrip("-")[:1].isdigit() for name in names)
    return is_unknown or abs(value.constant or 0) > _LARGEST


class _Rebasing:
    """Makes an exponent log2(e) times larger, and with it every variable that it is made of."""

    def __init__(self, study: Study) -> None:
        self.study, self.file, self.values = study, study.file, study.flow.values
        self.edits, self.definitions = Edits(study.file), Definitions(study.file)
        self.types = [Types(study.file, launch) for launch in study.launches or (None,)]
        self.scaled: set[cst.CSTNode] = set()  # expressions that now give the larger value
        self.bindings: list[cst.Name] = []  # likewise
        self.constants: dict[str, str] = {}
        self.is_free = False  # whether a product's scale has taken the factor

    def starting_at(self, calls: Sequence[cst.Call]) -> Edits:
        for call in calls:
            self._exponential(call)
        for binding in self.bindings:  # it grows
            for read in self.definitions.reads(binding):
                if read not in self.scaled and (outer := self._exponential_around(read)):
                    self._exponential(outer)
        for read in dict.fromkeys(read for each in self.bindings for read in self.definitions.reads(each)):
            if read not in self.scaled:
                self._restore(read)
        if not self.is_free:
            raise _UnfitError
        body = self.study.kernel.body
        first = next(each for each in body if set(syntax.walk(each)) & self.scaled)
        kind = self.edits.spell("triton.language.constexpr")
        lines = [f"{name}: {kind} = {_CONSTANTS[wanted]}" for wanted, name in self.constants.items()]
        insert_above(self.edits, first, "\n".join(["# Scores and their maxima are kept in base 2.", *lines]))
        return self.edits

    def _exponential(self, call: cst.Call) -> None:
        if _adds_a_bias(self.values[call.args[0].value]):
            raise _UnfitError
        if call.args[0].value not in self.scaled:
            self.edits.replace(call.func, self.edits.spell("triton.language.exp2"))
            self._scale(call.args[0].value)

    def _exponential_around(self, read: cst.Name) -> cst.Call | None:
        call = self.file.enclosing(read, cst.Call)
        return call if call and self.file.tl(call) == "exp" else None

    def _scale(self, node: cst.BaseExpression) -> None:
        if node in self.scaled:
            return
        self.scaled.add(node)
        if _is_fixed(self.values[node]):
            return
        match node:
            case _ if self.values[node].uniform:
                self._multiply(node)
            case cst.BinaryOperation(operator=cst.Add() | cst.Subtract()):
                self._scale(node.left)
                self._scale(node.right)
            case cst.BinaryOperation(operator=cst.Multiply() | cst.Divide()) if self._is_scale(node.right):
                self._fold(node.left, node.right, isinstance(node.operator, cst.Divide))
            case cst.BinaryOperation(operator=cst.Multiply()) if self._is_scale(node.left):
                self._fold(node.right, node.left, False)
            case cst.Subscript(value=inner) | cst.UnaryOperation(operator=cst.Minus(), expression=inner):
                self._scale(inner)
            case cst.Name() if self.definitions.bindings(node):
                self._variable(node)
            case cst.Call():
                self._call(node)
            case _:
                self._multiply(node)

    def _call(self, call: cst.Call) -> None:
        name, cast = self.file.tl(call) or "", cast_parts(self.file, call)
        parts = [syntax.argument(call, *each) for each in _PROPORTIONAL.get(name, ())]
        if cast and self._is_single(call) and self._is_single(cast[0]):
            self._scale(cast[0])
        elif name == "log":
            self.edits.replace(call.func, self.edits.spell("triton.language.log2"))
        elif parts and all(parts) and not syntax.argument(call, None, "return_indices"):
            for part in filter(None, parts):
                self._scale(part)
        else:
            self._multiply(call)

    def _variable(self, read: cst.Name) -> None:
        for binding in self.definitions.bindings(read):
            if binding in self.bindings:
                continue
            self.bindings.append(binding)
            match self.file.parent(binding):
                case cst.AugAssign(operator=cst.AddAssign() | cst.SubtractAssign(), value=value):
                    self.scaled.add(binding)
                    if not _is_fixed(self.values[binding]):
                        self._variable(binding)
                    self._scale(value)
                case cst.AugAssign(
                    operator=cst.MultiplyAssign() | cst.DivideAssign() as operator, value=value
                ):
                    if not self._is_scale(value):
                        raise _UnfitError
                    self._fold(binding, value, isinstance(operator, cst.DivideAssign))
                case _:
                    if not (assigned := self.definitions.assigned(binding)):
                        raise _UnfitError
                    self._scale(assigned)

    def _fold(self, tensor: cst.BaseExpression, scale: cst.BaseExpression, divides: bool) -> None:
        if not self._is_single(tensor) and self.types[0].of(tensor):
            raise _UnfitError  # a narrow product would round differently
        self.scaled.add(scale)
        self._times(scale, "LN_2" if divides else "LOG2_E", tight=True)
        self.is_free |= _are_scores(self.values[tensor])

    def _multiply(self, node: cst.BaseExpression) -> None:
        value = self.values[node]
        is_product = any(isinstance(each, Result) and each.operation.name == "dot" for each in value.atoms)
        if _may_overflow(value) or (is_product and len(value.lanes) > 1):
            raise _UnfitError
        if not value.uniform and not self._is_single(node):
            single = self.edits.spell("triton.language.float32")
            self.edits.update(
                node, lambda old: syntax.expression(f"{syntax.code(syntax.operand(old))}.to({single})")
            )
        self._times(node, "LOG2_E")

    def _restore(self, read: cst.Name) -> None:
        """Any other use, such as a stored log-sum-exp, gets the value back in base e."""
        parent = self.file.parent(read)
        test = self.file.parent(parent) if isinstance(parent, cst.ComparisonTarget) else parent
        if isinstance(test, cst.Comparison):
            sides = (test.left, *(each.comparator for each in test.comparisons))
            if all(each is read or _is_fixed(self.values[each]) for each in sides):
                return
        if isinstance(parent, cst.Attribute) and parent.attr.value in ("dtype", "shape"):
            return
        unscaled = [each for each in self.definitions.bindings(read) if each not in self.bindings]
        if unscaled or len(self.values[read].lanes) > 1:
            raise _UnfitError
        if isinstance(parent, cst.AugAssign) and parent.target is read:
            self.edits.insert_before(
                self.file.statement_of(read), f"{read.value} *= {self._constant('LN_2')}"
            )
        else:
            self._times(read, "LN_2")

    def _constant(self, wanted: str) -> str:
        return self.constants.setdefault(wanted, self.study.fresh_name(wanted))

    def _times(self, node: cst.BaseExpression, constant: str, tight: bool = False) -> None:
        name, parent = self._constant(constant), self.file.parent(node)
        is_term = isinstance(getattr(parent, "operator", None), cst.Add | cst.Subtract) and not tight
        stands_free = is_term or isinstance(parent, cst.Arg | cst.BaseSmallStatement)
        self.edits.update(node, _product(name, bracketed=not stands_free))

    def _is_scale(self, node: cst.BaseExpression) -> bool:
        """A scalar in float32: a parameter, a literal or made of those."""
        value = self.values[node]
        return value.uniform or (not value.lanes and self._is_single(node))

    def _is_single(self, node: cst.BaseExpression) -> bool:
        return all(types.of(node) == "float32" for types in self.types)


def _is_fixed(value: Poly) -> bool:
    """Whether it is the same in any base."""
    return Folding.given({})(value) in (ZERO, INFINITY, -INFINITY)


def _product(name: str, bracketed: bool) -> Callable[[Any], cst.BaseExpression]:
    def multiplied(node: Any) -> cst.BaseExpression:
        binds = isinstance(getattr(node, "operator", None), cst.Multiply | cst.Minus)
        product = cst.BinaryOperation(node if binds else syntax.operand(node), cst.Multiply(), cst.Name(name))
        return syntax.operand(product) if bracketed else product

    return multiplied
