"""Sizes as products of run-time values, and what the host must check for them to be right."""

import ast
import copy
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, order=True)
class Symbol:
    position: int  # among the definitions
    code: str  # the host's variable
    hint: int  # its value at benchmark size
    fixed: bool = False  # by the constructor, so it is worth compiling in


@dataclass(frozen=True)
class Size:
    factor: int = 1
    symbols: tuple[Symbol, ...] = ()

    def __mul__(self, other: "Size") -> "Size":
        return Size(self.factor * other.factor, tuple(sorted(self.symbols + other.symbols)))

    def over(self, other: "Size") -> "Size | None":
        """The quotient, if it is whole for all values."""
        if self.factor % other.factor or Counter(other.symbols) - Counter(self.symbols):
            return None
        rest = Counter(self.symbols) - Counter(other.symbols)
        return Size(self.factor // other.factor, tuple(sorted(rest.elements())))

    @property
    def hint(self) -> int:
        return self.factor * math.prod(symbol.hint for symbol in self.symbols)

    @property
    def fixed(self) -> bool:
        return all(symbol.fixed for symbol in self.symbols)

    @property
    def symbol(self) -> Symbol | None:
        return self.symbols[0] if self.factor == 1 and len(self.symbols) == 1 else None

    @property
    def code(self) -> str:
        factors = [str(self.factor)] if self.factor != 1 else []
        return " * ".join(factors + [symbol.code for symbol in self.symbols]) or "1"


Shape = tuple[Size, ...]
ZERO, ONE = Size(0), Size(1)


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes, start=ONE)


def atom(code: str) -> str:
    """The expression, safe to use as an operand of anything."""
    depth, outside = 0, ""
    for character in code:
        depth += (character in "([") - (character in ")]")
        outside += character if depth == 0 else ""
    return f"({code})" if " " in outside or code.startswith("-") else code


def words(code: str) -> list[str]:
    """The variables that an expression reads."""
    return re.findall(r"(?<![\w.])[^\W\d]\w*(?!\w*=[^=])", code)


_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "triton.next_power_of_2": lambda a: 1 << (a - 1).bit_length(),
}


def _simplified(formula: ast.expr) -> ast.expr:
    """With its constant parts worked out, and neutral operands dropped."""
    match formula:
        case ast.Call(func=function, args=args):
            args = list(map(_simplified, args))
            values = [arg.value for arg in args if isinstance(arg, ast.Constant)]
            if len(values) == len(args):
                return ast.Constant(_FUNCTIONS[ast.unparse(function)](*values))
            return ast.Call(function, args, [])
        case ast.UnaryOp(op=ast.USub()) if isinstance(operand := _simplified(formula.operand), ast.Constant):
            return ast.Constant(-ast.literal_eval(operand))
        case ast.BinOp(op=op):
            match _simplified(formula.left), op, _simplified(formula.right):
                case ast.Constant(value=int(a)), _, ast.Constant(value=int(b)):
                    return ast.Constant(_ARITHMETIC[type(op)](a, b))
                case (
                    (ast.Constant(value=0), ast.Mult(), _)
                    | (_, ast.Mult(), ast.Constant(value=0))
                    | (_, ast.Mod(), ast.Constant(value=1))
                ):
                    return ast.Constant(0)
                case (
                    (kept, ast.Add() | ast.Sub(), ast.Constant(value=0))
                    | (kept, ast.Mult() | ast.FloorDiv(), ast.Constant(value=1))
                    | (ast.Constant(value=1), ast.Mult(), kept)
                    | (ast.Constant(value=0), ast.Add(), kept)
                    | (ast.BinOp(kept, ast.Sub(), ast.Constant(value=1)), ast.Add(), ast.Constant(value=1))
                    | (ast.BinOp(kept, ast.Add(), ast.Constant(value=1)), ast.Sub(), ast.Constant(value=1))
                ):
                    return kept
                case left, _, right:
                    return ast.BinOp(left, op, right)
    return formula


@dataclass
class Names:
    taken: set[str] = field(default_factory=set)

    def new(self, stem: str) -> str:
        name, count = stem, 1
        while name in self.taken:
            count += 1
            name = f"{stem}_{count}" if stem[-1].isdigit() else f"{stem}{count}"
        self.taken.add(name)
        return name


@dataclass
class Scope:
    """The host's variables, and the conditions of the fast path."""

    names: Names
    definitions: dict[str, str] = field(default_factory=dict)
    preconditions: list[str] = field(default_factory=list)  # what must hold before sizes can be read
    conditions: list[str] = field(default_factory=list)
    solved: dict[Symbol, Size] = field(default_factory=dict)
    aliases: dict[Size, str] = field(default_factory=dict)  # products that have a variable of their own

    def copy(self) -> "Scope":
        return copy.deepcopy(self)

    def define(self, stem: str, formula: str) -> str:
        known = next((name for name, other in self.definitions.items() if other == formula), None)
        name = known or self.names.new(stem)
        self.definitions[name] = formula
        return name

    def size(self, stem: str, formula: str, hint: int, fixed: bool = False) -> Size:
        name = self.define(stem, formula)
        return self.resolve(Size(1, (Symbol(list(self.definitions).index(name), name, hint, fixed),)))

    def derive(self, stem: str, template: str, **sizes: Size) -> Size:
        """A size from a formula with a field for each of `sizes`. Its value is never negative."""
        sizes = {name: self.resolve(size) for name, size in sizes.items()}
        formula, hint = (
            ast.unparse(_simplified(ast.parse(template.format(**fields), mode="eval").body))
            for fields in (
                {name: atom(self.code(size)) for name, size in sizes.items()},
                {name: size.hint for name, size in sizes.items()},
            )
        )
        same = next((size for size in sizes.values() if self.code(size) == formula), None)
        if same or formula == hint:
            return same or Size(int(hint))
        return self.size(stem, formula, int(hint), all(size.fixed for size in sizes.values()))

    def require(self, condition: str) -> None:
        if condition not in self.conditions:
            self.conditions.append(condition)

    def resolve(self, size: Size) -> Size:
        parts = (self.resolve(self.solved[s]) if s in self.solved else Size(1, (s,)) for s in size.symbols)
        return Size(size.factor) * product(parts)

    def code(self, size: Size) -> str:
        """The shortest spelling: `features`, and not `groups * group_size`."""
        size, named = self.resolve(size), []
        for whole, name in self.aliases.items():
            if self.resolve(whole).symbols and (rest := size.over(self.resolve(whole))):
                size = rest
                named.append(name)
        return " * ".join(([size.code] if size != ONE or not named else []) + named)

    def equate(self, left: Size, right: Size) -> Size:
        """Require two sizes to be equal, and from now on spell both as the one that is known first."""
        left, right = sorted(map(self.resolve, (left, right)), key=self._age)
        if left == right:
            return left
        if right.symbol and right.symbol not in left.symbols:
            self.require(f"{self.definitions[right.symbol.code]} == {self.code(left)}")
            self.solved[right.symbol] = left
        else:
            self.require(f"{self.code(right)} == {self.code(left)}")
        return left

    def _age(self, size: Size) -> int:
        """When the host can first know it."""
        return max(map(list(self.definitions).index, words(self.code(size))), default=-1)

    def divide(self, whole: Size, part: Size, stem: str) -> Size:
        """Require `part` to divide `whole`."""
        whole, part = self.resolve(whole), self.resolve(part)
        shared = Size(1, tuple((Counter(whole.symbols) & Counter(part.symbols)).elements()))
        if quotient := whole.over(part):
            return quotient
        whole, part = whole.over(shared) or whole, part.over(shared) or part
        top, bottom = self.code(whole), atom(self.code(part))
        self.require(f"{top} % {bottom} == 0")
        quotient = self.size(stem, f"{top} // {bottom}", whole.hint // part.hint, part.fixed)
        if whole.symbol and whole.symbol not in quotient.symbols:
            self.solved[whole.symbol] = part * quotient
            self.aliases[part * quotient] = whole.symbol.code
        return quotient
