"""Whatever a candidate does to its worker, the next one finds a sound worker."""

import contextlib
import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest

import xeforge
from xeforge.pipeline.run import open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Call, Module
from xeforge.runtime import sandbox
from xeforge.runtime.lab import RUN, Limits
from xeforge.runtime.messages import Case, Draw, Program, Run
from xeforge.runtime.worker import WorkerError

needs_bubblewrap = pytest.mark.skipif(not sandbox.bubblewrap(), reason="bubblewrap is not available")

FORGED_REPLY = "os.write(4, b'R[]\\n')"
WILD_WRITE = """
import triton, triton.language as tl
@triton.jit
def wild(pointer):
    tl.store(pointer + (1 << 40), 1.0)
wild[(1,)](torch.zeros(1, device=torch.accelerator.current_accelerator()))
torch.accelerator.synchronize()
"""


@pytest.fixture(scope="module")
def runner():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OPENAI_API_KEY", "TRITON_HUB_TOKEN", "DATABASE_URL"):
            patch.setenv(name, "a-secret")
        with open_run(Settings()) as run:
            limited = replace(run, settings=Settings(limits=Limits(memory_bytes=8 << 30)))
            with contextlib.closing(limited.lab()) as lab:
                yield lab.runner


def execute(worker, code, patience=1):
    body = "".join(f"    {line}\n" for line in code.splitlines())
    module = Module(
        Path("k.py"), f"import os, torch\ndef entry():\n{body}    return torch.ones(1)\n", "entry"
    )
    (outcome,) = worker.call(
        RUN, Run(Program(module), (Case(Draw(Call("", "entry", ()), (), 0, 0)),)), patience
    )
    return [stored.name for stored in outcome.results]


def test_a_worker_runs_the_xeforge_that_started_it(runner):
    execute(runner, f"import xeforge; assert xeforge.__file__ == {xeforge.__file__!r}")


@pytest.mark.parametrize(
    ("code", "kind", "patience"),
    [
        ("while True: pass", "timeout", 0.01),
        ("os.abort()", "crash", 1),
        ("bytearray(9 << 30)", "memory", 1),
        (FORGED_REPLY, "tampering", 1),
        ("raise SystemExit(0)", "error", 1),
        pytest.param(WILD_WRITE, "error", 1, marks=pytest.mark.gpu, id="illegal access"),
    ],
)
def test_a_fault_costs_that_call_alone(runner, code, kind, patience):
    with pytest.raises(WorkerError) as raised:
        execute(runner, code, patience)
    assert raised.value.fault.kind == kind
    assert execute(runner, "pass") == ["output"]


def test_an_error_names_its_line(runner):
    with pytest.raises(WorkerError, match="ZeroDivisionError") as raised:
        execute(runner, "x = 1\nx / 0")
    assert raised.value.fault.line == 4


def test_printing_and_reading_do_not_reach_the_channel(runner):
    assert execute(runner, "print('R[]'); os.write(1, b'R[]\\n'); assert os.read(0, 1) == b''") == ["output"]


def test_no_secret_reaches_a_worker(runner):
    assert "a-secret" in os.environ.values()
    assert execute(runner, "assert 'a-secret' not in os.environ.values()") == ["output"]


@needs_bubblewrap
def test_a_candidate_writes_only_in_its_scratch_folder(runner, tmp_path):
    assert execute(runner, "open('note', 'w').close()") == ["output"]
    with pytest.raises(WorkerError, match="Read-only"):
        execute(runner, f"open({str(tmp_path / 'note')!r}, 'w')")


@needs_bubblewrap
def test_a_candidate_cannot_reach_a_server_that_this_test_starts(runner):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        with pytest.raises(WorkerError, match="ConnectionRefused"):
            execute(runner, f"import socket; socket.create_connection({server.getsockname()!r})")
