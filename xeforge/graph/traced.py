"""Numbers that remember how they were computed, so that sizes and settings stay variables.

What is seen to lose the formula (`round`, `math.log`, `range`) holds the number to its value. The rest is
caught by capturing again with other values.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

ARITHMETIC = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "and": "&",
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
BITWISE = ("or", "xor", "lshift", "rshift")
LOSSY = ("int", "float", "abs", "round", "ceil", "floor", "trunc", "invert", *BITWISE)


class Held(str):
    """A condition that a number keeps its value, since its formula was lost."""


class Traced:
    formula: str
    conditions: list[str]  # shared by one capture; each comparison adds its outcome

    def __deepcopy__(self, memo: object) -> "Traced":
        return self

    def __neg__(self) -> Any:
        return traced(-plain(self), f"(-{self.formula})", self.conditions)

    def __array_ufunc__(self, function: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if function.__name__ == "sqrt":
            return self**0.5  # type: ignore[operator]
        for number in (each for each in args if isinstance(each, Traced)):
            _note(number, _held(number))
        return getattr(function, method)(*map(plain, args), **kwargs)

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __hash__(self) -> int:
        """A lookup that misses compares with nothing, so no other condition would tell of it."""
        _note(self, str(_held(self)))  # No `Held`, so it stays even where the number sizes a weight.
        return hash(plain(self))

    def __bool__(self) -> bool:
        outcome = bool(plain(self))
        _note(self, f"{self.formula} != 0", outcome)
        return outcome


class TracedInt(Traced, int):
    pass


class TracedFloat(Traced, float):
    pass


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def traced(value: Any, formula: str, conditions: list[str]) -> Any:
    if not is_number(value):
        return value
    number = TracedInt(value) if isinstance(value, int) else TracedFloat(value)
    number.formula, number.conditions = formula, conditions
    return number


def plain(value: Any) -> Any:
    return value.real if isinstance(value, TracedInt | TracedFloat) else value


def formula_of(value: int | float) -> str:
    if isinstance(value, Traced):
        return value.formula
    text = repr(float(value) if isinstance(value, float) else int(value))
    return f'float("{text}")' if text.lstrip("-").isalpha() else text


def _held(number: Traced) -> Held:
    return Held(f"{number.formula} == {formula_of(plain(number))}")


def _operand(value: int | float) -> str:
    formula = formula_of(value)
    return f"({formula})" if formula.startswith("-") else formula


def _note(number: Traced, test: str, outcome: bool = True) -> None:
    # PyTorch's own comparisons validate arguments; only the user's decide which steps are taken.
    caller = sys._getframe(2).f_globals.get("__name__", "")
    if caller.partition(".")[0] not in ("torch", "xeforge"):
        number.conditions.append(test if outcome else f"not {test}")


def _arithmetic(name: str, reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        value = getattr(operator, f"__{name}__")(plain(left), plain(right))
        return traced(value, f"({_operand(left)} {ARITHMETIC[name]} {_operand(right)})", self.conditions)

    return method


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        outcome = getattr(operator, name)(plain(self), plain(other))
        _note(self, f"{self.formula} {COMPARISONS[name]} {formula_of(other)}", outcome)
        return outcome

    return method


def holding(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, noting that its result rests on its arguments' present values."""

    def watched(*args: Any, **kwargs: Any) -> Any:
        for number in (each for each in args if isinstance(each, Traced)):
            _note(number, _held(number))
        return function(*map(plain, args), **kwargs)

    return watched


for _traced, _base in ((TracedInt, int), (TracedFloat, float)):
    for _name in (f"__{name}__" for name in (*LOSSY, *(f"r{name}" for name in BITWISE))):
        if hasattr(_base, _name):
            setattr(_traced, _name, holding(getattr(_base, _name)))
for _name in ARITHMETIC:
    setattr(Traced, f"__{_name}__", _arithmetic(_name, reflected=False))
    setattr(Traced, f"__r{_name}__", _arithmetic(_name, reflected=True))
for _name in COMPARISONS:
    setattr(Traced, f"__{_name}__", _comparison(_name))
