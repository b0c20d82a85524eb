"""How the workers of one card take turns."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from xeforge.runtime.scratch import GPU_LOCKS
from xeforge.runtime.worker import HELD, WAITING, WORKING


class GpuLock:
    """Runs share the GPU, and timing has it alone. Its memory has room for one full-size run at a time.

    Without a folder it does nothing.
    """

    def __init__(self, folder: Path | None, tell_parent: Callable[[bytes], None]) -> None:
        self._tell_parent = tell_parent
        self._handles = [os.open(folder / name, os.O_RDONLY) for name in GPU_LOCKS] if folder else []
        self._mode, self._has_room, self._since = fcntl.LOCK_UN, False, 0.0
        self.waited_seconds = 0.0

    def held(self, large: bool) -> contextlib.AbstractContextManager[None]:
        mode = fcntl.LOCK_EX if self._mode == fcntl.LOCK_EX else fcntl.LOCK_SH
        return self._switched(mode, large or self._has_room)

    def alone(self) -> contextlib.AbstractContextManager[None]:
        return self._switched(fcntl.LOCK_EX, self._has_room)

    def lent(self, keep_room: bool) -> contextlib.AbstractContextManager[None]:
        """Let others work while this process compiles."""
        return self._switched(fcntl.LOCK_UN, self._has_room and keep_room)

    @contextlib.contextmanager
    def _switched(self, mode: int, has_room: bool) -> Iterator[None]:
        before = self._mode, self._has_room
        self._switch(mode, has_room)
        try:
            yield
        finally:
            self._switch(*before)

    def _switch(self, mode: int, has_room: bool) -> None:
        if self._handles and (mode, has_room) != (self._mode, self._has_room):
            self._release(has_room)
            if mode != fcntl.LOCK_UN:
                self._acquire(mode, has_room)
        self._mode, self._has_room = mode, has_room

    def _release(self, keep_room: bool) -> None:
        gpu, _, room = self._handles
        fcntl.flock(gpu, fcntl.LOCK_UN)
        if not keep_room:
            fcntl.flock(room, fcntl.LOCK_UN)
        if self._mode == fcntl.LOCK_EX or (self._mode == fcntl.LOCK_SH and self._has_room):
            self._tell_parent(b"%s%d" % (HELD, (time.monotonic() - self._since) * 1e6))

    def _acquire(self, mode: int, needs_room: bool) -> None:
        """Nobody waits for the room while holding the GPU, so no two wait for each other."""
        gpu, queue, room = self._handles
        began = time.monotonic()
        self._tell_parent(WAITING)
        if needs_room:
            fcntl.flock(room, fcntl.LOCK_EX)
        # Whoever waits holds the queue, so a stream of small runs cannot starve a race.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(gpu, mode)
        fcntl.flock(queue, fcntl.LOCK_UN)
        self._tell_parent(WORKING)
        self._since = time.monotonic()
        self.waited_seconds += self._since - began
