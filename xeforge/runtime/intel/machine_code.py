"""Takes one recipe through Intel's front end and `ocloc`, each in a confined process of its own."""

import json
import re
import resource
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from xeforge.facts import Config
from xeforge.knowledge import Device
from xeforge.runtime import sandbox
from xeforge.runtime.intel.toolchain import Toolchain

FOREIGN = Path(__file__).with_name("foreign")
# Processor time, so that a busy machine gives the same verdicts as a quiet one.
CPU_SECONDS = 60
WALL_SECONDS = 5 * CPU_SECONDS

_LARGE_REGISTERS = "-cl-intel-256-GRF-per-thread"
_REBUILD_ABOVE_SPILL_BYTES, _MOST_WARPS_WITH_LARGE_REGISTERS = 1000, 32
_SYMBOL_TABLE = "Intel_Symbol_Table_Void_Program"  # a dummy kernel that holds called functions
_DPAS = re.compile(r"\bdpas\.\d")
_BLOCK_LOAD = re.compile(r"\)\s+r\d+\s.*load_block2d")  # a prefetch has `null` for its destination


class ToolError(Exception):
    """The tools gave no machine code."""

    def __init__(self, reason: str, *, is_refusal: bool = False, is_repeatable: bool = True) -> None:
        super().__init__(reason)
        self.is_refusal = is_refusal  # the compiler saw the kernel, and said no
        self.is_repeatable = is_repeatable


@dataclass(frozen=True)
class Code:
    """The fields of a `Build` that machine code settles."""

    registers: int
    spill_bytes: int
    shared_bytes: int
    dpas: int
    block_loads: int


class Usage(NamedTuple):
    registers: int
    spill_bytes: int
    has_stack: bool  # it calls a function, such as libdevice's; spill_bytes is then only a reserve


@dataclass(frozen=True)
class Compiled:
    code: Code
    triton_version: str
    has_descriptors: bool


def compile_recipe(tools: Toolchain, device: Device, recipe: str, config: Config) -> Compiled:
    ocloc = tools.ocloc
    with tempfile.TemporaryDirectory(prefix="xeforge-intel-") as name:
        folder = Path(name)
        reply = _front_end(tools, device, recipe, config, folder)
        flags = reply["flags"] or ""
        kernel = _assemble(ocloc, device, flags, folder)
        # With no register mode given, the driver tries again with the large file after a spill.
        may_rebuild = "GRF" not in flags and config.num_warps <= _MOST_WARPS_WITH_LARGE_REGISTERS
        if may_rebuild and read_usage(kernel).spill_bytes > _REBUILD_ABOVE_SPILL_BYTES:
            flags = f"{flags} {_LARGE_REGISTERS}"
            kernel = _assemble(ocloc, device, flags, folder)
        usage = read_usage(kernel)
        spill_bytes = (
            _spill_beside_stack(ocloc, device, flags, folder) if usage.has_stack else usage.spill_bytes
        )
        code = Code(usage.registers, spill_bytes, reply["shared_bytes"], *count_instructions(kernel))
    return Compiled(code, reply["triton"], reply["has_descriptors"])


def read_usage(dump: Path) -> Usage:
    """From what `ocloc disasm` wrote."""
    kernels = yaml.safe_load((dump / ".ze_info").read_text())["kernels"]
    usage = next(each for each in kernels if each.get("name") != _SYMBOL_TABLE)["execution_env"]
    return Usage(int(usage["grf_count"]), int(usage.get("spill_size", 0)), bool(usage.get("has_stack_calls")))


def count_instructions(dump: Path) -> tuple[int, int]:
    """DPAS instructions and 2D block loads."""
    listings = list(dump.glob(".text.*.asm"))
    if not listings:
        raise ToolError("ocloc could not disassemble it: Intel's libiga is missing", is_repeatable=False)
    text = "".join(listing.read_text() for listing in listings)
    return len(_DPAS.findall(text)), len(_BLOCK_LOAD.findall(text))


def run_confined(command: list[str], folder: Path, variables: dict[str, str] | None = None) -> str:
    tool = Path(command[0]).name
    try:
        done = subprocess.run(
            sandbox.confined(command, folder),
            cwd=folder,
            env=sandbox.environment(folder, folder) | (variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=WALL_SECONDS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 5)),
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else "it did not finish"
        raise ToolError(f"{tool} could not be run: {cause}", is_repeatable=False) from None
    output = done.stdout.decode(errors="replace")
    # bubblewrap reports a signal as a shell does
    number = -done.returncode if done.returncode < 0 else done.returncode - 128
    if number == signal.SIGXCPU:
        raise ToolError(f"it took over {CPU_SECONDS} s to compile")
    if done.returncode:
        said = _diagnostic(output) or output.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise ToolError(
            f"{tool} failed: {said[-300:]}", is_repeatable=number in (signal.SIGABRT, signal.SIGSEGV)
        )
    return output


def _diagnostic(output: str) -> str | None:
    """MLIR and LLVM print the cause, and raise only that a pass failed."""
    found = re.search(r"(?:error: |ERROR: |(?=Assertion ))(.{1,300})", output)
    return found[1] if found else None


def _front_end(tools: Toolchain, device: Device, recipe: str, config: Config, folder: Path) -> dict[str, Any]:
    family = str(device.ocloc_name).partition("-")[0]
    extensions = run_confined(
        [tools.ocloc, "query", "CL_DEVICE_EXTENSIONS", "-device", str(device.ocloc_name)], folder
    )
    job = {
        "recipe": json.loads(recipe),
        "options": {**config.options, "num_warps": config.num_warps, "num_stages": config.num_stages},
        "family": family,
        "architecture": _architecture(device),
    }
    (folder / "job.json").write_text(json.dumps(job))
    hooks = {"TRITON_INTEL_DEVICE_ARCH": family, "TRITON_INTEL_DEVICE_EXTENSIONS": extensions.strip()}
    output = run_confined([*tools.python, str(FOREIGN / "front_end.py")], folder, hooks)
    reply: dict[str, Any] = json.loads((folder / "reply.json").read_text())
    if "error" in reply:
        raise ToolError(_diagnostic(output) or reply["error"], is_refusal=reply["failed_step"] == "compile")
    return reply


def _architecture(device: Device) -> dict[str, object]:
    """What the driver would say of the card, under the keys of both old and current front ends."""
    return {
        "name": device.title,
        "sub_group_sizes": sorted({device.min_dot_n, 16, 32}),
        "max_work_group_size": device.max_work_items,
        "max_num_sub_groups": device.max_warps,
        "gpu_subslice_count": device.cores,
        "has_fp64": device.has_fp64,
        "has_subgroup_matrix_multiply_accumulate": device.has_matrix_units,
        "has_subgroup_matrix_multiply_accumulate_tensor_float32": device.has_matrix_units,
        **dict.fromkeys(("has_subgroup_2d_block_io", "has_2d_block_io"), device.has_block_io),
        **dict.fromkeys(("has_bfloat16_conversions", "has_bfloat16_conversion"), True),
    }


def _assemble(ocloc: str, device: Device, flags: str, folder: Path) -> Path:
    """The folder that holds the binary's sections as text."""
    dump, target = Path(tempfile.mkdtemp(dir=folder)), ("-device", str(device.ocloc_name))
    source = ("-spirv_input", "-file", "kernel.spv")
    run_confined([ocloc, "compile", *source, "-o", "kernel.bin", *target, "-options", flags], folder)
    run_confined([ocloc, "disasm", "-file", "kernel.bin", "-dump", str(dump), *target], folder)
    return dump


def _spill_beside_stack(ocloc: str, device: Device, flags: str, folder: Path) -> int:
    """Only the register allocator's own statistics tell. It may try twice, and keeps the better attempt."""
    statistics = "ShaderDumpEnable=1,DumpToCustomDir=.,VISAOptions=-dumpVISAJsonStatsVerbose"
    _assemble(ocloc, device, f"{flags} -igc_opts '{statistics}'", folder)
    attempts = [json.loads(path.read_text())[0] for path in folder.glob("*_entry_*.stats.json")]
    if not attempts:
        raise ToolError("it calls a function, and this ocloc does not say what it then spills")
    return min(int(each["GRFSpillSize"]) if each["numGRFSpillFill"] else 0 for each in attempts)
