"""Jobs are dealt out over a host's GPUs, and each GPU has one timing at a time."""

import threading

import pytest

from xeforge.knowledge import load_knowledge
from xeforge.runtime.cards import cards
from xeforge.runtime.inside.backend import GpuLock
from xeforge.runtime.lab import Limits, Target
from xeforge.runtime.messages import Gpu, Machine
from xeforge.runtime.site import ThisHost
from xeforge.runtime.worker import HELD

VARIABLES = ("CUDA_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR")


@pytest.fixture(autouse=True)
def all_cards_visible(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("vendor", "indices", "variables", "shown"),
    [
        ("cuda", (0,), {}, [{}]),
        ("cuda", (0, 2), {}, [{VARIABLES[0]: "0"}, {VARIABLES[0]: "2"}]),
        ("cuda", (0, 1), {VARIABLES[0]: "5, GPU-ab"}, [{VARIABLES[0]: "5"}, {VARIABLES[0]: "GPU-ab"}]),
        ("xpu", (0, 1), {}, [{VARIABLES[1]: "0"}, {VARIABLES[1]: "1"}]),
        ("xpu", (0, 1), {VARIABLES[1]: "3"}, [{}]),
        ("xpu", (0, 1), {VARIABLES[2]: "level_zero:2,3"}, [{}]),
    ],
)
def test_a_worker_is_shown_only_a_card_that_the_user_allowed(vendor, indices, variables, shown, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [card.environment for card in cards(Gpu(vendor, "card", None, "1", indices))] == shown


def test_jobs_on_one_card_take_turns_and_jobs_on_two_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    machine = Machine("3.11", "2.13", "3.6", Gpu("cuda", "card", None, "1", (0, 1)))
    target = Target(load_knowledge().device("h100"), machine, present=True)
    told = []
    first, second, third = (
        GpuLock(ThisHost(tmp_path).lab(target, job, Limits()).runner.setup.gpu_lock, told.append)
        for job in range(3)
    )
    timed = threading.Event()

    def time_on_the_first_card():
        with third.held(alone=True):
            timed.set()

    thread = threading.Thread(target=time_on_the_first_card)
    with first.held(alone=True), second.held(alone=True):
        thread.start()
        assert not timed.wait(0.2)
    thread.join()
    assert timed.is_set()
    assert (
        sum(int(line[1:]) for line in told if line.startswith(HELD)) >= 400_000
    )  # two cards, in microseconds
