"""What is compared, and with what."""

from dataclasses import dataclass
from pathlib import Path

from xeforge.runtime.messages import Draw, Program

PROBLEMS = Path(__file__).parent / "problems"
MASKS = ("window", "longformer", "bigbird")
FLEX_BLOCKS = (32, 64)  # beside its own 128
FAMILIES = {
    "dense": "dense",
    **dict.fromkeys(MASKS, "sparse"),
    **dict.fromkeys(("bert_layer", "gpt2_layer", "llama_layer"), "layers"),
}
# Each rival is the fastest of some peers.
RIVALS = {
    "dense": {"FlashAttention-2": ("sdpa-flash",), "cuDNN": ("sdpa-cudnn",)},
    "sparse": {
        "FlexAttention as it comes": ("flex",),
        "the best of masked SDPA and tuned FlexAttention": (
            "sdpa-masked",
            "flex",
            *(f"flex-{block}" for block in FLEX_BLOCKS),
        ),
    },
    "layers": {"torch.compile": ("compile",)},
}

_DENSE = """
    plain-1k plain-4k causal-2k causal-8k causal-16k grouped-4k head-96 head-256 ragged cross skinny decode
"""
_SPARSE = "16x4096 8x2048 1x1024 8x512 16x256 1x128"  # batch by length: every length once, every batch twice
# The slowest to port go first.
CASES = [
    *(f"{layer}:{size}" for size in ("16x2048", "8x512") for layer in ("bert_layer", "gpt2_layer")),
    "llama_layer:8x512",
    *(f"dense:{shape}" for shape in _DENSE.split()),
    *(f"{mask}:{size}" for size in _SPARSE.split() for mask in MASKS),
]


@dataclass(frozen=True)
class Contest:
    problem: str
    ported: Program
    original: Program
    reference: Program
    draw: Draw


@dataclass(frozen=True)
class Figure:
    contender: str
    ms: float | None = None  # on the device, with a cold cache
    host_ms: float | None = None  # that the host spends in the call
    peak_mb: float | None = None  # that the first call allocates, or a peer's second; the output included
    fault: str = ""  # why a peer cannot run
