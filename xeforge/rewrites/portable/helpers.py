"""Code that a portable file carries with it."""

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.snippets import CORE_COUNT, Snippet

KERNEL_DEVICE = Snippet(
    "_kernel_device",
    ("os", "torch"),
    '''\
def _kernel_device(tensor=None):
    """Where kernels run: the tensor's own GPU, else whichever is present. The interpreter needs none."""
    device = torch.get_default_device() if tensor is None else tensor.device
    if device.type == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
        return torch.accelerator.current_accelerator(check_available=True) or device
    return device
''',
)

CAN_LAUNCH = Snippet(
    "_can_launch",
    ("os",),
    '''\
def _can_launch(device):
    """Whether Triton kernels run on this device."""
    return device.type != "cpu" or os.environ.get("TRITON_INTERPRET") == "1"
''',
)

BACKEND = Snippet(
    "_backend",
    ("torch",),
    '''\
def _backend(device):
    """The module that drives this device."""
    return {"cuda": torch.cuda, "xpu": torch.xpu}.get(device.type, torch.cpu)
''',
)

ONLY_ON = Snippet(
    "_only_on",
    ("torch",),
    '''\
def _only_on(backend, **options):
    """Launch options that other vendors' compilers refuse."""
    return options if backend.is_available() else {}
''',
)

ONLY_ON_AMD = Snippet(
    "_only_on_amd",
    ("torch",),
    '''\
def _only_on_amd(**options):
    """Launch options that other vendors' compilers refuse."""
    return options if torch.version.hip else {}
''',
)

ON_DEVICE = Snippet(
    "_on_device",
    ("torch",),
    '''\
def _on_device(device):
    """A guard that makes this GPU, or the one with this number, current."""
    number = device if device is None or isinstance(device, int) else torch.device(device).index
    return torch.accelerator.device_index(number if torch.accelerator.is_available() else None)
''',
)

EMPTY_CACHE = Snippet(
    "_empty_cache",
    ("torch",),
    '''\
def _empty_cache():
    """Each does nothing unless its GPU is in use."""
    torch.cuda.empty_cache()
    torch.xpu.empty_cache()
''',
)

NEW_GRAPH = Snippet(
    "_new_graph",
    ("torch",),
    '''\
def _new_graph(device):
    """An empty graph for this device to capture into."""
    return torch.xpu.XPUGraph() if device.type == "xpu" else torch.cuda.CUDAGraph()
''',
)

CAPABILITY = Snippet(
    "_capability",
    ("torch",),
    '''\
def _capability(device):
    """NVIDIA's compute capability. Others count as 8.0: bf16 and tf32, but nothing of Hopper's."""
    return torch.cuda.get_device_capability(device) if device.type == "cuda" else (8, 0)
''',
)

CURRENT_TARGET = Snippet(
    "_current_target",
    ("os", "triton"),
    '''\
def _current_target():
    """What Triton compiles for. Its interpreter has no driver to ask."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        return triton.backends.compiler.GPUTarget("cpu", 0, 32)
    return triton.runtime.driver.active.get_current_target()
''',
)

WARMED_UP = Snippet(
    "_WarmedUp",
    ("torch", "types"),
    '''\
class _WarmedUp:
    """A compiled kernel, for any GPU. Launches go through Triton, which checks that the arguments fit."""

    def __init__(self, kernel, *args, grid, **options):
        given = {name: value for name, value in zip(kernel.arg_names, args) if not torch.is_tensor(value)}
        self.kernel, self.options = kernel, given | options
        # Intel's driver counts no registers, and a lane has 64. The interpreter compiles nothing.
        self.n_regs, self.n_spills, self.metadata = 64, 0, types.SimpleNamespace(shared=1)
        if built := kernel.warmup(*args, grid=grid, **options):
            built._init_handles()
            self.n_regs = built.n_regs if torch.cuda.is_available() else self.n_regs
            self.n_spills, self.metadata.shared = built.n_spills, max(built.metadata.shared, 1)

    def _init_handles(self):
        pass

    def __getitem__(self, grid):
        def launch(*args):
            rest = self.options.keys() - self.kernel.arg_names[: len(args)]
            self.kernel[grid](*args, **{name: self.options[name] for name in rest})

        return launch
''',
)

INDUCTOR_GRID = Snippet(
    "_inductor_grid",
    ("triton",),
    '''\
def _inductor_grid(*sizes):
    """The grid that Inductor once gave: the last size is split by XBLOCK, then by YBLOCK and ZBLOCK."""
    blocks = ("XBLOCK", "YBLOCK", "ZBLOCK")
    return lambda meta: [triton.cdiv(size, meta.get(block) or 1) for size, block in zip(sizes[::-1], blocks)]
''',
)


def _query(name: str, purpose: str, on_xpu: str, on_cuda: str, elsewhere: str) -> Snippet:
    code = f'''\
def {name}(device):
    """{purpose}"""
    if device.type == "xpu":
        return torch.xpu.{on_xpu}
    if device.type == "cuda":
        return torch.cuda.{on_cuda}
    return {elsewhere}
'''
    return Snippet(name, ("torch",), code)


def _property(name: str, purpose: str, on_xpu: str, on_cuda: str, elsewhere: str) -> Snippet:
    asked = "get_device_properties(device)"
    return _query(name, purpose, f"{asked}.{on_xpu}", f"{asked}.{on_cuda}", elsewhere)


def _on_cuda(name: str, purpose: str, member: str, on_intels: int) -> Snippet:
    code = f'''\
def {name}(device):
    """{purpose} Intel's driver does not say, so there the figure is that of Xe2."""
    return torch.cuda.get_device_properties(device).{member} if device.type == "cuda" else {on_intels}
'''
    return Snippet(name, ("torch",), code)


DEVICE_NAME = _property("_device_name", "The name that its driver gives.", "name", "name", "device.type")
MEMORY_BYTES = _property(
    "_memory_bytes", "All of the device's memory.", "total_memory", "total_memory", "2**33"
)
CACHE_BYTES = _property(
    "_cache_bytes", "The size of the last cache.", "last_level_cache_size", "L2_cache_size", "2**24"
)
SHARED_BYTES = _property(
    "_shared_bytes",
    "The most shared memory that one program can have.",
    "local_mem_size",
    "shared_memory_per_block_optin",
    "2**16",
)
DEFAULT_SHARED_BYTES = _property(
    "_default_shared_bytes",
    "The shared memory that one program gets unasked.",
    "local_mem_size",
    "shared_memory_per_block",
    "2**16",
)
CORE_SHARED_BYTES = _property(
    "_core_shared_bytes",
    "The shared memory of one core.",
    "local_mem_size",
    "shared_memory_per_multiprocessor",
    "2**16",
)
WARP_LANES = _on_cuda("_warp_lanes", "The lanes of a warp.", "warp_size", 32)
CORE_LANES = _on_cuda("_core_lanes", "The lanes of a core.", "max_threads_per_multi_processor", 2048)
CORE_REGISTERS = _on_cuda(
    "_core_registers", "The 32-bit registers of a core.", "regs_per_multiprocessor", 2048 * 64
)
SUPPORTS_BF16 = _query(
    "_supports_bf16",
    "Whether the device computes in bfloat16.",
    "is_bf16_supported()",
    "is_bf16_supported()",
    "True",
)

NAMES = frozenset(each.name for each in (CORE_COUNT, *globals().values()) if isinstance(each, Snippet))
BOOLS_AS_BYTES = "_bools_as_bytes"


def need_bools_as_bytes(edits: Edits) -> str:
    tl = edits.spell("triton.language")
    code = f'''\
@triton.jit
def {BOOLS_AS_BYTES}(pointer):
    """A block pointer took bools for int8, and what follows counts on that."""
    if pointer.dtype.element_ty == {tl}.int1:
        return pointer.to({tl}.pointer_type({tl}.int8))
    else:
        return pointer
'''
    return edits.need(Snippet(BOOLS_AS_BYTES, ("triton",), code))


def need_tanh(edits: Edits) -> str:
    """The name of a tanh that needs no library. The file may have another function called `_tanh`."""
    note = "Near zero the exponential form cancels, so a series serves there."
    ours = (name for name, kernel in edits.file.kernels.items() if kernel.node.get_docstring() == note)
    name = next(ours, None) or syntax.fresh_name("_tanh", edits.file.names)
    tl = edits.spell("triton.language")
    code = f'''\
@triton.jit
def {name}(x):
    """{note}"""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835))))
    return {tl}.where(square < 0.0625, series, 1 - 2 / ({tl}.exp(2 * x) + 1))
'''
    return edits.need(Snippet(name, ("triton",), code))
