"""What all kernels of one run share: the target, the knowledge, the model and the place where workers run."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from xeforge.errors import UsageError, did_you_mean
from xeforge.graph import GRAPH_RULES
from xeforge.knowledge import Device, Knowledge, Stage, load_knowledge
from xeforge.llm import Proposer
from xeforge.pipeline.settings import DEFAULT_DEVICE, Settings
from xeforge.problem import Problem
from xeforge.rewrites.rules import SOURCE_RULES
from xeforge.runtime.cluster import open_cluster
from xeforge.runtime.intel.toolchain import VARIABLE, places
from xeforge.runtime.lab import Lab, Target
from xeforge.runtime.messages import Machine
from xeforge.runtime.scratch import scratch_folder
from xeforge.runtime.site import Site, ThisHost, code_digest


@dataclass(frozen=True)
class Run:
    settings: Settings
    knowledge: Knowledge
    stages: tuple[Stage, ...]
    target: Target
    proposer: Proposer | None
    site: Site

    def lab(self, job: int = 0) -> Lab:
        """Labs that are open at once need different numbers."""
        return self.site.lab(self.target, job, self.settings.limits)

    def key(self, problem: Problem) -> str:
        """It changes with the input, the settings, the knowledge or the toolchain, and with nothing else."""
        chosen, model = self.settings, self.settings.model
        parts = (
            problem.digest,
            (chosen.variant, chosen.use_reference, chosen.precision, chosen.weight_cache, chosen.time_peers),
            chosen.search,
            model and replace(model, max_cost=None),
            [stage.name for stage in self.stages],
            (self.target.device.name, self.target.machine, self.knowledge.digest, code_digest()),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()


@contextlib.contextmanager
def open_run(settings: Settings) -> Iterator[Run]:
    """Raises UsageError, before any work, for whatever would fail every kernel."""
    knowledge = load_knowledge(settings.knowledge)
    stages = knowledge.select_stages(settings.stages)
    _require_known_rules(stages)
    is_auto = (settings.device or "auto").casefold() == "auto"
    named = None if is_auto else knowledge.device(settings.device or "")
    if settings.spec and not settings.spec.is_file():
        raise UsageError(f"{settings.spec}: there is no such spec file. Check the path given to --spec.")
    proposer = Proposer(settings.model) if settings.model else None
    if proposer:
        proposer.verify()
    with _open_site(settings.ray) as site:
        machine = site.survey()
        if machine.triton is None:
            raise UsageError(
                "Triton is not installed. Install PyTorch's GPU build, or xeforge's `cpu` extra."
            )
        local = identify(machine, knowledge)
        if settings.device and is_auto and local is None:
            found = (
                f"The GPU here, {machine.gpu.name}, has no profile" if machine.gpu else "There is no GPU here"
            )
            raise UsageError(
                f"{found}. Name a target with --device: {', '.join(d.name for d in knowledge.devices)}."
            )
        device = named or local or knowledge.device(DEFAULT_DEVICE)
        target = Target(device, machine, device == local)
        _require_named_tools(target)
        yield Run(settings, knowledge, stages, target, proposer, site)


@contextlib.contextmanager
def _open_site(ray: str | None) -> Iterator[Site]:
    if ray:
        with open_cluster(ray) as cluster:
            yield cluster
    else:
        with scratch_folder() as scratch:
            yield ThisHost(scratch)


def identify(machine: Machine, knowledge: Knowledge) -> Device | None:
    gpu = machine.gpu
    return knowledge.identify(gpu.vendor, gpu.name, gpu.pci_id) if gpu else None


def _require_named_tools(target: Target) -> None:
    tools, looked_in = target.machine.intel, places()
    if target.needs_intel_tools and tools and tools.fault and looked_in and looked_in.is_named:
        mend = f"Run `xeforge setup-intel {looked_in.tools}`, or unset {VARIABLE}."
        raise UsageError(f"{looked_in.tools}: {tools.fault}. {mend}")


def _require_known_rules(stages: tuple[Stage, ...]) -> None:
    for stage in stages:
        for names, known in ((stage.source_rules, SOURCE_RULES), (stage.graph_rules, GRAPH_RULES)):
            for name in names:
                if name not in known:
                    raise UsageError(
                        f"Stage {stage.name} names no known rule: '{name}'. {did_you_mean(name, known)}"
                    )
