import math

import pytest
import triton
from hypothesis import given, settings
from hypothesis import strategies as st

from xeforge.facts import Build, Config, Dot
from xeforge.knowledge import load_knowledge

KNOWLEDGE = load_knowledge()
DTYPES = st.sampled_from(["float16", "bfloat16", "float32", "float64", "int8", "float8_e4m3fn"])
VERSIONS = st.sampled_from(["3.6.0", "3.7.2", "3.9.0"])
SIZES = st.integers(0, 16).flatmap(lambda exponent: st.integers(2**exponent // 2, 2**exponent))

every_device = pytest.mark.parametrize("device", KNOWLEDGE.devices, ids=lambda device: device.name)
quickly = settings(max_examples=30, derandomize=True, deadline=None)


def gemm(device, m, n, k, dtype="float16", version="3.6.0"):
    return KNOWLEDGE.priors(device, version, "gemm", {"m": m, "n": n, "k": k}, dtype)


def assert_distinct(configs, most):
    assert 1 <= len(configs) <= most
    assert len(set(map(repr, configs))) == len(configs)


@every_device
@quickly
@given(m=SIZES, n=SIZES, k=SIZES, dtype=DTYPES, version=VERSIONS)
def test_gemm_priors_are_legal_and_fit_the_sizes(device, m, n, k, dtype, version):
    configs = gemm(device, m, n, k, dtype, version)
    assert_distinct(configs, 8)
    for config in configs:
        tiles = config.tiles
        assert set(tiles) == {"m", "n", "k", "group"}
        for role, size, floor in (("m", m, 16), ("n", n, 16), ("k", k, 32)):
            assert tiles[role] <= max(triton.next_power_of_2(size), floor)
        for precision in ("tf32", "ieee"):
            build = Build("gemm", config, (Dot(tiles["m"], tiles["n"], tiles["k"], dtype, precision),))
            broken = {found.id for found in KNOWLEDGE.violations(build, device, version)}
            assert broken <= {"ieee-dot-disables-dpas"}


@every_device
@quickly
@given(size=SIZES, dtype=DTYPES, version=VERSIONS)
def test_elementwise_and_row_priors_are_legal(device, size, dtype, version):
    flat = KNOWLEDGE.priors(device, version, "elementwise", {"elements": size}, dtype)
    rows = KNOWLEDGE.priors(device, version, "row", {"block": size}, dtype)
    assert_distinct(flat, 4)
    assert_distinct(rows, 4)
    assert all(config.tiles["block"] <= max(2 * size, 16) for config in flat)
    assert all(config.tiles == {} for config in rows)
    for config in (*flat, *rows):
        build = Build("kernel", config, largest_block=config.tiles.get("block", size))
        assert KNOWLEDGE.violations(build, device, version) == ()


@every_device
@pytest.mark.parametrize("m", [1, 16, 128])
def test_thin_products_fill_the_cores(device, m):
    tiles = gemm(device, m, 8192, 8192)[0].tiles
    assert math.ceil(m / tiles["m"]) * math.ceil(8192 / tiles["n"]) >= 0.75 * device.cores


@pytest.mark.parametrize(
    ("device", "sizes", "best"),
    [
        ("h100", (1024, 8192, 8192), Config({"m": 128, "n": 256, "k": 64, "group": 8}, 8, 3)),
        ("h100", (128, 32768, 32768), Config({"m": 128, "n": 128, "k": 128, "group": 1}, 8, 3)),
        ("h100", (1024, 512, 8192), Config({"m": 64, "n": 64, "k": 128, "group": 8}, 4, 6)),
        (
            "arc-b70",
            (4096,) * 3,
            Config({"m": 256, "n": 256, "k": 32, "group": 4}, 32, 3, {"grf_mode": "256"}),
        ),
    ],
)
def test_the_best_known_config_leads(device, sizes, best):
    assert gemm(KNOWLEDGE.device(device), *sizes)[0] == best


def test_a_seed_of_the_right_size_beats_a_shrunk_one():
    best = gemm(KNOWLEDGE.device("arc-b70"), 2**20, 128, 576)[0]
    assert (best.tiles["m"], best.tiles["n"], best.num_warps) == (256, 128, 32)


def test_only_a_short_k_decides_the_depth():
    device = KNOWLEDGE.device("h100")
    assert gemm(device, 2**20, 64, 72)[0].tiles["k"] == 32
    assert gemm(device, 128, 16384, 16385)[0].tiles["k"] == 128


def test_8_bit_operands_get_twice_the_depth():
    device = KNOWLEDGE.device("arc-b70")
    assert gemm(device, 4096, 4096, 4096, "int8")[0].tiles["k"] == 64


def test_without_dpas_tiles_are_small_and_warps_many():
    for config in gemm(KNOWLEDGE.device("arc-a770"), 4096, 4096, 4096):
        assert config.tiles["m"] * config.tiles["n"] <= 64 * 64
        assert 8 <= config.num_warps <= 32


@every_device
def test_warps_grow_with_the_row_up_to_the_limit(device):
    blocks = (32, 4096, 2**20)
    warps = [KNOWLEDGE.priors(device, "3.6.0", "row", {"block": b}, "float16")[0].num_warps for b in blocks]
    assert 1 == warps[0] < warps[1] < warps[2] == 32
