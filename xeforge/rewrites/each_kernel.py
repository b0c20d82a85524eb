"""Runs a rule that works inside kernels over every kernel of a file."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from xeforge.facts import Launch
from xeforge.proposal import Context
from xeforge.source import syntax
from xeforge.source.dataflow import Access, Dataflow
from xeforge.source.edits import Edits
from xeforge.source.evaluation import analyse
from xeforge.source.file import Kernel, SourceFile, parsed
from xeforge.source.sharing import may_share
from xeforge.source.tidy import tidied

_analysed = functools.lru_cache(maxsize=32)(analyse)


@dataclass(frozen=True)
class Study:
    """A kernel, what it computes, and how it was seen to be launched."""

    file: SourceFile
    flow: Dataflow
    launches: tuple[Launch, ...]  # the largest first

    @property
    def kernel(self) -> Kernel:
        return self.flow.kernel

    @property
    def launch(self) -> Launch | None:
        return self.launches[0] if self.launches else None

    def fresh_name(self, wanted: str) -> str:
        """A name for a new variable of the kernel."""
        return syntax.fresh_name(wanted, syntax.names(self.kernel.node))

    def is_unchanged_by_its_loop(self, load: Access) -> bool:
        """Whether nothing that its innermost loop writes can be what it loads."""
        if load.pointer is None or not load.direct or syntax.argument(load.call, None, "volatile"):
            return False
        writes = [write for write in self.flow.writes if load.loops[-1] in write.loops]
        return not any(
            write.kind != "store" or self.may_share(load.pointer, write.pointer) for write in writes
        )

    def may_share(self, first: str | None, second: str | None) -> bool:
        """Whether two pointers may reach the same memory, in any call. None stands for any pointer."""
        return first is None or second is None or may_share(self.file, self.kernel, first, second)


def largest_first(launches: Iterable[Launch]) -> tuple[Launch, ...]:
    return tuple(sorted(launches, key=lambda launch: -sum(each.nbytes for each in launch.tensors.values())))


def may_change(kernel: str, context: Context) -> bool:
    """Not if a launch of it was never run, since nothing could check it; nor if a test launches it itself."""
    launches = [each for trace in context.traces for each in trace.launches]
    own = [each for each in launches if each.kernel == kernel]
    return kernel not in context.frozen and (not launches or (bool(own) and all(each.line for each in own)))


def study_kernel(file: SourceFile, kernel: Kernel, context: Context) -> Study:
    launches = largest_first(
        each for trace in context.traces for each in trace.launches if each.kernel == kernel.name
    )
    pointers = frozenset(name for launch in launches for name in launch.tensors)
    return Study(file, _analysed(file, kernel, pointers or None), launches)


@dataclass(frozen=True)
class Groundwork:
    """Edits that only clear the way for a rule. They are dropped if it then finds nothing to do."""

    edits: Edits | None


Step = Callable[[Study], Edits | Groundwork | None]


def rewrite_kernels(source: str, context: Context, step: Step) -> tuple[str, str]:
    """Apply `step` to each launched kernel until it has no edits. Gives the source, and a list of names."""
    before = kept = parsed(source)
    changed: dict[str, None] = {}
    for name in [kernel.name for kernel in before.launched if may_change(kernel.name, context)]:
        file = kept
        while True:
            outcome = step(study_kernel(file, file.kernels[name], context))
            if not (edits := outcome.edits if isinstance(outcome, Groundwork) else outcome):
                break
            file = parsed(edits.apply())
            if edits is outcome:
                kept, changed[name] = file, None
    return tidied(before, kept.source, before.exports) if changed else source, ", ".join(changed)
