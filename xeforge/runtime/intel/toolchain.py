"""Where Intel's tools are, and what they are called."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from xeforge.facts import CompileCheck

VARIABLE = "XEFORGE_INTEL_TOOLS"


@dataclass(frozen=True)
class Toolchain:
    """Its repr is part of the resume key, so that leaves out where things are."""

    name: str  # with versions
    compile_check: CompileCheck
    fault: str | None = None  # why it cannot be used
    python: tuple[str, ...] = field(default=(), repr=False, compare=False)  # starts one with Intel's Triton
    ocloc: str = field(default="", repr=False, compare=False)
    cache: Path = field(default=Path(), repr=False, compare=False)


@dataclass(frozen=True)
class Places:
    """Workers do not see the user's environment, so the parent reads it for them."""

    tools: Path
    is_named: bool  # the user chose `tools`, so nothing else will do
    cache: Path


def usual_places() -> Places:
    tools = _user_folder("XDG_DATA_HOME", ".local/share") / "intel"
    return Places(tools, False, _user_folder("XDG_CACHE_HOME", ".cache") / "intel-builds")


def places() -> Places | None:
    """None if the user turned the tools off."""
    named = os.environ.get(VARIABLE, "")
    if named.casefold() == "none":
        return None
    if named:
        return replace(usual_places(), tools=Path(named).expanduser().absolute(), is_named=True)
    return usual_places()


def _user_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).absolute() / "xeforge"
