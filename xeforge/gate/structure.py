"""What a candidate's launches and operators must look like."""

from collections import Counter
from collections.abc import Iterable

from xeforge.facts import Build, Scalar, Trace
from xeforge.gate.verdict import Rejection, reject
from xeforge.knowledge import Knowledge
from xeforge.runtime.lab import Target
from xeforge.runtime.messages import Case

Branch = tuple[str, str, bool]  # a kernel, one of its switches or "", and how that is set

_FILLS = ("zero", "full", "fill")


def breaches(builds: Iterable[Build], knowledge: Knowledge, target: Target) -> dict[str, Rejection]:
    """The knowledge base's hard constraints that the builds break, by id."""
    return {
        violation.id: Rejection(
            "structure", "constraint", f"`{build.kernel}` breaks {violation.id}: {violation.message}"
        )
        for build in builds
        for violation in knowledge.violations(build, target.device, target.triton_version)
        if violation.severity == "error"
    }


def check_work_stays_in_triton(trace: Trace, original: Trace, case: object) -> None:
    """Library GEMM and convolution, copies and work on weights alone are free. Nothing else may be added."""
    if original.launches and not trace.launches:
        raise reject("structure", "no_kernel", "it launches no Triton kernel", case=case)
    left = Counter(operator.name for operator in original.operators if operator.kind == "compute")
    for operator in trace.operators:
        if operator.kind == "compute" and operator.on_input:
            left[operator.name] -= 1
            if left[operator.name] < 0:
                detail = f"it hands work back to PyTorch: `{operator.name}` runs on data from the inputs"
                raise reject("structure", "handed_back", detail, operator.line, case)


def check_fills_stay(trace: Trace, original: Trace, case: object) -> None:
    """For a case that can run only on zeroed memory, where a missing fill would not show."""

    def count(trace: Trace, *words: str) -> int:
        names = (each.name for each in trace.operators if each.kind == "allocate")
        return sum(any(word in name for word in words) for name in names)

    if count(trace, *_FILLS) < count(original, *_FILLS) or count(trace, "empty") > count(original, "empty"):
        detail = "it leaves more memory unfilled, which a sample cannot check; give the driver a smaller call"
        raise reject("structure", "unreached", detail, case=case)


def branches(trace: Trace) -> set[Branch]:
    """Each kernel, and each setting of its boolean switches."""
    return {
        (launch.kernel, name, value)
        for launch in trace.launches
        for name, value in (("", True), *launch.scalars.items())
        if isinstance(value, bool)
    }


def kernels(trace: Trace) -> frozenset[str]:
    return frozenset(launch.kernel for launch in trace.launches)


def samples_compare(trace: Trace, original: Trace, case: Case) -> bool:
    """With other grids a sample leaves out other work, and a later launch may read what is missing."""
    if [each.grid for each in trace.launches] == [each.grid for each in original.launches]:
        return True
    if not case.draw.is_patchy:
        detail = "it changes a grid, and only a sample of the programs can be run; give a smaller call"
        raise reject("structure", "unreached", detail, case=case)
    return len(trace.launches) == len(original.launches) == 1


def is_retiled(trace: Trace, original: Trace) -> bool:
    """Whether a call's single launch has another grid, or another tile, as in a loop that programs share."""
    if not len(trace.launches) == len(original.launches) == 1:
        return False
    ours, theirs = trace.launches[0], original.launches[0]
    pairs = ((value, theirs.scalars.get(name)) for name, value in ours.scalars.items())
    return ours.grid != theirs.grid or any(a != b and _is_tile(a) and _is_tile(b) for a, b in pairs)


def _is_tile(value: Scalar) -> bool:
    return type(value) is int and value > 0 and value.bit_count() == 1


def keeps_state(first: Trace, later: Trace) -> bool:
    """Whether a later call skips work that the first did, or uses memory that it did not allocate."""
    made = {each.tensors[-1].buffer for each in later.operators if each.kind != "view" and each.tensors}
    used = {facts for launch in later.launches for facts in launch.tensors.values()}
    kept = {facts.buffer for facts in used if facts.role == "temporary"} - made
    return bool(kept) or len(first.events) != len(later.events)


def library_calls(trace: Trace) -> int:
    return sum(operator.kind == "library" and operator.on_input for operator in trace.operators)
