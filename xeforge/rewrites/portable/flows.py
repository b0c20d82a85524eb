"""The dataflow of a file's kernels, worked out once for all the hazards that need it."""

import functools

from xeforge.source.dataflow import Dataflow
from xeforge.source.evaluation import analyse
from xeforge.source.file import Kernel, SourceFile


@functools.lru_cache(maxsize=32)
def flow_of(file: SourceFile, kernel: Kernel) -> Dataflow:
    return analyse(file, kernel)


def outermost(file: SourceFile) -> list[Kernel]:
    """The jit functions that no other calls. Their dataflow goes through the rest."""
    bodies = {kernel.node.body for kernel in file.kernels.values()}
    return [
        kernel
        for name, kernel in file.kernels.items()
        if kernel in file.launched
        or all(bodies.isdisjoint(file.ancestors(read)) for read in file.reads(name))
    ]
