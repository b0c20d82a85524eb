"""`xeforge.refine`. The pipeline is imported on first use, since workers and `--help` import this too."""

from __future__ import annotations

import contextlib
import difflib
import io
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from xeforge.errors import UsageError, did_you_mean
from xeforge.facts import Precision

if TYPE_CHECKING:
    import pandas

    from xeforge.notebook.subject import Subject
    from xeforge.pipeline.results import Outcome, StageReport
    from xeforge.problem import Problem

PathName = str | os.PathLike[str]

_WRITTEN_ONLY_FOR = (
    "Triton is written only for a module or function whose arguments are tensors and constants."
)


@dataclass(frozen=True)
class Result:
    status: str  # improved, ported, unchanged or unverified
    evidence: str | None  # measured or estimated
    speedup: float | None  # measured over the input; None without the target card
    estimated_speedup: float | None
    model_calls: int
    cost_usd: float | None
    note: str
    source: str = field(repr=False)
    stages: tuple[StageReport, ...] = field(repr=False)  # each has name, summary, changes and refusals
    _outcome: Outcome = field(repr=False)
    _problem: Problem = field(repr=False)
    _subject: Subject = field(repr=False)

    @property
    def diff(self) -> str:
        kernel = self._problem.kernel
        before, after = (io.StringIO(text).readlines() for text in (kernel.source, self.source))
        lines = difflib.unified_diff(before, after, f"a/{kernel.path.name}", f"b/{kernel.path.name}")
        return "".join(
            each if each[-1] == "\n" else f"{each}\n\\ No newline at end of file\n" for each in lines
        )

    def save(self, path: PathName | None = None) -> Path:
        """Write to `path`, or into it if it is a folder. The default is NAME_xeforge.py beside the input."""
        original = self._problem.kernel.path
        target = Path(path) if path is not None else original.with_name(f"{original.stem}_xeforge.py")
        if target.is_dir():
            target /= original.name
        if self._subject.text is None and target.resolve() == original.resolve():
            raise UsageError(f"{target}: that is the input. Save the result under another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(self.source, encoding="utf-8")
        return target

    def load(self, *init_args: Any) -> Any:
        """The function, or the model in evaluation mode; or the module, if a driver said what to call.

        With no arguments a model is built as it was checked. With no GPU it runs on Triton's interpreter.
        """
        from xeforge.notebook.loading import runnable

        return runnable(self.source, self._subject, self._problem, init_args)

    def to_frame(self) -> pandas.DataFrame:
        """A row for each change, with the gain so far."""
        from xeforge.report.frame import changes_frame

        return changes_frame(self._outcome)

    def _repr_html_(self) -> str:
        from xeforge.report.page import result_html

        return result_html(self._outcome)


def refine(
    kernel: object,
    *example_args: Any,
    example_kwargs: Mapping[str, Any] | None = None,
    init_args: Sequence[Any] | None = None,
    entry: str | None = None,
    driver: PathName | None = None,
    device: str | None = None,
    spec: PathName | None = None,
    stages: str | Sequence[str] | None = None,
    reference: bool = True,
    precision: str = "keep",
    weight_cache: bool = True,
    model: str | None = None,
    api_base: str | None = None,
    best_of: int = 1,
    max_cost: float | None = None,
    search: str = "stages",
    budget: str | None = None,
    seed: int = 0,
) -> Result:
    """Port a path, source text, a module, a function, or an nn.Module or its class.

    The example arguments are those of one call. `init_args` build a class, and `entry` names what to call
    in a file or a text. The other keywords are the options of `xeforge port`.
    Raises UsageError for a wrong call, and InputError where the command would give a `failed` row.
    """
    from xeforge.llm import ModelSettings
    from xeforge.pipeline.evolution.settings import SearchSettings
    from xeforge.pipeline.porting import port_problem
    from xeforge.pipeline.run import open_run
    from xeforge.pipeline.settings import Settings
    from xeforge.problem.modules import holds_triton

    subject = _subject(kernel, example_args, example_kwargs or {}, init_args, entry)
    settings = Settings(
        device=device,
        spec=None if spec is None else Path(spec),
        driver=None if driver is None else Path(driver),
        stages=stage_names(stages),
        use_reference=reference,
        precision=as_precision(precision),
        weight_cache=weight_cache,
        model=ModelSettings.resolve(model, api_base, best_of, max_cost),
        search=SearchSettings.resolve(search, budget, seed),
    )
    with open_run(settings) as run, contextlib.closing(run.lab()) as lab:
        problem = subject.problem(run)
        lab.start()
        outcome = port_problem(problem, run, lab)
    row = outcome.row
    if subject.examples and not row.evidence and not holds_triton(problem.kernel):
        row = replace(row, note=f"{row.note.rstrip('.')}. {_WRITTEN_ONLY_FOR}")
        outcome = replace(outcome, row=row)
    assert outcome.source is not None
    figures = (row.status, row.evidence, row.speedup, row.estimated_speedup, row.model_calls, row.cost_usd)
    return Result(*figures, row.note, outcome.source, outcome.stages, outcome, problem, subject)


def _subject(
    kernel: object,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    init_args: Sequence[Any] | None,
    entry: str | None,
) -> Subject:
    """Paths and text need no torch in this process, unless they come with examples."""
    from xeforge.notebook.subject import Subject

    if isinstance(kernel, str) and "\n" in kernel:
        text = textwrap.dedent(kernel.removeprefix("\ufeff").replace("\r\n", "\n"))
        subject = replace(Subject.of_text(text, Path.cwd(), "kernel"), init_args=init_args)
    elif isinstance(kernel, str | os.PathLike):
        if not os.path.isfile(kernel):  # noqa: PTH113 (Path.is_file raises on a long line of code)
            raise UsageError(f"{kernel}: there is no such file. Give refine the path of one kernel file.")
        subject = Subject(Path(kernel), init_args=init_args)
    else:
        from xeforge.notebook.objects import subject_of

        subject = subject_of(kernel, init_args, has_examples=bool(args or kwargs))
    if entry:
        subject = replace(subject, entry=entry)
    if args or kwargs:
        from xeforge.notebook.objects import with_examples

        return with_examples(subject, args, kwargs)
    return subject


def stage_names(stages: str | Sequence[str] | None) -> tuple[str, ...] | None:
    names = stages.split(",") if isinstance(stages, str) else stages
    return None if names is None else tuple(name.strip() for name in names if name.strip())


def as_precision(word: str) -> Precision:
    choices: tuple[Precision, ...] = get_args(Precision)
    for choice in choices:
        if word.casefold() == choice:
            return choice
    raise UsageError(f"'{word}' is not a precision. {did_you_mean(word, choices)}")
