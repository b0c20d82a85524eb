"""Holds results, the original's or a candidate's, against what was expected."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import torch

from xeforge.gate.judge.expecting import Expectation, Expected, expect, forget_if_overwritten
from xeforge.gate.judge.measuring import error, holds_poison, magnitude, position
from xeforge.gate.judge.oracles import UndefinedError, canonical
from xeforge.gate.judge.samples import completed
from xeforge.gate.questions import Oracle, Ruling, Submission, Vetting
from xeforge.gate.verdict import RejectedError, reject
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.draws import name_of
from xeforge.runtime.inside.running import observe, turn_on_card
from xeforge.runtime.inside.storage import read
from xeforge.runtime.inside.subject import imported
from xeforge.runtime.messages import Case, Draw, Program, Rehearsal, Stored

# Rounding can tip an integer that is computed from floats, such as an index or a quantised value.
_TIPPED_SHARE = 0.02
_REPEATS_ON_GPU = 16
_ORDINARY_VALUES = ("normal", "uniform")


def rehearse(backend: Backend, request: tuple[Program, Draw]) -> Rehearsal:
    """What the call does and costs. Its results are not looked at."""
    program, draw = request
    with turn_on_card(backend, draw.call):
        return _rehearse(backend, program, draw)


def vet(backend: Backend, request: tuple[Oracle, tuple[Case, ...]]) -> Vetting:
    oracle, cases = request
    with turn_on_card(backend, cases[0].draw.call):
        try:
            return _vet(backend, oracle, cases)
        except UndefinedError as undefined:
            fault = reject("numerics", "undefined", str(undefined), case=cases[0])
            return Vetting(fault.rejection, is_undefined=True)


def rule(backend: Backend, submission: Submission) -> Ruling:
    results = {stored.name: read(submission.folder, stored) for stored in submission.results}
    with turn_on_card(backend, submission.draw.call):
        try:
            return _rule(backend, submission, results)
        except RejectedError as rejected:
            return Ruling(rejected.rejection)


def varies(backend: Backend, request: tuple[Oracle, tuple[Draw, ...]]) -> bool:
    """Whether any result differs between draws that have the same weights."""
    oracle, draws = request
    with turn_on_card(backend, draws[0].call):
        first = expect(backend, oracle, draws[0]).results
        for draw in draws[1:]:
            try:
                other = expect(backend, oracle, draw).results
            except UndefinedError:
                return True
            if other.keys() != first.keys() or any(_differ(first[name], other[name]) for name in first):
                return True
    return False


def _differ(first: Expected, second: Expected) -> bool:
    if not first.truth.is_floating_point() or first.truth.shape != second.truth.shape:
        return not torch.equal(first.truth, second.truth)
    scale = magnitude([first.truth])
    return error(second.truth, first.truth, scale)[0].worst > 100 * torch.finfo(first.truth.dtype).eps


def _rehearse(backend: Backend, program: Program, draw: Draw) -> Rehearsal:
    importer = imported(backend, program, backend.device)
    importer.functions_run.clear()
    (seen,) = observe(backend, program, [Case(draw)])
    forget_if_overwritten(backend, seen)
    return Rehearsal(seen.trace, seen.sightings, seen.effort, importer.run_at_import | importer.functions_run)


def _vet(backend: Backend, oracle: Oracle, cases: tuple[Case, ...]) -> Vetting:
    expectations = [expect(backend, oracle, case.draw) for case in cases]
    first = expectations[0].original
    is_plain = cases == (Case(cases[0].draw),)
    observations = [first] if is_plain else observe(backend, oracle.original, cases)
    vetting = Vetting(
        trace=first.trace,
        output_dtypes=tuple(
            name_of(each.dtype) for name, each in first.results.items() if name.startswith("output")
        ),
        mutates_weights=any(name.startswith("weight") for name in first.results),
        writers=first.effort.writers,
        indefinite=tuple(name for name, each in expectations[0].results.items() if each.places is not None),
        void=tuple(
            name
            for name, each in expectations[0].results.items()
            if each.places is not None and not len(each.places)
        ),
    )
    for case, expectation, seen in zip(cases, expectations, observations, strict=True):
        try:
            for sighting in seen.sightings:
                # A recorded call's stray writes are a quirk to report, and its sightings say so.
                is_fault = sighting.offence == "writes_out_of_bounds" and not case.draw.call.recorded
                if is_fault or sighting.offence == "not_a_tensor":
                    raise reject("numerics", sighting.offence, sighting.detail, sighting.line)
            results = seen.results if is_plain else canonical(backend, oracle, seen.results)
            worst = _compare(backend, oracle, case.draw, results, expectation, is_original=True)
        except RejectedError as rejected:
            return replace(vetting, fault=replace(rejected.rejection, case=str(case)))
        sightings = tuple(dict.fromkeys((*vetting.sightings, *seen.sightings)))
        vetting = replace(vetting, sightings=sightings, error=max(vetting.error, worst))
    return vetting


def _rule(backend: Backend, submission: Submission, results: dict[str, torch.Tensor]) -> Ruling:
    expectation = expect(backend, submission.oracle, submission.draw)
    _check_interface(submission.results, expectation, submission.draw)
    # A returned number, or a tensor that the original keeps on the host, is expected there.
    homes = {name: values.device for name, values in expectation.original.results.items()}
    on_device = {name: values.to(homes.get(name, backend.device)) for name, values in results.items()}
    ordered = canonical(backend, submission.oracle, on_device)
    ruling = Ruling()
    if submission.draw.is_patchy:
        footprints = {stored.name: read(submission.folder, stored) for stored in submission.footprints}
        if (whole := completed(ordered, footprints, submission.is_retiled, expectation)) is None:
            return Ruling(is_conclusive=False)
        ordered, ruling = whole.results, Ruling(is_conclusive=whole.is_conclusive)
    compare = functools.partial(_compare, backend, submission.oracle, submission.draw, ordered)
    try:
        return replace(ruling, error=compare(expectation, is_original=False))
    except RejectedError:
        if not (submission.is_input and (unsteady := _unsteady(backend, submission, expectation))):
            raise
    steady = {name: each for name, each in expectation.results.items() if name not in unsteady}
    worst = compare(replace(expectation, results=steady), is_original=False)
    return replace(ruling, error=worst, unsteady=unsteady)


def _unsteady(backend: Backend, submission: Submission, expectation: Expectation) -> tuple[str, ...]:
    """The results that the original itself does not repeat, since its programs race or claim slots."""

    def repeats(name: str, again: torch.Tensor) -> bool:
        first, expected = expectation.original.results[name], expectation.results[name]
        if again.shape != first.shape or not first.is_floating_point():
            return torch.equal(again, first)
        values, truth = (each.to(expected.truth.dtype).nan_to_num() for each in (again, first))
        return not error(values, truth, expected.scale)[0].exceeds(expected.limit)

    cases = [Case(submission.draw)] * (_REPEATS_ON_GPU if backend.on_gpu else 1)
    runs = (seen.results for seen in observe(backend, submission.oracle.original, cases))
    pairs = ((name, run[name]) for run in runs for name in run.keys() & expectation.results.keys())
    return tuple(sorted({name for name, again in pairs if not repeats(name, again)}))


def _check_interface(results: tuple[Stored, ...], expectation: Expectation, draw: Draw) -> None:
    found = [stored.name for stored in results if stored.name.startswith("output")]
    wanted = [name for name in expectation.results if name.startswith("output")]
    if found != wanted:
        raise reject("structure", "interface", f"it returns {found}, and the original {wanted}")
    for stored in results:
        if stored.name not in expectation.results:
            if draw.is_patchy:
                continue
            raise reject("numerics", "mutation", f"it changes {stored.name}, which the original leaves alone")
        original = expectation.original.results[stored.name]
        differences = {
            "shape": (stored.shape, tuple(original.shape)),
            "dtype": (stored.dtype, name_of(original.dtype)),
        }
        if stored.shape == original.shape and not draw.strided and stored.name.startswith("output"):
            layouts = (stored.strides, original.stride())
            ours, theirs = (
                tuple(s for s, size in zip(each, stored.shape, strict=True) if size > 1) for each in layouts
            )
            differences["strides"] = ours, theirs
        for what, (got, expected) in differences.items():
            if got != expected:
                raise reject("structure", "interface", f"{stored.name} has {what} {got}, not {expected}")


def _compare(
    backend: Backend,
    oracle: Oracle,
    draw: Draw,
    results: dict[str, torch.Tensor],
    expectation: Expectation,
    is_original: bool,
) -> float:
    """The worst element's error. A miss that bad luck could explain is looked at again, thoroughly."""
    thorough = functools.cache(lambda: expect(backend, oracle, draw, thorough=True).results)
    worst = 0.0
    for name, expected in expectation.results.items():
        if name not in results:
            raise reject("numerics", "mutation", f"it leaves {name} alone, which the original updates")
        values = expected.picked(results[name])
        where = functools.partial(_element, name, results[name].shape, expected.places)
        if not expected.original.is_floating_point():
            from_floats = any("float" in getattr(arg, "dtype", "") for arg in draw.call.args)
            if from_floats and not is_original and (values != expected.original).any():
                expected = thorough()[name]
            _compare_exactly(where, values, expected, is_original, from_floats)
            continue
        found, place = error(values, expected.truth, expected.scale)
        limit = expected.cap if is_original else expected.limit
        if found.exceeds(limit):
            summary = (
                f"; relative error {found.rms:.2g} overall (limit {limit.rms:.2g})"
                f" and {found.worst:.2g} there (limit {limit.worst:.2g})"
            )
            may_be_luck = math.isfinite(found.worst) and (
                expected.is_few or not (is_original or _is_past_cap(values, expected, draw))
            )
            if not (may_be_luck and _is_rounding(values, thorough()[name], draw, is_original)):
                raise _mismatch(where(place), values, expected.truth, place, summary)
        worst = max(worst, found.worst)
    return worst


def _is_past_cap(values: torch.Tensor, expected: Expected, draw: Draw) -> bool:
    """Nothing excuses that on ordinary values, or an ill-conditioned problem would accept anything."""
    found = error(values, expected.truth, expected.scale)[0]
    return draw.values in _ORDINARY_VALUES and found.exceeds(expected.cap)


def _is_rounding(values: torch.Tensor, expected: Expected, draw: Draw, is_original: bool) -> bool:
    if is_original:
        return not error(values, expected.truth, expected.scale)[0].exceeds(expected.cap)
    found = error(values, expected.truth, expected.scale, expected.reach)[0]
    return not (found.exceeds(expected.limit) or _is_past_cap(values, expected, draw))


def _compare_exactly(
    where: Callable[[int], str],
    values: torch.Tensor,
    expected: Expected,
    is_original: bool,
    from_floats: bool,
) -> None:
    wrong = values != expected.truth.to(values)
    if from_floats and not is_original:
        for answer in (expected.original, *expected.neighbours):
            wrong &= values != answer.to(values)
    count = int(wrong.sum())
    if count > (_TIPPED_SHARE * wrong.numel() if from_floats and is_original else 0):
        place = int(wrong.reshape(-1).to(torch.uint8).argmax())
        raise _mismatch(
            where(place), values, expected.truth, place, f"; {count} of {wrong.numel()} elements differ"
        )


def _element(name: str, shape: torch.Size, places: torch.Tensor | None, place: int) -> str:
    return f"{name}{position(place if places is None else int(places[place]), shape)}"


def _mismatch(
    where: str, values: torch.Tensor, truth: torch.Tensor, place: int, summary: str
) -> RejectedError:
    if holds_poison(values, place):
        return reject(
            "numerics", "unwritten", f"{where} was never written, or comes from memory that was not"
        )
    got, wanted = values.reshape(-1)[place].item(), truth.reshape(-1)[place].item()
    shown = f"{got:.6g}, not {wanted:.6g}" if isinstance(got, float) else f"{got}, not {wanted}"
    return reject("numerics", "wrong_values", f"{where} is {shown}{summary}")
