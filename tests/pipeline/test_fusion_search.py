"""The search over segment boundaries: its schemes, its samples, and a whole search on scripted times."""

import random
from dataclasses import replace

import pytest

from tests.graph.support import module_source, plain_subject
from tests.pipeline import samples
from tests.pipeline.card import with_card
from xeforge.codegen.program import name_segments
from xeforge.graph.schemes import Scheme, Schemes
from xeforge.pipeline.fusion import sampling
from xeforge.pipeline.fusion.shares import sample_by_reward
from xeforge.pipeline.porting import port_problem
from xeforge.problem import Input, load_problem

GATED = module_source(
    "h = F.layer_norm(x, x.shape[-1:]); x + self.down(F.silu(self.gate(h)) * self.up(h))",
    "self.gate = nn.Linear(width, inner); self.up = nn.Linear(width, inner); "
    "self.down = nn.Linear(inner, width)",
    "width, inner",
)
STACK = module_source(
    "x = torch.relu(self.first(x)) + 1; torch.relu(self.second(x)) + 1",
    "self.first = nn.Linear(width, width); self.second = nn.Linear(width, width)",
    "width",
)


def kernels(plan):
    return [name.strip("_").removesuffix("_kernel") for name in name_segments(plan)[2].values()]


def test_every_scheme_computes_the_reference():
    subject = plain_subject(GATED, (24, 40), [(19, 24)])
    schemes, chance, seen = Schemes(subject.plan), random.Random(0), set()
    for _ in range(8):
        scheme = Scheme()
        for products in schemes.products:
            scheme = chance.choice([scheme, *(move.scheme for move in schemes.seizures(scheme, products))])
        if scheme not in seen:
            seen.add(scheme)
            subject.check(schemes.plan(scheme), (20, 33), [(7, 20)])
    assert len(seen) >= 5


def test_a_product_that_stops_short_leaves_the_operator_to_its_rival():
    schemes = Schemes(plain_subject(GATED, (24, 40), [(19, 24)]).plan)
    gate, up, _ = schemes.products
    (both,) = schemes.seizures(Scheme(), up)
    whole, short = (kernels(schemes.plan(move.scheme)) for move in schemes.seizures(both.scheme, gate))
    assert "linear_silu_mul" in whole
    assert {"linear_silu", "linear_mul"} <= set(short)


def test_like_layers_move_together():
    schemes = Schemes(plain_subject(STACK, (24,), [(19, 24)]).plan)
    assert [len(group) for group in schemes.products] == [2]


def test_an_operator_that_two_kernels_compute_can_be_written_once():
    source = module_source("y = torch.erf(x); (self.a(y + 1), self.a(y * 2))", "self.a = nn.Linear(24, 8)")
    subject = plain_subject(source, (), [(19, 24)])
    schemes = Schemes(subject.plan)
    (operators,) = schemes.repeated(Scheme())
    split = schemes.split(Scheme(), operators).scheme
    assert kernels(schemes.plan(split)) == ["erf", "add", "mul"]
    assert not schemes.repeated(split)
    subject.check(schemes.plan(split), (), [(7, 24)])


def test_samples_go_to_the_kernel_that_gains_and_stop_when_none_does():
    times = {"flat": [1.0] * 200, "steep": [10 * 0.97 ** min(n, 40) for n in range(200)]}
    taken = dict.fromkeys(times, 1)

    def sample(counts):
        for kernel, count in counts.items():
            taken[kernel] += count

    sample_by_reward(dict.fromkeys(times, 199), lambda kernel: min(times[kernel][: taken[kernel]]), sample)
    assert 40 < taken["steep"] < 80
    assert taken["flat"] < taken["steep"] - 20


def test_the_search_finds_a_scheme_that_neither_rival_is(run, lab, tmp_path, monkeypatch):
    """On this card Triton wins a wide product and loses a narrow one."""

    def milliseconds(source, trace):
        library = sum(each.kind == "library" for each in trace.operators)
        narrow = sum(
            "linear" in launch.kernel and any(facts.shape == (19, 16) for facts in launch.tensors.values())
            for launch in trace.launches
        )
        return 0.01 * (len(trace.launches) + library + 3 * narrow) if trace.launches else 0.1

    timed = []

    def config_times(trials, program, spaces, draw):
        timed.extend((name, repr(config)) for name, space in spaces.items() for config in space)
        return real(trials, program, spaces, draw)

    real = sampling.config_times
    monkeypatch.setattr(sampling, "config_times", config_times)
    members = "self.wide = nn.Linear(24, 40); self.narrow = nn.Linear(40, 16)"
    source = module_source("torch.tanh(self.narrow(torch.relu(self.wide(x))))", members)
    path = samples.write(
        tmp_path / "k.py", f"{source}\n\ndef get_inputs():\n    return [torch.randn(19, 24)]\n"
    )
    measured = with_card(run, lab, milliseconds)
    measured = replace(measured, stages=run.knowledge.select_stages(["fusion"]))
    measured = replace(measured, settings=replace(run.settings, time_peers=False))
    outcome = port_problem(load_problem(Input("k", path)), measured, measured.lab())
    assert (outcome.row.ported_ms, outcome.row.uses_library) == (pytest.approx(0.03), True)
    assert "a product in Triton, with relu as the epilogue" in outcome.stages[0].summary
    assert len(timed) == len(set(timed))
