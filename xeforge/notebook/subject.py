"""What `refine` was given, and the problem that it makes."""

import ast
import itertools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xeforge.errors import UsageError
from xeforge.notebook.fitting import require_fit
from xeforge.pipeline.opening import load
from xeforge.pipeline.run import Run
from xeforge.problem import (
    Call,
    Constant,
    Input,
    Problem,
    TensorSpec,
    discover,
    load_module,
    problem_from_examples,
)
from xeforge.problem.modules import holds_triton, module_from, require_entry


@dataclass(frozen=True)
class Subject:
    path: Path  # for text, where it would stand: it may import what lies beside
    text: str | None = None  # None: it is the file
    entry: str = ""  # empty: the file's own
    init_args: Sequence[Any] | None = None
    model: Any = None  # the user's nn.Module, whose weights the result is loaded with
    examples: bytes | None = None  # its example arguments, saved
    passed: tuple[int, tuple[str, ...]] = (0, ())  # of the examples: how many by position, and the keywords
    dtype: str | None = None  # of the first of them that holds floats
    drawable: tuple[TensorSpec | Constant, ...] | None = None  # them again, if they are all that plain

    @classmethod
    def of_text(cls, text: str, folder: Path, stem: str, entry: str = "") -> "Subject":
        """Under a name that hides none of its neighbours."""
        paths = (folder / f"{stem}{f'_{number}' if number > 1 else ''}.py" for number in itertools.count(1))
        return cls(next(path for path in paths if not path.exists()), text, entry)

    def problem(self, run: Run) -> Problem:
        chosen = run.settings
        if self.examples is not None:
            if chosen.driver or chosen.spec:
                raise UsageError("Example arguments take the place of a driver or a spec. Give only one.")
            return self._with_examples()
        if self.text is None:
            return load(discover([self.path])[0], run)
        if chosen.driver:
            raise UsageError("A driver imports its kernels from a file. Save this code, and give its path.")
        if chosen.spec:
            return self._with_spec(self.text, run)
        if self.entry and "def get_inputs" not in self.text:
            raise UsageError(f"refine needs to see {self.entry} called. Add example arguments after it.")
        return problem_from_examples(self.path, self.text, self.entry, None)

    def _with_examples(self) -> Problem:
        module = load_module(self.path) if self.text is None else module_from(self.path, self.text)
        entry = self.entry or require_entry(module).entry
        require_fit(module.source, entry, *self.passed)
        problem = problem_from_examples(module.path, module.source, entry, self.examples)
        # A function beside the user's other modules may launch their kernels, and so is recorded.
        kinds = (ast.ClassDef,) if module.siblings else (ast.ClassDef, ast.FunctionDef)
        defined = [node.name for node in ast.parse(module.source).body if isinstance(node, kinds)]
        if self.drawable is None or entry not in defined or holds_triton(module):
            return problem
        # PyTorch alone has no launch to record. It is its own reference, as it is with a spec.
        init_args = None if self.init_args is None else tuple(self.init_args)
        call = Call("examples", entry, self.drawable, init_args, self.dtype, timed=True)
        return replace(problem, calls=(call,), drivers=())

    def _with_spec(self, text: str, run: Run) -> Problem:
        kernel = module_from(self.path, text)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / self.path.name
            file.write_text(text, encoding="utf-8")
            problem = load(Input(self.path.stem, file), run)
        kernel = replace(kernel, entry=self.entry or problem.kernel.entry)
        calls = tuple(replace(call, entry=kernel.entry) for call in problem.calls)
        return replace(problem, kernel=kernel, calls=calls)
