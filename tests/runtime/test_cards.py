"""Jobs are dealt out over a host's GPUs, and each GPU has one timing at a time."""

import contextlib
import threading

import pytest

from xeforge.knowledge import load_knowledge
from xeforge.runtime.cards import cards
from xeforge.runtime.inside.gpu_lock import GpuLock
from xeforge.runtime.lab import Limits, Target
from xeforge.runtime.messages import Gpu, Machine
from xeforge.runtime.scratch import gpu_lock_folder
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
        with third.alone():
            timed.set()

    thread = threading.Thread(target=time_on_the_first_card)
    with first.alone(), second.alone():
        thread.start()
        assert not timed.wait(0.2)
    thread.join()
    assert timed.is_set()
    assert (
        sum(int(line[1:]) for line in told if line.startswith(HELD)) >= 400_000
    )  # two cards, in microseconds


@pytest.mark.parametrize(
    ("holder", "comer", "waits"),
    [
        ("large", "small", False),
        ("large", "large", True),
        ("small", "timing", True),
        ("timing", "small", True),
        ("compiling, heavy", "timing", False),
        ("compiling, heavy", "large", True),
        ("compiling, light", "large", False),
    ],
)
def test_who_waits_for_whom(holder, comer, waits, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    @contextlib.contextmanager
    def doing(work):
        lock = GpuLock(gpu_lock_folder("0"), lambda line: None)
        with contextlib.ExitStack() as stack:
            stack.enter_context(lock.alone() if work == "timing" else lock.held(large=work != "small"))
            if work.startswith("compiling"):
                stack.enter_context(lock.lent(keep_room=work.endswith("heavy")))
            yield

    came = threading.Event()

    def come():
        with doing(comer):
            came.set()

    with doing(holder):
        threading.Thread(target=come, daemon=True).start()
        assert came.wait(0.1 if waits else 30) is not waits
    assert came.wait(30)
