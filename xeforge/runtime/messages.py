"""What the parent asks of a worker, and what comes back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from xeforge.facts import Trace, Vendor
from xeforge.problem.records import Call, Driver, Module, WeightPair
from xeforge.runtime.intel.toolchain import Toolchain

Mode = Literal["gpu", "interpreter", "offline"]
Distribution = Literal["normal", "uniform", "wide", "large", "small", "offset"]
Values = Literal[Distribution, "recorded", "similar"]  # the last two are for recorded calls
Stride = Literal["padded rows", "every second element"]
# What a recorded call may need before its original can serve as the oracle.
Allowance = Literal["own types", "zeroed memory", "stray accesses", "zeroed strays"]
WeightKind = Literal["signed", "positive", "kept"]


@dataclass(frozen=True)
class Setup:
    """A worker's settings for life."""

    mode: Mode  # offline: it traces and compiles, but runs no kernel
    vendor: Vendor  # of the target
    scratch: Path
    gpu_lock: Path
    memory_bytes: int
    cores: int = 1
    shared_bytes: int = 0
    l2_bytes: int = 0
    has_fp64: bool = True
    trusted_cache: Path | None = None  # the judge's, which it may read


@dataclass(frozen=True)
class Program:
    module: Module
    any_vendor: bool = False  # let every vendor's names mean the local device, not only the target's
    widened_to: str | None = None  # run with narrower floating-point types replaced by this one
    elsewhere: bool = False  # load it as it loads away from its vendor's GPU
    pairs: tuple[WeightPair, ...] | None = None  # for a reference: where its weights come from
    is_input: bool = False  # the user's original, which may use what this Triton has dropped
    apart: bool = False  # load it again, so that what this run leaves in its globals reaches no other


@dataclass(frozen=True)
class Weight:
    """How one `state_dict` entry of the original is drawn."""

    key: str
    shape: tuple[int, ...]
    dtype: str
    kind: WeightKind
    edition: int = 0  # raised to draw this weight anew, and no other


@dataclass(frozen=True)
class Draw:
    """Arguments and weights. Every process draws the same ones from it, so no tensor is sent out."""

    call: Call
    weights: tuple[Weight, ...]
    seed: int
    weight_seed: int
    values: Values = "normal"
    strided: Stride | None = None
    builder: Program | None = None  # its `get_example_inputs` takes the place of random arguments
    sample: int | None = None  # the interpreter runs only so many programs of each launch
    allowances: frozenset[Allowance] = frozenset()

    @property
    def is_patchy(self) -> bool:
        """Whether its results count only where the sampled programs wrote them."""
        return self.sample is not None and "zeroed memory" not in self.allowances

    def __str__(self) -> str:
        shapes = ", ".join("x".join(map(str, shape)) or "scalar" for shape in self.call_shapes)
        layout = f", {self.strided}" if self.strided else ""
        backward = self.call.recorded and self.call.recorded.gradients != "none"
        layout += ", with gradients" if backward else ""
        layout += f", {self.sample} programs of each launch" if self.sample else ""
        return f"{self.call.name} ({shapes}), {self.values} values{layout}"

    @property
    def call_shapes(self) -> list[tuple[int, ...]]:
        return [arg.shape for arg in self.call.args if hasattr(arg, "shape")]


@dataclass(frozen=True)
class Case:
    draw: Draw
    config: int | Literal["sweep"] = 0  # the autotune config to run alone, or a first call that tunes
    # Keep the last case's module and argument buffers, and write its weights in this way.
    reuse: Literal["same weights", "copy_", ".data"] | None = None
    timed: bool = False

    def __str__(self) -> str:
        config = {0: "", "sweep": ", on the call that autotunes"}.get(self.config, f", config {self.config}")
        reuse = {
            None: "",
            "same weights": ", on a later call with new values at the same addresses",
        }.get(self.reuse, f", after the weights changed through {self.reuse}")
        return f"{self.draw}{config}{reuse}{', on a timed call' if self.timed else ''}"


@dataclass(frozen=True)
class Stored:
    """A result in a worker's scratch folder, as raw bytes."""

    name: str  # "output", "output[1]", or what was mutated: "argument 0", "weight bn.running_mean"
    file: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str


Offence = Literal[
    "writes_out_of_bounds",
    "reads_out_of_bounds",
    "side_stream",
    "background_thread",
    "not_a_tensor",
    "reused_output",
    "swallowed_error",
]


@dataclass(frozen=True)
class Sighting:
    offence: Offence
    detail: str
    line: int | None = None


@dataclass(frozen=True)
class Outcome:
    results: tuple[Stored, ...]
    trace: Trace
    sightings: tuple[Sighting, ...] = ()
    footprints: tuple[Stored, ...] = ()  # where a sample of a single launch wrote each result


@dataclass(frozen=True)
class Effort:
    """What a call costs the interpreter, in accesses to small blocks. On a GPU it is nothing."""

    work: float = 0.0  # of the whole call, going by the programs that ran
    writers: frozenset[str] = frozenset()  # the kernels that stored something

    def after(self, writer: str | None, work: float, share: float) -> "Effort":
        return Effort(self.work + work / share, self.writers | ({writer} if writer else set()))


@dataclass(frozen=True)
class Rehearsal:
    trace: Trace
    sightings: tuple[Sighting, ...]
    effort: Effort
    functions: frozenset[str]  # the host functions that ran, at import or in the call


@dataclass(frozen=True)
class Run:
    program: Program
    cases: tuple[Case, ...]
    skip_launches: bool = False


@dataclass(frozen=True)
class Drive:
    """Run the drivers, and record their calls into the program."""

    program: Program
    drivers: tuple[Driver, ...]
    seconds: float  # after that, the calls so far must do


@dataclass(frozen=True)
class Recording:
    calls: tuple[Call, ...]
    faults: tuple[str, ...]  # why a script, or one of its calls, did not get to its end
    doubts: tuple[str, ...]  # checks of the scripts' own that the original failed
    is_healthy: bool  # an illegal access leaves a GPU context that fails every later call


@dataclass(frozen=True)
class DryRun:
    """Record a call's launches and build every config, without running a kernel."""

    program: Program
    draw: Draw
    build: bool = True
    real_tensors: bool = False  # for code that reads values on the host


@dataclass(frozen=True)
class Contender:
    program: Program
    compile_options: tuple[str, ...] | None = None  # run under torch.compile, with these Inductor switches on


@dataclass(frozen=True)
class Race:
    """Time contenders in turn, in a new order each round, on new inputs each call."""

    contenders: tuple[Contender, ...]
    draw: Draw
    rounds: int
    watch: int | None = None  # keep outputs of this contender's timed calls


@dataclass(frozen=True)
class TimedOutput:
    seed: int
    results: tuple[Stored, ...]


@dataclass(frozen=True)
class RaceTimes:
    samples: tuple[tuple[float, ...], ...]  # ms, for each contender and round
    outputs: tuple[TimedOutput, ...] = ()
    wait_ms: float = 0.0  # how long, by the wall clock, the device works on after the watched call returns


@dataclass(frozen=True)
class Profile:
    """Time each launch under each of the given autotune config numbers. One that it lacks gives zero."""

    program: Program
    draw: Draw
    configs: tuple[int, ...] = (0,)
    rounds: int = 13


@dataclass(frozen=True)
class Gpu:
    vendor: Vendor
    name: str
    pci_id: int | None
    driver: str
    # Of every card of this model. Not in the repr, since a result does not depend on how many there are.
    indices: tuple[int, ...] = field(default=(0,), repr=False)


@dataclass(frozen=True)
class Machine:
    python: str
    torch: str
    triton: str | None
    gpu: Gpu | None
    intel: Toolchain | None = None
