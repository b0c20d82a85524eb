"""Which of a driver's calls are kept: a few, among which every entry, kernel and switch occurs."""

from dataclasses import dataclass

from xeforge.problem.records import Gradients
from xeforge.runtime.inside.calls.packing import Parcel

_USUAL = 12
_MOST_FOR_SWITCHES = 20


@dataclass(frozen=True, eq=False)
class Taken:
    entry: str
    parcel: Parcel
    kernels: frozenset[str]
    switches: frozenset[object]  # each kernel's boolean, string and None arguments, and its tensors' types
    gradients: Gradients

    @property
    def size(self) -> int:
        return sum(each.numel() for each in self.parcel.storages)

    @property
    def route(self) -> tuple[str, frozenset[str], Gradients]:
        return self.entry, self.kernels, self.gradients


def chosen(calls: list[Taken]) -> list[Taken]:
    """The smallest and the largest of each route, the smallest with each switch, and then the earliest."""
    by_size = sorted(calls, key=lambda call: call.size)
    kept = {
        *{call.route: call for call in by_size}.values(),
        *{call.route: call for call in by_size[::-1]}.values(),
    }
    seen: set[object] = set()
    for call in by_size:
        if call in kept or (call.switches - seen and len(kept) < _MOST_FOR_SWITCHES):
            kept.add(call)
            seen |= call.switches
    kept.update([call for call in calls if call not in kept][: max(_USUAL - len(kept), 0)])
    return [call for call in calls if call in kept]
