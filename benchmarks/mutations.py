"""Seeds small faults in suite kernels, and counts how many of them the gate catches.

    python benchmarks/mutations.py [PATH...] [--per-kernel 14] [--seed 0] [--jobs 1] [--out mutations.csv]

A survivor is a hole in the gate, or a fault that changes no result. The gate cannot say which, so survivors
count as holes until mutations_equivalent.csv lists them with a reason.
"""

import argparse
import ast
import contextlib
import copy
import csv
import queue
import random
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from xeforge.gate import Gate, probe
from xeforge.pipeline.checking import judge_candidate
from xeforge.pipeline.run import Run, open_run
from xeforge.pipeline.settings import Settings
from xeforge.problem import Input, discover, load_problem
from xeforge.runtime.lab import Lab, Limits

ROOT = Path(__file__).parents[1]
EQUIVALENT = Path(__file__).with_name("mutations_equivalent.csv")
COLUMNS = ("kernel", "line", "fault", "before", "after", "outcome", "check", "kind", "reason")

OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.BitAnd: ast.BitOr,
}
COMPARISONS = {ast.Lt: ast.LtE, ast.LtE: ast.Gt, ast.Gt: ast.Lt, ast.GtE: ast.Lt, ast.Eq: ast.NotEq}
FUNCTIONS = {
    "maximum": "minimum",
    "minimum": "maximum",
    "max": "sum",
    "min": "max",
    "sum": "max",
    "exp": "exp2",
    "log": "log2",
    "sqrt": "rsqrt",
    "rsqrt": "sqrt",
    "atomic_add": "store",
}
# Faults are not seeded where they could change only the speed, or only a message.
INERT_CALLS = {"multiple_of", "max_contiguous", "static_assert", "assume", "autotune", "Config"}
INERT_KEYWORDS = {"num_warps", "num_stages", "device", "dtype"}


@dataclass(frozen=True)
class Mutant:
    fault: str
    line: int
    before: str
    after: str
    source: str


def mutants(source: str, count: int, chance: random.Random) -> list[Mutant]:
    """A sample that takes each kind of fault in turn, so that the commonest do not crowd out the rest."""
    by_fault: dict[str, list[tuple[ast.AST, ast.AST]]] = {}
    for node, in_kernel in sites(ast.parse(source)):
        for fault, new in (kernel_faults if in_kernel else launcher_faults)(node):
            if ast.dump(new) != ast.dump(node):
                by_fault.setdefault(fault, []).append((node, new))
    ranked = [
        (turn, chance.random(), fault, edit)
        for fault, edits in by_fault.items()
        for turn, edit in enumerate(chance.sample(edits, len(edits)))
    ]
    return [spliced(source, fault, *edit) for *_, fault, edit in sorted(ranked)[:count]]


def sites(tree: ast.Module) -> Iterator[tuple[ast.AST, bool]]:
    """The nodes of kernels and of the functions that launch them, and whether each is in a kernel."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for function in functions:
        in_kernel = any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)
        if in_kernel or any(map(is_launch, ast.walk(function))):
            for statement in function.body:
                yield from ((node, in_kernel) for node in live_nodes(statement))


def live_nodes(node: ast.AST) -> Iterator[ast.AST]:
    inert = isinstance(node, ast.keyword) and node.arg in INERT_KEYWORDS
    if not (inert or isinstance(node, ast.Assert | ast.Raise) or called(node) in INERT_CALLS):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from live_nodes(child)


def kernel_faults(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    yield from call_faults(node) if isinstance(node, ast.Call) else ()
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield "operator", changed(node, op=OPERATORS[type(op)]())
        case ast.Compare(ops=[op]) if type(op) in COMPARISONS:
            yield "comparison", changed(node, ops=[COMPARISONS[type(op)]()])
            if isinstance(op, ast.Lt) and not isinstance(node.comparators[0], ast.Constant):
                yield "bound", changed(node, comparators=[parsed("({}) - 1", node.comparators[0])])
        case ast.Constant(value=float(value)) if value:
            yield "constant", ast.Constant(value * 1.1 if abs(value) > 1e-3 else value * 100)
        case ast.Subscript(slice=ast.Tuple(elts=[first, second])):
            yield "swapped_index", changed(node, slice=ast.Tuple([second, first]))
    match node:
        case ast.AugAssign():
            yield "dropped_update", ast.Pass()
        case ast.BinOp(op=ast.BitAnd()):
            yield from (("half_mask", side) for side in (node.left, node.right))
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            yield "dropped_term", node.left


def call_faults(call: ast.Call) -> Iterator[tuple[str, ast.AST]]:
    name = called(call)
    if name in FUNCTIONS and isinstance(call.func, ast.Attribute):
        yield "function", changed(call, func=changed(call.func, attr=FUNCTIONS[name]))
    if name == "where":
        yield "swapped_branches", changed(call, args=[call.args[0], *reversed(call.args[1:])])
    if name == "cdiv":
        yield "rounds_down", parsed("({}) // ({})", *call.args)
    if name == "range" and len(call.args) == 3:
        start, stop, step = call.args
        yield "bound", changed(call, args=[start, parsed("({}) - ({})", stop, step), step])
    if name == "program_id":
        axis = ast.unparse(call.args[0] if call.args else call.keywords[0].value)
        yield "axis", changed(call, args=[ast.Constant(int(axis == "0"))], keywords=[])
    for place, keyword in enumerate(call.keywords):
        others = call.keywords[:place] + call.keywords[place + 1 :]
        if keyword.arg == "mask":
            yield "dropped_mask", changed(call, keywords=[each for each in others if each.arg != "other"])
        elif keyword.arg == "other":
            wrong = 0.0 if "inf" in ast.unparse(keyword.value) else 1.0
            yield "fill", changed(call, keywords=[*others, ast.keyword("other", ast.Constant(wrong))])
        elif keyword.arg == "axis" and name != "program_id" and ast.unparse(keyword.value) == "1":
            yield "axis", changed(call, keywords=[*others, ast.keyword("axis", ast.Constant(0))])


def launcher_faults(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.Call(args=[ast.Constant(value=0 | 1 as axis)]) if called(node) == "stride":
            yield "stride", changed(node, args=[ast.Constant(1 - axis)])
        case ast.Call(args=[_, _]) if called(node) == "cdiv":
            yield "rounds_down", parsed("({}) // ({})", *node.args)
        case ast.Call(func=ast.Attribute(attr="zeros" | "zeros_like" as name)):
            yield "no_fill", changed(node, func=changed(node.func, attr=name.replace("zeros", "empty")))
        case ast.Call(args=args) if is_launch(node):
            for place in range(len(args) - 1):
                swapped = [*args[:place], args[place + 1], args[place], *args[place + 2 :]]
                yield "swapped_arguments", changed(node, args=swapped)


def called(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def is_launch(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)


def changed(node: ast.AST, **fields: object) -> ast.AST:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def parsed(template: str, *parts: ast.AST) -> ast.AST:
    return ast.parse(template.format(*map(ast.unparse, parts)), mode="eval").body


def spliced(source: str, fault: str, node: ast.AST, new: ast.AST) -> Mutant:
    lines, after = source.encode().splitlines(keepends=True), ast.unparse(new)
    head = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    tail = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
    text = f"({after})" if isinstance(new, ast.expr) else after
    return Mutant(fault, node.lineno, ast.unparse(node), after, head.decode() + text + tail.decode())


def trial(item: Input, run: Run, lab: Lab, count: int, seed: int) -> list[dict[str, object]]:
    problem = load_problem(item)
    gate = Gate(probe(problem, lab, "keep"), lab, run.knowledge)
    rows = []
    for mutant in mutants(problem.kernel.source, count, random.Random(f"{seed} {item.name}")):
        verdict = judge_candidate(gate, replace(problem.kernel, source=mutant.source), with_speed=False)
        values = (item.name, mutant.line, mutant.fault, mutant.before, mutant.after)
        outcome = "survived" if verdict.accepted else "caught"
        rows.append(dict(zip(COLUMNS, (*values, outcome, verdict.check, verdict.kind, ""), strict=True)))
        if verdict.accepted:
            print(f"{item.name}:{mutant.line}: {mutant.before} -> {mutant.after}", flush=True)
    return rows


def trials(inputs: list[Input], options: argparse.Namespace) -> list[dict[str, object]]:
    settings = Settings(device=options.device, limits=Limits(seconds=options.timeout))
    with open_run(settings) as run, contextlib.ExitStack() as stack:
        idle: queue.SimpleQueue[Lab] = queue.SimpleQueue()
        pool = stack.enter_context(ThreadPoolExecutor(options.jobs))
        for number in range(options.jobs):
            idle.put(lab := stack.enter_context(contextlib.closing(run.lab(f"job{number}"))))
            stack.callback(lab.interrupt)

        def work(item: Input) -> list[dict[str, object]]:
            lab = idle.get()
            try:
                lab.start()
                return trial(item, run, lab, options.per_kernel, options.seed)
            finally:
                idle.put(lab)

        return [row for rows in pool.map(work, inputs) for row in rows]


def label(rows: list[dict[str, object]]) -> None:
    def identity(row: dict[str, object]) -> tuple[str, ...]:
        return tuple(str(row[column]) for column in ("kernel", "line", "before", "after"))

    with EQUIVALENT.open(newline="", encoding="utf-8") as file:
        reasons = {identity(row): row["reason"] for row in csv.DictReader(file)}
    for row in rows:
        if row["outcome"] == "survived" and identity(row) in reasons:
            row.update(outcome="equivalent", reason=reasons[identity(row)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", type=Path, help="default: the suite's matrix-product chains")
    parser.add_argument("--per-kernel", type=int, default=14)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--device")
    parser.add_argument("--timeout", type=float, default=60, help="seconds; a fault can make a loop endless")
    parser.add_argument("--out", type=Path, default=Path("mutations.csv"))
    options = parser.parse_args()
    inputs = list(discover(options.paths or [ROOT / "kernels_in"]))
    rows = trials([item for item in inputs if options.paths or "conv" not in item.name.lower()], options)
    label(rows)
    with options.out.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    counts = Counter(row["outcome"] for row in rows)
    faulty = len(rows) - counts["equivalent"]
    print(f"{len(rows)} mutants, {counts['equivalent']} equivalent; {counts['caught']} of {faulty} caught")
    return 0 if counts["caught"] >= 0.99 * faulty else 1


if __name__ == "__main__":
    sys.exit(main())
