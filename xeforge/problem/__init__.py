"""From a user's files to a `Problem`. Nothing here runs those files or imports torch."""

from xeforge.problem.discovery import discover
from xeforge.problem.loading import load_problem, problem_from_examples
from xeforge.problem.modules import load_module
from xeforge.problem.records import Call, Constant, Input, Module, Problem, TensorSpec, WeightPair
from xeforge.problem.resizing import is_small, resize
from xeforge.problem.weights import pairings

__all__ = [
    "Call",
    "Constant",
    "Input",
    "Module",
    "Problem",
    "TensorSpec",
    "WeightPair",
    "discover",
    "is_small",
    "load_module",
    "load_problem",
    "pairings",
    "problem_from_examples",
    "resize",
]
