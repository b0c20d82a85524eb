"""Finds a row's maximum and its sum of exponentials in one pass, by rescaling the sum as the maximum grows.

One result differs: a row of nothing but -inf sums to 0, where two passes gave NaN.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, rewrite_kernels
from xeforge.source import syntax
from xeforge.source.dataflow import Carried, Loop
from xeforge.source.edits import Edits
from xeforge.source.symbolic import ZERO, Apply, Atom, Counter, Poly, Result, apply, conjuncts, sources


@dataclass(frozen=True)
class _Passes:
    first: Loop
    second: Loop
    running: str  # the maximum that the first loop carries: of the row so far, or of each lane
    peak: str  # the row's maximum, as the second loop reads it
    total: str
    exponential: str  # exp or exp2


def online_softmax(source: str, context: Context) -> Proposal[str] | None:
    result, kernels = rewrite_kernels(source, context, _merge_passes)
    reason = f"Find the maximum and the sum of exponentials of {kernels} in one pass over each row."
    return Proposal(result, reason, ("online-softmax",)) if kernels else None


def _merge_passes(study: Study) -> Edits | None:
    loops = [
        loop for loop in study.flow.loops if isinstance(loop.node, cst.For) and loop.node in study.flow.scopes
    ]
    for first, second in itertools.combinations(loops if study.flow.complete else (), 2):
        is_beside = study.file.parent(first.node) is study.file.parent(second.node)
        if is_beside and first.span and (first.span, first.step) == (second.span, second.step):
            for passes in _find_passes(study, first, second):
                if edits := _merge(study, passes):
                    return edits
    return None


def _find_passes(study: Study, first: Loop, second: Loop) -> Iterator[_Passes]:
    scope = study.flow.scopes[second.node]
    for (running, maximum), (total, summed) in itertools.product(
        first.carried.items(), second.carried.items()
    ):
        data, term = _maximised(maximum), _summed(summed)
        if data is None or term is None:
            continue
        function, exponent, condition = term
        for peak in (name for name, value in scope.items() if _is_final(value, maximum)):
            shifted = exponent + _as_read(scope[peak], exponent)
            is_linear = not _depends(scope[peak], shifted, *([condition] if condition else []))
            fits = scope[peak].lanes in ((), summed.current.lanes)
            if (
                is_linear
                and fits
                and _same_data(
                    data,
                    _in_round_of(shifted, second, first),
                    condition and _in_round_of(condition, second, first),
                )
            ):
                yield _Passes(first, second, running, peak, total, function)


def _reduced(value: Poly, name: str) -> Poly:
    """What `tl.max` or `tl.sum` was applied to, or the value itself."""
    atom = value.atom
    return atom.operation.arguments[0] if isinstance(atom, Result) and atom.operation.name == name else value


def _maximised(carried: Carried) -> Poly | None:
    arguments = list(carried.updated.arguments_of("maximum") or ())
    if len(arguments) != 2 or carried.current not in arguments:
        return None
    arguments.remove(carried.current)
    return _reduced(arguments[0], "max")


def _summed(carried: Carried) -> tuple[str, Poly, Poly | None] | None:
    """The function, exponent and condition of a sum that starts at zero and adds exponentials."""
    if (carried.initial.arguments_of("full") or (carried.initial,))[0] != ZERO:
        return None
    term, condition = _reduced(carried.updated - carried.current, "sum"), None
    if (choice := term.arguments_of("where")) and choice[2] == ZERO:
        condition, term, _ = choice
    atom = term.atom
    is_exponential = isinstance(atom, Apply) and atom.function in ("exp", "exp2")
    return (
        (atom.function, atom.arguments[0], condition) if isinstance(atom, Apply) and is_exponential else None
    )


def _is_final(value: Poly, maximum: Carried) -> bool:
    atom = _reduced(value, "max").atom
    return (
        isinstance(atom, Result)
        and atom.operation.name == "carried"
        and maximum.updated in atom.operation.arguments
        and maximum.current.atom != atom
    )


def _as_read(peak: Poly, exponent: Poly) -> Poly:
    """The peak as the exponent holds it, which may be as `peak[:, None]`."""
    return peak if peak.atom in exponent.atoms else peak.moved({-1: -2})


def _depends(peak: Poly, *values: Poly) -> bool:
    origin = getattr(peak.atom, "operation", None)
    return any(isinstance(atom, Result) and atom.operation is origin for atom in sources(*values))


def _in_round_of(value: Poly, own: Loop, other: Loop) -> Poly:
    return _comparable(value).substitute({Counter(own.node): other.counter})


def _comparable(value: Poly) -> Poly:
    """With each load as a function of its arguments, so that two loads of the same memory are equal."""

    def as_function(atom: Atom) -> Poly | None:
        if not (isinstance(atom, Result) and atom.operation.name == "load"):
            return None
        return apply("load", *(_comparable(each.moved(atom.moves)) for each in atom.operation.arguments))

    return value.mapped(as_function)


def _same_data(maximised: Poly, exponent: Poly, condition: Poly | None) -> bool:
    """Whether no term of the sum exceeds its round's maximum, so that none can overflow."""
    holds = set(conjuncts(condition))

    def where_summed(atom: Atom) -> Poly | None:
        match atom:
            case Apply("where", (test, chosen, _)) if holds.issuperset(conjuncts(test)):
                return chosen.mapped(where_summed)
            case Apply("load", (address, mask, _)) if holds.issuperset(conjuncts(mask)):
                return apply("load", address)
        return None

    return _comparable(maximised).mapped(where_summed) == exponent.mapped(where_summed)


def _merge(study: Study, passes: _Passes) -> Edits | None:
    first, second = passes.first.node, passes.second.node
    siblings = study.file.siblings(first)
    between = siblings[siblings.index(first) + 1 : siblings.index(second)]
    reduced = study.flow.scopes[second][passes.peak] != _after(study, passes)
    moved = [each for each in between if syntax.names_written(each) == {passes.total}]
    finish = [each for each in between if reduced and syntax.names_written(each) == {passes.peak}]
    others = [each for each in between if each not in (*moved, *finish)]
    if len(finish) != reduced or not _can_merge(study, passes, moved, others):
        return None

    edits = Edits(study.file)
    tl = edits.spell("triton.language")
    previous, shift = study.fresh_name("previous"), study.fresh_name("shift")
    latest = study.fresh_name("latest") if finish else passes.running
    so_far = syntax.code(syntax.assignment(finish[0])[1]) if finish else passes.running  # type: ignore[index]
    for statement in moved:
        edits.insert_before(first, statement.with_changes(leading_lines=()))
        edits.remove(statement)
    if finish:
        edits.insert_before(first, f"{latest} = {so_far}")
    rescale = [
        "# Rescale the sum to the maximum so far. While that is -inf, subtracting it would give NaN.",
        *([f"{previous}, {latest} = {latest}, {so_far}"] if finish else []),
        f'{shift} = {tl}.where({latest} == float("-inf"), 0.0, {latest})',
        f"{passes.total} *= {tl}.{passes.exponential}({previous} - {shift})",
    ]
    body: list[Any] = list(first.body.body)
    if not finish:
        update = next(each for each in body if passes.running in syntax.names_written(each))
        edits.insert_before(update, f"{previous} = {passes.running}")
    names = {passes.peak: shift, syntax.code(second.target): syntax.code(first.target)}  # type: ignore[union-attr]
    summing = [syntax.substitute(each, names) for each in _new_work(study, passes)]
    edits.insert_after(body[-1], [*syntax.statements("\n".join(rescale)), *summing])
    edits.remove(second)
    return edits


def _after(study: Study, passes: _Passes) -> Poly:
    """The first loop's maximum as that loop leaves it."""
    siblings = study.file.siblings(passes.first.node)
    return study.flow.scopes[siblings[siblings.index(passes.first.node) + 1]][passes.running]


def _can_merge(study: Study, passes: _Passes, moved: Sequence[Any], others: Sequence[Any]) -> bool:
    flow, first, second = study.flow, passes.first.node, passes.second.node
    assert isinstance(first, cst.For) and isinstance(second, cst.For)
    nodes = {node for each in (first, *others, second) for node in syntax.walk(each)}
    targets = [flow.scopes[loop.body.body[0]][syntax.code(loop.target)] for loop in (first, second)]
    early, late = syntax.names_written(first), syntax.names_written(second)
    inherited = syntax.names_read(second) - late - {passes.peak}
    return (
        targets[0] == _in_round_of(targets[1], passes.second, passes.first)
        and not any(
            passes.first in write.loops or passes.second in write.loops or write.call in nodes
            for write in flow.writes
        )
        and not any(isinstance(node, cst.Return) for node in nodes)
        and not any(
            syntax.dotted(node.func) in study.file.kernels
            for each in others
            for node in syntax.find(each, cst.Call)
        )
        # The second loop needs nothing that is only ready after the first, and changes only the sum.
        and inherited.isdisjoint(early | syntax.names_written(*others))
        and late & {*flow.scopes[first], *syntax.names_written(*moved, *others)} == {passes.total}
        and syntax.names_read(*moved).isdisjoint(early | syntax.names_written(*others) | {passes.peak})
        and passes.total not in syntax.names_read(first, *others) | early | syntax.names_written(*others)
        and (syntax.code(first.target) == syntax.code(second.target) or syntax.code(first.target) not in late)
    )


def _new_work(study: Study, passes: _Passes) -> Iterator[Any]:
    """The second loop's statements, without those that give a variable the value that it has already."""
    known = {name: _comparable(value) for name, value in _at_end(study, passes.first).items()}
    for statement in passes.second.node.body.body:
        name, value = syntax.assignment(statement) or ("", None)
        if value is None or known.get(name) != _in_round_of(
            study.flow.values[value], passes.second, passes.first
        ):
            known = {name: old for name, old in known.items() if name not in syntax.names_written(statement)}
            yield statement


def _at_end(study: Study, loop: Loop) -> dict[str, Poly]:
    """The variables that a round assigns plainly, as it leaves them."""
    values: dict[str, Poly] = {}
    for statement in loop.node.body.body:
        values = {
            name: value for name, value in values.items() if name not in syntax.names_written(statement)
        }
        if assigned := syntax.assignment(statement):
            values[assigned[0]] = study.flow.values[assigned[1]]
    return values
