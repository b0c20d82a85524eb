"""Which of a kernel's weights is which of its reference's. These are guesses, for outputs to confirm."""

import heapq
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from xeforge.problem.records import WeightPair

MAX_PAIRINGS = 48

Shape = tuple[int, ...]
Shapes = Mapping[str, Shape]
Pairing = tuple[WeightPair, ...]
Costs = Mapping[WeightPair, float]  # every possible pair, and how unlikely it is

_KINDS = {"weight", "bias", "mean", "var"}
_TRANSPOSED = {"t", "wt", "transposed", "transpose", "kn"}
_SYNONYMS = {
    **dict.fromkeys(("w", "wt", "weights", "kernel", "filter", "filters"), ("weight",)),
    **dict.fromkeys(("b", "biases"), ("bias",)),
    **dict.fromkeys(("fc", "gemm", "matmul", "dense", "lin", "mm"), ("linear",)),
    **dict.fromkeys(("bn", "batchnorm"), ("batch", "norm")),
    **dict.fromkeys(("gn", "groupnorm"), ("group", "norm")),
    **dict.fromkeys(("ln", "layernorm"), ("layer", "norm")),
    **dict.fromkeys(("rm", "mu"), ("mean",)),
    **dict.fromkeys(("rv", "variance"), ("var",)),
    "gamma": ("norm", "weight"),
    "beta": ("norm", "bias"),
    "running": ("norm",),
}


def pairings(kernel: Shapes, reference: Shapes) -> Iterator[Pairing]:
    """Ways to give every entry of the reference a partner of its own, the likeliest first.

    A transposed pair has a matrix on the kernel's side, whose transpose holds the reference's
    elements in order. Nothing is yielded when some entry can have no partner.
    """
    kernel, reference = _learnt(kernel), _learnt(reference)
    costs = _costs(kernel, reference)
    first = _greedy(costs, list(reference))
    if first is None:
        return
    best, *others = _search(first, costs)
    # An author who stores one square matrix transposed tends to store them all so.
    turned = tuple(_turned(pair) if _turned(pair) in costs else pair for pair in best)
    yield from itertools.islice(dict.fromkeys([best, turned, *others]), MAX_PAIRINGS)


def _learnt(shapes: Shapes) -> Shapes:
    return {name: tuple(shape) for name, shape in shapes.items() if not name.endswith("num_batches_tracked")}


def _by_size(shapes: Shapes) -> dict[int, list[str]]:
    groups = defaultdict(list)
    for name, shape in shapes.items():
        groups[math.prod(shape)].append(name)
    return groups


def _costs(kernel: Shapes, reference: Shapes) -> Costs:
    tokens = {name: _tokens(name) for name in (*kernel, *reference)}
    partners = _by_size(kernel)
    costs = {}
    for size, names in _by_size(reference).items():
        for (i, theirs), (j, ours) in itertools.product(enumerate(names), enumerate(partners[size])):
            cost = 0.0 if ours == theirs else 0.1 + _name_cost(tokens[ours], tokens[theirs])
            cost += 0.15 * abs(i - j) / max(len(names), len(partners[size]))
            hinted = bool(_TRANSPOSED & (_words(ours) - _words(theirs)))
            for transposed, misfit in _orientations(kernel[ours], reference[theirs]).items():
                costs[WeightPair(ours, theirs, transposed)] = cost + misfit + 0.12 * (transposed != hinted)
    return costs


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)}


def _tokens(name: str) -> set[str]:
    return {token for word in _words(name) for token in _SYNONYMS.get(word, (word,))} - _TRANSPOSED


def _name_cost(ours: set[str], theirs: set[str]) -> float:
    kinds = ours & _KINDS, theirs & _KINDS
    clash = all(kinds) and not kinds[0] & kinds[1]
    return 1 - len(ours & theirs) / max(len(ours | theirs), 1) + clash


def _orientations(ours: Shape, theirs: Shape) -> dict[bool, float]:
    """Whether our side may be straight, transposed or both, and how badly the shapes agree then."""
    misfits = {False: _misfit(ours, theirs)}
    if len(ours) == 2 and 1 not in ours and len(theirs) >= 2:
        misfits[True] = _misfit(ours[::-1], theirs)
    return {transposed: misfit for transposed, misfit in misfits.items() if misfit == min(misfits.values())}


def _misfit(ours: Shape, theirs: Shape) -> float:
    if ours == theirs:
        return 0.0
    ours, theirs = (tuple(size for size in shape if size != 1) for shape in (ours, theirs))
    if ours == theirs:
        return 0.3
    return 0.6 if ours[:1] == theirs[:1] else 2.0  # flattened behind the first axis, or anything else


def _greedy(costs: Costs, references: list[str]) -> Pairing | None:
    """Any two entries of one size can pair, so this finds a pairing whenever there is one."""
    chosen: dict[str, WeightPair] = {}
    taken = set()
    for pair in sorted(costs, key=costs.__getitem__):
        if pair.reference not in chosen and pair.kernel not in taken:
            chosen[pair.reference] = pair
            taken.add(pair.kernel)
    return tuple(chosen[name] for name in references) if len(chosen) == len(references) else None


def _search(first: Pairing, costs: Costs) -> list[Pairing]:
    """Best-first search, where a step gives one entry another partner or orientation."""
    options = defaultdict(list)
    for pair in sorted(costs, key=costs.__getitem__):
        options[pair.reference].append(pair)
    known = {first: 0.0}
    found: list[Pairing] = []
    while len(found) < min(MAX_PAIRINGS, len(known)):
        best = min((pairing for pairing in known if pairing not in found), key=known.__getitem__)
        found.append(best)
        for change, step in heapq.nsmallest(MAX_PAIRINGS, _steps(best, options, costs), key=lambda s: s[0]):
            known.setdefault(tuple(step.get(pair.reference, pair) for pair in best), known[best] + change)
    return sorted(found, key=known.__getitem__)


def _turned(pair: WeightPair) -> WeightPair:
    return replace(pair, transposed=not pair.transposed)


def _steps(
    pairing: Pairing, options: Mapping[str, list[WeightPair]], costs: Costs
) -> Iterator[tuple[float, dict[str, WeightPair]]]:
    """Each step's change in cost, and its new pairs by reference name."""
    holders = {pair.kernel: pair for pair in pairing}
    for old in pairing:
        for new in options[old.reference][:12]:
            change, step = costs[new] - costs[old], {new.reference: new}
            robbed = holders.get(new.kernel, old)
            if robbed is not old:
                exchanges = [WeightPair(old.kernel, robbed.reference, turn) for turn in (False, True)]
                exchange = min(exchanges, key=lambda pair: costs.get(pair, math.inf))
                change += costs[exchange] - costs[robbed]
                step[robbed.reference] = exchange
            if new != old:
                yield change, step
