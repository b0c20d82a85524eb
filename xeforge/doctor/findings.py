"""Looks the machine over, one finding at a time."""

import contextlib
import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from xeforge.doctor.battery import QUICK, SELF_TEST, Exercise
from xeforge.errors import XeforgeError
from xeforge.knowledge import load_knowledge
from xeforge.llm import ModelSettings
from xeforge.pipeline.run import Run, identify
from xeforge.pipeline.settings import DEFAULT_DEVICE, Settings
from xeforge.runtime import sandbox
from xeforge.runtime.intel.toolchain import VARIABLE, Toolchain, places
from xeforge.runtime.lab import Target
from xeforge.runtime.messages import Machine
from xeforge.runtime.scratch import scratch_folder
from xeforge.runtime.site import ThisHost

MODEL = "model"

_SUPPORTED = {"torch": SpecifierSet(">=2.11"), "Triton": SpecifierSet(">=3.6,<3.10")}


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "error"]
    subject: str
    detail: str

    def __str__(self) -> str:
        return f"{self.state:<5} {self.subject}: {self.detail}"


def examine(self_test: bool = False) -> Iterator[Finding]:
    try:
        yield from _toolchain(SELF_TEST if self_test else QUICK)
    except XeforgeError as error:
        yield Finding("error", "toolchain", str(error))
    yield from surroundings()


def intel_tools(tools: Toolchain | None) -> Finding:
    subject = "Intel's offline compiler"
    mend = "On Debian, run `xeforge setup-intel`; elsewhere, see docs/without-the-card.md."
    if tools is None:
        absence = f"{VARIABLE} turns it off" if places() is None else "none"
        return Finding("note", subject, f"{absence}, so without the card nothing is compiled for it. {mend}")
    if tools.fault:
        return Finding("note", subject, f"{tools.fault.rstrip('.')}. {mend}")
    return Finding("ok", subject, f"{tools.name} (compile check: {tools.compile_check})")


def exercised(run: Run, exercises: Mapping[str, Exercise]) -> Iterator[Finding]:
    with contextlib.closing(run.lab()) as lab:
        lab.start()
        for subject, exercise in exercises.items():
            try:
                yield Finding("ok", subject, exercise(run, lab))
            except Exception as error:  # on a card that nobody has tried, the surprises are the point
                yield Finding(
                    "error", subject, str(error) if isinstance(error, XeforgeError) else repr(error)
                )


def _toolchain(exercises: Mapping[str, Exercise]) -> Iterator[Finding]:
    knowledge = load_knowledge()
    yield Finding("ok", "devices", ", ".join(device.name for device in knowledge.devices))
    with scratch_folder() as scratch:
        site = ThisHost(scratch)
        machine = site.survey()
        yield Finding("ok", "Python", machine.python)
        yield _version("torch", machine.torch)
        if machine.triton is None:
            yield Finding(
                "error", "Triton", "missing. Install PyTorch's GPU build, or xeforge's `cpu` extra."
            )
            return
        yield _version("Triton", machine.triton)
        local = identify(machine, knowledge)
        yield _gpu(machine, local.name if local else None)
        yield intel_tools(machine.intel)
        target = Target(local or knowledge.device(DEFAULT_DEVICE), machine, present=local is not None)
        yield from exercised(Run(Settings(), knowledge, (), target, None, site), exercises)


def _version(name: str, version: str) -> Finding:
    if Version(version).base_version in _SUPPORTED[name]:
        return Finding("ok", name, version)
    return Finding("note", name, f"{version} is untested. xeforge supports {_SUPPORTED[name]}.")


def _gpu(machine: Machine, profile: str | None) -> Finding:
    if machine.gpu is None:
        return Finding("note", "GPU", "none. Results are checked on the interpreter, and speed is estimated.")
    if profile is None:
        gpu = machine.gpu
        known = f"{gpu.name} (driver {gpu.driver}{f', id {gpu.pci_id:#06x}' if gpu.pci_id else ''})"
        return Finding("note", "GPU", f"{known} has no profile. Add one with --knowledge to time on it.")
    return Finding("ok", "GPU", f"{machine.gpu.name} (--device {profile}), driver {machine.gpu.driver}")


def surroundings() -> Iterator[Finding]:
    if sandbox.bubblewrap():
        yield Finding("ok", "sandbox", "candidates run under bubblewrap, with no network")
    else:
        yield Finding("note", "sandbox", "none. Install bubblewrap to cut candidates off from the network.")
    if importlib.util.find_spec("intel_extension_for_pytorch"):
        cause = "it ended at torch 2.8, and breaks on import beside a newer one"
        mend = "torch.xpu has taken its place: run `pip uninstall intel-extension-for-pytorch`."
        yield Finding("note", "intel-extension-for-pytorch", f"{cause}. {mend}")
    try:
        model = ModelSettings.resolve(None, None)
    except XeforgeError as error:
        yield Finding("error", MODEL, str(error))
    else:
        yield Finding("ok", MODEL, model.name if model else "none, so the rules work alone. See --model.")
