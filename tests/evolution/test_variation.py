from dataclasses import replace
from random import Random

import pytest

from tests.llm.support import KNOWLEDGE, TRACE
from xeforge.facts import Config
from xeforge.pipeline.evolution.configs import choices_for, neighbours, suits
from xeforge.pipeline.evolution.directive import Directive, aims, directive_of
from xeforge.proposal import Tunable

B70 = KNOWLEDGE.device("arc-b70")
NOW = Config({"M": 64, "ROW": 512}, 16, 3)
TUNABLE = Tunable("k", NOW, (Config({"M": 256, "ROW": 512}, B70.max_warps, 2, {"grf_mode": "256"}),))


def test_a_directive_is_read_from_the_launches_and_builds():
    assert directive_of(TRACE, B70) == ("one", "triton", "fp64", "pointers", "streaming", "local", "small")
    build = replace(TRACE.builds[0], features=frozenset({"descriptor", "atomic"}), largest_block=128 * 128)
    other = replace(TRACE, events=(replace(TRACE.launches[0], grid=(B70.cores,)),) * 2, builds=(build,))
    assert directive_of(other, B70) == (
        "two",
        "triton",
        "narrow",
        "descriptors",
        "resident",
        "atomic",
        "large",
    )


def test_a_device_objects_to_what_it_lacks_and_is_never_aimed_at_it():
    plain = Directive("one", "triton", "narrow", "pointers", "resident", "local", "medium")
    described, old = plain._replace(loads="descriptors"), KNOWLEDGE.device("arc-a770")
    assert (described.objection(B70), "no block loads" in described.objection(old)) == (None, True)
    assert [described in [aim.directive for aim in aims(plain, each)] for each in (B70, old)] == [True, False]


@pytest.mark.parametrize(("widen", "sizes"), [(False, {64, 128, 256}), (True, {32, 64, 128, 256, 512})])
def test_configs_vary_only_what_is_known_to_vary(widen, sizes):
    choices = choices_for(TUNABLE, B70, widen)
    found = [each for seed in range(9) for each in neighbours(NOW, choices, True, Random(seed))]
    assert {each.tiles["M"] for each in found} == sizes
    assert {each.tiles["ROW"] for each in found} == {512}
    assert max(each.num_warps for each in found) == B70.max_warps
    assert {str(each.options) for each in found} == {"{}", "{'grf_mode': '256'}"}
    assert NOW not in found
    donated = [Config({"M": 128, "ROW": row}) for row in (512, 256)]
    assert [suits(each, NOW, choices) for each in donated] == [True, False]


def test_exploiting_starts_with_single_steps():
    choices = choices_for(TUNABLE, B70, widen=False)
    steps = [replace(NOW, num_warps=n) for n in (8, 32)] + [replace(NOW, num_stages=n) for n in (2, 4)]
    steps += [replace(NOW, tiles={"M": 128, "ROW": 512}), replace(NOW, options={"grf_mode": "256"})]
    assert all(next(neighbours(NOW, choices, False, Random(seed))) in steps for seed in range(30))
