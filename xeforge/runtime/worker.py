"""The parent's handle on one warm worker process."""

import contextlib
import functools
import os
import pickle
import secrets
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from xeforge.errors import UsageError, XeforgeError
from xeforge.runtime import sandbox
from xeforge.runtime.cards import Card
from xeforge.runtime.messages import Setup

Request = TypeVar("Request")
Reply = TypeVar("Reply")

FaultKind = Literal["error", "build", "interface", "timeout", "crash", "memory", "tampering", "disk"]

# One line goes back for each message, and its first byte says which kind it is.
REPLY, FAULT, WAITING, WORKING, HELD = b"R", b"F", b"W", b"G", b"H"

_LONGEST_REPLY = 64 << 20
_START_SECONDS = 300
# The parent's own xeforge, even if another is installed. First on the path, its folder would shadow more.
_LAUNCHER = """
import importlib.machinery, importlib.util, sys
spec = importlib.machinery.PathFinder.find_spec("xeforge", [sys.argv[1]])
sys.modules["xeforge"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["xeforge"])
sys.path.append(sys.argv[1])
from xeforge.runtime.inside.serve import serve
serve()
"""


@dataclass(frozen=True)
class Task(Generic[Request, Reply]):
    """A function `(backend, request) -> reply`, by name, so that the parent never imports torch."""

    function: str
    reply: Any


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    message: str
    line: int | None = None
    fatal: bool = False  # the worker cannot be used again


class WorkerError(XeforgeError):
    """The code in a worker raised, hung, crashed or ran out of memory."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class StoppedError(XeforgeError):
    """The run is ending, so the worker's answer says nothing about the code it ran."""


class LostError(StoppedError):
    """The worker's host went away, so the kernel starts again on another."""


class Worker:
    """Starts on demand, and again after a fault that ends it."""

    def __init__(
        self, setup: Setup, cache: Path, seconds: float, confine: bool, card: Card | None = None
    ) -> None:
        self.setup = setup
        self._card = card.environment if card else {}
        self._cache, self._seconds, self._confine = cache, seconds, confine
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = self._closed = False
        self._unread = b""
        self.card_seconds = 0.0  # for which it has had the GPU to itself

    def call(self, task: Task[Request, Reply], request: Request, patience: float = 1) -> Reply:
        try:
            self._await_start()
            # A reply must carry its request's ticket, or a stray line would shift every later answer.
            ticket = secrets.token_hex(8).encode()
            self._send((ticket, task.function, request))
            kind, payload = self._receive(self._seconds * patience)
            payload = payload.removeprefix(ticket) if payload.startswith(ticket) else b""
            if kind == REPLY:
                reply: Reply = _adapter(task.reply).validate_json(payload)
                return reply
            fault = _adapter(Fault).validate_json(payload)
        except WorkerError as error:
            fault = error.fault
        except ValidationError:
            fault = Fault("tampering", "it wrote into the channel to the parent process", fatal=True)
        if fault.fatal:
            self.stop()
        if self._closed:
            raise StoppedError
        if fault.kind == "disk":
            raise UsageError(f"The disk that holds {self.setup.scratch} is full. Free some, or set TMPDIR.")
        raise WorkerError(fault)

    def start(self) -> None:
        """Begin importing torch, without waiting for it."""
        if self._closed:
            raise StoppedError
        if self._process is not None:
            return
        for folder in (self.setup.scratch, self._cache):
            folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-c", _LAUNCHER, str(Path(__file__).parents[2])]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                sandbox.confined(command, self.setup.scratch, self._cache) if self._confine else command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.setup.scratch,
                env=sandbox.environment(self.setup.scratch, self._cache) | self._card,
                start_new_session=True,
            )
        self._ready, self._unread = False, b""
        self._send(self.setup)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            _kill(process)
            with contextlib.suppress(OSError):
                process.__exit__(None, None, None)

    def interrupt(self) -> None:
        """End the worker for good, from any thread; a call in flight raises StoppedError."""
        self._closed = True
        if process := self._process:
            _kill(process)

    @property
    def _log(self) -> Path:
        return self.setup.scratch / "log"

    def _await_start(self) -> None:
        self.start()
        if self._ready:
            return
        try:
            self._receive(_START_SECONDS)
        except WorkerError as error:
            self.stop()
            if self._closed:
                raise StoppedError from None
            raise UsageError(f"A worker could not start: {error}. Run `xeforge doctor`.") from None
        self._ready = True

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the read that follows reports the death
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _receive(self, seconds: float) -> tuple[bytes, bytes]:
        """The next reply or fault. Time spent queueing for the GPU does not count."""
        deadline = time.monotonic() + seconds
        while True:
            line = self._read_line(deadline, seconds)
            if line == WAITING and self.setup.mode == "gpu":
                left = deadline - time.monotonic()
                self._read_line(deadline + 3600, seconds)
                deadline = time.monotonic() + left
            elif line[:1] == HELD and line[1:].isdigit() and self.setup.mode == "gpu":
                self.card_seconds += int(line[1:20]) / 1e6
            else:
                return line[:1], line[1:]

    def _read_line(self, deadline: float, seconds: float) -> bytes:
        assert self._process and self._process.stdout
        poller = select.poll()
        poller.register(self._process.stdout, select.POLLIN)
        while b"\n" not in self._unread:
            if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                raise WorkerError(Fault("timeout", f"it did not finish within {seconds:g} s", fatal=True))
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            if not chunk or len(self._unread) > _LONGEST_REPLY:
                raise WorkerError(Fault("crash", self._cause_of_death(self._process), fatal=True))
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    def _cause_of_death(self, process: subprocess.Popen[bytes]) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)
        code = process.returncode or 0
        number = -code if code < 0 else code - 128  # bubblewrap reports a signal as a shell does
        how = signal.strsignal(number) if 0 < number < signal.NSIG else f"exit status {code}"
        last_words = ""
        with contextlib.suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 300, 0))
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"the process died ({how}){f': {last_words}' if last_words else ''}"


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
