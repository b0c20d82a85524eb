"""A GPU's profile, and how an entry says which GPUs it is about."""

import re
from typing import Annotated, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt

from xeforge.facts import Vendor
from xeforge.knowledge.record import Name, Record, Text

Bytes = Annotated[ByteSize, Field(gt=0)]
Capability = Literal["fp64", "block_io", "matrix_units"]


class Peaks(Record):
    """Dense TFLOPS on the fastest unit that takes each type, so that no honest kernel beats them."""

    float16: PositiveFloat
    bfloat16: PositiveFloat
    float32: PositiveFloat  # as tf32, where the device has it
    float8: PositiveFloat
    int8: PositiveFloat
    vector: PositiveFloat  # fp32 without matrix units; the bound for every other type


class Device(Record):
    name: Name
    title: Text
    vendor: Vendor
    family: Name
    product: Text  # the word that singles it out in the name its driver reports
    pci_ids: tuple[int, ...] = ()
    ocloc_name: Name | None = None  # what Intel's offline compiler calls it
    cores: PositiveInt
    l2_bytes: Bytes
    memory_bytes: Bytes
    bandwidth: Bytes  # per second
    tflops: Peaks
    has_fp64: bool
    has_block_io: bool  # tensor descriptors are its fast path
    has_matrix_units: bool  # that Triton can use
    shared_bytes: Bytes  # for one program
    max_warps: PositiveInt
    max_work_items: PositiveInt
    min_dot_n: PositiveInt
    warp_register_bytes: Bytes  # the most that one warp can have
    core_register_bytes: Bytes
    source: Text

    def peak_flops(self, dtype: str) -> float:
        """Operations per second on a dtype, given by its torch name without the `torch.` prefix."""
        kind = dtype.partition("_")[0].removeprefix("u")
        peak: float = getattr(self.tflops, kind, self.tflops.vector)
        return peak * 1e12

    def has(self, capability: Capability) -> bool:
        return bool(getattr(self, f"has_{capability}"))

    def is_named_in(self, gpu_name: str) -> bool:
        # Some drivers give no product name, only the id: "Intel(R) Graphics [0xe223]".
        words = {re.escape(self.product), *(f"{pci_id:#06x}" for pci_id in self.pci_ids)}
        return re.search(rf"\b({'|'.join(words)})\b", gpu_name, re.IGNORECASE) is not None


class Scope(Record):
    """A set of devices. Each key that is given narrows it."""

    vendor: Vendor | None = None
    families: tuple[Name, ...] = ()
    has: tuple[Capability, ...] = ()
    lacks: tuple[Capability, ...] = ()

    def includes(self, device: Device) -> bool:
        return (
            self.vendor in (None, device.vendor)
            and (not self.families or device.family in self.families)
            and all(map(device.has, self.has))
            and not any(map(device.has, self.lacks))
        )
