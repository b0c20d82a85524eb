"""What a draw's results should be, and how closely the original itself gets there."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any

import torch

from xeforge.facts import item_bytes
from xeforge.gate import tolerances
from xeforge.gate.judge.measuring import error, magnitude
from xeforge.gate.questions import Oracle
from xeforge.gate.tolerances import EXACT, Error
from xeforge.problem import TensorSpec, is_small
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import name_of
from xeforge.runtime.inside.faults import explain
from xeforge.runtime.inside.loading import load
from xeforge.runtime.inside.running import Observation, observe
from xeforge.runtime.inside.storage import named_outputs
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.messages import Case, Draw

# With fewer elements, one draw says too little about the size of the output or of the original's error.
_ENOUGH_ELEMENTS = 64
_EXTRA_DRAWS = 3
_CACHED = 64


class UndefinedError(Exception):
    """The oracle has no usable answer for this draw."""


@dataclass(frozen=True)
class Expected:
    truth: torch.Tensor
    original: torch.Tensor
    scale: float = 0.0
    cap: Error = EXACT  # for the original
    limit: Error = EXACT  # for a candidate


@dataclass(frozen=True)
class Expectation:
    results: dict[str, Expected]
    original: Observation


_cache: OrderedDict[bytes, Expectation] = OrderedDict()


def expect(backend: Backend, oracle: Oracle, draw: Draw) -> Expectation:
    if not is_small(draw.call) and backend.on_gpu:
        return _expect(backend, oracle, draw)
    key = hashlib.sha256(repr((oracle, draw)).encode()).digest()
    if key not in _cache:
        _cache[key] = _expect(backend, oracle, draw)
        if len(_cache) > _CACHED:
            _cache.popitem(last=False)
    _cache.move_to_end(key)
    return _cache[key]


def canonical(backend: Backend, oracle: Oracle, results: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Outputs with no fixed row order, put in order by the reference's `canonicalize` if it has one."""
    if oracle.reference is None:
        return results
    module = load(backend, oracle.reference, backend.device)
    owner = getattr(module, oracle.reference.module.entry, None)
    function: Any = getattr(module, "canonicalize", None) or getattr(owner, "canonicalize", None)
    if function is None:
        return results
    names = [name for name in results if name.startswith("output")]
    ordered = function(results[names[0]] if names == ["output"] else tuple(results[name] for name in names))
    return results | dict(zip(names, named_outputs(ordered).values(), strict=True))


def _expect(backend: Backend, oracle: Oracle, draw: Draw) -> Expectation:
    truths, seen = _truth_and_original(backend, oracle, draw)
    samples = [(truths, seen.results)]
    if any(truth.is_floating_point() and truth.numel() < _ENOUGH_ELEMENTS for truth in truths.values()):
        for extra in range(1, _EXTRA_DRAWS + 1):
            try:
                more, again = _truth_and_original(backend, oracle, replace(draw, seed=draw.seed + 2 * extra))
            except UndefinedError:
                continue
            samples.append((more, again.results))
    results = {
        name: _expected(oracle, draw, [(t[name], o[name]) for t, o in samples if name in t and name in o])
        for name in truths
    }
    return Expectation(results, seen)


def _expected(oracle: Oracle, draw: Draw, samples: list[tuple[torch.Tensor, torch.Tensor]]) -> Expected:
    truth, original = samples[0]
    if not original.is_floating_point():
        return Expected(truth, original)
    scale = magnitude([each for each, _ in samples])
    errors = [error(values, each, scale)[0] for each, values in samples]
    own = Error(max(each.rms for each in errors), max(each.worst for each in errors))
    dtype, call = name_of(original.dtype), draw.call
    floor = tolerances.floor(dtype, oracle.precision)
    cap = tolerances.cap(dtype, _float_dtypes(draw), oracle.precision)
    if oracle.reference is None and not oracle.widen:
        floor = Error(2 * floor.rms, 2 * floor.worst)  # the oracle's own rounding is in the difference
    # A spec's tolerances excuse the original. A candidate is still held to the original's error.
    stated = (call.rtol or 0) + (call.atol or 0) / max(scale, 1e-30)
    excused = Error(max(cap.rms, min(stated, 0.5)), max(cap.worst, min(stated, 2)))
    bounded = own if not own.exceeds(excused) else cap
    return Expected(truth, original, scale, excused, tolerances.limit(bounded, floor, cap))


def _truth_and_original(
    backend: Backend, oracle: Oracle, draw: Draw
) -> tuple[dict[str, torch.Tensor], Observation]:
    # The reference goes first: unlike a kernel, it raises on sizes that do not fit together.
    found = _by_reference(backend, oracle, draw) if oracle.reference else None
    (seen,) = observe(backend, oracle.original, [Case(draw)])
    seen = replace(seen, results=canonical(backend, oracle, seen.results))
    if found is None:
        found = _by_original(backend, oracle, draw)
    outputs = [name for name in seen.results if name.startswith("output")]
    given = [truth for name, truth in found.items() if name.startswith("output")]
    if len(given) != len(outputs):
        raise ValueError(f"it returns {len(outputs)} tensors, and its reference {len(given)}")
    found = found | dict(zip(outputs, given, strict=True))

    truths = {}
    for name, original in seen.results.items():
        truth = found.get(name)
        if truth is None:  # only the original mutates this
            truth = original
        elif truth.squeeze().shape != original.squeeze().shape:
            raise ValueError(
                f"{name} has shape {tuple(original.shape)}, and the oracle's {tuple(truth.shape)}"
            )
        if original.is_floating_point():
            wide = torch.float64 if torch.float64 in (truth.dtype, original.dtype) else torch.float32
            truth = truth.to(wide)
            _require_defined(name, truth, original, has_reference=oracle.reference is not None)
        truths[name] = truth.reshape(original.shape)
    return truths, seen


def _require_defined(name: str, truth: torch.Tensor, original: torch.Tensor, has_reference: bool) -> None:
    if truth.numel() == 0:
        return
    # Without a reference, NaN may be poison that the original never overwrote, which is its fault.
    if truth.isnan().any() and (has_reference or not _has_poison(original)):
        raise UndefinedError(f"{name} is NaN")
    peak = float(truth.nan_to_num(0, 0, 0).abs().max())
    if peak > 0.9 * torch.finfo(original.dtype).max and original.element_size() > 1 and has_reference:
        raise UndefinedError(f"{name} overflows {name_of(original.dtype)}")


def _has_poison(values: torch.Tensor) -> bool:
    rows = values.contiguous().reshape(-1).view(torch.uint8).reshape(-1, values.element_size())
    return bool(((rows == 0xFF).all(dim=1) | (rows == 0x7B).all(dim=1)).any())


def _by_reference(backend: Backend, oracle: Oracle, draw: Draw) -> dict[str, torch.Tensor]:
    assert oracle.reference
    wide = "float64" if not backend.on_gpu else _wider(backend, draw)
    torch.backends.cudnn.allow_tf32 = False
    try:
        subject = Subject(backend, replace(oracle.reference, widened_to=wide), draw.call, backend.device)
        subject.set_weights(draw)
        subject.set_arguments(draw)
        arguments = {name: held for name, held in subject.tensors.items() if name.startswith("argument")}
        before = {name: held.clone() for name, held in arguments.items()}
        torch.manual_seed(draw.seed)
        outputs = named_outputs(subject())
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as failure:
        raise UndefinedError(f"the reference raises {explain(failure)}") from None
    finally:
        torch.backends.cudnn.allow_tf32 = True
    mutated = {
        name: held
        for name, held in arguments.items()
        if held.element_size() > 1 and not held.equal(before[name])
    }
    return canonical(backend, oracle, outputs) | mutated


def _by_original(backend: Backend, oracle: Oracle, draw: Draw) -> dict[str, torch.Tensor]:
    program = replace(oracle.original, widened_to=_wider(backend, draw)) if oracle.widen else oracle.original
    # With the other poison, bytes that nobody wrote cannot agree.
    (seen,) = observe(backend, program, [Case(draw)], other_poison=True)
    return seen.results


def _wider(backend: Backend, draw: Draw) -> str:
    is_narrow = any(item_bytes(dtype) < 4 for dtype in _float_dtypes(draw))
    return "float32" if is_narrow or (backend.on_gpu and not backend.setup.has_fp64) else "float64"


def _float_dtypes(draw: Draw) -> list[str]:
    dtypes = [arg.dtype for arg in draw.call.args if isinstance(arg, TensorSpec)]
    return [dtype for dtype in (*dtypes, *(weight.dtype for weight in draw.weights)) if "float" in dtype]
