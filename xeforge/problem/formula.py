"""Arithmetic over a spec's dims, such as `2*M*N*K`. A formula is parsed, never run as Python."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from xeforge.errors import XeforgeError, did_you_mean

MAX_LENGTH = 4096
MAX_DEPTH = 32
MAX_EXPONENT = 64
MAX_MAGNITUDE = 1e60

_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|\w+|\*\*|//|\S")
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv, "//": operator.floordiv}
_SYNTAX = "Use dims, numbers, parentheses, + - * / // **, DIM[i] and adjacent_prod_sum()."


class FormulaError(XeforgeError):
    def __init__(self, cause: str, mend: str = _SYNTAX) -> None:
        super().__init__(f"{cause}. {mend}")
        self.cause, self.mend = cause, mend


def evaluate(formula: str, dims: Mapping[str, Any]) -> float:
    if len(formula) > MAX_LENGTH:
        raise FormulaError(f"the formula is longer than {MAX_LENGTH} characters", "Shorten it.")
    parser = _Parser(formula, dims)
    try:
        value = parser.sum()
    except ZeroDivisionError:
        raise FormulaError("the formula divides by zero", "Check the dims that it uses.") from None
    except OverflowError:
        raise _too_large() from None
    parser.expect("")
    return _number(value)


class _Parser:
    """Recursive descent with Python's precedence; each method returns the value of what it read."""

    def __init__(self, formula: str, dims: Mapping[str, Any]) -> None:
        self.tokens: list[str] = ["", *reversed(_TOKEN.findall(formula))]  # "" marks the end
        self.dims = dims
        self.depth = 0

    def take(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected()

    def unexpected(self) -> FormulaError:
        token = self.tokens[-1]
        return FormulaError(
            f"'{token}' is out of place in the formula" if token else "the formula ends early"
        )

    def sum(self) -> Any:
        return self.chain(self.product, _SUMS)

    def product(self) -> Any:
        return self.chain(self.signed, _PRODUCTS)

    def chain(self, operand: Callable[[], Any], operators: Mapping[str, Callable[[Any, Any], Any]]) -> Any:
        value = operand()
        while self.tokens[-1] in operators:
            apply = operators[self.tokens.pop()]
            value = _number(apply(_number(value), _number(operand())))
        return value

    def signed(self) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise FormulaError(f"the formula nests deeper than {MAX_DEPTH} levels", "Simplify it.")
        if self.tokens[-1] in _SUMS:
            value = _SUMS[self.tokens.pop()](0, _number(self.signed()))
        else:
            value = self.power()
        self.depth -= 1
        return value

    def power(self) -> Any:
        base = self.indexed()
        if not self.take("**"):
            return base
        exponent = _number(self.signed())
        if abs(exponent) > MAX_EXPONENT:
            raise FormulaError(f"the exponent {exponent} is beyond ±{MAX_EXPONENT}", "Use a smaller one.")
        return _number(_number(base) ** exponent)

    def indexed(self) -> Any:
        value = self.atom()
        while self.take("["):
            index = self.sum()
            self.expect("]")
            if not (
                isinstance(value, tuple) and isinstance(index, int) and -len(value) <= index < len(value)
            ):
                raise FormulaError(f"{value!r} has no item {index!r}", "Index a list dim, counting from 0.")
            value = value[index]
        return value

    def atom(self) -> Any:
        token = self.tokens[-1]
        if self.take("("):
            value = self.sum()
            self.expect(")")
            return value
        if self.take("["):
            return self.items("]")
        if re.match(r"\.?[0-9]", token):
            self.tokens.pop()
            return _number(int(token) if token.isdigit() else float(token))
        if not token.isidentifier():
            raise self.unexpected()
        self.tokens.pop()
        if self.take("("):
            return self.function(token)
        if token not in self.dims:
            raise FormulaError(f"there is no dim '{token}'", suggest_dim(token, self.dims))
        return self.dims[token]

    def function(self, name: str) -> Any:
        if name != "adjacent_prod_sum":
            raise FormulaError(f"there is no function '{name}'", did_you_mean(name, ["adjacent_prod_sum"]))
        return _number(sum(a * b for a, b in itertools.pairwise(_flatten(self.items(")")))))

    def items(self, closer: str) -> tuple[Any, ...]:
        items = [self.sum()]
        while self.take(","):
            items.append(self.sum())
        self.expect(closer)
        return tuple(items)


def suggest_dim(name: str, dims: Mapping[str, Any]) -> str:
    return did_you_mean(name, dims) if dims else "Add it under `dims`."


def _flatten(value: Any) -> Iterator[float]:
    if isinstance(value, tuple):
        for item in value:
            yield from _flatten(item)
    else:
        yield _number(value)


def _number(value: Any) -> float:
    if not isinstance(value, int | float):
        raise FormulaError(f"{value!r} is not a real number", "Use a number, or index a list as DIM[0].")
    if not abs(value) <= MAX_MAGNITUDE:
        raise _too_large()
    return value


def _too_large() -> FormulaError:
    return FormulaError(
        f"a value in the formula is beyond {MAX_MAGNITUDE:g}", "Check its dims and exponents."
    )
