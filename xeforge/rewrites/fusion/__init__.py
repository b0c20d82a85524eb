"""Folds an elementwise kernel into the store of the kernel that produces its input."""

from collections.abc import Iterator

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import may_change
from xeforge.rewrites.fusion.join import join
from xeforge.rewrites.fusion.pairs import pairs
from xeforge.rewrites.fusion.wrappers import inline_wrapper, separate_allocations, wrapper_calls
from xeforge.source.aliases import propagate_copies
from xeforge.source.file import SourceFile, parsed
from xeforge.source.tidy import tidied


def fuse_elementwise_consumers(source: str, context: Context) -> Proposal[str] | None:
    dtypes: dict[str, dict[str, set[str]]] = {}  # by kernel, then by pointer parameter
    for launch in (launch for trace in context.traces for launch in trace.launches):
        for name, tensor in launch.tensors.items():
            dtypes.setdefault(launch.kernel, {}).setdefault(name, set()).add(tensor.dtype)
    dtypes = {kernel: seen for kernel, seen in dtypes.items() if may_change(kernel, context)}
    file, consumers = parsed(source), []
    exports = file.exports
    while joined := next(
        (
            each
            for variant in _variants(file)
            for pair in pairs(variant, dtypes)
            if (each := join(pair, exports))
        ),
        None,
    ):
        dtypes[joined.kernel] = joined.dtypes
        consumers.append(joined.consumer)
        file = parsed(tidied(file, propagate_copies(file, joined.source), exports))
    reason = (
        f"Apply {', '.join(dict.fromkeys(consumers))} to values that are still in registers, "
        "which saves a launch and a trip through memory each time."
    )
    return Proposal(file.source, reason, ("fuse-epilogue",)) if consumers else None


def _variants(file: SourceFile) -> Iterator[SourceFile]:
    """The file; then the file with one wrapper, or two in a row, written out where they are called."""
    yield (file := separate_allocations(file))
    for place in range(len(wrapper_calls(file))):
        variant: SourceFile | None = file
        for _ in range(2):
            if variant := variant and inline_wrapper(variant, place):
                yield variant
