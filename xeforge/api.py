"""`xeforge.refine`. The pipeline is imported on first use, since workers and `--help` import this too."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import linecache
import os
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from xeforge.errors import UsageError, did_you_mean
from xeforge.facts import Precision

if TYPE_CHECKING:
    from xeforge.pipeline.results import StageReport
    from xeforge.problem import Problem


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
    _problem: Problem = field(repr=False)

    @property
    def diff(self) -> str:
        kernel = self._problem.kernel
        before, after = kernel.source.splitlines(keepends=True), self.source.splitlines(keepends=True)
        return "".join(difflib.unified_diff(before, after, f"a/{kernel.path.name}", f"b/{kernel.path.name}"))

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write to `path`, or into it if it is a folder. The default is NAME_xeforge.py beside the input."""
        original = self._problem.kernel.path
        target = Path(path) if path is not None else original.with_name(f"{original.stem}_xeforge.py")
        if target.is_dir():
            target /= original.name
        if target.resolve() == original.resolve():
            raise UsageError(f"{target}: that is the input. Save the result under another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(self.source, encoding="utf-8")
        return target

    def load(self, *init_args: Any) -> Any:
        """The model in evaluation mode, on the GPU if there is one; or the function, if the entry is one.

        With no arguments it is built as for the benchmark. With no GPU it runs on Triton's interpreter.
        """
        import torch

        accelerator = torch.accelerator.current_accelerator(check_available=True)
        if accelerator is None:
            os.environ.setdefault("TRITON_INTERPRET", "1")
        module = _imported(self.source)
        entry = getattr(module, self._problem.kernel.entry)
        if not isinstance(entry, type):
            return entry
        call = next(iter(self._problem.calls), None)
        model = entry(*(init_args or (call and call.init_args) or getattr(module, "get_init_inputs", list)()))
        if call and call.dtype and "float8" not in call.dtype and "float" in call.dtype:
            model.to(getattr(torch, call.dtype))
        return model.eval().to(accelerator or "cpu")


def refine(
    kernel: str | os.PathLike[str],
    *,
    device: str | None = None,
    spec: str | os.PathLike[str] | None = None,
    stages: str | Sequence[str] | None = None,
    reference: bool = True,
    precision: str = "keep",
    weight_cache: bool = True,
    model: str | None = None,
    api_base: str | None = None,
    best_of: int = 1,
    max_cost: float | None = None,
) -> Result:
    """Port one kernel file. The arguments are those of `xeforge port`.

    Raises UsageError for a wrong call, and InputError where the command would give a `failed` row.
    """
    from xeforge.llm import ModelSettings
    from xeforge.pipeline.opening import load
    from xeforge.pipeline.porting import port_problem
    from xeforge.pipeline.run import open_run
    from xeforge.pipeline.settings import Settings
    from xeforge.problem import discover

    if not Path(kernel).is_file():
        raise UsageError(f"{kernel}: there is no such file. Give refine the path of one kernel file.")
    settings = Settings(
        device=device,
        spec=None if spec is None else Path(spec),
        stages=stage_names(stages),
        use_reference=reference,
        precision=as_precision(precision),
        weight_cache=weight_cache,
        model=ModelSettings.resolve(model, api_base, best_of, max_cost),
    )
    (item,) = discover([Path(kernel)])
    with open_run(settings) as run, contextlib.closing(run.lab()) as lab:
        lab.start()
        problem = load(item, run)
        outcome = port_problem(problem, run, lab)
    row = outcome.row
    assert outcome.source is not None
    return Result(
        *(
            row.status,
            row.evidence,
            row.speedup,
            row.estimated_speedup,
            row.model_calls,
            row.cost_usd,
            row.note,
        ),
        outcome.source,
        outcome.stages,
        problem,
    )


def stage_names(stages: str | Sequence[str] | None) -> tuple[str, ...] | None:
    names = stages.split(",") if isinstance(stages, str) else stages
    return None if names is None else tuple(name.strip() for name in names if name.strip())


def as_precision(word: str) -> Precision:
    choices: tuple[Precision, ...] = get_args(Precision)
    for choice in choices:
        if word.casefold() == choice:
            return choice
    raise UsageError(f"'{word}' is not a precision. {did_you_mean(word, choices)}")


def _imported(source: str) -> Any:
    """Triton reads a kernel's text through `inspect`, which finds it in the line cache."""
    name = f"xeforge_result_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    file = f"{name}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module
