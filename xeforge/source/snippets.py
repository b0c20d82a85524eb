"""Host code that results carry with them, since a result never imports xeforge.

Rules and the generator share these, so each idiom has one spelling.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xeforge.facts import Config, Vendor


@dataclass(frozen=True)
class Snippet:
    name: str  # what it defines
    imports: tuple[str, ...]
    code: str


TUNED_FOR = Snippet(
    "_tuned_for",
    ("os", "torch"),
    '''\
def _tuned_for(backend, configs, elsewhere):
    """The tuned configs on their own vendor's GPU; one portable config anywhere else."""
    interpreting = os.environ.get("TRITON_INTERPRET") == "1"
    return configs if backend.is_available() and not interpreting else [elsewhere]
''',
)

TUNED_FOR_VENDOR = Snippet(
    "_tuned_for_vendor",
    ("os", "torch"),
    '''\
def _tuned_for_vendor(backend, configs, others):
    """The tuned configs on their own vendor's GPU, `others` on any other, and one on the interpreter."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        return list(others)[:1]
    return configs if backend.is_available() else others
''',
)

WITH_TILES = Snippet(
    "_with_tiles",
    ("triton",),
    '''\
def _with_tiles(configs, **tiles):
    """The same configs, each of which sets these tiles too."""
    return [
        triton.Config(old.kwargs | tiles, old.num_warps, old.num_stages, old.num_ctas, old.maxnreg)
        for old in configs
    ]
''',
)

CAPPED_ON = Snippet(
    "_capped_on",
    ("torch",),
    '''\
def _capped_on(backend, cap, size):
    """The size, but no more than `cap` on that vendor's GPU."""
    return min(size, cap) if backend.is_available() else size
''',
)

CORE_COUNT = Snippet(
    "_core_count",
    ("functools", "torch"),
    '''\
@functools.cache
def _core_count(device):
    """How many programs the device runs side by side."""
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).gpu_subslice_count
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).multi_processor_count
    return 4
''',
)

FITS_DESCRIPTOR = Snippet(
    "_fits_descriptor",
    (),
    '''\
def _fits_descriptor(tensor, row_stride, column_stride=1):
    """2D block loads need dense rows of 64 bytes to 16 MiB, each aligned to 16."""
    pitch = row_stride * tensor.element_size()
    aligned = pitch % 16 == 0 and tensor.data_ptr() % 16 == 0
    return column_stride == 1 and aligned and 64 <= pitch <= 2**24 and tensor.numel() <= row_stride * 2**24
''',
)

KEEPS_ALIGNMENT = Snippet(
    "_keeps_alignment",
    (),
    '''\
def _keeps_alignment(tensor, *strides):
    """Whether steps of these strides, as from batch to batch, leave an address aligned to 16 bytes."""
    return all(stride * tensor.element_size() % 16 == 0 for stride in strides)
''',
)

WITHIN_32_BITS = Snippet(
    "_within_32_bits",
    (),
    '''\
def _within_32_bits(tensor):
    """The tensor as it lies, or a dense copy if 32-bit offsets cannot reach across its gaps."""
    span = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return tensor if span < 2**31 else tensor.contiguous()
''',
)

PROVIDE_SCRATCH = Snippet(
    "_provide_scratch",
    ("torch", "triton"),
    '''\
def _provide_scratch(device):
    """On NVIDIA GPUs, descriptors made inside a kernel live in memory that the host provides."""
    triton.set_allocator(lambda size, align, stream: torch.empty(size, dtype=torch.int8, device=device))
''',
)


def config_code(config: Config) -> str:
    entries = ", ".join(
        f'"{name}": {_literal(value)}' for name, value in (config.tiles | config.options).items()
    )
    stages = "" if config.num_stages is None else f", num_stages={config.num_stages}"
    return f"triton.Config({{{entries}}}, num_warps={config.num_warps}{stages})"


def autotune_code(
    vendor: Vendor,
    configs: Sequence[Config],
    elsewhere: Config,
    key: Sequence[str],
    restore: Sequence[str] = (),
) -> str:
    """A `@triton.autotune` decorator, which needs TUNED_FOR.

    `restore` names the pointers that the kernel both reads and writes: tuning runs it many times.
    """
    lines = [
        "@triton.autotune(",
        "    configs=_tuned_for(",
        f"        torch.{vendor},",
        "        [",
        *(f"            {config_code(config)}," for config in configs),
        "        ],",
        f"        elsewhere={config_code(elsewhere)},",
        "    ),",
        f"    key=[{', '.join(map(_literal, key))}],",
        *([f"    restore_value=[{', '.join(map(_literal, restore))}],"] if restore else []),
        ")",
    ]
    return "\n".join(lines) + "\n"


def _literal(value: object) -> str:
    plain_word = isinstance(value, str) and value.replace("_", "").isalnum()
    return f'"{value}"' if plain_word else repr(value)
