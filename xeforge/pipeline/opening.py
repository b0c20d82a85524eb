"""The start of every port: load the input, probe it, and make it run on the target."""

import contextlib
from dataclasses import dataclass, replace

from xeforge.errors import UsageError
from xeforge.gate import Gate, Probe, RejectedError, TooLargeError, probe
from xeforge.graph import start_plan
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.describing import with_header
from xeforge.pipeline.results import Change, Outcome, Row
from xeforge.pipeline.run import Run
from xeforge.pipeline.tasks import CAPTURE, PORTABILITY, REWRITE
from xeforge.pipeline.trials import Trials
from xeforge.problem import Input, Problem, WeightPair, load_problem
from xeforge.proposal import Context
from xeforge.runtime.lab import Lab
from xeforge.runtime.worker import StoppedError, WorkerError


@dataclass(frozen=True)
class Opening:
    trials: Trials
    generated: Draft | None  # the reference's plan, not yet checked
    notes: tuple[str, ...]


def load(item: Input, run: Run) -> Problem:
    chosen = run.settings
    return load_problem(item, chosen.spec, use_reference=chosen.use_reference, variant=chosen.variant)


def open_trials(problem: Problem, run: Run, lab: Lab) -> Opening:
    """Raises InputError if the input is wrong or cannot be run, and RejectedError if not on the target."""
    context = _context(run)
    probed = probe(problem, lab, run.settings.precision)
    gate, notes = Gate(probed, lab, run.knowledge), list(probed.notes)
    baseline = _baseline(gate, replace(context, traces=(gate.original_trace,)))
    generated = None
    if probed.ignores_input:
        notes.append("its output does not depend on its input, so no speedup could be trusted")
    elif run.settings.use_reference:
        try:
            generated = _generated(probed, lab, baseline, replace(context, traces=baseline.screened.traces))
        except (StoppedError, UsageError):
            raise
        except Exception as error:  # source rules can still port it
            notes.append(f"the reference was not used for rewriting: {error}")
    flops = generated.plan.flops if generated and generated.plan else probed.timed[0].call.flop or 0.0
    return Opening(Trials(gate, context, replace(baseline, flops=flops)), generated, tuple(notes))


def _context(run: Run) -> Context:
    target, chosen = run.target, run.settings
    return Context(
        target.device, run.knowledge, target.triton_version, (), chosen.precision, chosen.weight_cache
    )


def _portable(problem: Problem, lab: Lab, context: Context) -> Draft | None:
    with contextlib.suppress(WorkerError):
        if proposal := lab.judge.call(REWRITE, (PORTABILITY, problem.kernel.source, context)):
            return Draft(
                proposal.result, (Change("portability", PORTABILITY, proposal.reason, proposal.knowledge),)
            )
    return None


def _baseline(gate: Gate, context: Context) -> Candidate:
    """The input, changed only as far as running on the target needs. Speed is judged against it."""
    problem = gate.probe.problem
    rejections = []
    for draft in filter(None, (_portable(problem, gate.lab, context), Draft(problem.kernel.source))):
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


def unverified(problem: Problem, run: Run, lab: Lab, error: TooLargeError) -> Outcome:
    context = _context(run)
    draft = _portable(problem, lab, context)
    note = f"{error.cause}. {error.mend}"
    if draft is None:
        return Outcome(Row(problem.name, context.device.name, "unchanged", note=note), problem.kernel.source)
    source = with_header(str(draft.body), context.device, "Unverified: it could not be run.", draft.changes)
    return Outcome(Row(problem.name, context.device.name, "unverified", note=note), source)
