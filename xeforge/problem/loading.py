"""Gather a kernel, and whatever says how to call it, into a problem."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from xeforge.errors import InputError, UsageError
from xeforge.problem.layouts import find_reference, find_spec
from xeforge.problem.modules import (
    has_examples,
    holds_triton,
    load_module,
    load_reference,
    module_from,
    require_entry,
)
from xeforge.problem.records import Driver, Input, Module, Problem
from xeforge.problem.siblings import PACKAGE_FILE, find_siblings, is_imported_beside, launched_elsewhere
from xeforge.problem.spec import MAX_SPEC_BYTES, read_spec
from xeforge.problem.text import MAX_SOURCE_BYTES, read_text

_CALL_ON_EXAMPLES = """\
import io, operator, torch

args, kwargs, init_args = torch.load(io.BytesIO(EXAMPLES), map_location="cuda", weights_only=False)
entry = operator.attrgetter({entry!r})(KERNEL)
if isinstance(entry, type):
    entry = entry.apply if issubclass(entry, torch.autograd.Function) else entry(*init_args or ())
if isinstance(entry, torch.nn.Module):
    floats = [arg.dtype for arg in args if torch.is_tensor(arg) and arg.is_floating_point()]
    entry.eval().to("cuda", *floats[:1])
entry(*args, **kwargs)
"""


def load_problem(
    item: Input,
    spec: Path | None = None,
    reference: Path | None = None,
    use_reference: bool = True,
    variant: str | None = None,
    driver: Path | None = None,
) -> Problem:
    """`spec`, `reference` and `driver` take the place of the files that would be found beside the kernel."""
    kernel = load_module(item.path)
    if driver:
        if not driver.is_file():
            raise UsageError(f"{driver}: there is no such file. Check the path given to --driver.")
        return _driven(item.name, kernel, _driver(driver, kernel), Driver(kernel, is_fallback=True))
    reference = (reference or find_reference(item.path)) if use_reference else None
    oracle = load_reference(reference) if reference else None
    spec = spec or find_spec(item.path)
    if variant and not spec:
        cause = f"it has no spec to take the variant '{variant}' from"
        raise InputError(item.path, cause, f"Add {item.path.stem}.yaml, or ask for no variant.")
    is_described = spec or has_examples(kernel) or (oracle and has_examples(oracle))
    if not is_described and (holds_triton(kernel) or _serves_others(item.path) or kernel.siblings):
        tests = [
            path
            for path in _tests_beside(item.path)
            if path.is_file() and (kernel.entry or holds_triton(kernel))
        ]
        problem = _driven(item.name, kernel, Driver(kernel), *(_driver(path, kernel) for path in tests))
        return replace(problem, reference=oracle, digest=_digest(problem.digest, oracle and oracle.source))
    require_entry(kernel)
    spec_text = read_text(spec, MAX_SPEC_BYTES) if spec else ""
    calls = read_spec(spec, spec_text, kernel.entry, variant) if spec else ()
    digest = _digest(_texts(kernel), oracle and _texts(oracle), spec_text, variant)
    return Problem(item.name, kernel, oracle, calls, digest)


def problem_from_examples(path: Path, source: str, entry: str, examples: bytes | None) -> Problem:
    """For text that need not be in a file. `examples` is what `torch.save((args, kwargs, init_args))` wrote.

    `entry` may be dotted, or a class, which is built from `init_args`. Without examples, the text must have
    a `get_inputs()` or tests of its own.
    """
    kernel = module_from(path, source)
    kernel = replace(kernel, entry=entry or kernel.entry)
    if examples is not None:
        script = Module(
            kernel.path.with_name("examples.py"), _CALL_ON_EXAMPLES.format(entry=kernel.entry), ""
        )
        return _driven(path.stem, kernel, Driver(script, examples))
    if has_examples(kernel):
        return Problem(path.stem, require_entry(kernel), None, (), _digest(_texts(kernel)))
    return _driven(path.stem, kernel, Driver(kernel))


def _tests_beside(path: Path) -> list[Path]:
    """Where a file's tests are, if it has any. Those of a package may be beside the package."""
    path = path.absolute()
    folder, name = path.parent, f"test_{path.stem}.py"
    places = [folder / name, folder / f"{path.stem}_test.py", folder / "tests" / name]
    if _is_in_package(path):
        places += [folder.parent / "tests" / name, folder.parent / f"test_{folder.name}.py"]
    return list(dict.fromkeys(places))


def _driver(path: Path, kernel: Module) -> Driver:
    if path.resolve() == kernel.path.resolve():
        return Driver(kernel)
    script = module_from(path, read_text(path, MAX_SOURCE_BYTES), beside=kernel.path)
    folders = [folder for folder in script.path.parents[:2] if (folder / "conftest.py").is_file()]
    for conftest in (folder / "conftest.py" for folder in folders):
        more = find_siblings(conftest, read_text(conftest, MAX_SOURCE_BYTES), kernel.path)
        script = replace(script, siblings=(*script.siblings, *more))
    return Driver(script)


def _driven(name: str, kernel: Module, *drivers: Driver) -> Problem:
    scripts = [(_texts(each.script), hashlib.sha256(each.examples).hexdigest()) for each in drivers]
    shared = launched_elsewhere(kernel)
    return Problem(name, kernel, None, (), _digest(_texts(kernel), scripts, sorted(shared)), drivers, shared)


def _is_in_package(path: Path) -> bool:
    return path.with_name(PACKAGE_FILE).is_file()


def _serves_others(path: Path) -> bool:
    return _is_in_package(path) or is_imported_beside(path)


def _texts(module: Module) -> list[str]:
    return [module.source, *(each.source for each in module.siblings)]


def _digest(*contents: object) -> str:
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()
