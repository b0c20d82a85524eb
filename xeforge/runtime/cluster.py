"""The same workers on a Ray cluster. The pipeline, the model's key and the results stay with the caller."""

import contextlib
import importlib.util
import socket
from collections.abc import Iterator
from typing import Any, cast
from urllib.parse import urlsplit

from xeforge.errors import UsageError
from xeforge.runtime.lab import Lab, Limits, Target
from xeforge.runtime.messages import Machine, Setup
from xeforge.runtime.scratch import scratch_folder
from xeforge.runtime.site import JOBS_PER_CARD, ThisHost, code_digest
from xeforge.runtime.worker import Fault, LostError, Reply, Request, StoppedError, Task, Worker, WorkerError

_ROLES = ("judge", "runner", "compiler")


class Host:
    """A Ray actor with one job's workers, which must share a disk."""

    def __init__(self) -> None:
        self._held = contextlib.ExitStack()
        self._here = ThisHost(self._held.enter_context(scratch_folder()))

    def survey(self, callers_code: str) -> Machine:
        if callers_code != code_digest():
            raise UsageError(f"{socket.gethostname()} has another xeforge. Install this one on every node.")
        return self._here.survey()

    def open(self, callers_code: str, target: Target, limits: Limits) -> None:
        if (found := self.survey(callers_code)) != target.machine:
            difference = f"{socket.gethostname()} has {found}, and another node {target.machine}"
            raise UsageError(f"{difference}. Use a cluster whose nodes are alike.")
        self._lab = self._held.enter_context(contextlib.closing(self._here.lab(target, 0, limits)))
        self._lab.start()

    def setup(self, role: str) -> Setup:
        return self._worker(role).setup

    def call(self, role: str, task: Task[Request, Reply], request: Request, patience: float) -> Reply | Fault:
        try:
            return self._worker(role).call(task, request, patience)
        except WorkerError as error:
            return error.fault

    def stop(self, role: str) -> None:
        self._worker(role).stop()

    def card_seconds(self) -> float:
        return self._lab.card_seconds

    def close(self) -> None:
        self._held.close()

    def _worker(self, role: str) -> Worker:
        return cast(Worker, getattr(self._lab, role))


class _Link:
    """The caller's end of a Host. It starts on demand, and again after its node is lost."""

    def __init__(self, ray: Any, opening: tuple[Target, Limits] | None = None) -> None:
        self._ray, self._opening = ray, opening
        self._actor: Any = None
        self._is_over = False

    @property
    def is_open(self) -> bool:
        return self._actor is not None

    def ask(self, method: str, *arguments: object) -> Any:
        if self._is_over:
            raise StoppedError
        if self._actor is None:
            self._start()
        try:
            return self._ray.get(getattr(self._actor, method).remote(*arguments))
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            self._kill()
            raise (StoppedError if self._is_over else LostError)(str(error)) from None

    def close(self) -> None:
        with contextlib.suppress(StoppedError):
            if self.is_open:
                self.ask("close")
        self._kill()

    def interrupt(self) -> None:
        self._is_over = True
        self._kill()

    def _start(self) -> None:
        share = 1 / JOBS_PER_CARD if self._ray.cluster_resources().get("GPU") else 0
        host = self._ray.remote(num_cpus=1, num_gpus=share, scheduling_strategy="SPREAD")(Host)
        self._actor = host.remote()
        if self._opening:
            self.ask("open", code_digest(), *self._opening)

    def _kill(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None:
            self._ray.kill(actor)


class _RemoteWorker:
    def __init__(self, link: _Link, role: str) -> None:
        self._link, self._role = link, role

    @property
    def setup(self) -> Setup:
        return cast(Setup, self._link.ask("setup", self._role))

    def call(self, task: Task[Request, Reply], request: Request, patience: float = 1) -> Reply:
        answer = self._link.ask("call", self._role, task, request, patience)
        if isinstance(answer, Fault):
            raise WorkerError(answer)
        return cast(Reply, answer)

    def stop(self) -> None:
        self._link.ask("stop", self._role)


class _RemoteLab(Lab):
    def __init__(self, ray: Any, target: Target, limits: Limits) -> None:
        self.target = target
        self._link = _Link(ray, (target, limits))
        for role in _ROLES:
            setattr(self, role, _RemoteWorker(self._link, role))

    @property
    def card_seconds(self) -> float:
        with contextlib.suppress(LostError):
            return float(self._link.ask("card_seconds")) if self._link.is_open else 0.0
        return 0.0

    def start(self) -> None:
        self._link.ask("setup", "judge")

    def interrupt(self) -> None:
        self._link.interrupt()

    def close(self) -> None:
        self._link.close()


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray

    def survey(self) -> Machine:
        with contextlib.closing(_Link(self._ray)) as link:
            try:
                return cast(Machine, link.ask("survey", code_digest()))
            except LostError as error:
                cause = str(error).strip().rpartition("\n")[2]
                mend = "Install xeforge, PyTorch and Triton on every node."
                raise UsageError(f"The cluster could not start a worker ({cause}). {mend}") from None

    def card_count(self, target: Target) -> int:
        return self._count("GPU") if target.present else 0

    def default_jobs(self, target: Target) -> int:
        return min(self._count("CPU"), JOBS_PER_CARD * self._count("GPU") or self._count("CPU"))

    def lab(self, target: Target, job: int, limits: Limits) -> Lab:
        return _RemoteLab(self._ray, target, limits)

    def _count(self, resource: str) -> int:
        return int(self._ray.cluster_resources().get(resource, 0))


@contextlib.contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--ray needs Ray. Install xeforge's `ray` extra.")
    if address != "auto":
        _require_listener(address)
    import ray

    try:
        ray.init(address, logging_level="ERROR", log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UsageError(f"--ray {address}: {str(error).rstrip('.')}. Check `ray status`.") from None
    try:
        if not ray.cluster_resources().get("CPU"):
            raise UsageError(f"--ray {address}: the cluster offers no CPU. Add a worker node.")
        yield Cluster(ray)
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would retry for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it names no host and port")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise UsageError(f"--ray {address}: {error}. Give ray://HOST:10001, HOST:6379 or auto.") from None
