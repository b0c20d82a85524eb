"""The rules that choose the types of dots and running sums."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.chains import MULTIPLY, PRODUCT, program
from tests.rewrites.support import assert_same_results, randn, rewritten, trace_of, traced
from tests.support import load_source
from xeforge.rewrites.rules import SOURCE_RULES
from xeforge.source.dtypes import Types
from xeforge.source.file import SourceFile

A, B = randn(19, 40), randn(40, 35)
HALVES = A.half(), B.half()
STEP = "acc += tl.dot(a, b)"
UP = ".to(tl.float32)"
CHOSEN = "tl.float32 if A.dtype.element_ty == tl.float32 else tl.float16"
UPCASTS = [
    f"acc += tl.dot(a{UP}, tl.cast(b, tl.float32))",
    f"a = a{UP}\n        b = b{UP}\n        {STEP}",
    f"left, right = a, b\n        wide = tl.trans(b){UP}\n        acc += tl.dot(a{UP}, wide.T)",
]


def product(step=STEP, start="tl.float32", end=""):
    kernel = PRODUCT.replace(STEP, step).replace("dtype=tl.float32", f"dtype={start}")
    return program(kernel.replace("    # Write", f"{end}    # Write"), run=[MULTIPLY, "return c"])


def proposal(rule, source, *arguments, **settings):
    return SOURCE_RULES[rule](source, traced(source, *arguments, **settings))


def applied(rule, source, *arguments, **settings):
    return rewritten(SOURCE_RULES[rule], source, traced(source, *arguments, **settings))


def dot_types(source, *arguments):
    file, [launch] = SourceFile(source), trace_of(source, *arguments).launches
    [dot] = file.tl_calls(file.module, "dot")
    return {Types(file, launch).of(each.value) for each in dot.args}


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.sampled_from(UPCASTS), st.integers(1, 40))
def test_upcasts_go(step, k):
    source, arguments = product(step), (randn(5, k).half(), randn(k, 18).half())
    result = applied("drop_dot_upcasts", source, *arguments)
    assert dot_types(result, *arguments) == {"float16"}
    assert dot_types(result, A.half(), B) == dot_types(result, A.double(), B.double()) == {"float32"}
    assert_same_results(source, result, *arguments)
    assert_same_results(source, result, A.half(), B)


def test_upcasts_of_fixed_types_leave_no_trace():
    step = "acc += tl.dot(a.to(tl.float16){0}, b.to(tl.float16){0})"
    assert applied("drop_dot_upcasts", product(step.format(UP)), A, B) == product(step.format(""))


@pytest.mark.parametrize(
    ("step", "arguments"),
    [
        (UPCASTS[0], (A.half(), B)),
        (UPCASTS[0], (A.half(), B.bfloat16())),
        (f"acc += tl.dot(a.to({CHOSEN}){UP}, b{UP})", HALVES),
        (f"acc += tl.dot(a{UP} * 3.0, b{UP})", HALVES),
        (f"a = a{UP}\n        acc += tl.dot(a, b{UP}) + tl.sum(a * a)", HALVES),
    ],
)
def test_upcasts_that_change_a_value_stay(step, arguments):
    assert proposal("drop_dot_upcasts", product(step), *arguments) is None


@pytest.mark.parametrize(
    "step",
    ["acc += tl.dot(a, b).to(tl.float16)", "acc = tl.dot(a, b, acc, out_dtype=tl.float16)"],
)
def test_a_wide_sum_keeps_the_small_terms(step):
    a, b = torch.full((1, 160), 1 / 32).half(), torch.ones(160, 1).half()
    a[0, :16] = 128
    source = product(step, "tl.float16")
    result = applied("widen_accumulators", source, a, b)
    assert load_source(source).run(a, b).item() == 2048
    assert load_source(result).run(a, b).item() == 2052


def test_a_sum_that_follows_its_tensor_stays_exact_for_integers():
    source = product("acc += a", "A.dtype.element_ty")
    large = torch.full((16, 32), 2**24 + 1).int()
    result = applied("widen_accumulators", source, *HALVES)
    assert_same_results(source, result, large, large.T.contiguous(), rtol=0, atol=0)


def test_such_a_sum_is_not_passed_to_a_dot():
    assert proposal("accumulate_in_dot", product(start="C.dtype.element_ty"), A, B) is None


def test_later_code_sees_the_old_type():
    source = product("acc += tl.dot(a, b).to(tl.float16)", "C.dtype.element_ty", "    acc = acc * acc\n")
    assert "    acc = acc.to(C.dtype.element_ty)\n    acc = acc * acc" in applied(
        "widen_accumulators", source, *HALVES
    )


@pytest.mark.parametrize(
    "source", [product(), product("acc = tl.maximum(acc, a)", "tl.float16")], ids=["wide", "no sum"]
)
def test_other_variables_are_not_widened(source):
    assert proposal("widen_accumulators", source, *HALVES) is None


EXACT = product('acc += tl.dot(a, b, input_precision="ieee")')


@pytest.mark.parametrize(
    ("precision", "step"),
    [
        ("tf32", STEP),
        ("fp16", "acc += tl.dot(a.to(tl.float16), b.to(tl.float16))"),
        ("bf16", "acc += tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16))"),
    ],
)
def test_dots_narrow_as_far_as_allowed(precision, step):
    assert applied("narrow_dots", EXACT, A, B, precision=precision) == product(step)


def test_dots_stay_without_leave_or_need():
    assert proposal("narrow_dots", EXACT, A, B) is None
    assert proposal("narrow_dots", EXACT, *HALVES, precision="bf16") is None
