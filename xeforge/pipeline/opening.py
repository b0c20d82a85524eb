"""The start of every port: load the input, probe it, and make it run on the target."""

import contextlib
from dataclasses import dataclass, replace

from xeforge.errors import UsageError
from xeforge.gate import CannotRunError, Gate, Probe, RejectedError, probe
from xeforge.gate.original import is_wrong
from xeforge.graph import start_plan
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.describing import describe_unverified, lint_notes
from xeforge.pipeline.results import Change, Outcome
from xeforge.pipeline.run import Run
from xeforge.pipeline.tasks import CAPTURE, PORTABILITY, REWRITE
from xeforge.pipeline.trials import Trials
from xeforge.problem import Input, Module, Problem, WeightPair, load_problem
from xeforge.problem.modules import holds_triton
from xeforge.proposal import Context
from xeforge.runtime.lab import Lab
from xeforge.runtime.worker import StoppedError, WorkerError

_MOST_PORTED_SIBLINGS = 12


@dataclass(frozen=True)
class Opening:
    trials: Trials
    generated: Draft | None  # the reference's plan, not yet checked
    notes: tuple[str, ...]


def load(item: Input, run: Run) -> Problem:
    chosen = run.settings
    return load_problem(
        item, chosen.spec, use_reference=chosen.use_reference, variant=chosen.variant, driver=chosen.driver
    )


def open_gate(problem: Problem, run: Run, lab: Lab) -> tuple[Gate, Draft | None]:
    """The gate, and the input's portable form if that differs. Raises InputError as `open_trials` does."""
    context = _context(run)
    gate = Gate(_probed(problem, run, lab), lab, run.knowledge)
    portable = _portable(problem.kernel.source, lab, replace(context, traces=gate.original_traces))
    if portable:
        gate.adopt(str(portable.body))
    return gate, portable


def open_trials(problem: Problem, run: Run, lab: Lab) -> Opening:
    """Raises InputError if the input is wrong or cannot be run, and RejectedError if not on the target."""
    context = _context(run)
    gate, portable = open_gate(problem, run, lab)
    probed, notes = gate.probe, list(gate.probe.notes)
    baseline = _baseline(gate, portable)
    generated = None
    if probed.ignores_input:
        notes.append("its output does not depend on its input, so no speedup could be trusted")
    elif run.settings.use_reference and not problem.drivers:
        try:
            generated = _generated(probed, lab, baseline, replace(context, traces=baseline.screened.traces))
        except (StoppedError, UsageError):
            raise
        except Exception as error:  # source rules can still port it
            notes.append(f"the reference was not used for rewriting: {error}")
    flops = generated.plan.flops if generated and generated.plan else probed.timed[0].call.flop or 0.0
    context = replace(context, frozen=gate.frozen(baseline.screened))
    if unrun := ", ".join(sorted(context.frozen - probed.launched_unrun)):
        notes.append(f"code that no case runs launches {unrun} too, so source rules leave that as it is")
    return Opening(Trials(gate, context, replace(baseline, flops=flops)), generated, tuple(notes))


def _context(run: Run) -> Context:
    target, chosen = run.target, run.settings
    return Context(
        target.device, run.knowledge, target.triton_version, (), chosen.precision, chosen.weight_cache
    )


def _probed(problem: Problem, run: Run, lab: Lab) -> Probe:
    """Where recorded calls fail on the input as it is, its portable form may be the better oracle."""
    if not problem.drivers:
        return probe(problem, lab, run.settings.precision)
    problem = _with_portable_siblings(problem, lab, _context(run), "make_block_ptr")
    try:
        found = probe(problem, lab, run.settings.precision)
    except CannotRunError as error:
        if error.is_broken and (second := _probed_as_ported(problem, run, lab, error.cause)):
            return second
        raise
    second = _probed_as_ported(problem, run, lab, found.faults[0]) if found.faults else None
    if second is None or len(second.faults) >= len(found.faults):
        return found
    return found if _differs(second.oracle.original.module, Gate(found, lab, run.knowledge)) else second


def _differs(portable: Module, gate: Gate) -> bool:
    """Whether the calls that the input can run show its portable form to be wrong."""
    gate.adopt(portable.source)
    try:
        gate.screen(gate.program(portable), needs_kernel=False)
    except RejectedError as rejected:
        return is_wrong(rejected.rejection)
    return False


def _probed_as_ported(problem: Problem, run: Run, lab: Lab, cause: str) -> Probe | None:
    problem = _with_portable_siblings(before := problem, lab, _context(run), "triton")
    portable = _portable(problem.kernel.source, lab, _context(run))
    ported = (
        replace(problem, kernel=replace(problem.kernel, source=str(portable.body))) if portable else problem
    )
    if ported == before:
        return None
    try:
        found = probe(ported, lab, run.settings.precision)
    except CannotRunError:
        return None
    note = f"its portable form is the oracle, so the changes for portability are unchecked; as it is, {cause}"
    return replace(found, problem=problem, notes=(note, *found.notes))


def _with_portable_siblings(problem: Problem, lab: Lab, context: Context, word: str) -> Problem:
    """Those that hold the word. A ported file will find its siblings ported too."""
    siblings = list(problem.kernel.siblings)
    places = [place for place, each in enumerate(siblings) if word in each.source]
    for place in places[:_MOST_PORTED_SIBLINGS]:
        if portable := _portable(siblings[place].source, lab, context):
            siblings[place] = replace(siblings[place], source=str(portable.body))
    return replace(problem, kernel=replace(problem.kernel, siblings=tuple(siblings)))


def _portable(source: str, lab: Lab, context: Context) -> Draft | None:
    with contextlib.suppress(WorkerError):
        if proposal := lab.judge.call(REWRITE, (PORTABILITY, source, context)):
            return Draft(
                proposal.result, (Change("portability", PORTABILITY, proposal.reason, proposal.knowledge),)
            )
    return None


def _baseline(gate: Gate, portable: Draft | None) -> Candidate:
    """The input, changed only as far as running on the target needs. Speed is judged against it."""
    rejections = []
    for draft in filter(None, (portable, Draft(gate.probe.problem.kernel.source))):
        try:
            return Candidate(draft, gate.screen(gate.program(str(draft.body)), needs_kernel=False), 1.0)
        except RejectedError as rejected:
            rejections.append(rejected)
    raise rejections[0]


def _generated(probed: Probe, lab: Lab, baseline: Candidate, context: Context) -> Draft | None:
    """The reference's plan. A file that launches no kernel is its own reference."""
    reference, draw = probed.oracle.reference, probed.timed[0]
    if reference is None and not probed.plain.trace.launches:
        reference = replace(
            probed.oracle.original, pairs=tuple(WeightPair(w.key, w.key) for w in draw.weights)
        )
    if reference is None:
        return None
    graph = lab.judge.call(CAPTURE, (reference, draw.call))
    entry, dtypes = probed.problem.kernel.entry, probed.plain.output_dtypes
    shapes = {weight.key: weight.shape for weight in draw.weights}
    plan = start_plan(graph, baseline.source, entry, reference.pairs or (), dtypes, context, shapes)
    return replace(baseline.draft, body=plan)


def unverified(problem: Problem, run: Run, lab: Lab, error: CannotRunError) -> Outcome:
    """The portability port alone, with the reason and whatever lint still finds."""
    context, kernel = _context(run), problem.kernel
    draft = _portable(kernel.source, lab, context)
    is_helper = bool(problem.drivers) and not holds_triton(kernel)
    line = f" (line {error.line})" if error.line else ""
    notes = [
        "it holds no kernel" if is_helper and not error.is_broken else f"{error.cause}{line}. {error.mend}"
    ]
    outcome = describe_unverified(problem, context, draft, "")
    notes += lint_notes(outcome.source or "", context, "error", "warning")
    status = "unverified" if problem.drivers and not is_helper else outcome.row.status
    row = replace(outcome.row, status=status, note="; ".join(notes))
    return replace(outcome, row=row, is_settled=not error.is_broken)
