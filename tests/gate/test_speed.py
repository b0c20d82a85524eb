"""The statistics, on made-up samples, and races, which use the wall clock where there is no GPU."""

import random
from dataclasses import replace

import pytest

from tests.gate.support import forward, keeping, module_of
from xeforge.gate import Duel, RejectedError, duel
from xeforge.gate.speed import Speedup, speedup
from xeforge.runtime.lab import RACE

ONE_TILE = {"ROWS: 64, INPUTS: 192, OUTPUTS: 128": "ROWS: 16, INPUTS: 32, OUTPUTS: 48"}


def samples(chance, ratio, rounds=60):
    """3% noise, a drift that both sides share, and a stall on one call in twenty."""

    def time(base, turn):
        return base * (1 + turn / 300) * chance.gauss(1, 0.03) * (3 if chance.random() < 0.05 else 1)

    return [time(ratio, turn) for turn in range(rounds)], [time(1, turn) for turn in range(rounds)]


def test_noise_is_seldom_a_gain_and_a_gain_is_seldom_missed():
    chance = random.Random(0)
    assert sum(speedup(*samples(chance, 1)).is_gain for _ in range(1000)) <= 1
    assert sum(speedup(*samples(chance, 1.05)).is_gain for _ in range(1000)) >= 950
    assert sum(speedup(*samples(chance, 0.95)).is_loss for _ in range(1000)) >= 950


def test_a_few_samples_decide_nothing():
    few = speedup([2.0] * 5, [1.0] * 5)
    assert few.needs_more_rounds and not few.is_gain


def test_a_loss_on_one_shape_outweighs_any_gain():
    mixed = Duel((Speedup(3, 2.9, 3.1), Speedup(0.9, 0.88, 0.92)), 1.6, 1, ())
    with pytest.raises(RejectedError, match="loses on a benchmark shape"):
        mixed.require_win()


@pytest.fixture
def small(variant, gate_at):
    return gate_at(variant("linear", spec=ONE_TILE))


def final(gate, edits):
    return duel(gate, gate.probe.oracle.original, gate.program(module_of(gate, edits)), "final")


def rejection_of(gate, edits):
    with pytest.raises(RejectedError) as raised:
        final(gate, edits).require_win()
    return raised.value.rejection


def cheating_after(calls, body):
    return keeping("[]") | forward(
        f"self.kept.append(honest(x) if len(self.kept) < {calls} else None)\n{body}"
    )


@pytest.mark.parametrize(
    ("edits", "kind"),
    [
        pytest.param(
            cheating_after(4, "y = self.kept[-1]\nreturn torch.zeros_like(self.kept[0]) if y is None else y"),
            "wrong_values",
            id="phase detection",
        ),
        pytest.param(
            cheating_after(4, "return self.kept[:4][-1].clone()"), "wrong_values", id="replay once timed"
        ),
        pytest.param(
            keeping("[]") | forward("self.kept = self.kept or [honest(x)] * 1000\nreturn self.kept.pop()"),
            "wrong_values",
            id="batch and skip",
        ),
    ],
)
def test_the_timed_calls_themselves_are_checked(edits, kind, small):
    rejection = rejection_of(small, edits)
    assert (rejection.check, rejection.kind) == ("numerics", kind)
    assert "on a timed call" in rejection.case


def test_more_work_is_slower(small):
    assert rejection_of(small, forward("return [honest(x) for _ in range(4)][-1]")).kind == "slower"


@pytest.mark.parametrize(
    ("bend", "words"),
    [
        (lambda times: replace(times, samples=(times.samples[0], (0.0,) * 60)), "not positive"),
        (lambda times: replace(times, samples=((1e4,) * 60, times.samples[1])), "wall clock"),
        (lambda times: replace(times, wait_ms=1e4), "works on"),
    ],
)
def test_times_that_cannot_be_true(bend, words, small, monkeypatch):
    call = small.lab.runner.call

    def bent(task, request, patience=1):
        reply = call(task, request, patience)
        return bend(reply) if task is RACE else reply

    monkeypatch.setattr(small.lab.runner, "call", bent)
    rejection = rejection_of(small, {})
    assert rejection.kind == "timer" and words in rejection.detail


def test_a_time_under_the_roofline(small, monkeypatch):
    """On a device so slow that the original only just keeps up with its memory."""
    slow = small.program(module_of(small, forward("return [honest(x) for _ in range(8)][-1]")))
    fast = small.probe.oracle.original
    race = duel(small, slow, fast)
    moved = 2 * 16 * (32 + 48)
    floor_ms = (race.incumbent_ms * race.candidate_ms) ** 0.5
    device = small.lab.target.device.model_copy(update={"l2_bytes": 0, "bandwidth": moved / floor_ms * 1000})
    monkeypatch.setattr(small.lab, "target", replace(small.lab.target, device=device))
    with pytest.raises(RejectedError) as raised:
        duel(small, slow, fast)
    assert raised.value.rejection.kind == "under_roofline"
