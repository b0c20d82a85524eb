"""Each checkable constraint is broken by one build, and satisfied by its nearest legal neighbour."""

from typing import NamedTuple, get_args

import pytest

from xeforge.errors import UsageError
from xeforge.facts import Build, Config, Dot, Feature


def build(warps=8, stages=None, dot=None, feature=None, options=None, **facts):
    dots = (Dot(*dot),) if dot else ()
    features = frozenset([feature] if feature else [])
    return Build("kernel", Config({}, warps, stages, options or {}), dots, features=features, **facts)


def half(m, n, k):
    return (m, n, k, "float16")


class Case(NamedTuple):
    severity: str
    broken: Build
    legal: Build = build()
    device: str = "arc-b70"
    triton: str = "3.6.0"


SMALL, LARGE, TILE = {"grf_mode": "128"}, {"grf_mode": "256"}, half(64, 64, 32)

CASES = {
    "warps-power-of-two": Case("error", build(24), build(16)),
    "warp-limit": Case("error", build(64), build(32), "h100"),
    "work-group-limit": Case("error", build(64, options=SMALL), build(64, options=SMALL | {"warp_size": 16})),
    "sub-group-width": Case("error", build(options={"warp_size": 8}), build(options={"warp_size": 16})),
    "grf-mode-values": Case("error", build(options={"grf_mode": "large"}), build(options=LARGE)),
    "grf-mode-values-before-3-6": Case(
        "warning", build(options=LARGE), build(options={"grf_mode": "large"}), triton="3.3.0b1"
    ),
    "large-grf-warp-limit": Case(
        "error", build(64, dot=TILE, options=LARGE), build(32, dot=TILE, options=LARGE)
    ),
    "pin-small-grf-at-64-warps": Case("error", build(64, dot=TILE), build(64, dot=TILE, options=SMALL)),
    "foreign-options-on-xpu": Case("error", build(options={"maxnreg": 128}), build(options=LARGE)),
    "foreign-options-on-cuda": Case("error", build(options=LARGE), build(options={"maxnreg": 128}), "h100"),
    "single-cta": Case("error", build(options={"num_ctas": 2}), build(options={"num_ctas": 1})),
    "shared-memory-limit": Case("error", build(shared_bytes=131073), build(shared_bytes=131072)),
    "staged-operands-fit": Case(
        "error", build(8, 5, half(128, 256, 64)), build(8, 4, half(128, 256, 64)), "h100"
    ),
    "accumulator-fits-registers": Case(
        "warning",
        build(16, dot=half(256, 256, 32), options=LARGE),
        build(32, dot=half(256, 256, 32), options=LARGE),
    ),
    "register-spills": Case("warning", build(spill_bytes=64), build(spill_bytes=0)),
    "block-element-limit": Case("error", build(largest_block=2**21), build(32, largest_block=2**16), "h100"),
    "oversized-row-block": Case("error", build(32, largest_block=2**17), build(32, largest_block=2**16)),
    "block-fits-registers": Case("warning", build(4, largest_block=16384), build(8, largest_block=16384)),
    "dot-sides-power-of-two": Case("error", build(dot=half(96, 64, 32)), build(dot=TILE)),
    "dot-minimum-n": Case("error", build(dot=half(16, 8, 16)), build(dot=half(16, 16, 16))),
    "dot-minimum-k": Case("error", build(dot=(16, 16, 16, "int8")), build(dot=(16, 16, 8, "float32"))),
    "dot-minimum-k-on-cuda-3-6": Case(
        "error", build(dot=(16, 16, 8, "float32")), build(dot=(16, 1, 16, "float32")), "h100"
    ),
    "dot-short-m": Case("warning", build(dot=half(4, 16, 16)), build(dot=half(8, 16, 16))),
    "ieee-dot-disables-dpas": Case(
        "warning", build(dot=(16, 16, 16, "float32", "ieee")), build(dot=(16, 16, 16, "float16", "ieee"))
    ),
    "dots-without-dpas": Case("warning", build(4, dot=TILE), build(8, dot=TILE), "arc-a770"),
    "no-inline-ptx": Case("error", build(feature="inline_ptx")),
    "no-cuda-libdevice": Case("error", build(feature="cuda_libdevice")),
    "no-fp64": Case("error", build(feature="fp64"), device="arc-a770"),
    "block-pointers-removed": Case("error", build(feature="block_pointer"), triton="3.9.0rc1"),
    "block-pointers-deprecated": Case("warning", build(feature="block_pointer"), triton="3.8.0+git1a2b3c"),
    "no-warp-specialisation": Case("warning", build(feature="warp_specialize")),
    "no-16-bit-bitwise-atomics": Case(
        "error", build(feature="atomic_16bit_bitwise"), build(feature="atomic")
    ),
    "masked-load-needs-fill": Case("warning", build(feature="masked_load_without_fill")),
    "descriptor-pitch-alignment": Case(
        "error", build(descriptor_pitches=(64, 72)), build(descriptor_pitches=(64, 80))
    ),
    "descriptor-pitch-range": Case("error", build(descriptor_pitches=(48,)), build(descriptor_pitches=(64,))),
    "descriptor-pitch-limit": Case(
        "error", build(descriptor_pitches=(2**25,)), build(descriptor_pitches=(2**24,))
    ),
}


@pytest.fixture
def broken_ids(knowledge):
    def find(build, device, triton="3.6.0"):
        return [found.id for found in knowledge.violations(build, knowledge.device(device), triton)]

    return find


def test_every_checkable_constraint_has_a_case(knowledge):
    assert set(CASES) == {constraint.id for constraint in knowledge.constraints if constraint.check}


@pytest.mark.parametrize("name", CASES)
def test_constraint_is_broken_and_satisfied(knowledge, name):
    case = CASES[name]
    device = knowledge.device(case.device)
    [constraint] = [constraint for constraint in knowledge.constraints if constraint.id == name]
    [found] = [found for found in knowledge.violations(case.broken, device, case.triton) if found.id == name]

    assert found.severity == case.severity
    assert found.message.startswith("kernel: ")
    assert found.message.endswith(constraint.mend)
    assert "$" not in found.message
    assert knowledge.violations(case.legal, device, case.triton) == ()


def test_checks_name_only_features_that_builds_have(knowledge):
    conditions = [
        c.check.when["feature"] for c in knowledge.constraints if c.check and "feature" in c.check.when
    ]
    assert {feature for condition in conditions for feature in condition.one_of} <= set(get_args(Feature))


@pytest.mark.parametrize(
    ("feature", "device"),
    [("inline_ptx", "h100"), ("cuda_libdevice", "h200"), ("fp64", "arc-b70"), ("block_pointer", "arc-b70")],
)
def test_a_constraint_keeps_to_its_devices_and_releases(broken_ids, feature, device):
    assert broken_ids(build(feature=feature), device) == []


def test_a_measurement_replaces_the_shared_memory_estimate(broken_ids):
    assert broken_ids(build(8, 5, half(128, 256, 64), shared_bytes=49152), "h100") == []


def test_an_ieee_dot_widens_warps_past_the_limit_and_errors_come_first(broken_ids):
    ieee = build(64, dot=(64, 64, 32, "float32", "ieee"), options=SMALL)
    assert broken_ids(ieee, "arc-b70") == ["work-group-limit", "ieee-dot-disables-dpas"]


def test_grf_mode_must_be_a_string(broken_ids):
    assert broken_ids(build(options={"grf_mode": 256}), "arc-b70") == ["grf-mode-values"]


def test_zero_warps_are_reported_without_dividing_by_them(broken_ids):
    assert "warps-power-of-two" in broken_ids(build(0, dot=TILE), "h100")


def test_a_message_gives_the_value_and_the_limit(knowledge):
    [found] = knowledge.violations(build(shared_bytes=200000), knowledge.device("arc-b70"), "3.6.0")
    assert "needs 200000 bytes of shared memory, and the device has 131072." in found.message


def test_a_version_that_is_none_is_refused(broken_ids):
    with pytest.raises(UsageError, match="no Triton version"):
        broken_ids(build(24), "h100", "latest")
