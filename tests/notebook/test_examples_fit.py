"""Example arguments are held against the entry's parameters before any worker starts."""

import pytest
import torch

from tests.notebook.support import cells
from xeforge import UsageError, refine

X = torch.ones(3)
FUNCTION = "def f(x: torch.Tensor, y, /, scale=torch.pi, *, shift=1):\n    return x + y\n"
MODEL = "class f(torch.nn.Module):\n    def forward(self, x, y):\n        return x + y\n"


class AcceptedError(Exception):
    pass


@pytest.fixture(autouse=True)
def no_porting(monkeypatch, tmp_path):
    def stop(*_):
        raise AcceptedError

    monkeypatch.setattr("xeforge.notebook.subject.problem_from_examples", stop)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "args", "kwargs", "message"),
    [
        (FUNCTION, [X], {}, r"do not fit f\(x: torch.Tensor, y, .*missing a required argument: 'y'"),
        (FUNCTION, [[X]], {}, "missing a required argument: 'y'"),
        (FUNCTION, [X] * 4, {}, "too many positional arguments"),
        (FUNCTION, [X, X], {"shfit": 2}, "unexpected keyword argument 'shfit'"),
        (MODEL, [X], {}, r"f.forward\(self, x, y\): missing a required argument: 'y'"),
        (MODEL, [X] * 3, {}, "too many positional arguments"),
    ],
)
def test_examples_that_do_not_fit_are_a_wrong_call(text, args, kwargs, message):
    for kernel in (cells("import torch", text)["f"], f"import torch\n{text}"):
        with pytest.raises(UsageError, match=message):
            refine(kernel, *args, example_kwargs=kwargs, entry="f", device="arc-b70")


@pytest.mark.parametrize(
    ("text", "args", "kwargs"),
    [
        (FUNCTION, [X, X], {}),
        (FUNCTION, [X, X, 2], {"shift": 2}),
        (MODEL, [X], {"y": X}),
        ("def f(*xs, **options):\n    return xs\n", [X] * 3, {"any": 1}),
        (f"def twice(g):\n    return lambda x: g(x, x)\n@twice\n{FUNCTION}", [X], {}),
        (f"import functools\n{FUNCTION}f = functools.partial(f, 1)\n", [X], {}),
    ],
)
def test_examples_that_may_fit_go_on(text, args, kwargs):
    with pytest.raises(AcceptedError):
        refine(f"import torch\n{text}", *args, example_kwargs=kwargs, entry="f", device="arc-b70")
