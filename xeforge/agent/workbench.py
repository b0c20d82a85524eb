"""What an agent can do. It proposes, and only `finalise` writes a result, by way of the whole gate."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from xeforge.agent.judging import AGENT, Bench
from xeforge.agent.lookup import look_up
from xeforge.agent.replies import Finalised, Verdict, refused, verdict_of
from xeforge.agent.tree import FORMAT_VERSION, Choices, Tree, TreeFile
from xeforge.errors import UsageError
from xeforge.gate import Rejection
from xeforge.knowledge import Knowledge, Stage, load_knowledge
from xeforge.llm.edits import EditError, apply_change, has_edits
from xeforge.llm.prompt import EDITS_OR_FILE, plain_text
from xeforge.llm.reading import one_line
from xeforge.outputs import KERNELS
from xeforge.pipeline.opening import load, open_trials
from xeforge.pipeline.origin import origin_of
from xeforge.pipeline.porting import blaming_input
from xeforge.pipeline.refining import brief_for
from xeforge.pipeline.results import Change
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.run_folder import open_folder
from xeforge.pipeline.settings import DEFAULT_DEVICE, Settings
from xeforge.pipeline.stored_files import set_aside
from xeforge.problem import Input
from xeforge.report.writing import PAGE, write_reports
from xeforge.runtime.lab import Lab, Limits

OPEN_STAGE = "discovery"  # its task is whatever no other stage names
NO_CHOICES = Choices()
_NO_REASON = "The agent gave no reason for this change."

Workers = Callable[[Settings], contextlib.AbstractContextManager[tuple[Run, Lab]]]


@contextlib.contextmanager
def own_workers(settings: Settings) -> Iterator[tuple[Run, Lab]]:
    with open_run(settings) as run, contextlib.closing(run.lab()) as lab:
        lab.start()
        yield run, lab


class Workbench:
    """It keeps the workers of the latest kernel warm. They die with the thread that started them."""

    def __init__(self, out: Path, choices: Choices, limits: Limits, workers: Workers = own_workers) -> None:
        self._out, self._choices, self._limits, self._workers = out, choices, limits, workers
        self._stack = contextlib.ExitStack()
        self._warm: tuple[tuple[Input, Choices], Bench] | None = None
        self._lab: Lab | None = None

    def interrupt(self) -> None:
        """From any thread: a call under way raises StoppedError."""
        if lab := self._lab:
            lab.interrupt()

    def close(self) -> None:
        self._warm = self._lab = None
        self._stack.close()

    def brief(
        self, kernel: Path, stage: str = OPEN_STAGE, trial: int | None = None, choices: Choices = NO_CHOICES
    ) -> str:
        """The first one runs the rules. So does one with other choices, or after the input has changed."""
        with self._session(kernel, choices, may_restart=True) as (_, tree, bench):
            shown, knowledge = tree.trial(trial), bench.run.knowledge
            brief = brief_for(bench.opening.trials, _stage(knowledge, stage), bench.candidate(shown))
        rejected = (each for each in tree.trials if each.rejection)
        refusals = (f"{each.candidate.changes[-1].reason} Rejected at {each.rejection}" for each in rejected)
        return (
            f"Make {kernel.name} faster by doing <task> to <code>, which is trial {shown.number} "
            f"({verdict_of(shown, tree)}). The rules have been through their stages already. "
            f"There is a brief for each stage: {', '.join(each.name for each in knowledge.stages)}.\n\n"
            f"{plain_text(replace(brief, rejections=tuple(refusals)))}\n\n"
            f"Submit, with {shown.number} as the parent, one of two things. {EDITS_OR_FILE}"
        )

    def knowledge(self, query: str = "", device: str | None = None) -> str:
        knowledge = load_knowledge(self._choices.knowledge or ())
        name = device or self._choices.device or DEFAULT_DEVICE
        return look_up(knowledge, None if name.casefold() == "auto" else knowledge.device(name), query)

    def submit(
        self, kernel: Path, change: str, reason: str = "", parent: int | None = None, stage: str = OPEN_STAGE
    ) -> Verdict:
        with self._session(kernel) as (file, tree, bench):
            base = tree.nearest(change) if parent is None and not has_edits(change) else tree.trial(parent)
            try:
                source = apply_change(base.candidate.source, change)
            except EditError as error:
                return refused(Rejection("compile", "bad_edit", str(error)))
            if source is None:
                return refused(Rejection("compile", "bad_edit", "it changes nothing"))
            made = Change(_stage(bench.run.knowledge, stage).name, AGENT, one_line(reason) or _NO_REASON)
            trial = bench.judged(tree, base, source, made)
            file.write(tree := replace(tree, trials=(*tree.trials, trial)))
        return verdict_of(trial, tree)

    def trials(self, kernel: Path) -> list[Verdict]:
        tree = self._stored(kernel)
        return [verdict_of(trial, tree) for trial in tree.trials]

    def source(self, kernel: Path, trial: int | None = None) -> str:
        return self._stored(kernel).trial(trial).candidate.source

    def finalise(self, kernel: Path) -> Finalised:
        self._stored(kernel)
        self.close()  # a rejected trial may have left something behind in the workers
        with contextlib.closing(self), self._session(kernel) as (file, tree, bench):
            outcome = bench.outcome(tree)
            with open_folder(self._out) as folder:
                folder.store(outcome, None, kernel, origin_of(bench.problem, bench.run.settings, self._out))
                write_reports(folder)
        row = outcome.row
        return Finalised(
            *(row.status, row.evidence, row.speedup, row.estimated_speedup),
            uses_agents_change=any(change.rule == AGENT for change in outcome.changes),
            note=row.note,
            result=str(folder.kernel_path(file.name)),
            report=str(self._out / PAGE),
        )

    def _file(self, kernel: Path) -> TreeFile:
        if not (kernel.suffix.casefold() == ".py" and kernel.is_file()):
            raise UsageError(f"{kernel}: there is no such Python file. Give the path of one kernel file.")
        if kernel.resolve().is_relative_to((self._out / KERNELS).resolve()):
            raise UsageError(f"{kernel}: a result would overwrite this input. Choose another --out.")
        if (shown := str(kernel.resolve()).encode(errors="replace").decode()) != str(kernel.resolve()):
            raise UsageError(f"{shown}: its path is not valid UTF-8, so cannot be stored. Rename it.")
        return TreeFile(self._out, kernel)

    def _stored(self, kernel: Path) -> Tree:
        file = self._file(kernel)
        if tree := file.read():
            return tree
        raise UsageError(f"{file.path}: it is missing or damaged. Ask for a brief of {kernel} first.")

    @contextlib.contextmanager
    def _session(
        self, kernel: Path, asked: Choices = NO_CHOICES, may_restart: bool = False
    ) -> Iterator[tuple[TreeFile, Tree, Bench]]:
        file = self._file(kernel)
        with file.held():
            tree, item = file.read(), Input(file.name, kernel)
            # The user's options come before the agent's, and both before those of an earlier brief.
            choices = self._choices.over(asked).over(tree.choices if tree else NO_CHOICES)
            if asked.over(choices) != choices:
                raise UsageError("xeforge was started with another --device. Leave the device out.")
            bench = self._bench(item, choices)
            problem = bench.problem
            is_current = tree and (tree.input_digest, tree.choices) == (problem.digest, choices)
            if file.path.exists() and not (is_current or may_restart):
                cause = "its trials are damaged, or were of another version of it or of other options"
                raise UsageError(f"{kernel}: {cause}. Ask for a new brief.")
            with blaming_input(problem, bench.run):
                if not (tree and is_current):
                    found = bench.first_trials()
                    tree = Tree(FORMAT_VERSION, kernel.resolve(), problem.digest, choices, *found)
                    set_aside(file.path)
                    file.write(tree)
                elif tree.input_path != kernel.resolve():  # it has moved, and a namesake must not take these
                    file.write(tree := replace(tree, input_path=kernel.resolve()))
                yield file, tree, bench

    def _bench(self, item: Input, choices: Choices) -> Bench:
        if self._warm and self._warm[0] == (item, choices):
            bench = self._warm[1]
            if load(item, bench.run).digest == bench.problem.digest:
                return bench
        self.close()
        run, lab = self._stack.enter_context(self._workers(choices.settings(self._limits)))
        self._lab, problem = lab, load(item, run)
        with blaming_input(problem, run):
            self._warm = (item, choices), Bench(run, open_trials(problem, run, lab))
        return self._warm[1]


def _stage(knowledge: Knowledge, name: str) -> Stage:
    stages = knowledge.select_stages([name]) or knowledge.select_stages([OPEN_STAGE])
    return stages[0]
