"""What was observed when a module ran or compiled. Plain records, so they cross process boundaries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Scalar = bool | int | float | str | None
Precision = Literal["keep", "tf32", "fp16", "bf16"]
Vendor = Literal["xpu", "cuda"]
# exact: the target's own compiler. proxy: an old Intel front end, given the same tiles as block pointers.
CompileCheck = Literal["exact", "proxy", "not run"]

Feature = Literal[
    "atomic",
    "atomic_16bit_bitwise",
    "block_pointer",
    "cuda_libdevice",
    "descriptor",
    "fp64",
    "inline_ptx",
    "masked_load_without_fill",
    "warp_specialize",
]


def item_bytes(dtype: str) -> int:
    """The width of a dtype, given by its torch name without the `torch.` prefix."""
    kind = dtype.partition("_")[0]
    bits = "".join(character for character in kind if character.isdigit())
    return max(int(bits or 8) // 8, 1)


@dataclass(frozen=True)
class TensorFacts:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    buffer: int  # within one trace, tensors that share storage share this number
    role: Literal["input", "weight", "output", "temporary"] = "temporary"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * item_bytes(self.dtype)


@dataclass(frozen=True)
class Config:
    """One way to launch a kernel: what a `triton.Config` holds."""

    tiles: dict[str, Scalar] = field(default_factory=dict)  # constexpr parameters
    num_warps: int = 4
    num_stages: int | None = None  # None leaves it to the back end
    options: dict[str, Scalar] = field(default_factory=dict)  # vendor options, such as grf_mode


def distinct(configs: Sequence[Config]) -> list[Config]:
    """The first of each. Configs hold dictionaries, so a set will not do."""
    return [config for place, config in enumerate(configs) if config not in configs[:place]]


@dataclass(frozen=True)
class Dot:
    m: int
    n: int
    k: int
    dtype: str  # of the operands
    precision: str = "tf32"  # Triton's input_precision; it matters for float32 alone


@dataclass(frozen=True)
class Build:
    """One kernel under one config, as the compiler sees it. None means that nobody could tell."""

    kernel: str
    config: Config
    dots: tuple[Dot, ...] = ()
    largest_block: int = 0  # elements in the kernel's largest tensor value
    features: frozenset[Feature] = frozenset()
    descriptor_pitches: tuple[int, ...] = ()  # bytes between rows, for each descriptor made
    registers: int | None = None  # for one thread; on Intel this is the register mode, 128 or 256
    spill_bytes: int | None = None
    shared_bytes: int | None = None
    error: str | None = None  # why it did not build
    compile_check: CompileCheck = "not run"
    not_compiled: str | None = None  # why Intel's offline tools gave no verdict on it
    dpas: int | None = None  # matrix instructions in its Intel machine code
    block_loads: int | None = None  # 2D block loads there, prefetches aside
    recipe: str | None = field(default=None, repr=False)  # what another Triton needs to compile it


@dataclass(frozen=True)
class Launch:
    kernel: str
    line: int  # of the `kernel[grid](...)` call
    grid: tuple[int, ...]
    tensors: dict[str, TensorFacts]  # by parameter name
    scalars: dict[str, Scalar]  # by parameter name, constexprs and the config's tiles included
    config: Config  # the one this launch used; its tiles are empty unless the kernel is autotuned
    configs: tuple[Config, ...] = ()  # all that its autotuner may choose; empty without one


@dataclass(frozen=True)
class Operator:
    """A PyTorch operator that ran on tensors."""

    name: str  # as in ATen: "addmm", "relu"
    kind: Literal["allocate", "view", "move", "library", "compute"]  # library: GEMM or convolution
    line: int
    tensors: tuple[TensorFacts, ...]  # arguments, then results
    on_input: bool  # False when it works on weights and constants alone


@dataclass(frozen=True)
class Trace:
    """One call of an entry point."""

    events: tuple[Launch | Operator, ...] = ()
    builds: tuple[Build, ...] = ()

    @property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(event for event in self.events if isinstance(event, Launch))

    @property
    def operators(self) -> tuple[Operator, ...]:
        return tuple(event for event in self.events if isinstance(event, Operator))
