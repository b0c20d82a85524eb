"""The suite's GEMM chains, captured at benchmark size and run at their small, ragged one."""

import pytest
import torch

from tests.graph.support import (
    ALGEBRA,
    after,
    assert_agree,
    context,
    fused,
    suite_subject,
    with_triton_conv,
    with_triton_gemm,
)
from xeforge.codegen import cached_kernels, render, tunables, with_configs

# By problem: the launches beside a library's products, and with the products in Triton.
LAUNCHES = {
    **dict.fromkeys(
        (9, 12, 29, 33, 37, 39, 40, 41, 53, 59, 62, 63, 68, 70, 76, 81, 86, 88, 94, 95, 97), (1, 1)
    ),
    **dict.fromkeys((22, 28, 30, 55, 56, 64, 66, 84, 99), (1, 2)),
    **dict.fromkeys((14, 18, 51), (1, 1)),
    45: (2, 3),
    75: (3, 3),
    98: (1, 2),
}
FLOPS_LEFT = {14: 0, 18: 0, 51: 0, 98: 1 / 16}


@pytest.mark.parametrize("number", sorted(LAUNCHES))
def test_both_families_are_right_in_few_launches(number):
    subject, settings, shapes = suite_subject(number)
    simplified = after(subject.plan, *ALGEBRA)
    library = fused(simplified)
    plans = (library, with_triton_gemm(library))
    for plan in dict.fromkeys(plans):
        subject.check(plan, settings, shapes)
    assert tuple(len(tunables(plan, context())) for plan in plans) == LAUNCHES[number]
    assert library.flops == subject.plan.flops * FLOPS_LEFT.get(number, 1)
    assert library.algebraic == bool(cached_kernels(library)) == (number in FLOPS_LEFT)


@pytest.mark.parametrize(
    ("number", "settings"),
    [
        (37, (64, 400, 25, (400,))),
        (55, (64, 392, 4, -0.5)),
        (64, (64, 392)),
        (75, (64, 400, 50, (1, 400, 1, 1))),
    ],
)
def test_descriptors_over_several_rounds_of_tiles_and_their_fallback(number, settings):
    subject, _, _ = suite_subject(number)
    reference, result = subject.models(with_triton_gemm(subject.plan), settings)
    x = torch.randn(136, 129).half()
    for view in (x[:, :64].contiguous(), x[:1, 1::2], x[:9, :64].t().contiguous().t()):
        assert_agree(reference, result, [view])


@pytest.mark.parametrize("number", [22, 75, 99])
@pytest.mark.parametrize("device", ["h100", "arc-b70"])
def test_every_config_is_right(number, device, monkeypatch):
    given = context(device)
    subject, settings, shapes = suite_subject(number)
    plan = with_triton_gemm(subject.plan, given)
    spaces = {tunable.kernel: tunable.space for tunable in tunables(plan, given)}
    monkeypatch.setattr("xeforge.codegen.autotune_code", _first_config_everywhere)
    for rank in range(max(map(len, spaces.values()))):
        tuned = with_configs(plan, {name: [space[rank % len(space)]] for name, space in spaces.items()})
        subject.check(tuned, settings, shapes, given=given)


def test_a_program_holds_its_filters_over_several_tiles(monkeypatch):
    subject, settings, shapes = suite_subject(82)
    plan = with_triton_conv(subject.plan)
    _, product = tunables(plan, context())
    holding = product.space[0]
    assert holding.tiles["HOLD"] and holding.tiles["PER_CORE"]
    monkeypatch.setattr("xeforge.codegen.autotune_code", _first_config_everywhere)
    subject.check(with_configs(plan, {product.kernel: [holding]}), settings, [(1, shapes[0][1], 22, 27)])


def _first_config_everywhere(vendor, configs, elsewhere, key):
    tiles = ", ".join(f"{name!r}: lambda _: {value}" for name, value in configs[0].tiles.items())
    return f"@triton.heuristics({{{tiles}}})\n"


def test_tuned_configs_are_shipped_and_the_first_is_current():
    plan = with_triton_gemm(suite_subject(9)[0].plan)
    (tunable,) = tunables(plan, context())
    tuned = with_configs(plan, {tunable.kernel: tunable.space[2:4]})
    assert tunables(tuned, context())[0].current == tunable.space[2]
    assert render(tuned, context()).count("triton.Config(") == 3
