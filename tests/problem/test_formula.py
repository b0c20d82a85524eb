import math

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from xeforge.problem.formula import FormulaError, evaluate

DIMS = {"S": 3, "BS": 50, "BATCH": 7, "BATCH_SIZE": 11, "in": 2, "P": 0.5, "LAYERS": (4, 5), "MODE": "sum"}


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("2*BS*S + BATCH_SIZE - BATCH", 304),
        ("-S**2", -9),
        ("2**3**2", 512),
        ("2**-1", 0.5),
        ("BS/4/P", 25),
        ("BS//4", 12),
        ("1e3 * in", 2000),
        ("(S +\n 1) * .5", 2),
        ("LAYERS[0] * LAYERS[-1]", 20),
        ("adjacent_prod_sum(S, LAYERS, BATCH)", 3 * 4 + 4 * 5 + 5 * 7),
        ("adjacent_prod_sum([S, 2], 10)", 26),
        ("+".join(["1"] * 2000), 2000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values(formula, value):
    assert evaluate(formula, DIMS) == value


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("2*BATCH_SIZ", "Did you mean 'BATCH_SIZE'"),
        ("__import__('os')", "no function '__import__'"),
        ("S.real", "'.' is out of place"),
        ("S^2", r"'\^' is out of place"),
        ("2 S", "'S' is out of place"),
        ("(S", "ends early"),
        ("", "ends early"),
        ("S/0", "divides by zero"),
        ("9**9**9", "exponent"),
        ("(10**50)**60", "beyond"),
        ("1e999", "beyond"),
        ("(-1)**P", "not a real number"),
        ("LAYERS*1000000000", "not a real number"),
        ("MODE*2", "not a real number"),
        ("LAYERS[2]", "has no item 2"),
        ("(" * 1000 + "1" + ")" * 1000, "nests deeper"),
        ("-" * 1000 + "1", "nests deeper"),
        ("1+" * 5000 + "1", "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(formula, words):
    with pytest.raises(FormulaError, match=words):
        evaluate(formula, DIMS)


EXPRESSIONS = st.recursive(
    st.sampled_from(["S", "BS", "BATCH", "P", "LAYERS[1]", "2", "1.5", "3e2"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", " - ", "*", "/", "//"]), inner).map("".join),
        inner.map("({})".format),
        inner.map("-{}".format),
        inner.map("({})**2".format),
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(EXPRESSIONS)
def test_agrees_with_python(formula):
    try:
        expected = eval(formula, {}, DIMS)
    except (ZeroDivisionError, OverflowError):
        assume(False)
    try:
        assert evaluate(formula, DIMS) == expected
    except FormulaError as error:
        assert "beyond" in str(error) and formula.count("**") > 2


PIECES = [*DIMS, *"()[],+-*/ .e_0", "**", "//", "64", "1e60", "²", "٣", "adjacent_prod_sum("]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_number_or_a_refusal(formula):
    try:
        assert math.isfinite(evaluate(formula, DIMS))
    except FormulaError as error:
        assert error.cause and error.mend
