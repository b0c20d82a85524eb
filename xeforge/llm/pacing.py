"""Back off from a server in trouble, without letting it hold up the run."""

import threading
import time

LONGEST_PAUSE = 20.0  # seconds, whatever a server's Retry-After says
FAILURES_BEFORE_REST = 8
REST = 300.0


class Pacer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failures = 0
        self._failed_at = self._resume_at = float("-inf")

    @property
    def resting(self) -> bool:
        """After failure upon failure, the server is not asked for a while and the rules work alone."""
        return self._failures >= FAILURES_BEFORE_REST and time.monotonic() < self._failed_at + REST

    def wait(self) -> float:
        """Sleep out any pause, and return the time at which the request starts."""
        time.sleep(max(0.0, self._resume_at - time.monotonic()))
        return time.monotonic()

    def answered(self) -> None:
        with self._lock:
            self._failures = 0

    def failed(self, started: float, rate_limited: bool, retry_after: float | None) -> None:
        with self._lock:
            if started >= self._failed_at:  # requests that were in flight together fail as one
                self._failures += 1
            self._failed_at = time.monotonic()
            if rate_limited or retry_after is not None:
                pause = 2.0 ** min(self._failures - 1, 8) if retry_after is None else retry_after
                self._resume_at = self._failed_at + min(pause, LONGEST_PAUSE)
