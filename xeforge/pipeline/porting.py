"""The path of one kernel: probe, make it run on the target, the stages, the finish."""

import contextlib
from dataclasses import replace

from xeforge.errors import InputError, UsageError
from xeforge.gate import Gate, Probe, RejectedError, TooLargeError, probe
from xeforge.graph import start_plan
from xeforge.pipeline.candidates import Candidate, Draft
from xeforge.pipeline.describing import describe, with_header
from xeforge.pipeline.finishing import finalists, finish
from xeforge.pipeline.refining import Refiner
from xeforge.pipeline.results import Change, Outcome, Row
from xeforge.pipeline.run import Run
from xeforge.pipeline.stages import run_stages
from xeforge.pipeline.tasks import CAPTURE, PORTABILITY, REWRITE
from xeforge.pipeline.trials import Trials
from xeforge.problem import Problem, WeightPair
from xeforge.proposal import Context
from xeforge.runtime.lab import Lab
from xeforge.runtime.worker import StoppedError, WorkerError


def port_problem(problem: Problem, run: Run, lab: Lab) -> Outcome:
    """Raises InputError if the input is wrong, cannot be run, or cannot be made right for the target."""
    settings = run.settings
    context = Context(
        run.target.device,
        run.knowledge,
        run.target.triton_version,
        (),
        settings.precision,
        settings.weight_cache,
    )
    try:
        probed = probe(problem, lab, settings.precision)
    except TooLargeError as error:
        return _unverified(problem, lab, context, error)
    gate, notes = Gate(probed, lab, run.knowledge), list(probed.notes)
    try:
        baseline = _baseline(gate, replace(context, traces=(gate.original_trace,)))
        generated = None
        if probed.ignores_input:
            notes.append("its output does not depend on its input, so no speedup could be trusted")
        elif settings.use_reference:
            try:
                generated = _generated(
                    probed, lab, baseline, replace(context, traces=baseline.screened.traces)
                )
            except (StoppedError, UsageError):
                raise
            except Exception as error:  # source rules can still port it
                notes.append(f"the reference was not used for rewriting: {error}")
        flops = generated.plan.flops if generated and generated.plan else probed.timed[0].call.flop or 0.0
        trials = Trials(gate, context, replace(baseline, flops=flops))
        refiner = Refiner(run.proposer, trials) if run.proposer else None
        stages = () if probed.ignores_input else run.stages
        beam = run_stages(stages, trials, generated, refiner)
        finished = finish(trials, beam, settings.time_peers)
    except RejectedError as rejected:
        cause = f"it cannot be made to run on the {run.target.device.title}: {rejected.rejection.reason}"
        raise InputError(problem.kernel.path, cause, "Mend that, and port it again.") from None
    return describe(trials, finished, finalists(trials, beam), stages, refiner, notes)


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


def _unverified(problem: Problem, lab: Lab, context: Context, error: TooLargeError) -> Outcome:
    draft = _portable(problem, lab, context)
    note = f"{error.cause}. {error.mend}"
    if draft is None:
        return Outcome(Row(problem.name, context.device.name, "unchanged", note=note), problem.kernel.source)
    source = with_header(str(draft.body), context.device, "Unverified: it could not be run.", draft.changes)
    return Outcome(Row(problem.name, context.device.name, "unverified", note=note), source)
