"""The facts that a constraint's check may name.

Each gives all the values that it takes in a build: one for each dot, say, or none if nobody could tell.
"""

from collections.abc import Callable, Mapping, Sequence

from xeforge.facts import Build, Dot, Scalar, item_bytes
from xeforge.knowledge.device import Device

ACCUMULATOR_BYTES = 4
CUDA_DEFAULT_STAGES = 3
DPAS_LANES = 16
DEFAULT_LANES = 32


def _known(value: Scalar) -> list[Scalar]:
    return [] if value is None else [value]


def _needs_vector_units(dot: Dot) -> bool:
    return dot.dtype == "float64" or (dot.dtype == "float32" and dot.precision == "ieee")


def _uses_matrix_units(build: Build, device: Device) -> bool:
    return device.has_matrix_units and bool(build.dots) and not any(map(_needs_vector_units, build.dots))


def _work_items(build: Build, device: Device) -> list[Scalar]:
    lanes: Scalar = DEFAULT_LANES
    if device.vendor == "xpu":
        if build.descriptor_pitches and not build.largest_block:
            return []  # the interpreter saw its descriptors, but not the dots that set a warp's width
        options = build.config.options
        asked = options.get("warp_size", options.get("threads_per_warp", DEFAULT_LANES))
        lanes = DPAS_LANES if _uses_matrix_units(build, device) else asked
    return [build.config.num_warps * lanes] if isinstance(lanes, int) else []


def _estimated_shared_bytes(build: Build, device: Device) -> list[Scalar]:
    """NVIDIA's pipeline holds both operands of a dot once for each stage."""
    if build.shared_bytes is not None or device.vendor != "cuda" or not build.dots:
        return []
    operands = max((dot.m + dot.n) * dot.k * item_bytes(dot.dtype) for dot in build.dots)
    stages = CUDA_DEFAULT_STAGES if build.config.num_stages is None else build.config.num_stages
    return [operands * max(stages, 1)]


def _accumulator_percent(build: Build, device: Device) -> list[Scalar]:
    """How much of a warp's registers its share of each dot's result takes."""
    warps = max(build.config.num_warps, 1)
    small_file = build.config.options.get("grf_mode") in ("128", "small")
    registers = min(device.warp_register_bytes / (2 if small_file else 1), device.core_register_bytes / warps)
    return [round(100 * dot.m * dot.n * ACCUMULATOR_BYTES / warps / registers) for dot in build.dots]


MEASURES: Mapping[str, Callable[[Build, Device], Sequence[Scalar]]] = {
    "num_warps": lambda build, _: [build.config.num_warps],
    "num_stages": lambda build, _: _known(build.config.num_stages),
    "num_ctas": lambda build, _: _known(build.config.options.get("num_ctas", 1)),
    "grf_mode": lambda build, _: [build.config.options.get("grf_mode", "default")],
    "warp_size": lambda build, _: _known(build.config.options.get("warp_size")),
    "option": lambda build, _: list(build.config.options),
    "feature": lambda build, _: sorted(build.features),
    "work_items": _work_items,
    "dot_count": lambda build, _: [len(build.dots)],
    "dot_m": lambda build, _: [dot.m for dot in build.dots],
    "dot_n": lambda build, _: [dot.n for dot in build.dots],
    "dot_k": lambda build, _: [dot.k for dot in build.dots],
    "dot_k_bytes": lambda build, _: [dot.k * item_bytes(dot.dtype) for dot in build.dots],
    "dot_side": lambda build, _: [side for dot in build.dots for side in (dot.m, dot.n, dot.k)],
    "dot_dtype": lambda build, _: [dot.dtype for dot in build.dots],
    "vector_dot_dtype": lambda build, _: [dot.dtype for dot in build.dots if _needs_vector_units(dot)],
    "accumulator_percent": _accumulator_percent,
    "largest_block": lambda build, _: [build.largest_block],
    "block_per_warp": lambda build, _: [build.largest_block // max(build.config.num_warps, 1)],
    "descriptor_pitch": lambda build, _: build.descriptor_pitches,
    "spill_bytes": lambda build, _: _known(build.spill_bytes),
    "shared_bytes": lambda build, _: _known(build.shared_bytes),
    "estimated_shared_bytes": _estimated_shared_bytes,
}

LIMITS: Mapping[str, Callable[[Device], int]] = {
    "max_warps": lambda device: device.max_warps,
    "max_work_items": lambda device: device.max_work_items,
    "max_shared_bytes": lambda device: device.shared_bytes,
    "min_dot_n": lambda device: device.min_dot_n,
}
