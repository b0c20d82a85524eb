"""The rules that improve a FlashAttention kernel, alone and one after another."""

import pytest
import torch

from tests.rewrites.compiling import compiled
from tests.rewrites.flash_kernels import STAGED, Style, flash
from tests.rewrites.products import changed
from tests.rewrites.support import assert_same_results, randn, rewritten, traced
from xeforge.rewrites.block_pointers import migrate_block_pointers
from xeforge.rewrites.rules import SOURCE_RULES, tunables

SKIP, BASE_TWO, ORDER, DESCRIBE, ACCUMULATE, SPLIT = IN_ORDER = (
    "skip_masked_tiles",
    "exponentiate_in_base_two",
    "order_programs",
    "use_descriptors",
    "accumulate_in_dot",
    "split_masked_loops",
)
CAUSAL = 's = tl.where(r[:, None] + N - M >= c[None, :], s, float("-inf"))'
TAIL = 's = tl.where(c[None, :] < N, s, float("-inf"))'
CLOSE = {"rtol": 1e-5, "atol": 1e-5}


def inputs(queries=70, keys=83):
    heads = 2 if queries <= 64 else 1
    return randn(heads, queries, 16), randn(heads, keys, 16, seed=1), randn(heads, keys, 16, seed=2)


def seen(source):
    return traced(source, *inputs(64, 64), True, device="arc-b70")


def improved(source):
    fired = []
    for name in IN_ORDER:
        if proposal := SOURCE_RULES[name](source, seen(source)):
            source = proposal.result
            fired.append(name)
    return source, fired


@pytest.mark.parametrize(
    ("style", "idle", "calls"),
    [
        (
            Style("added", "in steps", True, True, "guarded", 1),
            [],
            [(70, 83, True), (70, 37, True), (9, 40, False)],
        ),
        pytest.param(Style("joined"), [], [(70, 83, True), (33, 32, False)], marks=pytest.mark.system),
        (
            Style("window", "divided, with a slope", False, True, "finite"),
            [ORDER, SPLIT],
            [(70, 83, 0, 9), (40, 40, 0, 2**31 - 1)],
        ),
    ],
)
def test_kernels_in_any_style_get_the_rules_and_keep_their_results(style, idle, calls):
    before = flash(style)
    after, fired = improved(before)
    assert fired == [name for name in IN_ORDER if name not in idle]
    assert after.count("make_tensor_descriptor") == 3
    assert after.count("# the scores of one tile") == 1 >= after.count("# the longest loops first")
    [tunable] = tunables(after, seen(after))
    assert tunable.current.tiles == {"TM": 32, "TN": 16}
    assert tunable.space[0].tiles != tunable.current.tiles
    retiled = after.replace("TM=32, TN=16", "TM=16, TN=32").replace("cdiv(m, 32)", "cdiv(m, 16)")
    assert_same_results(before, retiled, *inputs(), *calls[0][2:], **CLOSE)
    for queries, keys, *options in calls:
        assert_same_results(before, after, *inputs(queries, keys), *options, **CLOSE, equal_nan=True)


@pytest.mark.system
def test_a_kernel_with_block_pointers_and_a_helper_is_improved_too():
    before = migrate_block_pointers(STAGED).source
    after, fired = improved(before)
    assert fired == [BASE_TWO, ORDER, DESCRIBE, ACCUMULATE]
    assert after.count("_desc") >= 10
    assert after.count("sweep(") == after.count("def sweep(") == 1  # inlined, and kept for importers
    for causal in (True, False):
        assert_same_results(before, after, *inputs(64, 64), causal, **CLOSE)


def test_the_first_loop_does_no_masking_and_changes_no_bit():
    source = rewritten(SOURCE_RULES[SPLIT], rewritten(SOURCE_RULES[SKIP], flash()))
    first, second = source.partition("tl.store")[0].split("    for j in ")[1:]
    assert "tl.where" not in first
    assert "mask=" not in first
    assert CAUSAL in second
    assert_same_results(flash(), source, *inputs(), True, rtol=0, atol=0)


@pytest.mark.system
def test_the_result_builds_for_hopper():
    launch = "\nattention = run\nrun = lambda: attention(*torch.randn(3, 2, 64, 32).half(), True)\n"
    [[built]] = compiled([[improved(flash())[0] + launch, False]], "--whole")
    assert built.count("scf.for") == 2


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        pytest.param(
            SKIP, CAUSAL, CAUSAL.replace('float("-inf")', "-1e4"), id="a fill that large scores reach"
        ),
        pytest.param(SKIP, "tl.sum(p, axis=1)", "tl.sum(p, axis=1) + 1e-9", id="each round adds something"),
        pytest.param(SKIP, "top = new", "top = new\n        tl.store(Lse + c, 0.0)", id="each round stores"),
        pytest.param(SKIP, ">= c[None, :], s", ">= c[None, :] % 32, s", id="the mask comes back"),
        pytest.param(SKIP, "tl.log(total), mask", "tl.log(total) + j, mask", id="the counter is read later"),
        pytest.param(SPLIT, "c = j + n", "c = (j + n) * (n % 2)", id="masks that are not linear"),
        pytest.param(SPLIT, "range(0, N, TN)", "range(N - TN, -1, -TN)", id="a loop that counts down"),
        pytest.param(BASE_TWO, "tl.dot(q, k) * scale", "tl.dot(q, k)", id="no scale to fold into"),
        pytest.param(
            BASE_TWO, "top = new", "top = new\n        total += tl.sum(s, 1)", id="scores used bare"
        ),
        pytest.param(
            BASE_TWO, TAIL, TAIL.replace('float("-inf")', "-3.4e38"), id="a fill that would overflow"
        ),
        pytest.param(ORDER, "    q = tl.load", "    tl.atomic_xchg(Lse, 0.0)\n    q = tl.load", id="a lock"),
    ],
)
def test_a_rule_holds_back_where_it_would_be_wrong_or_useless(rule, old, new):
    source = changed(flash(Style(tile_axis=1)), old, new)
    assert SOURCE_RULES[rule](source, seen(source)) is None


def test_a_guarded_round_that_resets_the_sum_is_not_skipped():
    """A row with no key at all ends with a sum of 0 only because a masked round multiplies it by 0."""
    source = changed(flash(Style(start="guarded")), "total = tl.zeros([TM], ", "total = tl.full([TM], 1.0, ")
    assert SOURCE_RULES[SKIP](source, seen(source)) is None


@pytest.mark.parametrize(
    ("style", "old", "new"),
    [
        pytest.param(Style(), TAIL, "", id="keys past the end would count"),
        pytest.param(Style(), "range(0, N, TN)", "range(0, tile * TM, TN)", id="the loop stops early"),
        pytest.param(Style(), "range(0, N, TN)", "range(tile * TN, N, TN)", id="or starts late"),
        pytest.param(Style("window"), "<= window", "< window", id="a masked first round gives NaN"),
    ],
)
def test_tiles_that_show_in_the_result_are_not_tuned(style, old, new):
    source = changed(flash(style), old, new)
    [tunable] = tunables(source, seen(source))
    assert tunable.current.tiles == {}


def test_a_window_of_the_largest_integer_hides_nothing_when_the_lengths_differ():
    gap = "r[:, None] + N - M - c[None, :]"
    both_sides = f"({gap} <= window) & (-({gap}) <= window)"
    before = changed(
        flash(Style("window", start="finite")), "tl.abs(r[:, None] - c[None, :]) <= window", both_sides
    )
    after = rewritten(SOURCE_RULES[SKIP], before, seen(before))
    for queries, keys, window in [(70, 20, 2**31 - 1), (20, 40, 2**31 - 1), (66, 70, 9)]:
        assert_same_results(before, after, *inputs(queries, keys), False, window, **CLOSE)
    [tunable] = tunables(after, seen(after))
    assert tunable.current.tiles == {"TM": 32, "TN": 16}


LEAST = torch.finfo(torch.float32).min


@pytest.mark.parametrize(
    ("padding", "given"),
    [
        ("s += tl.load(window + c, c < N, 0.0).to(tl.float32)[None, :]", torch.tensor([LEAST, 0.0])),
        ("if CAUSAL:\n            s += tl.load(window + c, c < N, 0.0)[None, :]", torch.tensor([LEAST, 0.0])),
        ("s = tl.where(c[None, :] < 16, window, s)", LEAST),
    ],
    ids=["a bias", "an optional bias", "a fill that is passed"],
)
def test_keys_that_are_padded_with_the_least_float_give_no_nan(padding, given):
    before = changed(flash(), TAIL, f"{padding}\n        {TAIL}")
    arguments = *inputs(8, 32), True, given.repeat_interleave(16) if torch.is_tensor(given) else given
    proposal = SOURCE_RULES[BASE_TWO](before, traced(before, *arguments))
    assert_same_results(before, proposal.result if proposal else before, *arguments, **CLOSE)


def test_a_loaded_log_sum_exp_is_still_taken_to_base_two():
    source = changed(
        flash(), "tl.exp(s - shift[:, None])", "tl.exp(s - tl.load(Lse + r, r < M, 0.0)[:, None])"
    )
    source = changed(source, "tl.max(s, axis=1)", "0.0")
    assert "p = tl.exp2(" in SOURCE_RULES[BASE_TWO](source, seen(source)).result
