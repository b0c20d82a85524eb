"""Run a reference on meta tensors, and again with other values to learn for which its steps hold.

This module imports torch, so it runs in a worker.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from xeforge.graph.buffers import held_by, with_examples
from xeforge.graph.recorder import Recorder, constant
from xeforge.graph.records import (
    CaptureError,
    Graph,
    Setting,
    Weight,
    refs,
)
from xeforge.graph.sizes import words
from xeforge.graph.traced import Held, is_number, traced
from xeforge.graph.watching import watching

Build = Callable[[tuple[Any, ...]], torch.nn.Module]


def capture(
    build: Build,
    init_args: tuple[Any, ...],
    args: Sequence[Any],
    build_real: Callable[[], torch.nn.Module] | None = None,
) -> Graph:
    """The steps of `build(init_args)(*args)`, with the conditions under which they hold.

    `build_real` gives the module with storage, so that its masks can be looked at.
    """
    try:
        namespace = getattr(build(init_args).forward, "__globals__", {})
        subject = _Subject(build, init_args, tuple(args), namespace)
        graph = subject.record({})
    except CaptureError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise CaptureError(f"the reference cannot run on shapes alone: {cause}") from error
    if build_real and graph.attends:
        graph = with_examples(graph, subject.module({}, []), build_real)
    pinned = _pinned(subject, graph)
    settings = tuple(
        Setting(name, constant(value), name in pinned or not is_number(value))
        for name, value in (*_settings(init_args, "a"), *subject.passed().items())
    )
    sizes = tuple(f"{name} == {size}" for name, size in subject.sizes().items() if name in pinned)
    permuted = subject.attempt({}, permuted=True)
    return replace(
        graph,
        weights=_with_sizes(subject, graph),
        settings=settings,
        conditions=tuple(dict.fromkeys(graph.conditions + sizes)),
        needs_eval=subject.attempt({}, training=True) != graph,
        follows_layout=permuted is None or _output_orders(permuted) != _output_orders(graph),
    )


@dataclass(frozen=True)
class _Subject:
    """A reference and its call. `changes` gives other values to settings and input sizes, by name."""

    build: Build
    init_args: tuple[Any, ...]
    args: tuple[Any, ...]
    namespace: dict[str, Any]  # of its file

    def tensors(self) -> list[torch.Tensor]:
        return [arg for arg in self.args if isinstance(arg, torch.Tensor)]

    def sizes(self) -> dict[str, int]:
        shapes = (tensor.shape for tensor in self.tensors())
        return {f"t{n}_{dim}": size for n, shape in enumerate(shapes) for dim, size in enumerate(shape)}

    def settings(self) -> dict[str, int | float]:
        return {name: value for name, value in _settings(self.init_args, "a") if is_number(value)}

    def passed(self) -> dict[str, int | float]:
        return {f"p{n}": arg for n, arg in enumerate(self.args) if is_number(arg)}

    def module(self, changes: Mapping[str, float], conditions: list[str]) -> torch.nn.Module:
        def follow(value: Any, name: str) -> Any:
            if type(value) in (list, tuple):
                return type(value)(follow(item, f"{name}_{n}") for n, item in enumerate(value))
            return traced(changes.get(name, value), name, conditions)

        # A constructor's loops fill masks and tables, which are read at each call. Trials find the others.
        with watching(self.namespace, with_builtins=False):
            return self.build(tuple(follow(value, f"a{n}") for n, value in enumerate(self.init_args)))

    def record(
        self,
        changes: Mapping[str, float],
        training: bool = False,
        permuted: bool = False,
        like: Graph | None = None,
    ) -> Graph:
        recorder = Recorder(like)
        module = self.module(changes, recorder.conditions)
        # A constructor often rounds just to size a weight, and kernels read that size from the weight.
        recorder.conditions[:] = [each for each in recorder.conditions if not self._only_sizes_weights(each)]
        if training:
            module.train()
        args = [
            recorder.add_input(arg, changes, permuted)
            if isinstance(arg, torch.Tensor)
            else traced(changes.get(f"p{n}", arg), f"p{n}", recorder.conditions)
            for n, arg in enumerate(self.args)
        ]
        inputs = tuple(map(recorder.argument, args))
        recorder.state = {id(value): key for key, value in held_by(module).items()}
        recorder.saved = set(module.state_dict())
        with (
            warnings.catch_warnings(action="ignore"),
            watching(self.namespace),
            torch.no_grad(),
            torch.device("meta"),
            recorder,
        ):
            result = module(*args)
        output = recorder.argument(result)
        steps, conditions = tuple(recorder.steps), tuple(recorder.conditions)
        return Graph(tuple(recorder.tensors), inputs, tuple(recorder.weights), steps, output, conditions)

    def _only_sizes_weights(self, condition: str) -> bool:
        return isinstance(condition, Held) and self.sizing.issuperset(
            self.settings().keys() & words(condition)
        )

    @cached_property
    def sizing(self) -> set[str]:
        """The settings that decide the shape of a tensor that the module holds."""
        usual = self.shapes({})
        return {
            name
            for name, value in self.settings().items()
            if any(self.shapes({name: other}) != usual for other in _others(value))
        }

    def shapes(self, changes: Mapping[str, float]) -> dict[str, torch.Size] | None:
        """Of the tensors that the module holds. None if its constructor refuses the changes."""
        try:
            return {key: each.shape for key, each in held_by(self.module(changes, [])).items()}
        except Exception:
            return None

    def attempt(self, changes: Mapping[str, float], **modes: Any) -> Graph | None:
        try:
            return self.record(changes, **modes)
        except Exception:  # The reference may refuse other values in any way that it likes.
            return None


def _pinned(subject: _Subject, graph: Graph) -> set[str]:
    """The settings and input sizes that change the steps in a way that no formula recorded."""
    values = subject.settings() | subject.passed() | subject.sizes()
    convolves = any(step.name.startswith("conv") for step in graph.steps)

    def is_free(names: Sequence[str]) -> bool:
        value = values[names[0]]
        trials = [dict.fromkeys(names, other) for other in _others(value)]
        attempts = filter(None, map(subject.attempt, trials))
        found = next(attempts, None)
        if found is None and isinstance(value, int) and value > 1:  # It may be tied by a sum or a product.
            found = subject.attempt(
                {name: v * 2 for name, v in values.items() if isinstance(v, int) and v > 1}
            )
        # A convolution's output size ties its arguments to the image, and to whatever must match that size.
        if found is None and convolves and not any(name.startswith("a") and "_" in name for name in names):
            found = subject.attempt(trials[0], like=graph)
        # Where a trial meets other conditions, the guards refuse such a call anyway.
        return found == graph and all(
            each == graph for each in attempts if each.conditions == graph.conditions
        )

    # Equal values change together first, since they are often one size in several places.
    alike = defaultdict(list)
    for name, value in values.items():
        alike[repr(value)].append(name)
    suspects = [names for names in alike.values() if not is_free(names)]
    return {name for names in suspects for name in names if len(names) == 1 or not is_free([name])}


def _others(value: float) -> list[float]:
    """Values to try in its place: near ones, which the reference is likely to accept, then far ones."""
    if isinstance(value, int):
        return [other for other in dict.fromkeys((value * 2, value + 1, value + 256)) if other != value]
    return [other for other in (value * 0.75, 0.03125, 0.96875, 300.5, -300.5) if other != value]


def _with_sizes(subject: _Subject, graph: Graph) -> tuple[Weight, ...]:
    """Name the setting behind each size of a matrix, for kernel files that store it in another shape."""
    sizes = {weight.key: list(weight.sizes) for weight in graph.weights}
    shapes = {weight.key: graph.tensors[weight.tensor].shape for weight in graph.weights}
    saved = {weight.key for weight in graph.weights if weight.is_saved}
    wanted = {size for shape in shapes.values() if len(shape) > 1 for size in shape if size > 1}
    for name, value in subject.settings().items():
        if value not in wanted:
            continue
        doubled = subject.shapes({name: value * 2}) or {}
        for key in saved & doubled.keys():
            for dim, pair in enumerate(zip(shapes[key], doubled[key], strict=False)):
                if pair == (value, value * 2):
                    sizes[key][dim] = name
    return tuple(replace(weight, sizes=tuple(sizes[weight.key])) for weight in graph.weights)


def _settings(values: Sequence[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for position, value in enumerate(values):
        yield f"{prefix}{position}", value
        if type(value) in (list, tuple):
            yield from _settings(value, f"{prefix}{position}_")


def _output_orders(graph: Graph) -> list[tuple[int, ...]]:
    return [graph.tensors[tensor].order for tensor in refs(graph.output)]
