"""A driver is run for its calls. So its checks are noted but stop nothing, and its benchmarks run once."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy.testing
import torch
import triton.testing

_CHECKS = (
    (torch.testing, ("assert_close", "assert_allclose")),
    (triton.testing, ("assert_close",)),
    (numpy.testing, ("assert_allclose", "assert_array_equal", "assert_array_almost_equal")),
)


class Leniency(ast.NodeTransformer):
    def __init__(self, is_exact: Callable[[], bool]) -> None:
        self._is_exact = is_exact
        self.doubts: list[str] = []
        self.names = {"_lenient": self._checking}

    def softened(self, statement: ast.stmt) -> ast.stmt:
        """It needs `names` among its globals."""
        softened: ast.stmt = ast.fix_missing_locations(self.visit(statement))
        return softened

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        guard = ast.Call(ast.Name("_lenient", ast.Load()), [ast.Constant(f"line {node.lineno}")], [])
        return ast.copy_location(ast.With([ast.withitem(guard)], [node]), node)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for owner, names in _CHECKS:
                for name in filter(functools.partial(hasattr, owner), names):
                    stack.enter_context(
                        mock.patch.object(owner, name, self._checking(name)(getattr(owner, name)))
                    )
            stack.enter_context(mock.patch.multiple(triton.testing, do_bench=_once, do_bench_cudagraph=_once))
            stack.enter_context(mock.patch.object(triton.testing.Mark, "run", _two_points))
            yield

    @contextlib.contextmanager
    def _checking(self, place: str) -> Iterator[None]:
        try:
            yield
        except AssertionError:
            if self._is_exact():  # a launch that was cut short fails any check
                self.doubts.append(place)


def _once(work: Callable[[], Any], *args: Any, quantiles: list[float] | None = None, **options: Any) -> Any:
    work()
    return [1.0] * len(quantiles) if quantiles and len(quantiles) > 1 else 1.0


def _two_points(mark: Any, *args: Any, **options: Any) -> None:
    """The first size of a `perf_report`, and its middle one."""
    settings = {"show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision"}
    passed = {name: value for name, value in options.items() if name not in settings}
    for benchmark in mark.benchmarks if isinstance(mark.benchmarks, list | tuple) else [mark.benchmarks]:
        points, names = list(benchmark.x_vals), benchmark.x_names
        for point in (points[0], points[len(points) // 2]):
            sizes = dict(
                zip(names, point if isinstance(point, list | tuple) else [point] * len(names), strict=True)
            )
            for line in benchmark.line_vals:
                mark.fn(**sizes, **{benchmark.line_arg: line}, **benchmark.args, **passed)
