"""What a draw's results should be, and how closely the original itself gets there."""

import contextlib
import hashlib
import itertools
from collections import OrderedDict
from dataclasses import dataclass, replace

import torch

from xeforge.gate import tolerances
from xeforge.gate.judge.measuring import definite, error, magnitude
from xeforge.gate.judge.oracles import UndefinedError, float_dtypes, neighbours, rounding, truth_and_original
from xeforge.gate.questions import Oracle
from xeforge.gate.tolerances import EXACT, Error
from xeforge.problem import is_small
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import name_of
from xeforge.runtime.inside.running import Observation
from xeforge.runtime.messages import Draw

# With fewer elements, one draw says too little about the size of the output or of the original's error.
_ENOUGH_ELEMENTS = 64
_EXTRA_DRAWS = 5
_NEIGHBOURS = 8
_CACHED = 64
_CACHED_ELEMENTS = 1 << 26


@dataclass(frozen=True)
class Expected:
    truth: torch.Tensor
    original: torch.Tensor
    scale: float = 0.0
    cap: Error = EXACT  # for the original
    limit: Error = EXACT  # for a candidate
    reach: torch.Tensor | None = None  # each element's size, were nothing to cancel in it
    neighbours: tuple[torch.Tensor, ...] = ()  # for integers: the truth after a rounding of the operands
    places: torch.Tensor | None = None  # if only some elements are defined, the others are left out above

    def picked(self, values: torch.Tensor) -> torch.Tensor:
        return _picked(values, self.places)

    @property
    def is_few(self) -> bool:
        return self.truth.numel() < _ENOUGH_ELEMENTS


@dataclass(frozen=True)
class Expectation:
    results: dict[str, Expected]
    original: Observation


_cache: OrderedDict[bytes, Expectation] = OrderedDict()


def expect(backend: Backend, oracle: Oracle, draw: Draw, thorough: bool = False) -> Expectation:
    """A thorough one takes many runs of the oracle, to learn what chance and rounding can do to this draw."""
    if "own types" in draw.allowances:
        oracle = replace(oracle, widen=False)
    find = _expect_thoroughly if thorough else _expect
    if not is_small(draw.call) and backend.on_gpu:
        return find(backend, oracle, draw)
    key = hashlib.sha256(repr((oracle, draw, thorough)).encode()).digest()
    if key not in _cache:
        _cache[key] = find(backend, oracle, draw)
        while len(_cache) > 1 and (len(_cache) > _CACHED or _cached_elements() > _CACHED_ELEMENTS):
            _cache.popitem(last=False)
    _cache.move_to_end(key)
    return _cache[key]


def forget_if_overwritten(backend: Backend, seen: Observation) -> None:
    """On a GPU, a stray write may have reached the results that are kept here."""
    if backend.on_gpu and any(each.offence == "writes_out_of_bounds" for each in seen.sightings):
        _cache.clear()


def _cached_elements() -> int:
    return sum(held.numel() for each in _cache.values() for held in each.original.results.values())


def _expect(backend: Backend, oracle: Oracle, draw: Draw) -> Expectation:
    truths, seen = truth_and_original(backend, oracle, draw)
    forget_if_overwritten(backend, seen)
    results = {}
    for name, truth in truths.items():
        original, places = seen.results[name], None
        if (
            draw.call.recorded
            and not (known := definite(truth, original, not oracle.widen, draw.is_patchy)).all()
        ):
            places = known.nonzero().reshape(-1)
        pair = _picked(truth, places), _picked(original, places)
        results[name] = replace(_expected(oracle, draw, [pair]), places=places)
    if draw.call.recorded and not any(each.truth.numel() for each in results.values()):
        raise UndefinedError("its results are all NaN or unwritten" if results else "it gives no result")
    return Expectation(results, seen)


def _picked(values: torch.Tensor, places: torch.Tensor | None) -> torch.Tensor:
    if places is None:
        return values
    bits = getattr(torch, f"int{8 * values.element_size()}")  # not every type can be indexed
    return values.reshape(-1).view(bits)[places].view(values.dtype)


def _expect_thoroughly(backend: Backend, oracle: Oracle, draw: Draw) -> Expectation:
    plain = expect(backend, oracle, draw)
    samples = {name: [(each.truth, each.original)] for name, each in plain.results.items()}
    has_few = any(each.is_few and each.truth.is_floating_point() for each in plain.results.values())
    for extra in range(1, _EXTRA_DRAWS + 1 if has_few else 0):
        with contextlib.suppress(UndefinedError):
            truths, seen = truth_and_original(backend, oracle, replace(draw, seed=draw.seed + 2 * extra))
            for name in samples.keys() & truths.keys():
                truth, original = map(plain.results[name].picked, (truths[name], seen.results[name]))
                if not (draw.call.recorded and (truth - original.float()).isnan().any()):
                    samples[name].append((truth, original))

    squares = {name: torch.zeros_like(each.truth) for name, each in plain.results.items()}
    tipped: dict[str, list[torch.Tensor]] = {name: [] for name in plain.results}
    # Of two opposite nudges, one is sure to tip an integer that sits on an edge.
    signs = (1,) if all(each.truth.is_floating_point() for each in plain.results.values()) else (1, -1)
    nudges = list(itertools.product(range(_NEIGHBOURS), signs))
    for found in neighbours(backend, oracle, draw, list(plain.results), nudges):
        for name, moved in found.items():
            truth = plain.results[name].truth
            moved = plain.results[name].picked(moved).to(truth).reshape(truth.shape)
            if truth.is_floating_point():
                squares[name] += (moved - truth).div_(rounding(draw)).nan_to_num_(0, 0, 0).square_()
            else:
                tipped[name].append(moved)

    results = {}
    for name, each in plain.results.items():
        if each.truth.is_floating_point():
            # A half leaves a plain product as large as it is. Few elements average nothing out.
            reach = (squares[name] / len(nudges)).sqrt().nan_to_num(0, 0) * (2 if each.is_few else 0.5)
            results[name] = replace(_expected(oracle, draw, samples[name], reach), places=each.places)
        else:
            results[name] = replace(each, neighbours=tuple(tipped[name]))
    return Expectation(results, plain.original)


def _expected(
    oracle: Oracle,
    draw: Draw,
    samples: list[tuple[torch.Tensor, torch.Tensor]],
    reach: torch.Tensor | None = None,
) -> Expected:
    """From the truth and the original's result, for this draw and then for any others."""
    truth, original = samples[0]
    if not original.is_floating_point():
        return Expected(truth, original)
    scale = magnitude([each for each, _ in samples])
    errors = [error(original, truth, scale, reach)[0]]
    errors += [error(values, each, scale)[0] for each, values in samples[1:]]
    own = Error(max(each.rms for each in errors), max(each.worst for each in errors))
    dtype, call = name_of(original.dtype), draw.call
    floor = tolerances.floor(dtype, oracle.precision)
    cap = tolerances.cap(dtype, float_dtypes(draw), oracle.precision)
    if oracle.reference is None and not oracle.widen:
        floor = Error(2 * floor.rms, 2 * floor.worst)  # the oracle's own rounding is in the difference
    # A spec's tolerances excuse the original. A candidate is still held to the original's error.
    stated = (call.rtol or 0) + (call.atol or 0) / max(scale, 1e-30)
    excused = Error(max(cap.rms, min(stated, 0.5)), max(cap.worst, min(stated, 2)))
    bounded = own if not own.exceeds(excused) else cap
    return Expected(truth, original, scale, excused, tolerances.limit(bounded, floor, cap), reach)
