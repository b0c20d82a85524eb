"""What the tests of every source rule need."""

import functools
import inspect
import sys

import torch

from tests.support import load_source
from xeforge.facts import Config, Launch, TensorFacts, Trace
from xeforge.knowledge import load_knowledge
from xeforge.proposal import Context
from xeforge.source.file import SourceFile

KNOWLEDGE = load_knowledge()
HEADER = "import torch\nimport triton\nimport triton.language as tl\n"


def context(device="h100", traces=(), precision="keep"):
    return Context(KNOWLEDGE.device(device), KNOWLEDGE, "3.6.0", tuple(traces), precision)


def rewritten(rule, source, given=None):
    """The result of a rule that must fire, and must then find nothing more."""
    given = given or context()
    proposal = rule(source, given)
    assert proposal is not None, "the rule did not fire"
    assert rule(proposal.result, given) is None, "the rule fired twice"
    return proposal.result


def assert_same_results(before, after, *arguments, entry="run", **tolerance):
    """Both files return the same from `entry`, and leave the same in its arguments."""
    outcomes = []
    for source in (before, after):
        copies = [each.clone() if isinstance(each, torch.Tensor) else each for each in arguments]
        result = getattr(load_source(source), entry)(*copies)
        outcomes.append((result, [each for each in copies if isinstance(each, torch.Tensor)]))
    torch.testing.assert_close(outcomes[1], outcomes[0], **tolerance)


def randn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed + sum(shape))).to(dtype)


def trace_of(source, *arguments, entry="run"):
    """The launches of one call, without running any kernel, so meta tensors of any size will do.

    `entry` names a function of the file, or is a function that is given the module and makes the call.
    """
    module, launches, storages = load_source(source), [], []
    for name in SourceFile(source).kernels:
        setattr(module, name, _Recorder(name, getattr(module, name), launches, storages))
    entry(module, *arguments) if callable(entry) else getattr(module, entry)(*arguments)
    return Trace(tuple(launches))


def traced(source, *arguments, entry="run", **settings):
    return context(traces=[trace_of(source, *arguments, entry=entry)], **settings)


class _Recorder:
    def __init__(self, name, kernel, launches, storages):
        self.name, self.kernel, self.launches, self.storages = name, kernel, launches, storages

    def __getitem__(self, grid):
        return functools.partial(self._record, grid)

    def _record(self, grid, *arguments, num_warps=4, num_stages=None, **keywords):
        inner, configs, heuristics = self.kernel, (), {}
        while hasattr(inner, "fn"):
            configs += tuple(
                Config(each.kwargs, each.num_warps, each.num_stages)
                for each in vars(inner).get("configs", ())
            )
            heuristics |= vars(inner).get("values", {})
            inner = inner.fn
        config = configs[0] if configs else Config({}, num_warps, num_stages)
        parameters = inspect.signature(inner).parameters
        values = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        values |= dict(zip(parameters, arguments, strict=False)) | keywords | config.tiles
        values |= {name: formula(values) for name, formula in heuristics.items()}
        tensors = {name: self._facts(each) for name, each in values.items() if isinstance(each, torch.Tensor)}
        scalars = {name: getattr(each, "value", each) for name, each in values.items() if name not in tensors}
        sizes = tuple(grid(values) if callable(grid) else grid)
        self.launches.append(
            Launch(self.name, sys._getframe(1).f_lineno, sizes, tensors, scalars, config, configs)
        )

    def _facts(self, tensor):
        self.storages.append(tensor.untyped_storage())
        buffer = [each._cdata for each in self.storages].index(self.storages[-1]._cdata)
        return TensorFacts(
            tuple(tensor.shape), tensor.stride(), str(tensor.dtype).removeprefix("torch."), buffer
        )
