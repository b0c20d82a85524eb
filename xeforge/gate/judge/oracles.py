"""Runs the oracle: the reference, else the original in wider types."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from xeforge.facts import item_bytes
from xeforge.gate.judge.chunks import in_chunks
from xeforge.gate.questions import Oracle
from xeforge.problem import TensorSpec
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import dtype_named, name_of
from xeforge.runtime.inside.faults import explain
from xeforge.runtime.inside.loading import load
from xeforge.runtime.inside.running import Observation, observe
from xeforge.runtime.inside.storage import named_outputs
from xeforge.runtime.inside.subject import Subject
from xeforge.runtime.messages import Case, Draw

Prepare = Callable[[Subject], None] | None

_CHUNKS = (1, 8, 64)  # tried in turn while the card runs out of memory
_TRUTH_SHARE = 1 / 8  # of the card's memory; a larger truth waits on the host


class UndefinedError(Exception):
    """The oracle has no usable answer for this draw."""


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


def truth_and_original(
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
            if not draw.call.recorded:
                _require_defined(name, truth, original, has_reference=oracle.reference is not None)
        truths[name] = truth.reshape(original.shape)
    return truths, seen


def rounding(draw: Draw) -> float:
    """The relative error of one rounding to the coarsest operand's type. 8-bit floats are only storage."""
    steps = [torch.finfo(dtype_named(dtype)).eps for dtype in float_dtypes(draw) if item_bytes(dtype) > 1]
    return max(steps, default=0) / 4 or 1.0


def neighbours(
    backend: Backend, oracle: Oracle, draw: Draw, names: list[str], nudges: Sequence[tuple[int, int]]
) -> Iterator[dict[str, torch.Tensor]]:
    """The named results, with each operand moved by about one rounding. A nudge is a seed and a sign."""

    def nudge(seed: int, sign: int, subject: Subject) -> None:
        generator = torch.Generator(backend.device).manual_seed(seed)
        for held in subject.operands:
            if held.is_floating_point() and held.element_size() > 1:
                noise = torch.empty_like(held, device=backend.device)
                noise.normal_(0, rounding(draw), generator=generator)
                held.mul_(noise.mul_(sign).add_(1).to(held.device))

    run = _by_reference if oracle.reference else _by_original
    outputs = [name for name in names if name.startswith("output")]
    for seed, sign in nudges if float_dtypes(draw) else ():
        found = run(backend, oracle, draw, functools.partial(nudge, seed, sign))
        given = [truth for name, truth in found.items() if name.startswith("output")]
        found |= zip(outputs, given, strict=True)
        yield {name: found[name] for name in names if name in found}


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


def _by_reference(
    backend: Backend, oracle: Oracle, draw: Draw, prepare: Prepare = None
) -> dict[str, torch.Tensor]:
    for chunks in _CHUNKS[:-1]:
        with contextlib.suppress(torch.OutOfMemoryError):
            return _run_reference(backend, oracle, draw, prepare, chunks)
        backend.release_memory()
    return _run_reference(backend, oracle, draw, prepare, _CHUNKS[-1])


def _run_reference(
    backend: Backend, oracle: Oracle, draw: Draw, prepare: Prepare, chunks: int
) -> dict[str, torch.Tensor]:
    assert oracle.reference
    wide = "float64" if not backend.on_gpu else _wider(backend, draw)
    torch.backends.cudnn.allow_tf32 = False
    try:
        subject = Subject(backend, replace(oracle.reference, widened_to=wide), draw.call, backend.device)
        subject.set_weights(draw)
        subject.set_arguments(draw)
        if prepare:
            prepare(subject)
        arguments = {name: held for name, held in subject.tensors.items() if name.startswith("argument")}
        before = {name: held.clone() for name, held in arguments.items()}
        torch.manual_seed(draw.seed)
        outputs = named_outputs(subject()) if chunks == 1 else in_chunks(subject, chunks)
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
    found = canonical(backend, oracle, outputs) | mutated
    is_bulky = (
        backend.on_gpu and sum(each.nbytes for each in found.values()) > _TRUTH_SHARE * backend.card_bytes
    )
    return {name: each.cpu() for name, each in found.items()} if is_bulky else found


def _by_original(
    backend: Backend, oracle: Oracle, draw: Draw, prepare: Prepare = None
) -> dict[str, torch.Tensor]:
    program = replace(oracle.original, widened_to=_wider(backend, draw)) if oracle.widen else oracle.original
    # With the other poison, bytes that nobody wrote cannot agree.
    (seen,) = observe(backend, program, [Case(draw)], other_poison=True, prepare=prepare)
    return seen.results


def _wider(backend: Backend, draw: Draw) -> str:
    is_narrow = any(item_bytes(dtype) < 4 for dtype in float_dtypes(draw))
    return "float32" if is_narrow or (backend.on_gpu and not backend.setup.has_fp64) else "float64"


def float_dtypes(draw: Draw) -> list[str]:
    dtypes = [arg.dtype for arg in draw.call.args if isinstance(arg, TensorSpec)]
    return [dtype for dtype in (*dtypes, *(weight.dtype for weight in draw.weights)) if "float" in dtype]
