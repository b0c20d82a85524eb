import dataclasses

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrites.chains import MODEL, MULTIPLY, PRODUCT, flat, indented, program
from tests.rewrites.support import assert_same_results, randn, traced
from tests.support import load_source
from xeforge.facts import Config
from xeforge.rewrites.group_tiles import group_tiles
from xeforge.rewrites.rules import tunables, with_configs

A, B = randn(37, 21), randn(21, 35)
LARGE = (
    torch.empty(1024, 4096, dtype=torch.half, device="meta"),
    torch.empty(4096, 8192, dtype=torch.half, device="meta"),
)
GEMM = program(PRODUCT, run=[MULTIPLY, "return c"])
GRID = "(triton.cdiv(M, 16), triton.cdiv(N, 16))"
TILES = "BM=16, BN=16, BK=16"
SQUARE = Config({"BM": 32, "BN": 64, "BK": 32}, 8, 3)


def on_meta(source):
    return source.replace("dtype=a.dtype", "dtype=a.dtype, device=a.device")


def forced(source):
    """The file as it runs on its own vendor's GPU, with the first of its configs."""
    return source.replace(
        "configs if backend.is_available() and not interpreting else [elsewhere]", "configs[:1]"
    )


def tuned(source, configs, *arguments):
    result = with_configs(source, configs, traced(source, *arguments))
    for variant in (result, forced(result)):
        assert_same_results(source, variant, *arguments, atol=1e-4, rtol=1e-4)
    return result


def free(source, *arguments):
    return {each.kernel: set(each.current.tiles) for each in tunables(source, traced(source, *arguments))}


# A 256x256 tile of results is as large as all of the B70's shared memory.
@pytest.mark.parametrize(("device", "rank"), [("h100", 0), ("arc-b70", 2)])
def test_priors_are_put_in_the_kernels_own_names(device, rank):
    context = traced(on_meta(GEMM), *LARGE, device=device)
    [tunable] = tunables(on_meta(GEMM), context)
    best = context.knowledge.priors(
        context.device, "3.6.0", "gemm", {"m": 1024, "n": 8192, "k": 4096}, "float16"
    )[rank]
    assert tunable.current == Config({"BM": 16, "BN": 16, "BK": 16})
    assert tunable.space[0] == dataclasses.replace(
        best, tiles={f"B{role.upper()}": best.tiles[role] for role in "mnk"}
    )


def test_decorator_and_launch():
    result = tuned(GEMM, {"product": [SQUARE, dataclasses.replace(SQUARE, num_warps=4)]}, A, B)
    assert 'elsewhere=triton.Config({"BM": 16, "BN": 16, "BK": 16}, num_warps=4)' in result
    assert 'key=["M", "N", "K"]' in result and "restore_value" not in result
    assert 'grid = lambda meta: (triton.cdiv(M, meta["BM"]), triton.cdiv(N, meta["BN"]))' in result
    assert "product[grid](a, b, c, M, N, K, *c.stride())" in result


SPELLINGS = {
    "locals": GEMM.replace(
        "    product[", "    tm, tn = 16, 16\n    across = (N + tn - 1) // tn\n    product["
    )
    .replace(GRID, "(triton.cdiv(M, tm), across)")
    .replace(TILES, "tm, tn, 16, num_warps=2"),
    "constants": GEMM.replace("\n\n@triton", "\nTILE = 16\n\n\n@triton")
    .replace(", 16)", ", TILE)")
    .replace("=16", "=TILE"),
    "defaults": GEMM.replace("tl.constexpr", "tl.constexpr = 16").replace(f", {TILES}", ""),
    "dictionary": GEMM.replace("    product[", f"    tiles = dict({TILES})\n    product[").replace(
        f", {TILES}", ", **tiles"
    ),
    "built at run time": GEMM.replace(TILES, '**dict.fromkeys(["BM", "BN", "BK"], 16), num_warps=2')
    .replace(GRID, 'lambda m: (triton.cdiv(M, m["BM"]), triton.cdiv(N, m["BN"]))')
    .replace("*c.stride()", "N, 1"),
    "function": GEMM.replace(
        f"    product[{GRID}]",
        '    def shape(args):\n        return triton.cdiv(args["M"], args["BM"]), (N + 15) // 16\n'
        "    product[shape]",
    ),
    "globals": GEMM.replace("\n\n@triton", "\nBM = tl.constexpr(16)\nBN = tl.constexpr(16)\n\n\n@triton")
    .replace("BM: tl.constexpr, BN: tl.constexpr, ", "")
    .replace("BM=16, BN=16, ", ""),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_tiles_are_found_wherever_they_are_kept(spelling):
    result = tuned(SPELLINGS[spelling] + MODEL, {"product": [SQUARE]}, A, B)
    assert not any(
        gone in result for gone in ("tm, tn", "TILE", "tiles = dict(", "across", "tl.constexpr(16)")
    )


def test_a_library_keeps_its_constants():
    assert "\nTILE = 16\n" in tuned(SPELLINGS["constants"], {"product": [SQUARE]}, A, B)


def test_a_class_keeps_the_fields_that_held_the_tiles():
    fields = "\n\nclass Tiles:\n    rows: int = 16\n"
    source = GEMM.replace("BM=16", "BM=Tiles.rows").replace("(M, 16)", "(M, Tiles.rows)") + fields
    assert tuned(source + MODEL, {"product": [SQUARE]}, A, B).count("rows: int = 16") == 1


def test_a_size_that_the_author_does_not_specialise_is_no_key():
    source = GEMM.replace("@triton.jit", '@triton.jit(do_not_specialize=["M"])')
    assert 'key=["N", "K"]' in with_configs(source, {"product": [SQUARE]}, traced(source, A, B))


def test_the_config_for_elsewhere_is_that_of_one_launch():
    launch = "flat[(triton.cdiv(len({0}), {1}),)]({0}, {0}, len({0}), {1}, num_warps={2})"
    source = program(flat(), run=[launch.format("a", 32, 1), launch.format("b", 64, 2)])
    [tunable] = tunables(source, traced(source, randn(7), randn(99)))
    assert tunable.current == Config({"BLOCK": 64}, 2)


def test_a_launch_in_a_comprehension_is_not_tuned():
    run = "[flat[(triton.cdiv(t.numel(), 64),)](t, t, t.numel(), 64) for t in (a, b)]"
    assert not free(program(flat(), run=run), A, B)


def test_tuning_again_replaces_the_list_and_keeps_elsewhere():
    once = tuned(GEMM, {"product": [SQUARE]}, A, B)
    other = Config({"BM": 16, "BN": 32, "BK": 64})
    again = with_configs(once, {"product": [other]}, traced(forced(once), A, B))
    assert again == with_configs(GEMM, {"product": [other]}, traced(GEMM, A, B))


def test_the_users_autotuner_keeps_its_settings_and_its_configs_compete():
    configs = 'MINE = [triton.Config({"BM": m, "BN": 16, "BK": 16}) for m in (16, 32)]\n'
    source = (
        GEMM.replace(
            "@triton.jit", f'{configs}\n\n@triton.autotune(MINE, key=["K"], reset_to_zero=["C"])\n@triton.jit'
        )
        .replace(GRID, 'lambda m: (triton.cdiv(M, m["BM"]), triton.cdiv(N, m["BN"]))')
        .replace(f", {TILES}", "")
    )
    [tunable] = tunables(source, traced(source, A, B))
    assert {"BM": 32, "BN": 16, "BK": 16} in [config.tiles for config in tunable.space]
    result = with_configs(source, {"product": tunable.space[:2]}, traced(source, A, B))
    assert 'reset_to_zero=["C"]' in result and "others=MINE," in result
    assert with_configs(result, {"product": tunable.space[:2]}, traced(source, A, B)) == result
    torch.testing.assert_close(load_source(result).run(A, B), A @ B)


def test_a_tile_that_is_passed_to_an_autotuned_kernel_joins_every_vendors_configs():
    decorator = '@triton.autotune([triton.Config({"BM": 16})], key=["K"])'
    source = (
        GEMM.replace("@triton.jit", f"{decorator}\n@triton.jit")
        .replace(GRID, 'lambda m: (triton.cdiv(M, m["BM"]), triton.cdiv(N, 16))')
        .replace("BM=16, ", "")
    )
    result = with_configs(source, {"product": [SQUARE]}, traced(source, A, B))
    assert 'others=_with_tiles([triton.Config({"BM": 16})], BN=16, BK=16)' in result
    for variant in (result, result.replace("list(others)[:1]", "configs")):
        torch.testing.assert_close(load_source(variant).run(A, B), A @ B)


def test_the_authors_pruning_is_for_the_authors_configs_alone():
    pruning = '{"early_config_prune": lambda configs, *_, **__: configs[:1]}'
    decorator = f"@triton.autotune([triton.Config(dict({TILES}))], key=[], prune_configs_by={pruning})"
    source = (
        GEMM.replace(f", {TILES}", "")
        .replace("@triton.jit", f"{decorator}\n@triton.jit")
        .replace(GRID, 'lambda m: (triton.cdiv(M, m["BM"]), triton.cdiv(N, m["BN"]))')
    )
    result = with_configs(source, {"product": [SQUARE]}, traced(source, A, B))
    assert f"prune_configs_by=None if torch.cuda.is_available() else {pruning}" in result
    assert with_configs(result, {"product": [SQUARE]}, traced(result, A, B)) == result
    assert free(source.replace("tl.dot(a, b)", "tl.dot(a, b) / BK"), A, B) == {}


def test_a_tile_that_a_later_rule_adds_joins_the_config_for_elsewhere():
    once = with_configs(GEMM, {"product": [SQUARE]}, traced(GEMM, A, B))
    grouped = group_tiles(once, traced(once, A, B)).result
    config = dataclasses.replace(SQUARE, tiles=SQUARE.tiles | {"GROUP_M": 2})
    assert '"BK": 16, "GROUP_M": 8}' in tuned(grouped, {"product": [config]}, A, B)


def test_two_launches_share_one_list():
    second = MULTIPLY.replace("a, b, c", "a, b.t().contiguous(), c").replace("b.shape[1]", "b.shape[0]")
    source = program(PRODUCT, run=[MULTIPLY, "a = c", second, "return c"])
    assert tuned(source, {"product": [SQUARE]}, A, B).count("lambda meta") == 2


def test_a_shared_grid_stays_for_the_other_launch_and_work_in_place_is_restored():
    run = """
        grid = (triton.cdiv(a.numel(), 64),)
        flat[grid](a, a, a.numel(), 64)
        twice[grid](a, a, a.numel(), 64)
    """
    source = program(flat("y = x + 1"), flat("y = 2 * x", name="twice"), run=run, parameters="a")
    assert 'restore_value=["dst"]' in tuned(source, {"flat": [Config({"BLOCK": 256})]}, A)


@pytest.mark.parametrize(
    ("output", "given", "is_restored"),
    [
        ("torch.empty_like(a) if b is None else b", None, True),
        ("b", A.clone(), True),
        ("b", randn(999), False),
    ],
    ids=["left out", "given", "a cache"],
)
def test_a_callers_output_that_might_be_its_input_is_restored(output, given, is_restored):
    source = program(flat(), run=f"flat[(triton.cdiv(a.numel(), 64),)](a, {output}, a.numel(), 64)")
    result = with_configs(source, {"flat": [Config({"BLOCK": 256})]}, traced(source, A, given))
    assert ('restore_value=["dst"]' in result) == is_restored


def under_the_authors_tuner(settings, kernel=None):
    decorator = f'@triton.autotune([triton.Config({{"BLOCK": 64}})], {settings})\n@triton.jit'
    run = 'flat[lambda m: (triton.cdiv(a.numel(), m["BLOCK"]),)](a, b, a.numel())'
    source = program(kernel or flat(), run=run).replace("@triton.jit", decorator)
    configs = {"flat": [Config({"BLOCK": 256})]}
    result = with_configs(source, configs, traced(source, A, A.clone()))
    assert with_configs(result, configs, traced(result, A, A.clone())) == result
    return result


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ('key=[], restore_value=["src"]', 'restore_value=["src", "dst"]'),
        ("key=[], restore_value=None", 'restore_value=["dst"]'),
        ("key=[], restore_value=list()", 'restore_value=[*list(), "dst"]'),
        ('key=[], reset_to_zero=["src"]', 'restore_value=["dst"]'),
        ('[], **{"cache_results": False}', '**{"cache_results": False}'),
    ],
)
def test_the_authors_settings_are_added_to(settings, wanted):
    assert wanted in under_the_authors_tuner(settings)


def test_a_tuner_whose_key_cannot_be_seen_stays():
    with pytest.raises(ValueError, match="do not fit"):
        under_the_authors_tuner('**{"key": []}')


def test_the_authors_key_gains_no_length_and_constexprs_on_the_target_alone():
    assert "key=[]," in under_the_authors_tuner("key=[]")
    kernel = flat("y = x\nif TWICE:\n    y += tl.load(src + i, live)", "TWICE: tl.constexpr = 1, ")
    result = under_the_authors_tuner(
        "key=[]", kernel.replace("BLOCK: tl.constexpr", "BLOCK: tl.constexpr = 1")
    )
    assert 'key=["TWICE"] if torch.cuda.is_available() else [],' in result


def row_kernel(body, grid="(triton.cdiv(n, 16),)", more=""):
    kernel = f"\n\n@triton.jit\ndef work(X, Y, n, more: tl.constexpr, B: tl.constexpr):\n{indented(body)}\n"
    run = f"n, y = a.numel(), torch.zeros_like(a)\nwork[{grid}](a, y, n, {more or 0}, B=16)\nreturn y"
    return program(kernel, run=run, parameters="a")


INDEX = "i = tl.program_id(0) * B + tl.arange(0, B)\nx = tl.load(X + i, mask=i < n, other=0.0)\n"
LOOP = """
s = 0.0
for t in range({}):
    i = t * B + tl.arange(0, B)
    s += tl.sum(tl.load(X + i, i < n, 0.0))
tl.store(Y, s)
"""
FREE = {
    "elementwise": row_kernel(INDEX + "tl.store(Y + i, x + i, mask=i < n)"),
    "a vector by remainder": row_kernel(INDEX + "tl.store(Y + i, x + tl.load(X + i // 3 % 5), mask=i < n)"),
    "atomic sum": row_kernel(INDEX + "tl.atomic_add(Y, tl.sum(x))"),
    "an early return": row_kernel(
        f"if tl.program_id(0) * B >= n:\n    return\n{INDEX}tl.store(Y + i, x, mask=i < n)"
    ),
    "a sliding window": row_kernel(
        INDEX + "for t in range(3):\n    x += tl.load(X + i + t, i + t < n, 0.0)\ntl.store(Y + i, x, i < n)"
    ),
    "a flag from the host": row_kernel(
        INDEX + "if more:\n    tl.store(Y + i, x)\nelse:\n    tl.store(Y + i, x, mask=i < n)",
        more="n % 16 == 0",
    ),
    "looped sum": row_kernel(LOOP.format("tl.cdiv(n, B)"), "(1,)"),
}
MEANINGFUL = {
    "holds a row": row_kernel("i = tl.arange(0, B)\ntl.store(Y, tl.sum(tl.load(X + i, i < n)))", "(1,)"),
    "partial results": row_kernel(INDEX + "tl.store(Y + tl.program_id(0), tl.sum(x))"),
    "a group": row_kernel(INDEX + "tl.store(Y + i, x / tl.max(x), mask=i < n)"),
    "a scan": row_kernel(INDEX + "tl.store(Y + i, tl.cumsum(x, 0), mask=i < n)"),
    "in the values": row_kernel(INDEX + "tl.store(Y + i, x / B, mask=i < n)"),
    "lane in the values": row_kernel(INDEX + "tl.store(Y + i, x + tl.arange(0, B), mask=i < n)"),
    "no mask": row_kernel(INDEX + "tl.store(Y + i, x)"),
    "rounded down": row_kernel(INDEX + "tl.store(Y + i, x, mask=i < n)", "(n // 16,)"),
    "a fixed grid": row_kernel(INDEX + "tl.store(Y + i, x, mask=i < n)", "(3,)"),
    "rounds from the host": row_kernel(LOOP.format("more"), "(1,)", "triton.cdiv(n, 16)"),
    "a flag in the values": row_kernel(INDEX + "tl.store(Y + i, x + more, mask=i < n)", more="n % 16 == 0"),
    "a return that spares a count": row_kernel(
        f"if tl.program_id(0) * B >= n:\n    return\n{INDEX}tl.store(Y + i, x, i < n)\ntl.atomic_add(X, 1.0)"
    ),
}


@pytest.mark.parametrize("case", FREE)
def test_free_tiles(case):
    assert free(FREE[case], A) == {"work": {"B"}}
    tuned(FREE[case], {"work": [Config({"B": 128})]}, A)


@pytest.mark.parametrize("case", MEANINGFUL)
def test_only_warps_are_tuned_where_the_tile_has_a_meaning(case):
    assert free(MEANINGFUL[case], A) == {"work": set()}


def test_unseen_options_and_foreign_configs_are_refused():
    source = GEMM.replace(TILES, f"{TILES}, **vars(type('Options', (), {{}})())")
    assert free(source, A, B) == {}
    with pytest.raises(ValueError, match="do not fit product"):
        with_configs(GEMM, {"product": [Config({"BM": 32})]}, traced(GEMM, A, B))


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.sampled_from(list(SPELLINGS)), st.tuples(*[st.integers(1, 50)] * 3), st.integers(0, 9))
def test_every_config_of_a_space_gives_the_same_result(spelling, sizes, choice):
    source, (m, n, k) = SPELLINGS[spelling], sizes
    [tunable] = tunables(source, traced(source, randn(m, k), randn(k, n)))
    tuned(source, {"product": [tunable.space[choice % len(tunable.space)]]}, randn(m, k), randn(k, n))


def with_optional_tensor(use):
    body = f"tl.store(Y + lanes, tl.load(X + lanes))\n    if Z is not None:\n        {use}"
    kernel = f"@triton.jit\ndef copy(X, Y, Z):\n    lanes = tl.arange(0, 16)\n    {body}\n"
    return program(
        kernel, run=["y = torch.zeros_like(a)", "copy[(1,)](a, y, None)", "return y"], parameters="a"
    )


def test_a_kernel_that_adds_to_an_optional_tensor_is_not_tuned():
    assert not free(with_optional_tensor("tl.atomic_add(Z + lanes, 1.0)"), A)


def test_nor_is_one_whose_optional_tensor_was_given():
    source = with_optional_tensor("tl.atomic_add(Z + lanes, 1.0)").replace("None)", "b)")
    assert not free(source.replace("run(a)", "run(a, b=None)"), A, A.clone())


def test_an_optional_output_that_is_left_out_has_no_input_restored():
    source = with_optional_tensor("tl.store(Z + lanes, 1.0)")
    result = tuned(source, {"copy": [Config({}, 1), Config({}, 2)]}, A)
    assert "autotune" in result and "restore_value" not in result


@pytest.mark.parametrize(
    ("divisor", "tiles"),
    [('args["BK"]', {"BM", "BN", "BK"}), ("16", {"BM", "BN"}), ('args["BM"]', {"BN"})],
)
def test_a_flag_frees_only_the_tile_that_it_tests(divisor, tiles):
    load = "a = tl.load(A + rows[:, None] * K + ks[None, :], "
    even = f"if EVEN:\n            {load}rows[:, None] < M, 0.0)\n        else:\n            "
    source = (
        GEMM.replace(load, even + load)
        .replace("BK: tl.constexpr", "BK: tl.constexpr, EVEN: tl.constexpr")
        .replace(
            "@triton", f'@triton.heuristics({{"EVEN": lambda args: args["K"] % {divisor} == 0}})\n@triton'
        )
    )
    assert free(source, A, B) == {"product": tiles}
