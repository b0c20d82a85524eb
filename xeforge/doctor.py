"""`xeforge doctor`: what is installed, whether a kernel runs, and how to mend what does not."""

import contextlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from xeforge.errors import XeforgeError
from xeforge.gate import probe
from xeforge.knowledge import Knowledge, load_knowledge
from xeforge.llm import ModelSettings
from xeforge.pipeline.run import identify
from xeforge.pipeline.settings import DEFAULT_DEVICE
from xeforge.problem import Module, Problem
from xeforge.runtime import sandbox
from xeforge.runtime.lab import Lab, Limits, Target, survey
from xeforge.runtime.messages import Machine
from xeforge.runtime.scratch import scratch_folder

_SUPPORTED = {"torch": SpecifierSet(">=2.11"), "Triton": SpecifierSet(">=3.6,<3.10")}

_TRIVIAL_KERNEL = """
import torch
import triton
import triton.language as tl

@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + offsets, 2 * tl.load(x + offsets, offsets < n, other=0), offsets < n)

def run(x):
    y = torch.empty_like(x)
    double[(triton.cdiv(x.numel(), 128),)](x, y, x.numel(), BLOCK=128)
    return y

def reference(x):
    return 2 * x

def get_inputs():
    return [torch.randn(300)]
"""


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "error"]
    subject: str
    detail: str


def examine() -> list[Finding]:
    findings: list[Finding] = []
    try:
        findings.extend(_toolchain(load_knowledge()))
    except XeforgeError as error:
        findings.append(Finding("error", "toolchain", str(error)))
    return [*findings, *_surroundings()]


def _toolchain(knowledge: Knowledge) -> Iterator[Finding]:
    yield Finding("ok", "devices", ", ".join(device.name for device in knowledge.devices))
    with scratch_folder() as scratch:
        machine = survey(scratch)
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
        target = Target(local or knowledge.device(DEFAULT_DEVICE), machine, present=local is not None)
        modules = [Module(scratch / "trivial.py", _TRIVIAL_KERNEL, entry) for entry in ("run", "reference")]
        with contextlib.closing(Lab(target, scratch, "doctor", Limits())) as lab:
            probe(Problem("trivial", modules[0], modules[1], (), ""), lab, "keep")
        yield Finding("ok", "a small kernel", f"runs rightly on the {'GPU' if local else 'interpreter'}")


def _version(name: str, version: str) -> Finding:
    if Version(version).base_version in _SUPPORTED[name]:
        return Finding("ok", name, version)
    return Finding("note", name, f"{version} is untested. xeforge supports {_SUPPORTED[name]}.")


def _gpu(machine: Machine, profile: str | None) -> Finding:
    if machine.gpu is None:
        return Finding("note", "GPU", "none. Results are checked on the interpreter, and speed is estimated.")
    if profile is None:
        return Finding(
            "note", "GPU", f"{machine.gpu.name} has no profile. Add one with --knowledge to time on it."
        )
    return Finding("ok", "GPU", f"{machine.gpu.name} (--device {profile}), driver {machine.gpu.driver}")


def _surroundings() -> Iterator[Finding]:
    if sandbox.bubblewrap():
        yield Finding("ok", "sandbox", "candidates run under bubblewrap, with no network")
    else:
        yield Finding("note", "sandbox", "none. Install bubblewrap to cut candidates off from the network.")
    if importlib.util.find_spec("intel_extension_for_pytorch"):
        yield Finding(
            "note", "intel-extension-for-pytorch", "it ended at torch 2.8 and breaks beside newer ones."
        )
    try:
        model = ModelSettings.resolve(None, None)
    except XeforgeError as error:
        yield Finding("error", "model", str(error))
    else:
        yield Finding("ok", "model", model.name if model else "none, so the rules work alone. See --model.")
