"""A problem is a module's entry points and the calls recorded on them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Input:
    """A kernel file that was found, and not yet read."""

    name: str  # becomes the problem's name
    path: Path


@dataclass(frozen=True)
class TensorSpec:
    """How to draw one tensor argument."""

    shape: tuple[int, ...]
    dtype: str
    range: tuple[float, float] | None = None  # the upper end is excluded
    transforms: tuple[str, ...] = ()  # AI-bench's names, applied left to right
    memory_format: str | None = None
    axis_names: tuple[str | None, ...] = field(default=(), compare=False)  # the dim behind each size
    marker: int | None = None  # stands at some places instead, as -100 does among labels


@dataclass(frozen=True)
class Constant:
    """An argument that is no tensor: a number, a string, None, or a nested list or tuple of them."""

    value: Any


Gradients = Literal["none", "asked", "all"]  # for the tensors that required them, or for every float


@dataclass(frozen=True)
class Recorded:
    """Arguments that a driver passed. They lie in a worker's scratch folder."""

    file: Path
    gradients: Gradients = "none"
    sizes: tuple[tuple[int, int], ...] = ()  # each axis of the first length is cut or tiled to the second
    with_numbers: bool = True  # integer arguments that equal such a length follow it
    sets_device: bool = False  # the driver made the GPU the default device


@dataclass(frozen=True)
class Call:
    """`entry(*init_args)(*args)` for a module class, `entry(*args)` for a function."""

    name: str  # the spec's group, with `#2` and so on after its first entry
    entry: str
    args: tuple[TensorSpec | Constant, ...]
    init_args: tuple[Any, ...] | None = None  # None: ask the file's get_init_inputs()
    dtype: str | None = None  # the module's floating-point state is cast to it
    memory_format: str | None = None
    timed: bool = False  # speed is judged on these calls
    flop: float | None = None
    mem_bytes: float | None = None
    rtol: float | None = None
    atol: float | None = None
    dims: tuple[tuple[str, Any], ...] = ()  # the spec's named sizes
    init_names: tuple[str | None, ...] = field(default=(), compare=False)  # the dim behind each init arg
    args_from_file: bool = False  # the spec has no `inputs`: `args` is empty, so ask get_inputs(**dims)
    share: float = 1.0  # its weight among the timed calls, from the spec's `weights`
    recorded: Recorded | None = None  # then `args` only describes its tensors


@dataclass(frozen=True)
class Sibling:
    """One of the user's own modules, under a name that it is imported by."""

    name: str
    path: Path
    source: str

    @property
    def is_package(self) -> bool:
        return self.path.name == "__init__.py"


@dataclass(frozen=True)
class Module:
    """A Python file's text, decoded, with `\\n` line ends."""

    path: Path
    source: str
    entry: str  # the class or function to call: Model, ModelNew, ... Empty if there is none
    name: str = ""  # dotted, as its package imports it
    siblings: tuple[Sibling, ...] = ()  # all that it imports, directly or not


@dataclass(frozen=True)
class Driver:
    """A script or a pytest file whose calls into the kernel file are recorded. It may be that file itself."""

    script: Module
    examples: bytes = field(default=b"", repr=False)  # the script finds them as EXAMPLES
    is_fallback: bool = False  # it runs only if those before it made no call


@dataclass(frozen=True)
class Problem:
    name: str  # the result's path under `kernels/`, without `.py`; unique in a run
    kernel: Module
    reference: Module | None
    calls: tuple[Call, ...]  # empty without a spec: the probe then records get_inputs()
    digest: str  # of every file that the problem was read from
    drivers: tuple[Driver, ...] = ()  # if there are any, the calls are recorded from them
    shared_kernels: frozenset[str] = frozenset()  # other files launch them, and rely on how that is done


@dataclass(frozen=True)
class WeightPair:
    """The same weight in the kernel's `state_dict` and in the reference's."""

    kernel: str
    reference: str
    transposed: bool = False  # otherwise the two hold the same elements in the same order
